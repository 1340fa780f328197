//! The table of processors' matrix instructions, and the pass that hands them to LLVM.
//!
//! The code generator builds an `llvmcpu.dot` on one register of words, which becomes a call of an
//! intrinsic.

use crate::barrier::pass_through;
use crate::processor::Processor;
use tenon_plugin::ir::{Kernel, MatrixInstruction};
use tenon_plugin::mlir::{Attr, Builder, Ctx, Error, FloatKind, Op, Pass, Result, Type, Value};
use tenon_plugin::{Dialect, OpDef, Traits};

/// Those that a processor has, the most preferred first.
pub fn of(ctx: Ctx, processor: &Processor) -> Vec<MatrixInstruction> {
    let (u8, [i7, i8, i16, i32]) = (ctx.uint(8), [7, 8, 16, 32].map(|bits| ctx.int(bits)));
    let (bf16, f32) = (ctx.float(FloatKind::BF16), ctx.f32());
    let intrinsic = |name, depth, types| {
        MatrixInstruction::dot(name, depth, types).with_op(DOT, &[(NAME, ctx.string_attr(name))])
    };
    // An instruction must exist for the widest registers, which kernels use.
    let (vnni, bytes, halves) = match processor.figures().vector_bytes {
        64 => ("avx512vnni", "avx512bw", "avx512bw"),
        32 => ("avxvnni", "avx2", "avx2"),
        _ => ("avxvnni", "ssse3", "sse2"),
    };
    let rows = [
        (vnni, intrinsic("vpdpbusd", 4, [u8, i8, i32])),
        // It adds pairs of products in 16 bits, and saturates. With one bit less that cannot happen.
        (bytes, intrinsic("pmaddubsw", 4, [u8, i7, i32])),
        (bytes, intrinsic("pmaddubsw", 4, [ctx.uint(7), i8, i32])),
        (vnni, intrinsic("vpdpwssd", 2, [i16, i16, i32])),
        (halves, intrinsic("pmaddwd", 2, [i16, i16, i32])),
        ("avx512bf16", intrinsic("vdpbf16ps", 2, [bf16, bf16, f32])),
        ("dotprod", intrinsic("sdot", 4, [i8, i8, i32])),
        ("dotprod", intrinsic("udot", 4, [u8, u8, i32])),
        ("i8mm", intrinsic("usdot", 4, [u8, i8, i32])),
        ("bf16", intrinsic("bfdot", 2, [bf16, bf16, f32])),
    ];
    rows.into_iter()
        .filter(|(feature, _)| processor.has(feature))
        .map(|(_, instruction)| instruction)
        .collect()
}

/// It takes two vectors of words and one of sums.
const DOT: &str = "llvmcpu.dot";
/// Its attribute with the name of a row.
const NAME: &str = "instruction";

pub fn dialect() -> Dialect {
    static OPS: [OpDef; 1] = [OpDef::new("dot", Traits::PURE, |_, _| Ok(()))];
    Dialect::new("llvmcpu", &OPS)
}

pub const PASS: Pass = Pass::new(
    "llvmcpu-call-instructions",
    "Replace matrix instructions by LLVM's intrinsics",
    |module, _| {
        let kernels = Kernel::all(module).into_iter();
        kernels
            .flat_map(|kernel| kernel.0.find_all(DOT))
            .try_for_each(lower)
    },
);

fn lower(op: Op) -> Result<()> {
    let b = &Builder::before(op);
    let unknown = || Error::invalid(op, "it is no matrix instruction of a processor");
    let [left, right, sums] = op.operands()[..] else {
        return Err(unknown());
    };
    let (ty, lanes) = (sums.ty(), sums.ty().lanes().ok_or_else(unknown)?);
    let bits = 32 * lanes;
    let elements = |element: Type| {
        let register = element.vector(4 * lanes / element.bytes());
        [left, right].map(|words| b.apply("vector.bitcast", &[words], register))
    };
    let accumulate = |name: &str, element| {
        let [left, right] = elements(element);
        call(b, name, &[sums, left, right], ty)
    };
    // LLVM would regroup the additions of neighbouring steps, for which a register tile has no room.
    let add_pairs = |halves: [Value; 2]| {
        let name = match bits {
            128 => "x86.sse2.pmadd.wd",
            256 => "x86.avx2.pmadd.wd",
            _ => "x86.avx512.pmaddw.d.512",
        };
        pass_through(b, (b.scalar(sums) + call(b, name, &halves, ty)).value, 1)
    };
    let (byte, half, bf16) = (b.int(8), b.int(16), b.float(FloatKind::BF16));
    let result = match op.attr(NAME).and_then(Attr::as_str).ok_or_else(unknown)? {
        "vpdpbusd" => accumulate(&format!("x86.avx512.vpdpbusd.{bits}"), byte),
        "vpdpwssd" => accumulate(&format!("x86.avx512.vpdpwssd.{bits}"), half),
        "vdpbf16ps" => accumulate(&format!("x86.avx512bf16.dpbf16ps.{bits}"), bf16),
        name @ ("sdot" | "udot" | "usdot") => accumulate(&format!("aarch64.neon.{name}"), byte),
        "bfdot" => accumulate("aarch64.neon.bfdot", bf16),
        "pmaddwd" => add_pairs(elements(half)),
        "pmaddubsw" => {
            let name = match bits {
                128 => "x86.ssse3.pmadd.ub.sw.128",
                256 => "x86.avx2.pmadd.ub.sw",
                _ => "x86.avx512.pmaddubs.w.512",
            };
            let pairs = call(b, name, &elements(byte), half.vector(2 * lanes));
            add_pairs([pairs, b.int_of(pairs.ty(), 1).value])
        }
        _ => return Err(unknown()),
    };
    op.replace(&[result]);
    Ok(())
}

/// A call of one of LLVM's intrinsics.
pub fn call(b: &Builder, intrinsic: &str, operands: &[Value], ty: Type) -> Value {
    b.op("llvm.call_intrinsic")
        .group(operands)
        .group(&[])
        .attr("op_bundle_sizes", b.i32s_attr(&[]))
        .attr("intrin", b.string_attr(&format!("llvm.{intrinsic}")))
        .value(ty)
}
