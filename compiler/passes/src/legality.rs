//! The check that ends each phase: what may remain, and that anything else is reported once, where
//! it came from.

use crate::input::placement;
use crate::{functions, is_public, outer_ops};
use tenon_ir::{Generic, Kernel, Loop, Pad};
use tenon_mlir::{
    Affine, AffineMap, Attr, Error, Op, Pass, Result, Signedness, Type, TypeKind, Value,
};

pub const INPUT: Pass = Pass::new(
    "tenon-check-input",
    "Check that only core IR is left",
    |module, _| {
        for op in module.body(0).ops() {
            allow(op, op.is("func.func"))?;
        }
        functions(module).into_iter().try_for_each(check_input)?;
        placement::check(module)
    },
);

pub const OPTIMIZED: Pass = Pass::new(
    "tenon-check-optimized",
    "Check that only the core IR's normal forms are left",
    |module, _| check_outer_ops(module, &[NORMAL_FORMS, HOST_TENSOR_OPS].concat()),
);

pub const DISPATCHED: Pass = Pass::new(
    "tenon-check-dispatches",
    "Check that all work on tensors is in kernels",
    |module, _| check_outer_ops(module, &[HOST_TENSOR_OPS, &["tenon.dispatch"]].concat()),
);

pub const STREAM: Pass = Pass::new(
    "tenon-check-stream",
    "Check that the host program has no tensors left",
    |module, _| {
        let ops = [
            "tenon.allocate",
            "tenon.constant",
            "tenon.parameter",
            "tenon.resize",
            "tenon.copy",
            "tenon.read",
            "tenon.launch",
            "tenon.invoke",
        ];
        check_outer_ops(module, &ops)
    },
);

/// What a frontend may leave, and `tenon-normalize` rewrites.
const OTHER_FORMS: &[&str] = &[
    "func.call",
    "tensor.bitcast",
    "tensor.cast",
    "tensor.collapse_shape",
    "tensor.expand_shape",
    "tensor.generate",
    "tensor.insert",
    "tensor.reshape",
    "tensor.splat",
];
/// The ops on tensors that go into kernels.
const NORMAL_FORMS: &[&str] = &[
    "linalg.generic",
    "tenon.scan",
    "tenon.scatter",
    "tenon.sort",
    "tenon.top_k",
    "tensor.concat",
    "tensor.extract_slice",
    "tensor.from_elements",
    "tensor.insert_slice",
    "tensor.pad",
];
/// The ops on tensors that may stay in the host program.
const HOST_TENSOR_OPS: &[&str] = &[
    "tenon.effect",
    "tenon.external",
    "tenon.parameter",
    "tenon.reshape",
    "tensor.dim",
    "tensor.empty",
    "tensor.extract",
];
/// What every phase allows, beside arithmetic on scalars.
const ANYWHERE: &[&str] = &[
    "affine.apply",
    "complex.constant",
    "complex.create",
    "complex.im",
    "complex.re",
    "func.return",
    "scf.condition",
    "scf.for",
    "scf.if",
    "scf.while",
    "scf.yield",
    "tenon.assert",
    "ub.poison",
];
/// What stands only in the body of an op on tensors.
const IN_BODIES: &[&str] = &[
    "linalg.index",
    "linalg.yield",
    "tenon.yield",
    "tensor.yield",
];

fn is_scalar_or_control(op: Op) -> bool {
    let on_scalars = op.is("arith.constant") || !op.result_types().iter().any(|ty| ty.is_tensor());
    let is_arithmetic =
        matches!(op.dialect(), "arith" | "math") && !op.name().starts_with("arith.scaling_");
    ANYWHERE.contains(&op.name()) || (is_arithmetic && on_scalars)
}

/// Whether `op` has no rounding mode, or the usual one: to nearest, with ties to even.
pub fn rounds_to_nearest(op: Op) -> bool {
    op.attr("roundingmode")
        .is_none_or(|mode| mode.as_int() == Some(0))
}

fn allow(op: Op, allowed: bool) -> Result<()> {
    if allowed {
        Ok(())
    } else {
        Err(Error::unsupported(
            op,
            format!("{} is not supported", op.name()),
        ))
    }
}

fn check_outer_ops(module: Op, tensor_ops: &[&str]) -> Result<()> {
    Kernel::all(module)
        .into_iter()
        .try_for_each(check_kernel_name)?;
    for op in functions(module).into_iter().flat_map(outer_ops) {
        if op.is("func.call") {
            return Err(call_without_body(op));
        }
        allow(
            op,
            is_scalar_or_control(op) || tensor_ops.contains(&op.name()),
        )?;
    }
    Ok(())
}

/// Backends put a kernel's name into code and into the names of files, as it is.
fn check_kernel_name(kernel: Kernel) -> Result<()> {
    let name = kernel.name();
    if name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Ok(());
    }
    Err(Error::invalid(
        kernel.0,
        "a kernel's name must start with a letter, and hold only letters, digits and _",
    ))
}

fn check_input(function: Op) -> Result<()> {
    let [body] = function.blocks()[..] else {
        return Err(Error::unsupported(
            function,
            "a function with several blocks is not supported; use scf for control flow",
        ));
    };
    for value in body.args().into_iter().chain(body.yielded()) {
        let ty = value.ty();
        if is_public(function) && (!ty.is_tensor() || ty.element().is_index()) {
            let message = format!(
                "a public function takes and returns ranked tensors of numbers, and not {ty}"
            );
            return Err(Error::unsupported(function, message));
        }
        check_type(function, ty)?;
    }
    // An op comes before those inside it, since it is the one that the author knows.
    let mut pending: Vec<_> = body.ops().into_iter().rev().collect();
    while let Some(op) = pending.pop() {
        pending.extend(op.blocks().into_iter().flat_map(|block| block.ops()).rev());
        let listed = [OTHER_FORMS, NORMAL_FORMS, HOST_TENSOR_OPS, IN_BODIES]
            .iter()
            .any(|ops| ops.contains(&op.name()));
        let refuse = |why: &str| Err(Error::unsupported(op, format!("{} {why}", op.name())));
        match op.name() {
            "arith.truncf" | "arith.scaling_truncf" if !rounds_to_nearest(op) => {
                return refuse("rounds only to nearest, with ties to even");
            }
            "cf.assert" if op.parent().is_some_and(|parent| !parent.is("func.func")) => {
                return refuse(
                    "in a body must stand directly in a linalg op, and not test its running results",
                );
            }
            "arith.constant"
                if op.result(0).ty().is_tensor()
                    && op.attr("value").and_then(Attr::as_dense).is_none() =>
            {
                op.result_types()
                    .into_iter()
                    .try_for_each(|ty| check_type(op, ty))?;
                return refuse("of a tensor must be written as dense<...>");
            }
            "tensor.pad"
                if op.encloses(Pad::read(op).fill) && Pad::read(op).fill.constant().is_none() =>
            {
                return refuse("must have the same padding everywhere");
            }
            _ => allow(op, listed || is_scalar_or_control(op))?,
        }
        op.result_types()
            .into_iter()
            .try_for_each(|ty| check_type(op, ty))?;
        if let Some(generic) = Generic::read(op) {
            check_outputs(op, &generic)?;
        }
    }
    Ok(())
}

fn check_type(op: Op, ty: Type) -> Result<()> {
    let is_number = match ty.element().kind() {
        TypeKind::Index | TypeKind::Float(_) => true,
        TypeKind::Integer(bits, Signedness::Signless) => {
            (1..=64).contains(&bits) && (bits.is_power_of_two() || !ty.is_tensor())
        }
        TypeKind::Complex(part) => part.is_float() && part.bytes() >= 4,
        _ => false,
    };
    if !is_number || !(ty.is_tensor() || ty == ty.element()) || ty.encoding().is_some() {
        return Err(Error::unsupported(
            op,
            format!("the type {ty} is not supported"),
        ));
    }
    check_size(ty).map_err(|why| Error::over_limit(op, why))
}

/// Refuses a type whose known sizes make it too large. A size of zero hides none of the others.
pub fn check_size(ty: Type) -> Result<(), String> {
    let element_bytes = ty
        .element()
        .bits()
        .map_or(1, |bits| i64::from(bits.div_ceil(8)));
    let mut known_sizes = ty.shape().into_iter().flatten();
    let bytes = known_sizes.try_fold(element_bytes.max(1), |bytes, size| {
        bytes.checked_mul(size.max(1))
    });
    match bytes {
        Some(..=MAX_BYTES) => Ok(()),
        _ => Err(format!("{ty} is larger than the limit of 2^48 bytes")),
    }
}

/// The size of today's address spaces. Index arithmetic relies on sums and small multiples of it
/// fitting 64 bits.
pub const MAX_BYTES: i64 = 1 << 48;

fn check_outputs(op: Op, generic: &Generic) -> Result<()> {
    let is_permutation = |mut loops: Vec<usize>| {
        loops.sort_unstable();
        loops == generic.loops_of(Loop::Parallel)
    };
    let covers = |(tensor, map): &(Value, AffineMap)| {
        let is_unit = |(index, size): &(&Affine, Option<i64>)| {
            **index == Affine::Constant(0) && *size == Some(1)
        };
        let indices = map
            .results
            .iter()
            .zip(tensor.ty().shape())
            .filter(|dim| !is_unit(dim));
        indices
            .map(|(index, _)| index.as_dim())
            .collect::<Option<_>>()
            .is_some_and(is_permutation)
    };
    if generic.outputs.is_empty() || !generic.outputs.iter().all(covers) {
        return Err(Error::unsupported(
            op,
            "each result of a linalg op must be indexed by its parallel loops, once each",
        ));
    }
    Ok(())
}

/// The refusal of a call to a function that is only declared.
pub(crate) fn call_without_body(call: Op) -> Error {
    let callee = call
        .attr("callee")
        .map(|callee| callee.to_string())
        .unwrap_or_default();
    Error::unsupported(call, format!("{callee} cannot be inlined: it has no body"))
}
