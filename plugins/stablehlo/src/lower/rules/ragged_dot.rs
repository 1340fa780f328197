//! `chlo.ragged_dot`: a product in which one dimension of the left operand is cut into groups of
//! varying size.

use super::dot::{loops_of, of_dims, of_loops};
use crate::dialect::{DotDims, RaggedDotDims};
use crate::lower::lowering::Lowering;
use tenon_ir::{Scan, Tensors};
use tenon_mlir::{Op, Result, Value};

/// The groups are one more loop, and a term counts where its place along the ragged dimension is
/// inside the group.
pub fn ragged_dot(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (b, [lhs, rhs], ragged) = (l.b, l.operands(op), RaggedDotDims::of(op)?);
    let RaggedDotDims {
        lhs_batching,
        rhs_batching,
        lhs_contracting,
        rhs_contracting,
        ..
    } = ragged.clone();
    let dims = DotDims {
        lhs_batching,
        rhs_batching,
        lhs_contracting,
        rhs_contracting,
    };
    let (cut, rank) = (ragged.lhs_ragged[0], lhs.ty().rank());
    if dims.lhs_batching.contains(&cut) {
        return Ok(vec![of_dims(l, op, &dims)?.build(l, op)]);
    }

    let [mut lhs_loops, mut rhs_loops] = loops_of(&dims, rank, rhs.ty().rank());
    let count = rank + dims.rhs_free(rhs.ty().rank()).len();
    let mut kept = count - dims.lhs_contracting.len();
    // The groups of a free dimension are summed over, as the last loop. Those of a summed one lead
    // the result.
    let (group, renumber, siblings): (_, Box<dyn Fn(usize) -> usize>, _) =
        match ragged.rhs_group.first() {
            Some(&dim) => {
                let (old, last) = (rhs_loops[dim], count - 1);
                kept -= 1;
                (
                    last,
                    Box::new(move |at| {
                        if at == old {
                            last
                        } else {
                            at - usize::from(at > old)
                        }
                    }),
                    dims.lhs_free(rank),
                )
            }
            None => {
                kept += 1;
                (0, Box::new(|at| at + 1), dims.lhs_contracting.clone())
            }
        };
    lhs_loops
        .iter_mut()
        .chain(&mut rhs_loops)
        .for_each(|at| *at = renumber(*at));

    // The sizes may differ along the batch and the dimensions of the ragged one's kind that come
    // before it.
    let sizes = l.tensor_of(op.operand(2), b.int(64));
    let outer = dims
        .lhs_batching
        .iter()
        .chain(siblings.iter().take_while(|&&dim| dim != cut));
    let size_loops: Vec<_> = outer
        .map(|&dim| lhs_loops[dim])
        .take(sizes.ty().rank() - 1)
        .chain([group])
        .collect();
    let scan = Scan {
        operands: vec![sizes],
        dim: size_loops.len() - 1,
        reverse: false,
    };
    let ends = scan.build(b, |sum, size| vec![(b.scalar(sum[0]) + size[0]).value])[0];

    let place = lhs_loops[cut];
    let inputs = vec![
        (lhs, lhs_loops),
        (rhs, rhs_loops),
        (ends, size_loops.clone()),
        (sizes, size_loops),
    ];
    Ok(vec![of_loops(l, op, inputs, kept)?.build_with(
        l,
        op,
        |group, term| {
            let (place, end) = (
                term.b.loop_index(place).to(term.b.int(64)),
                term.b.scalar(group[0]),
            );
            (place.ge(end - group[1]) & place.lt(end)).select(term, 0)
        },
    )])
}
