//! The ops of the `tensor_core` dialect as NVVM's: `cp.async`, `ldmatrix` and `mma.sync`.

use crate::architecture::Architecture;
use crate::memory::{element, spelled_type};
use tenon_plugin::mlir::{Attr, Builder, FloatKind, Op, Type, Value};

/// The values that replace the op's results.
pub fn convert(b: &Builder, op: Op) -> Vec<Value> {
    let place = |at: usize| element(b, op.operand(at), b.int(16), op.operand(at + 1));
    let word = |value: i64| b.int(32).int_attr(value);
    let attr = |name| op.attr(name).expect("the op has been verified");
    match op.name() {
        "tensor_core.copy" => {
            let bytes = b
                .scalar(op.operand(4))
                .select(b.int_of(b.int(32), 16), 0)
                .value;
            let copy = b
                .op("nvvm.cp.async.shared.global")
                .operands(&[place(2), place(0), bytes])
                .attr("size", word(16));
            // Past the first level of cache, which workgroup memory takes its room from.
            copy.attr("modifier", b.spelled_attr("#nvvm<load_cache_modifier cg>"))
                .build()
                .results()
        }
        "tensor_core.commit" => b.effect("nvvm.cp.async.commit.group", &[]).results(),
        "tensor_core.wait" => b
            .op("nvvm.cp.async.wait.group")
            .attr("n", word(attr("pending").as_int().unwrap_or(0)))
            .build()
            .results(),
        "tensor_core.load" => {
            let is_transposed = attr("transposed").as_bool() == Some(true);
            let load = b.op("nvvm.ldmatrix").operands(&[place(0)]).attrs(&[
                ("num", word(4)),
                (
                    "layout",
                    b.spelled_attr(if is_transposed {
                        "#nvvm.mma_layout<col>"
                    } else {
                        "#nvvm.mma_layout<row>"
                    }),
                ),
                (
                    "shape",
                    b.spelled_attr("#nvvm.ld_st_matrix_shape<m = 8, n = 8>"),
                ),
                (
                    "eltType",
                    b.spelled_attr("#nvvm.ld_st_matrix_elt_type<b16>"),
                ),
            ]);
            members(
                b,
                load.value(spelled_type(b, "!llvm.struct<(i32, i32, i32, i32)>")),
                b.int(32),
            )
        }
        _ => multiply(b, op, attr("element")),
    }
}

fn multiply(b: &Builder, op: Op, element: Attr) -> Vec<Value> {
    let name = if element.as_type() == Some(b.float(FloatKind::F16)) {
        "f16"
    } else {
        "bf16"
    };
    let operands = op.operands();
    let (left, right, sums) = (&operands[..4], &operands[4..6], operands[6..].to_vec());
    let architecture = op.ancestors().find_map(Architecture::of);
    let has_deep_mma = architecture.is_some_and(|architecture| architecture.has_deep_mma());
    // Older tensor cores take half the depth at a time.
    let pieces = if has_deep_mma { 1 } else { 2 };
    let halves = left.chunks(4 / pieces).zip(right.chunks(2 / pieces));
    halves.fold(sums, |sums, (left, right)| {
        mma(b, name, [left, right, &sums])
    })
}

/// As assembly with side effects. LLVM takes its own intrinsic for pure, and could sink it under a
/// store's guard, where not all lanes would come.
fn mma(b: &Builder, element: &str, [left, right, sums]: [&[Value]; 3]) -> Vec<Value> {
    let mut numbers = 0..;
    let lists = [sums, left, right, sums].map(|list| {
        let names: Vec<_> = list
            .iter()
            .zip(&mut numbers)
            .map(|(_, number)| format!("${number}"))
            .collect();
        format!("{{{}}}", names.join(", "))
    });
    let (depth, lists) = (4 * left.len(), lists.join(", "));
    let text =
        format!("mma.sync.aligned.m16n8k{depth}.row.col.f32.{element}.{element}.f32 {lists};");
    let constraints = format!(
        "=f,=f,=f,=f,{}f,f,f,f",
        "r,".repeat(left.len() + right.len())
    );
    let assembly = b
        .op("llvm.inline_asm")
        .operands(left)
        .operands(right)
        .operands(sums)
        .attrs(&[
            ("asm_string", b.string_attr(&text)),
            ("constraints", b.string_attr(&constraints)),
            ("has_side_effects", b.unit_attr()),
        ]);
    members(
        b,
        assembly.value(spelled_type(b, "!llvm.struct<(f32, f32, f32, f32)>")),
        b.f32(),
    )
}

/// The four members of a structure.
fn members(b: &Builder, whole: Value, ty: Type) -> Vec<Value> {
    (0..4)
        .map(|at| {
            b.op("llvm.extractvalue")
                .operands(&[whole])
                .attr("position", b.i64s_attr(&[at]))
                .value(ty)
        })
        .collect()
}
