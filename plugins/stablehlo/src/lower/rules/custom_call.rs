//! The custom calls that exporters write for what StableHLO has no op for.
//!
//! The verifier knows nothing of their operands, so each rule checks what it relies on.

use super::{host_function, random, reduce_window, solver, sort};
use crate::dialect::{Comparison, ComparisonDirection, OpAttrs};
use crate::lower::lowering::Lowering;
use crate::lower::values::{Lowered, stored};
use tenon_ir::{Assert, Size, Tensors};
use tenon_mlir::{AffineMap, Attr, Block, Error, Op, Result, Type, Value};

pub fn custom_call(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let results = by_target(l, op)?;
    for (result, stated) in results.iter().zip(op.result_types()) {
        let (given, expected) = (result.ty(), stored(stated));
        if (given.element(), given.rank()) != (expected.element(), expected.rank()) {
            return Err(malformed(
                op,
                &format!("a result like {given} in place of {stated}"),
            ));
        }
    }
    Ok(results)
}

fn by_target(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (target, types, results) = (
        op.text("call_target_name")?,
        operand_types(op),
        op.result_count(),
    );
    match target {
        "shape_assertion" => shape_assertion(l, op),
        "mhlo.topk" | "TopK" => {
            expect(
                op,
                types.len() == 1 && sort::is_top_k(op),
                "one operand, and its values and their i32 positions",
            )?;
            let attribute = |name| op.attr("mhlo.attributes")?.get(name);
            let k = attribute("k")
                .and_then(Attr::as_int)
                .or_else(|| *op.result(0).ty().shape().last()?);
            let k = k.ok_or_else(|| malformed(op, "k"))?.into();
            let wants_smallest = attribute("largest").and_then(Attr::as_bool) == Some(false);
            if wants_smallest {
                sort::smallest(l, op, k)
            } else {
                sort::largest(l, op, k)
            }
        }
        "stablehlo.dynamic_top_k" => {
            expect(
                op,
                types.len() == 2 && is_integers(types[1], 0) && sort::is_top_k(op),
                "an operand and k",
            )?;
            sort::largest(l, op, l.as_size(l.scalar(op.operand(1))))
        }
        "ApproxTopK" | "stablehlo.dynamic_approx_top_k" => approximate_top_k(l, op),
        "stablehlo.dynamic_reduce_window" => {
            let is_window = |lists: &[Type]| {
                lists
                    .iter()
                    .zip([1, 1, 1, 1, 2])
                    .all(|(&ty, rank)| is_integers(ty, rank))
            };
            let fits = types.len() == 2 * results + 5
                && is_reduction(op)
                && is_window(&types[2 * results..]);
            expect(
                op,
                fits,
                "an input and an initial value for each result, and five lists for the window",
            )?;
            let elements: Vec<_> = types[..results].iter().map(|ty| ty.element()).collect();
            reduce_window::dynamic_reduce_window(
                l,
                op,
                computation(l, op, &elements.repeat(2), &elements)?,
            )
        }
        "stablehlo.dynamic_rng_bit_generator" => {
            let fits = types.len() == 2
                && is_integers(types[1], 1)
                && results == 2
                && op.result(0).ty() == types[0];
            expect(
                op,
                fits && op.result(1).ty().is_tensor(),
                "a state and a shape, and the next state and the bits",
            )?;
            random::bit_generator(l, op)
        }
        "cu_threefry2x32_ffi" | "hip_threefry2x32_ffi" => threefry(l, op),
        // Its elements are unspecified, and zeros keep runs alike.
        "AllocateBuffer" => arguments(l, op, 0, 1).and_then(|_| Ok(vec![zeros(l, op, 0)?])),
        // These only steer XLA's scheduler and its removal of dead code.
        "control_dep" | "dce_sink" if results == 0 => Ok(Vec::new()),
        _ => solver::lower(l, op, target).unwrap_or_else(|| opaque(l, op, target)),
    }
}

/// Leaves the call for the plugin that claims its target. If none does, it calls a host function,
/// or the end of the phase refuses it by name.
fn opaque(l: &Lowering, op: Op, target: &str) -> Result<Vec<Value>> {
    let mut attrs = op.attrs();
    attrs.retain(|(name, _)| !matches!(*name, "call_target_name" | "target"));
    let types: Vec<_> = op.result_types().into_iter().map(stored).collect();
    let call =
        l.b.op("tenon.custom_call")
            .operands(&l.tensors(&op.operands()))
            .results(&types);
    let call = call
        .attr("target", l.b.string_attr(target))
        .attrs(&attrs)
        .build();
    host_function::describe(op, call, target)?;
    Ok(call.results())
}

pub fn expect(op: Op, holds: bool, what: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(malformed(op, what))
    }
}

pub fn malformed(op: Op, what: &str) -> Error {
    Error::invalid(
        op,
        format!(
            "the custom call '{}' needs {what}",
            op.text("call_target_name").unwrap_or_default()
        ),
    )
}

/// The operands of a call on tensors that must have so many of them and of results, without those
/// that give shapes.
pub fn arguments(l: &Lowering, op: Op, operands: usize, results: usize) -> Result<Vec<Value>> {
    let shapes = op
        .optional_ints("indices_of_shape_operands")?
        .map_or(0, |positions| positions.len());
    let are_tensors = op
        .operands()
        .into_iter()
        .chain(op.results())
        .all(|value| value.ty().is_tensor());
    let fits =
        are_tensors && op.operand_count() == operands + shapes && op.result_count() == results;
    expect(
        op,
        fits,
        &format!("{operands} operands and {results} results"),
    )?;
    Ok(l.tensors(&op.operands()[..operands]))
}

/// An entry of the call's configuration. A boolean is 0 or 1.
pub fn setting(op: Op, name: &str) -> Option<i64> {
    let entry = ["mhlo.backend_config", "backend_config"]
        .into_iter()
        .find_map(|config| op.attr(config)?.get(name))?;
    entry.as_bool().map(i64::from).or_else(|| entry.as_int())
}

/// A result that is all zeros. Where nothing uses it, it is not even filled, and goes with the
/// other unused ops.
pub fn zeros(l: &Lowering, op: Op, result: usize) -> Result<Value> {
    let (element, sizes) = (
        stored(op.result(result).ty()).element(),
        sizes_of_result(l, op, result)?,
    );
    Ok(if op.result(result).is_used() {
        l.b.splat(l.b.int_of(element, 0).value, &sizes)
    } else {
        l.b.empty(element, &sizes)
    })
}

/// The sizes of a result: those of its type, or of the operand that `indices_of_shape_operands`
/// names for it.
pub fn sizes_of_result(l: &Lowering, op: Op, result: usize) -> Result<Vec<Size>> {
    let Some(positions) = op.optional_ints("indices_of_shape_operands")? else {
        return super::stated_sizes(op, result);
    };
    let shape = positions
        .get(result)
        .and_then(|&at| op.operands().get(at as usize).copied());
    let shape = shape.filter(|shape| is_integers(shape.ty(), 1));
    l.result_sizes(
        op,
        shape.ok_or_else(|| malformed(op, "a shape operand for each result"))?,
        result,
    )
}

/// Two words of a key and two of a counter give two of random bits, element by element.
fn threefry(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (b, words) = (l.b, arguments(l, op, 4, 2)?);
    let fits = words
        .iter()
        .all(|word| (word.ty().element(), word.ty().rank()) == (b.int(32), words[0].ty().rank()));
    expect(
        op,
        fits,
        "four tensors of 32-bit integers, all of one shape",
    )?;
    let (words, sizes) = l.alike(op, &words)?;
    let inputs = words
        .into_iter()
        .map(|word| (word, AffineMap::identity(sizes.len())))
        .collect();
    Ok(b.compute(inputs, &sizes, &[b.int(32); 2], |elements| {
        let [key, counter] =
            [[0, 1], [2, 3]].map(|pair| pair.map(|at| b.scalar(elements[at]).unsigned()));
        random::threefry(key, counter)
            .map(|word| word.value)
            .to_vec()
    }))
}

fn shape_assertion(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let types = operand_types(op);
    let fits = types.first().is_some_and(|ty| ty.element().is_bool())
        && types.iter().all(|&ty| is_integers(ty, 0));
    expect(
        op,
        fits && op.result_count() == 0,
        "a condition and integers, all of rank 0, and no result",
    )?;
    let mut scalars = op
        .operands()
        .into_iter()
        .map(|operand| l.scalar(operand).value);
    let condition = scalars.next().expect("there is a condition");
    Assert {
        condition,
        message: op.text("error_message")?,
        arguments: scalars.collect(),
    }
    .build(l.b);
    learn_equal_size(l, op);
    Ok(Vec::new())
}

/// After an assertion that a tensor's size equals some other, that tensor's later uses get the
/// other size. Then the arguments that share a symbolic size share one value for it.
fn learn_equal_size(l: &Lowering, op: Op) -> Option<()> {
    let compare = op.operand(0).produced_by("stablehlo.compare")?;
    let size = compare
        .operand(0)
        .produced_by("stablehlo.get_dimension_size")?;
    let (source, dim) = (size.operand(0), size.dim("dimension").ok()?);
    let is_equality = Comparison::of(compare).ok()?.direction == ComparisonDirection::Eq;
    if is_equality && Some(source.block()) == op.block() && source.ty().shape()[dim].is_none() {
        let tensor = l.tensor(source);
        let mut sizes = l.b.sizes(tensor);
        sizes[dim] = sizes[dim]
            .as_static()
            .map_or_else(|| l.as_size(l.scalar(compare.operand(1))), Size::Static);
        let reshape =
            l.b.op("tenon.reshape")
                .operands(&[tensor])
                .operands(&tenon_ir::dynamic_sizes(&sizes));
        l.set(
            source,
            Lowered::Whole(reshape.value(tensor.ty().element().tensor(&tenon_ir::dims_of(&sizes)))),
        );
    }
    Some(())
}

fn approximate_top_k(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    expect(
        op,
        is_reduction(op),
        "an input and an initial value for each result",
    )?;
    let dim = setting(op, "reduction_dim").and_then(|dim| usize::try_from(dim).ok());
    let dim = dim
        .filter(|&dim| dim < op.operand(0).ty().rank())
        .ok_or_else(|| malformed(op, "a valid reduction_dim"))?;
    let k = match (
        op.result(0).ty().shape()[dim],
        op.operands().get(2 * op.result_count()),
    ) {
        (Some(k), _) => k.into(),
        _ if op.attr("indices_of_shape_operands").is_some() => sizes_of_result(l, op, 0)?[dim],
        (_, Some(&k)) if is_integers(k.ty(), 0) => l.as_size(l.scalar(k)),
        _ => return Err(malformed(op, "k")),
    };
    let elements: Vec<_> = op
        .result_types()
        .into_iter()
        .flat_map(|ty| [ty.element(); 2])
        .collect();
    sort::approximate_top_k(l, op, computation(l, op, &elements, &[l.b.bool()])?, dim, k)
}

/// Whether the operands start with an input for each result, and then as many initial values.
fn is_reduction(op: Op) -> bool {
    let (types, results) = (operand_types(op), op.result_types());
    let fits = |(at, result): (usize, &Type)| {
        let ranks = [types[at].rank(), result.rank()];
        types[results.len() + at] == result.element().tensor(&[])
            && types[at].is_tensor()
            && result.is_tensor()
            && types[at].element() == result.element()
            && ranks == [types[0].rank(); 2]
    };
    !results.is_empty() && types.len() >= 2 * results.len() && results.iter().enumerate().all(fits)
}

/// The body of the one function that the call names, which takes and gives tensors of rank 0 with
/// these elements.
fn computation(l: &Lowering, op: Op, inputs: &[Type], results: &[Type]) -> Result<Block> {
    let tensors = |elements: &[Type]| {
        elements
            .iter()
            .map(|element| element.tensor(&[]))
            .collect::<Vec<_>>()
    };
    let ty = l.b.function(&tensors(inputs), &tensors(results));
    let function = match op
        .attr("called_computations")
        .and_then(Attr::as_array)
        .as_deref()
    {
        Some([name]) => name.as_symbol().and_then(|name| l.function(name)),
        _ => None,
    };
    let function = function.filter(|function| function.attr("function_type") == Some(ty.attr()));
    Ok(function
        .ok_or_else(|| malformed(op, &format!("one called computation of type {ty}")))?
        .body(0))
}

fn operand_types(op: Op) -> Vec<Type> {
    op.operands().into_iter().map(Value::ty).collect()
}

fn is_integers(ty: Type, rank: usize) -> bool {
    ty.is_tensor() && ty.rank() == rank && (ty.element().is_integer() || ty.element().is_index())
}
