//! Leaves out the factors of a decomposition that nothing uses, such as the U of an SVD whose
//! caller wants only V.
//!
//! For a tall matrix such a factor is far larger than the matrix, so it decides whether the program
//! runs at all. The routines take a factor of 0 by 0 as not wanted. Where slices take only the
//! leading columns of a full U, or the leading rows of a full V^H, the thin factor has the same
//! elements there.

use crate::dead_code::erase_dead_ops;
use crate::functions;
use tenon_ir::{External, Size, Slice, Tensors};
use tenon_mlir::{Builder, Op, Pass, Use, Value};

pub const PASS: Pass = Pass::new(
    "tenon-trim-routines",
    "Leave out the factors of decompositions that nothing uses",
    |module, _| {
        for function in functions(module) {
            if function
                .find_all("tenon.external")
                .into_iter()
                .any(|call| !optional_results(call).is_empty())
            {
                erase_dead_ops(function);
                function
                    .find_all("tenon.external")
                    .into_iter()
                    .for_each(trim);
            }
        }
        Ok(())
    },
);

fn optional_results(call: Op) -> &'static [usize] {
    match (External::read(call).name, call.result_count()) {
        ("eigh", 3) => &[0],
        ("schur", 4) => &[1],
        ("eig" | "svd", 4) => &[1, 2],
        _ => &[],
    }
}

fn trim(call: Op) {
    let b = Builder::before(call);
    let external = External::read(call);
    let stated: Vec<_> = call
        .results()
        .into_iter()
        .map(|result| (result.ty().element(), b.sizes(result)))
        .collect();
    let mut trimmed = stated.clone();
    for &position in optional_results(call) {
        let factor = call.result(position);
        let sizes = &mut trimmed[position].1;
        let Some(rows) = sizes.len().checked_sub(2) else {
            return;
        };
        if !factor.is_used() {
            sizes[rows..].fill(Size::Static(0));
        } else if external.name == "svd"
            && let Some(&Some(values)) = call.result(0).ty().shape().last()
        {
            let dim = if position == 1 { rows + 1 } else { rows };
            if sizes[dim].as_static() > Some(values) && is_sliced_within(factor, dim, values) {
                sizes[dim] = values.into();
            }
        }
    }
    if trimmed != stated {
        call.replace(&external.build(&b, &trimmed));
    }
}

/// Whether each use of `tensor` is a slice that ends by `limit` along `dim`.
fn is_sliced_within(tensor: Value, dim: usize, limit: i64) -> bool {
    tensor.uses().all(|Use { op, .. }| {
        op.is("tensor.extract_slice") && {
            let Slice { offsets, sizes, strides } = Slice::read(op);
            let range = [offsets[dim], sizes[dim], strides[dim]].map(Size::as_static);
            matches!(range, [Some(offset), Some(size), Some(1)] if offset.saturating_add(size) <= limit)
        }
    })
}
