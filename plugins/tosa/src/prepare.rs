//! What MLIR's lowering leaves to its caller: unsigned and quantized types, indices out of range, and custom ops.

use tenon_plugin::ir::{Tensors, declare_unsigned};
use tenon_plugin::mlir::{Attr, Builder, Error, Op, Pass, PassOptions, Result, Type, Value};

pub const PASS: Pass = Pass::new("tenon-tosa-prepare", "Readies TOSA for MLIR's lowering", prepare);

/// They treat signed and unsigned integers alike.
const BLIND_TO_SIGN: &[&str] = &[
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "concat",
    "cond_if",
    "const",
    "custom",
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

fn prepare(module: Op, _: &PassOptions) -> Result<()> {
    let is_tosa = |op: &Op| op.dialect() == "tosa";
    // Signs must be read from all types before any type loses its own.
    module.nested().into_iter().filter(is_tosa).try_for_each(keep_signs)?;
    module.nested().into_iter().for_each(strip_types);
    for op in module.nested().into_iter().filter(is_tosa) {
        match op.name() {
            "tosa.gather" | "tosa.scatter" => clamp_indices(op),
            "tosa.custom" => convert_custom(op),
            _ => {}
        }
    }
    Ok(())
}

/// The integer that a quantized element is stored as. Any other element is itself.
fn storage(ty: Type) -> Type {
    ty.element().as_quantized().map_or(ty.element(), |quantized| quantized.storage)
}

fn is_unsigned(value: Value) -> bool {
    storage(value.ty()).is_unsigned()
}

fn signless(ty: Type) -> Type {
    match storage(ty).bits() {
        Some(bits) if storage(ty).is_integer() => ty.with_element(ty.ctx().int(bits)),
        _ => ty,
    }
}

/// Moves the signs of an op's types into the op, or refuses it.
fn keep_signs(op: Op) -> Result<()> {
    if !op.operands().into_iter().chain(op.results()).any(is_unsigned) {
        return Ok(());
    }
    match op.name().trim_start_matches("tosa.") {
        "rescale" => {
            for (name, value) in [("input_unsigned", op.operand(0)), ("output_unsigned", op.result(0))] {
                if is_unsigned(value) {
                    op.set_attr(name, op.ctx().bool_attr(true));
                }
            }
        }
        "cast"
            if is_unsigned(op.operand(0))
                && op.operand(0).ty().is_tensor()
                && !op.result(0).ty().element().is_bool() =>
        {
            let (b, ty) = (Builder::before(op), op.result(0).ty());
            // Both casts vanish once their types agree.
            let input = b.apply("tensor.cast", &[op.operand(0)], signless(op.operand(0).ty()));
            let element = signless(ty).element();
            let result = b.map(&[input], element, |x| b.scalar(x[0]).unsigned().to(element).value);
            op.replace(&[b.apply("tensor.cast", &[result], ty)]);
        }
        "cast" if !op.operand(0).ty().element().is_float() => {}
        name if BLIND_TO_SIGN.contains(&name) => {}
        _ => {
            let remedy = "convert them to signed ones with 'tosa.rescale' or 'tosa.cast' first";
            return Err(Error::unsupported(
                op,
                format!("'{}' is not supported on unsigned integers; {remedy}", op.name()),
            ));
        }
    }
    Ok(())
}

/// Gives an op's results, arguments and constants signless types. A public function remembers its unsigned ones.
fn strip_types(op: Op) {
    let arguments = op.blocks().into_iter().flat_map(|block| block.args());
    op.results().into_iter().chain(arguments).for_each(|value| value.set_type(signless(value.ty())));
    for (name, attr) in op.attrs() {
        if let Some(dense) = attr.as_dense() {
            op.set_attr(name, dense.reinterpret(signless(dense.ty())).attr());
        }
    }
    let signature = op.attr("function_type").and_then(Attr::as_type).and_then(Type::as_function);
    if let Some((inputs, results)) = signature {
        if op.attr("sym_visibility").and_then(Attr::as_str) != Some("private") {
            let stored = |types: &[Type]| types.iter().copied().map(storage).collect::<Vec<_>>();
            declare_unsigned(op, &stored(&inputs), &stored(&results));
        }
        let strip = |types: Vec<Type>| types.into_iter().map(signless).collect::<Vec<_>>();
        op.set_attr("function_type", op.ctx().function(&strip(inputs), &strip(results)).attr());
    }
}

/// TOSA leaves the result of an index out of range open, and a kernel must not leave its buffers.
fn clamp_indices(op: Op) {
    let (b, indices) = (Builder::before(op), op.operand(1));
    if op.operand(0).ty().is_tensor() && indices.ty().is_tensor() {
        let element = indices.ty().element();
        let last = b.size(op.operand(0), 1).minus(&b, 1).scalar(&b).to(element);
        op.set_operand(1, b.map(&[indices], element, |index| b.scalar(index[0]).min(last).max(0).value));
    }
}

fn convert_custom(op: Op) {
    let (b, target) = (Builder::before(op), op.attr("operator_name").expect("the op has been verified"));
    let call = b.op("tenon.custom_call").operands(&op.operands()).results(&op.result_types());
    op.replace(&call.attrs(&op.attrs()).attr("target", target).build().results());
}
