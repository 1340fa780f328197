//! Asserts that the dynamic sizes which an op needs to be equal are so.
//!
//! It runs before normalisation, which drops what a cast states, and again on the normal forms.

use super::{check_each_op, require};
use tenon_ir::{Generic, Pad, Scatter, Size, Slice, Tensors};
use tenon_mlir::{Builder, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-match-sizes",
    "Assert that dynamic sizes agree",
    |module, _| {
        check_each_op(module, |b, space, op| {
            for (left, right) in equalities(b, op) {
                if space.offset(left) != space.offset(right) {
                    require(
                        left.scalar(b).eq(right.scalar(b)),
                        "sizes {0} and {1} must be equal",
                        &[left, right],
                    );
                }
            }
        })
    },
);

/// The pairs of sizes that `op` needs to be equal.
fn equalities(b: &Builder, op: Op) -> Vec<(Size, Size)> {
    let operands = op.operands();
    let pairs = |left: Vec<Size>, right: Vec<Size>| left.into_iter().zip(right).collect::<Vec<_>>();
    let alike = |tensors: &[Value]| -> Vec<_> {
        tensors[1..]
            .iter()
            .flat_map(|&tensor| pairs(b.sizes(tensors[0]), b.sizes(tensor)))
            .collect()
    };
    // A result's type may state more than follows from the operands.
    let stated = |sizes: Vec<Size>| -> Vec<_> {
        sizes
            .into_iter()
            .zip(op.result(0).ty().shape())
            .filter_map(|(size, in_type)| Some((size, in_type?.into())))
            .collect()
    };
    match op.name() {
        _ if let Some(generic) = Generic::read(op) => {
            let loops = &generic.sizes(b);
            let dims = generic
                .operands()
                .flat_map(|(tensor, map)| map.results.iter().zip(b.sizes(*tensor)));
            dims.filter_map(|(index, size)| Some((size, loops[index.as_dim()?])))
                .collect()
        }
        "tensor.cast" | "tensor.bitcast" => stated(b.sizes(operands[0])),
        "tenon.reshape" => {
            vec![(
                Size::product(b, &b.sizes(operands[0])),
                Size::product(b, &b.sizes(op.result(0))),
            )]
        }
        "tensor.insert_slice" if operands[0].ty().rank() == operands[1].ty().rank() => {
            pairs(b.sizes(operands[0]), Slice::read(op).sizes)
        }
        "tensor.pad" => {
            let Pad {
                source, low, high, ..
            } = Pad::read(op);
            stated(
                (0..low.len())
                    .map(|dim| b.size(source, dim).plus(b, low[dim]).plus(b, high[dim]))
                    .collect(),
            )
        }
        "tensor.concat" => {
            let dim = op
                .attr("dim")
                .and_then(|dim| dim.as_int())
                .unwrap_or_default() as usize;
            let mut sizes = b.sizes(operands[0]);
            let mut found = Vec::new();
            for &part in &operands[1..] {
                let mut of_part = pairs(sizes.clone(), b.sizes(part));
                let (_, part_len) = of_part.remove(dim);
                sizes[dim] = sizes[dim].plus(b, part_len);
                found.extend(of_part);
            }
            [found, stated(sizes)].concat()
        }
        "tenon.sort" | "tenon.scan" => alike(&operands),
        "tenon.scatter" => {
            let Scatter {
                destinations,
                indices,
                updates,
                ..
            } = Scatter::read(op);
            [
                alike(&destinations),
                alike(&updates),
                vec![(b.size(indices, 0), b.size(updates[0], 0))],
            ]
            .concat()
        }
        _ => Vec::new(),
    }
}
