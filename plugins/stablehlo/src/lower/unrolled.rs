//! Ops on small tensors, written out element by element: all of them inside a region that works on
//! scalars, and elsewhere those that compute with shapes and counters, so that the host runs them.

use crate::dialect::OpAttrs;
use crate::lower::lowering::Lowering;
use crate::lower::scalar::{Formula, convert};
use crate::lower::values::{Lowered, fits_host, indices, stored, typed};
use tenon_ir::Tensors;
use tenon_mlir::{Op, Result, Type, Value};

/// The ops that the host has integer arithmetic for, and those that only move elements.
const HOST_OPS: &[&str] = &[
    "abs",
    "add",
    "and",
    "broadcast_in_dim",
    "clamp",
    "compare",
    "concatenate",
    "convert",
    "divide",
    "maximum",
    "minimum",
    "multiply",
    "negate",
    "not",
    "or",
    "reduce",
    "remainder",
    "reshape",
    "reverse",
    "select",
    "sign",
    "slice",
    "subtract",
    "transpose",
    "xor",
];

/// The most elements of a tensor inside a region.
const REGION_ELEMENTS: i64 = 1024;

pub fn fits_region(ty: Type) -> bool {
    ty.is_tensor()
        && ty
            .element_count()
            .is_some_and(|count| count <= REGION_ELEMENTS)
}

/// The results of `op`, if it is to be written out and can be.
pub fn lower(l: &Lowering, op: Op) -> Result<Option<Vec<Lowered>>> {
    if op.is("stablehlo.get_dimension_size") {
        let size = l.b.size(l.tensor(op.operand(0)), op.dim("dimension")?);
        let ty = stored(op.result(0).ty().element());
        if !l.on_scalars() {
            l.at_most(
                op,
                size,
                i64::from(i32::MAX).into(),
                "a size of {0} does not fit the result's 32 bits",
            )?;
        }
        let size = size
            .as_static()
            .map_or_else(|| size.scalar(l.b).to(ty), |size| l.b.int_of(ty, size));
        return Ok(Some(vec![Lowered::scalar(size.value)]));
    }
    let wanted = if l.on_scalars() {
        op.result_types().into_iter().all(fits_region)
    } else {
        is_for_host(l, op)
    };
    if !wanted || op.result_count() == 0 {
        return Ok(None);
    }
    let operands: Vec<_> = op
        .operands()
        .into_iter()
        .map(|operand| l.get(operand))
        .collect();
    let Some(shapes) = operands
        .iter()
        .map(Lowered::static_shape)
        .collect::<Option<Vec<_>>>()
    else {
        return Ok(None);
    };
    let shape = op.result(0).ty().static_shape().unwrap_or_default();
    let unrolled = Unrolled {
        l,
        op,
        operands,
        shapes,
        shape,
    };
    if op.is("stablehlo.reduce") {
        return unrolled.reduce();
    }
    Ok(unrolled.elements()?.map(|elements| {
        vec![Lowered::Scalars {
            shape: unrolled.shape,
            elements,
        }]
    }))
}

fn is_for_host(l: &Lowering, op: Op) -> bool {
    let is_listed = |op: Op| {
        op.name()
            .strip_prefix("stablehlo.")
            .is_some_and(|name| HOST_OPS.contains(&name))
    };
    is_listed(op)
        && op.result_types().into_iter().all(fits_host)
        && op
            .inputs()
            .into_iter()
            .all(|input| l.get(input).is_on_host())
        && op
            .blocks()
            .into_iter()
            .flat_map(|block| block.inner_ops())
            .all(|inner| is_listed(inner) && inner.result_types().into_iter().all(fits_host))
}

struct Unrolled<'l> {
    l: &'l Lowering<'l>,
    op: Op,
    operands: Vec<Lowered>,
    shapes: Vec<Vec<i64>>,
    /// Of the results.
    shape: Vec<i64>,
}

impl Unrolled<'_> {
    fn elements(&self) -> Result<Option<Vec<Value>>> {
        let Self {
            l,
            op,
            ref operands,
            ref shapes,
            ref shape,
        } = *self;
        let each =
            |element: &dyn Fn(Vec<i64>) -> Value| Some(indices(shape).map(element).collect());
        let moved = |from: &dyn Fn(&[i64], usize) -> i64| {
            each(&|index| {
                l.element(
                    &operands[0],
                    &(0..shapes[0].len())
                        .map(|dim| from(&index, dim))
                        .collect::<Vec<_>>(),
                )
            })
        };
        if let Some(formula) = Formula::of(op)? {
            let aligned = shapes
                .iter()
                .all(|operand_shape| operand_shape.is_empty() || operand_shape == shape);
            let apply = |index: Vec<i64>| {
                let element = |at: usize| l.element(&operands[at], &index[..shapes[at].len()]);
                formula.apply(
                    l.b,
                    op,
                    &(0..operands.len()).map(element).collect::<Vec<_>>(),
                )
            };
            return Ok(if aligned { each(&apply) } else { None });
        } else if op
            .operands()
            .iter()
            .any(|operand| operand.ty().static_shape().is_none())
        {
            // The verifier has not seen the sizes, so the rule for tensors has to check them.
            return Ok(None);
        }
        Ok(
            match op.name().strip_prefix("stablehlo.").unwrap_or_default() {
                "reshape" => Some(
                    indices(&shapes[0])
                        .map(|index| l.element(&operands[0], &index))
                        .collect(),
                ),
                "broadcast_in_dim" => {
                    let dims = op.dims("broadcast_dimensions")?;
                    moved(&|index, dim| index[dims[dim]].min(shapes[0][dim] - 1))
                }
                "transpose" => {
                    let order = op.dims("permutation")?;
                    moved(&|index, dim| {
                        order
                            .iter()
                            .position(|&candidate| candidate == dim)
                            .map_or(0, |at| index[at])
                    })
                }
                "reverse" => {
                    let dims = op.dims("dimensions")?;
                    moved(&|index, dim| {
                        if dims.contains(&dim) {
                            shape[dim] - 1 - index[dim]
                        } else {
                            index[dim]
                        }
                    })
                }
                "slice" => {
                    let (starts, strides) = (op.ints("start_indices")?, op.ints("strides")?);
                    moved(&|index, dim| starts[dim] + index[dim] * strides[dim])
                }
                "concatenate" => {
                    let dim = op.dim("dimension")?;
                    each(&|mut index| {
                        let mut part = 0;
                        while index[dim] >= shapes[part][dim] {
                            index[dim] -= shapes[part][dim];
                            part += 1;
                        }
                        l.element(&operands[part], &index)
                    })
                }
                "iota" => {
                    let (dim, element) = (
                        op.dim("iota_dimension")?,
                        stored(op.result(0).ty().element()),
                    );
                    each(&|index| l.b.int_of(element, index[dim]).value)
                }
                "dynamic_slice" => each(&|index| self.dynamic_element(&index)),
                "map" => each(&|index| {
                    l.body(
                        op.body(0),
                        &operands
                            .iter()
                            .map(|operand| l.element(operand, &index))
                            .collect::<Vec<_>>(),
                    )[0]
                }),
                _ => None,
            },
        )
    }

    /// The element at `index` of a `dynamic_slice`.
    fn dynamic_element(&self, index: &[i64]) -> Value {
        let (l, whole) = (self.l, &self.shapes[0]);
        let place = |dim: usize| {
            let start = l.clamp_index(
                l.scalar(self.op.operand(1 + dim)),
                (whole[dim] - self.shape[dim]).into(),
            );
            start.plus(l.b, index[dim]).scalar(l.b)
        };
        let places: Vec<_> = (0..index.len()).map(place).collect();
        match &self.operands[0] {
            Lowered::Whole(tensor) => {
                l.b.extract(
                    *tensor,
                    &places.iter().map(|at| at.value).collect::<Vec<_>>(),
                )
                .value
            }
            Lowered::Scalars { elements, .. } => {
                let position = places
                    .iter()
                    .zip(whole)
                    .fold(l.b.idx(0), |sum, (&at, &size)| sum * size + at);
                let pick = |others, (at, &element)| {
                    position
                        .eq(at as i64)
                        .select(l.b.scalar(element), others)
                        .value
                };
                elements.iter().enumerate().skip(1).fold(elements[0], pick)
            }
        }
    }

    fn reduce(&self) -> Result<Option<Vec<Lowered>>> {
        let (l, op, count) = (self.l, self.op, self.op.result_count());
        if !op
            .operands()
            .iter()
            .all(|operand| fits_region(operand.ty()))
        {
            return Ok(None);
        }
        let dims = op.dims("dimensions")?;
        let element = |at: usize, index: &[i64]| {
            let element = typed(l.b, l.element(&self.operands[at], index), op.operand(at));
            convert(element, op.result(at % count).ty().element()).value
        };
        let initial: Vec<_> = (count..2 * count).map(|at| element(at, &[])).collect();
        let mut sums = vec![initial; self.shape.iter().product::<i64>() as usize];
        for index in indices(&self.shapes[0]) {
            let kept = (0..index.len()).filter(|dim| !dims.contains(dim));
            let sum = &mut sums[kept.fold(0, |position, dim| {
                position * self.shapes[0][dim] + index[dim]
            }) as usize];
            sum.extend((0..count).map(|at| element(at, &index)));
            *sum = l.body(op.body(0), sum);
        }
        let result = |at| Lowered::Scalars {
            shape: self.shape.clone(),
            elements: sums.iter().map(|sum| sum[at]).collect(),
        };
        Ok(Some((0..count).map(result).collect()))
    }
}
