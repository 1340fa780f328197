//! The routines whose arguments hold indices, which may be anything.

use crate::{Array, assert_near, call};
use num_complex::Complex64;
use tenon_module::ElementType::{self, *};

fn integers(element: ElementType, values: &[i32]) -> Array {
    let shape = vec![values.len() as u64];
    Array {
        element,
        shape,
        values: values
            .iter()
            .map(|&value| f64::from(value).into())
            .collect(),
    }
}

#[test]
fn pivots_become_a_permutation_and_wild_ones_exchange_nothing() {
    let pivots = Array {
        shape: vec![2, 2],
        ..integers(I32, &[2, 2, -1, 3])
    };
    let out = call("pivots_to_permutation", &[], &[&pivots], &[(I32, &[2, 3])]).unwrap();
    assert_eq!(out[0].values, integers(I32, &[2, 0, 1, 0, 1, 2]).values);
    assert!(call("pivots_to_permutation", &[], &[&pivots], &[(I32, &[2, 1])]).is_err());
}

#[test]
fn a_sparse_product_is_the_dense_one() {
    // Rows that are empty, short and halved, and results of one column and of over one strip.
    let starts = [0, 0, 3, 203, 204];
    for (element, index, width) in [
        (F32, I32, 1),
        (F64, I64, 130),
        (ComplexF32, I64, 3),
        (ComplexF64, I32, 1),
    ] {
        let (values, dense) = (
            Array::random(element, &[204]),
            Array::random(element, &[11, width]),
        );
        let columns: Vec<i32> = (0..204).map(|entry| entry * 7 % 11).collect();
        let arguments = [
            &values,
            &integers(index, &starts),
            &integers(index, &columns),
            &dense,
        ];
        let out = call("csr_product", &[], &arguments, &[(element, &[4, width])]).unwrap();
        let sum = |row: usize, column: usize| -> Complex64 {
            let term = |entry: usize| {
                values.values[entry]
                    * dense.values[columns[entry] as usize * width as usize + column]
            };
            (starts[row] as usize..starts[row + 1] as usize)
                .map(term)
                .sum()
        };
        let expected: Vec<_> = (0..4)
            .flat_map(|row| (0..width as usize).map(move |column| sum(row, column)))
            .collect();
        assert_near(element, &out[0].values, &expected);
    }
}

#[test]
fn a_long_sparse_row_is_summed_pairwise() {
    const ENTRIES: usize = 200_000;
    let values = Array {
        element: F32,
        shape: vec![ENTRIES as u64],
        values: vec![0.1.into(); ENTRIES],
    };
    let (starts, columns) = (
        integers(I32, &[0, ENTRIES as i32]),
        integers(I32, &vec![0; ENTRIES]),
    );
    let out = call(
        "csr_product",
        &[],
        &[&values, &starts, &columns, &integers(F32, &[1])],
        &[(F32, &[1])],
    )
    .unwrap();
    assert_near(F32, &out[0].values, &[20_000.0.into()]);
}

#[test]
fn wild_sparse_indices_add_nothing() {
    let (values, columns) = (integers(I32, &[1, 2, 3, 4]), integers(I32, &[0, -1, 2, 1]));
    let arguments = [
        &values,
        &integers(I32, &[-5, 99, 3, 4]),
        &columns,
        &integers(I32, &[10, 100]),
    ];
    let out = call("csr_product", &[], &arguments, &[(I32, &[3])]).unwrap();
    assert_eq!(out[0].values, integers(I32, &[410, 0, 400]).values);
}
