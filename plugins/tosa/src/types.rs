//! From TOSA's element types to the core's.
//!
//! The core has signless integers whose width is a power of two. So a quantized element becomes the
//! integer that stores it, since TOSA's ops carry their scales and zero points themselves. An
//! unsigned one becomes signless, once its sign has been noted on the op that needs it. An `i48`
//! becomes an `i64`, which gives the same results because the specification requires that no 48-bit
//! sum overflows.

use tenon_plugin::ir::declare_unsigned;
use tenon_plugin::mlir::{Attr, Error, Op, Result, Type, TypeKind, Value};

/// They move or compare bits, so the sign and the width make no difference to them.
const BLIND_TO_SIGN_AND_WIDTH: &[&str] = &[
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "concat",
    "cond_if",
    "const",
    "equal",
    "gather",
    "identity",
    "pad",
    "reshape",
    "reverse",
    "scatter",
    "select",
    "slice",
    "tile",
    "transpose",
    "while_loop",
    "yield",
];

/// The ops for which the specification defines 48-bit tensors.
const TAKE_48_BITS: &[&str] = &[
    "apply_scale",
    "conv2d",
    "conv3d",
    "depthwise_conv2d",
    "matmul",
    "rescale",
    "resize",
    "transpose_conv2d",
];

/// Gives every value of the module its stored type, or refuses the op that cannot do without the
/// stated one.
pub fn use_storage_types(module: Op) -> Result<()> {
    let ops = module.nested();
    // Signs must be read from all types before any type loses its own.
    for &op in &ops {
        check_48_bits(op)?;
        if op.dialect() == "tosa" {
            check_elements(op)?;
            note_signs(op)?;
        }
    }
    ops.into_iter().for_each(retype);
    Ok(())
}

/// The integer that a quantized element is stored as. Any other element is itself.
fn unquantized(ty: Type) -> Type {
    ty.element()
        .as_quantized()
        .map_or(ty.element(), |quantized| quantized.storage)
}

fn is_48_bit_tensor(ty: Type) -> bool {
    ty != ty.element() && unquantized(ty).bits() == Some(48)
}

/// A scalar's or a tensor's type in the core IR.
fn stored(ty: Type) -> Type {
    let TypeKind::Integer(bits, _) = unquantized(ty).kind() else {
        return ty;
    };
    let element = ty.ctx().int(if is_48_bit_tensor(ty) { 64 } else { bits });
    if ty.is_unranked_tensor() {
        element
            .checked_tensor(None, None)
            .expect("a tensor may hold integers")
    } else if element == ty.element() {
        ty
    } else {
        ty.with_element(element)
    }
}

/// The values that an op takes, gives, or hands to its regions.
fn values_of(op: Op) -> impl Iterator<Item = Value> {
    op.operands()
        .into_iter()
        .chain(op.results())
        .chain(op.blocks().into_iter().flat_map(|block| block.args()))
}

fn tosa_name(op: Op) -> Option<&'static str> {
    op.name().strip_prefix("tosa.")
}

fn check_elements(op: Op) -> Result<()> {
    for ty in values_of(op)
        .map(Value::ty)
        .filter(|ty| ty.dialect() != "tosa")
    {
        let is_number = match unquantized(ty).kind() {
            TypeKind::Integer(bits, _) => bits == 48 || (bits <= 64 && bits.is_power_of_two()),
            kind => matches!(kind, TypeKind::Float(_)),
        };
        if !is_number || ty.lanes().is_some() {
            return Err(Error::unsupported(
                op,
                format!("'{}' is not supported on {ty}", op.name()),
            ));
        }
    }
    Ok(())
}

fn check_48_bits(op: Op) -> Result<()> {
    let is_allowed = match tosa_name(op) {
        Some("cast") => !is_48_bit_tensor(op.result(0).ty()),
        Some(name) => BLIND_TO_SIGN_AND_WIDTH.contains(&name) || TAKE_48_BITS.contains(&name),
        None => op.is("tensor.cast"),
    };
    if is_allowed || !values_of(op).any(|value| is_48_bit_tensor(value.ty())) {
        return Ok(());
    }
    let remedy = "narrow them with 'tosa.rescale' first";
    Err(Error::unsupported(
        op,
        format!(
            "'{}' is not supported on 48-bit tensors; {remedy}",
            op.name()
        ),
    ))
}

/// Moves the signs of an op's types into its attributes, or refuses it.
fn note_signs(op: Op) -> Result<()> {
    let is_unsigned = |value: Value| unquantized(value.ty()).is_unsigned();
    // An unsigned `i48` would need other high bits than a signed one.
    let has_48_bits = values_of(op).any(|value| is_unsigned(value) && is_48_bit_tensor(value.ty()));
    match tosa_name(op).unwrap_or_default() {
        _ if !values_of(op).any(is_unsigned) => {}
        "rescale" | "cast" if !has_48_bits => {
            for (name, value) in [
                ("input_unsigned", op.operand(0)),
                ("output_unsigned", op.result(0)),
            ] {
                if is_unsigned(value) {
                    op.set_attr(name, op.ctx().bool_attr(true));
                }
            }
        }
        name if BLIND_TO_SIGN_AND_WIDTH.contains(&name) && !has_48_bits => {}
        _ => {
            let remedy = "convert them to signed ones with 'tosa.rescale' or 'tosa.cast' first";
            let message = format!(
                "'{}' is not supported on unsigned integers; {remedy}",
                op.name()
            );
            return Err(Error::unsupported(op, message));
        }
    }
    Ok(())
}

/// Gives an op's results and arguments their stored types. A public function remembers its unsigned
/// ones.
fn retype(op: Op) {
    let arguments = op.blocks().into_iter().flat_map(|block| block.args());
    op.results()
        .into_iter()
        .chain(arguments)
        .for_each(|value| value.set_type(stored(value.ty())));
    if let Some(dense) = op
        .attr("value")
        .and_then(Attr::as_dense)
        .filter(|_| op.is("arith.constant"))
    {
        op.set_attr("value", dense.reinterpret(stored(dense.ty())).attr());
    }
    let signature = op
        .attr("function_type")
        .and_then(Attr::as_type)
        .and_then(Type::as_function);
    if let Some((inputs, results)) = signature {
        let each = |types: &[Type], change: fn(Type) -> Type| {
            types.iter().copied().map(change).collect::<Vec<_>>()
        };
        if op.attr("sym_visibility").and_then(Attr::as_str) != Some("private") {
            declare_unsigned(
                op,
                &each(&inputs, unquantized),
                &each(&results, unquantized),
            );
        }
        op.set_attr(
            "function_type",
            op.ctx()
                .function(&each(&inputs, stored), &each(&results, stored))
                .attr(),
        );
    }
}
