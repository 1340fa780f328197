//! Fourier transforms and matrix factorisations, which are routines of the runtime: see `docs/external-routines.md`.

use super::custom_call::{expect, malformed, opaque, setting, sizes_of_result};
use crate::lowering::Lowering;
use crate::scalar::convert;
use crate::values::stored;
use tenon_ir::{External, Size, Tensors};
use tenon_mlir::{Op, Result, Type, Value};
use tenon_stablehlo_dialect::{FftType, OpAttrs, Transpose};

pub fn fft(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (kind, lengths, [operand]) = (FftType::of(op)?, op.ints("fft_length")?, l.operands(op));
    let mut sizes = l.b.sizes(operand);
    let (last, length) = (sizes.len() - 1, lengths[lengths.len() - 1]);
    let half = Size::Static(if length == 0 { 0 } else { length / 2 + 1 });
    if matches!(kind, FftType::Rfft | FftType::Irfft) {
        let [from, to] = if kind == FftType::Rfft { [length.into(), half] } else { [half, length.into()] };
        l.agree(op, sizes[last], from)?;
        sizes[last] = to;
    }
    let name = &kind.keyword().to_lowercase();
    let call = External { name, parameters: vec![lengths.len() as i64], arguments: vec![operand] };
    Ok(call.build(l.b, &[(op.result(0).ty().element(), sizes)]))
}

pub fn cholesky(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (element, arguments) = served(l, op);
    let sizes = l.b.sizes(arguments[0]);
    let results = [(element, sizes.clone()), (l.b.int(32), sizes[..sizes.len() - 2].to_vec())];
    let call = External { name: "cholesky", parameters: vec![op.flag("lower").into()], arguments };
    Ok(narrowed(l, op, call.build(l.b, &results)[0]))
}

pub fn triangular_solve(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (element, arguments) = served(l, op);
    let results = [(element, l.b.sizes(arguments[1]))];
    let [left, lower, unit] = ["left_side", "lower", "unit_diagonal"].map(|name| op.flag(name).into());
    let call = External {
        name: "triangular_solve",
        parameters: vec![left, lower, Transpose::of(op)? as i64, unit],
        arguments,
    };
    Ok(narrowed(l, op, call.build(l.b, &results)[0]))
}

/// The operands in a type that the routines take: narrow floats go in `f32`.
fn served(l: &Lowering, op: Op) -> (Type, Vec<Value>) {
    let own = op.result(0).ty().element();
    let element = if own.bits() < Some(32) { l.b.f32() } else { own };
    (element, op.operands().into_iter().map(|operand| l.tensor_of(operand, element)).collect())
}

fn narrowed(l: &Lowering, op: Op, result: Value) -> Vec<Value> {
    let own = op.result(0).ty().element();
    vec![if result.ty().element() == own {
        result
    } else {
        l.b.map(&[result], own, |x| convert(l.b.scalar(x[0]), own).value)
    }]
}

/// A routine of LAPACK as JAX calls it, and the routine of the runtime that does the same.
struct Routine {
    lapack: &'static [&'static str],
    name: &'static str,
    arguments: usize,
    results: usize,
    /// For each parameter, its setting, which is one of LAPACK's letters, and the letters that mean 0, 1 and so on.
    parameters: &'static [(&'static str, &'static [&'static str])],
}

const LOWER: (&str, &[&str]) = ("uplo", &["U", "L"]);

const ROUTINES: &[Routine] = &[
    Routine { lapack: &["potrf"], name: "cholesky", arguments: 1, results: 2, parameters: &[LOWER] },
    Routine {
        lapack: &["trsm"],
        name: "triangular_solve",
        arguments: 2,
        results: 1,
        parameters: &[("side", &["R", "L"]), LOWER, ("trans_x", &["N", "T", "C"]), ("diag", &["N", "U"])],
    },
    Routine { lapack: &["getrf"], name: "lu", arguments: 1, results: 3, parameters: &[] },
    Routine { lapack: &["geqrf"], name: "qr", arguments: 1, results: 2, parameters: &[] },
    Routine { lapack: &["orgqr", "ungqr"], name: "householder_product", arguments: 2, results: 1, parameters: &[] },
    Routine {
        lapack: &["syevd", "heevd"],
        name: "eigh",
        arguments: 1,
        results: 3,
        parameters: &[LOWER, ("mode", &["N", "V"])],
    },
    Routine {
        lapack: &["gesdd", "gesvd"],
        name: "svd",
        arguments: 1,
        results: 5,
        parameters: &[("mode", &["N", "AS"])],
    },
];

/// A custom call such as `lapack_spotrf_ffi`. The runtime checks that the tensors fit the routine.
pub fn lapack(l: &Lowering, op: Op, target: &str) -> Result<Vec<Value>> {
    let name =
        target.strip_prefix("lapack_").and_then(|name| name.strip_suffix("_ffi")?.strip_prefix(['s', 'd', 'c', 'z']));
    let Some(routine) = ROUTINES.iter().find(|routine| name.is_some_and(|name| routine.lapack.contains(&name))) else {
        return opaque(l, op, target);
    };
    let shapes = op.optional_ints("indices_of_shape_operands")?.map_or(0, |positions| positions.len());
    let are_tensors = op.operands().into_iter().chain(op.results()).all(|value| value.ty().is_tensor());
    let mut arguments = l.tensors(&op.operands()[..op.operand_count().saturating_sub(shapes)]);
    // Older versions of JAX pass a factor for the right-hand side.
    if let ("triangular_solve", &[_, right, factor]) = (routine.name, &arguments[..])
        && factor.ty() == right.ty().element().tensor(&[])
    {
        arguments.splice(1.., [l.b.map(&[right, factor], right.ty().element(), |x| (l.b.scalar(x[0]) * x[1]).value)]);
    }
    let fits = are_tensors && arguments.len() == routine.arguments && op.result_count() == routine.results;
    expect(op, fits, &format!("{} operands and {} results", routine.arguments, routine.results))?;

    let parameter = |&(name, choices): &(&str, &[&str])| {
        let letter = setting(op, name).and_then(|code| char::from_u32(code as u32));
        let choice = letter.and_then(|letter| choices.iter().position(|letters| letters.contains(letter)));
        choice
            .map(|choice| choice as i64)
            .ok_or_else(|| malformed(op, &format!("'{name}' to be one of {}", choices.concat())))
    };
    let parameters = routine.parameters.iter().map(parameter).collect::<Result<_>>()?;
    let result = |at: usize| Ok((stored(op.result(at).ty()).element(), sizes_of_result(l, op, at)?));
    let results = (0..routine.results).map(result).collect::<Result<Vec<_>>>()?;
    // The first result of an SVD is the matrix that LAPACK has overwritten.
    let (unspecified, results) = results.split_at(usize::from(routine.name == "svd"));
    let zeros = unspecified.iter().map(|(element, sizes)| l.b.splat(l.b.int_of(*element, 0).value, sizes));
    Ok([zeros.collect(), External { name: routine.name, parameters, arguments }.build(l.b, results)].concat())
}
