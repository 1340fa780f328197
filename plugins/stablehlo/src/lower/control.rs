//! Ops that take values in either form: constants, calls, loops, branches and tokens.

use crate::dialect::OpAttrs;
use crate::lower::lowering::Lowering;
use crate::lower::rules::{collective, sort};
use crate::lower::values::{Lowered, constant_element, indices, stored};
use crate::lower::{foreign, unrolled};
use std::ops::Range;
use tenon_mlir::{Block, Error, Op, Result, Type, Value};

type Rule = fn(&Lowering, Op) -> Result<Vec<Lowered>>;

pub fn rule(name: &str) -> Option<Rule> {
    Some(match name {
        "stablehlo.constant" | "chlo.constant" => constant,
        "func.call" => call,
        "stablehlo.composite" => composite,
        "stablehlo.while" => while_loop,
        "stablehlo.if" => |l, op| branch(l, op, 0..2, &|_| l.scalar(op.operand(0)).value),
        "stablehlo.case" => case,
        "stablehlo.optimization_barrier" | "stablehlo.async_done" => |l, op| Ok(operands(l, op)),
        "stablehlo.async_start" => |l, op| l.block(op.body(0), operands(l, op)),
        "stablehlo.after_all" | "stablehlo.create_token" => |_, _| Ok(vec![Lowered::token()]),
        "stablehlo.replica_id" | "stablehlo.partition_id" => collective::process_id,
        _ => return None,
    })
}

fn operands(l: &Lowering, op: Op) -> Vec<Lowered> {
    op.operands()
        .into_iter()
        .map(|operand| l.get(operand))
        .collect()
}

pub fn constant(l: &Lowering, op: Op) -> Result<Vec<Lowered>> {
    let value = op
        .attr("value")
        .ok_or_else(|| Error::invalid(op, "a constant needs a value"))?;
    let ty = stored(value.ty());
    Ok(vec![match value.as_dense() {
        Some(dense) if l.on_scalars() && unrolled::fits_region(ty) => {
            let elements = (0..dense.len())
                .map(|position| constant_element(l.b, dense, position))
                .collect();
            Lowered::Scalars {
                shape: ty.static_shape().unwrap_or_default(),
                elements,
            }
        }
        Some(dense) => Lowered::Whole(l.b.constant(dense.reinterpret(ty).attr())),
        None if ty == value.ty() => Lowered::Whole(l.b.constant(value)),
        None => {
            return Err(Error::unsupported(
                op,
                format!("a constant {} must be written as dense<...>", value.ty()),
            ));
        }
    }])
}

fn call(l: &Lowering, op: Op) -> Result<Vec<Lowered>> {
    match l.function(op.text("callee")?) {
        Some(function) => l.call(op, function, operands(l, op)),
        None => foreign::lower(l, op),
    }
}

/// A composite is its decomposition, unless the core has an op for it.
fn composite(l: &Lowering, op: Op) -> Result<Vec<Lowered>> {
    if let Some(results) = sort::composite_top_k(l, op)? {
        return Ok(results.into_iter().map(Lowered::Whole).collect());
    }
    let name = op.text("decomposition")?;
    let function = l
        .function(name)
        .ok_or_else(|| Error::invalid(op, format!("the function '{name}' has no body")))?;
    l.call(op, function, operands(l, op))
}

/// How a value crosses the boundary of a region.
#[derive(Clone)]
enum Passing {
    Whole,
    Scalars(Vec<i64>),
    /// A loop leaves it as it is, so its regions use it from outside.
    Unchanged(Lowered),
}

/// The values that cross a boundary, with their types in the source.
struct Boundary(Vec<(Passing, Type)>);

impl Boundary {
    fn flatten(&self, l: &Lowering, op: Op, values: &[Lowered]) -> Result<Vec<Value>> {
        let mut flat = Vec::new();
        for ((passing, ty), value) in self.0.iter().zip(values) {
            match passing {
                Passing::Whole => flat.extend(l.all_as(op, std::slice::from_ref(value), &[*ty])?),
                Passing::Scalars(shape) => {
                    flat.extend(indices(shape).map(|index| l.element(value, &index)))
                }
                Passing::Unchanged(_) => {}
            }
        }
        Ok(flat)
    }

    fn regroup(&self, flat: &[Value]) -> Vec<Lowered> {
        let mut flat = flat.iter().copied();
        let next = |(passing, _): &(Passing, Type)| match passing {
            Passing::Whole => Lowered::Whole(flat.next().expect("a value for each tensor")),
            Passing::Scalars(shape) => {
                let elements = flat
                    .by_ref()
                    .take(shape.iter().product::<i64>() as usize)
                    .collect();
                Lowered::Scalars {
                    shape: shape.clone(),
                    elements,
                }
            }
            Passing::Unchanged(value) => value.clone(),
        };
        self.0.iter().map(next).collect()
    }
}

fn as_scalars(op: Op, ty: Type) -> Result<Passing> {
    let message = || {
        format!(
            "'{}' on a {ty} is not supported inside a region that works on single elements",
            op.name()
        )
    };
    let shape = stored(ty)
        .static_shape()
        .filter(|_| unrolled::fits_region(stored(ty)));
    shape
        .map(Passing::Scalars)
        .ok_or_else(|| Error::unsupported(op, message()))
}

/// State that starts on the host stays there, as a counter does, unless the body turns out to need
/// the device for it.
fn while_loop(l: &Lowering, op: Op) -> Result<Vec<Lowered>> {
    let (initial, body) = (operands(l, op), op.body(1));
    let mut boundary = Boundary(Vec::new());
    for (at, (ty, next)) in op
        .result_types()
        .into_iter()
        .zip(body.yielded())
        .enumerate()
    {
        let passing = match stored(ty).static_shape() {
            _ if next == body.arg(at) => Passing::Unchanged(read_early(l, initial[at].clone(), ty)),
            _ if l.on_scalars() => as_scalars(op, ty)?,
            Some(shape)
                if initial[at].is_on_host() && !l.on_device.borrow().contains(&op.result(at)) =>
            {
                Passing::Scalars(shape)
            }
            _ => Passing::Whole,
        };
        boundary.0.push((passing, ty));
    }
    let captures: Vec<_> = op
        .captures()
        .into_iter()
        .map(|value| (value, l.get(value)))
        .collect();
    captures
        .iter()
        .for_each(|(value, lowered)| l.set(*value, read_early(l, lowered.clone(), value.ty())));
    let results = loop {
        let (attempt, on_device) = build_loop(l, op, &boundary, &initial)?;
        if on_device.is_empty() {
            break boundary.regroup(&attempt.results());
        }
        attempt.erase();
        l.on_device
            .borrow_mut()
            .extend(on_device.iter().map(|&at| op.result(at)));
        on_device
            .into_iter()
            .for_each(|at| boundary.0[at].0 = Passing::Whole);
    };
    captures
        .into_iter()
        .for_each(|(value, lowered)| l.set(value, lowered));
    Ok(results)
}

/// A region on scalars may not read a tensor from inside a loop of its own.
fn read_early(l: &Lowering, value: Lowered, ty: Type) -> Lowered {
    match value
        .static_shape()
        .filter(|_| l.on_scalars() && unrolled::fits_region(ty))
    {
        Some(shape) => Lowered::Scalars {
            elements: indices(&shape).map(|at| l.element(&value, &at)).collect(),
            shape,
        },
        None => value,
    }
}

/// The loop, and the positions of the scalars of its state that it would have to fetch from the
/// device.
fn build_loop(
    l: &Lowering,
    op: Op,
    boundary: &Boundary,
    initial: &[Lowered],
) -> Result<(Op, Vec<usize>)> {
    // Random numbers depend on the trip, so a loop that may draw them carries a count of its own,
    // in the last place.
    let counts_trips = l.streams.may_draw(op);
    let mut initial = boundary.flatten(l, op, initial)?;
    initial.extend(counts_trips.then(|| l.b.idx(0).value));
    let types: Vec<_> = initial.iter().map(|value| value.ty()).collect();
    let [before, after] = [(); 2].map(|()| l.b.region(&types, |_| {}));
    let built =
        l.b.op("scf.while")
            .operands(&initial)
            .results(&types)
            .region(before)
            .region(after)
            .build();
    let translate = |at: usize, finish: &mut dyn FnMut(Block, Vec<Lowered>) -> Result<Op>| {
        let block = built.body(at);
        let trip = block.args().pop().filter(|_| counts_trips);
        l.b.within(block, || {
            finish(
                block,
                l.streams.in_trip(trip, || {
                    l.block(op.body(at), boundary.regroup(&block.args()))
                })?,
            )
        })
    };
    translate(0, &mut |block, go_on| {
        Ok(l.b.effect(
            "scf.condition",
            &[vec![l.element(&go_on[0], &[])], block.args()].concat(),
        ))
    })?;
    let mut on_device = Vec::new();
    translate(1, &mut |block, next| {
        let fetched =
            |&at: &usize| matches!(boundary.0[at].0, Passing::Scalars(_)) && !next[at].is_on_host();
        on_device = (0..next.len())
            .filter(|at| !l.on_scalars() && fetched(at))
            .collect();
        let mut next = boundary.flatten(l, op, &next)?;
        next.extend(
            block
                .args()
                .pop()
                .filter(|_| counts_trips)
                .map(|trip| (l.b.scalar(trip) + 1).value),
        );
        Ok(l.b.effect("scf.yield", &next))
    })?;
    Ok((built, on_device))
}

/// An index that is out of range takes the last branch. Read as unsigned, a negative one is too
/// large.
fn case(l: &Lowering, op: Op) -> Result<Vec<Lowered>> {
    let index = l.scalar(op.operand(0)).unsigned();
    branch(l, op, 0..op.regions().len(), &|bound| {
        index.lt(bound as i64).value
    })
}

/// Runs one of `regions`, found by halving them. `is_below` gives whether its position is below a
/// bound.
fn branch(
    l: &Lowering,
    op: Op,
    regions: Range<usize>,
    is_below: &dyn Fn(usize) -> Value,
) -> Result<Vec<Lowered>> {
    if regions.len() == 1 {
        return l.block(op.body(regions.start), Vec::new());
    }
    let middle = regions.start.midpoint(regions.end);
    let condition = is_below(middle);
    let passing = |ty| {
        Ok((
            if l.on_scalars() {
                as_scalars(op, ty)?
            } else {
                Passing::Whole
            },
            ty,
        ))
    };
    let boundary = Boundary(
        op.result_types()
            .into_iter()
            .map(passing)
            .collect::<Result<_>>()?,
    );
    let mut failure = None;
    let mut region = |translate: &dyn Fn() -> Result<Vec<Lowered>>| {
        let mut types = Vec::new();
        let region = l.b.region(&[], |_| {
            match translate().and_then(|results| boundary.flatten(l, op, &results)) {
                Ok(flat) => {
                    types =
                        l.b.effect("scf.yield", &flat)
                            .operands()
                            .into_iter()
                            .map(Value::ty)
                            .collect()
                }
                Err(error) => _ = failure.get_or_insert(error),
            }
        });
        (region, types)
    };
    let (then, types) = region(&|| branch(l, op, regions.start..middle, is_below));
    let (otherwise, _) = region(&|| branch(l, op, middle..regions.end, is_below));
    let built =
        l.b.op("scf.if")
            .operands(&[condition])
            .results(&types)
            .region(then)
            .region(otherwise)
            .build();
    failure.map_or_else(|| Ok(boundary.regroup(&built.results())), Err)
}
