//! An empty piece of assembly that takes some registers and gives them back. It costs no
//! instruction, and LLVM can neither see through it nor handle the registers apart.

use std::ops::Range;
use tenon_plugin::mlir::{Builder, Type, Value, sys};

/// `vector` after such a barrier. It fills `registers` registers, which is a power of two.
pub fn pass_through(b: &Builder, vector: Value, registers: usize) -> Value {
    let parts = registers_of(b, vector, registers);
    let constraints: Vec<_> = (0..registers)
        .map(|_| "=v".into())
        .chain((0..registers).map(|at| at.to_string()))
        .collect();
    let assembly = b
        .op("llvm.inline_asm")
        .operands(&parts)
        .attr("asm_string", b.string_attr(""));
    let assembly = assembly.attr("constraints", b.string_attr(&constraints.join(",")));
    if registers == 1 {
        return assembly.value(vector.ty());
    }
    let all = assembly.value(structure(parts[0], registers));
    let part = |at: usize| {
        b.op("llvm.extractvalue")
            .operands(&[all])
            .attr("position", b.i64s_attr(&[at as i64]))
            .value(parts[0].ty())
    };
    joined(b, (0..registers).map(part).collect())
}

/// A vector in so many equal parts.
pub fn registers_of(b: &Builder, vector: Value, registers: usize) -> Vec<Value> {
    let lanes = vector.ty().lanes().unwrap_or(1) / registers;
    (0..registers)
        .map(|at| shuffle(b, [vector; 2], at * lanes..(at + 1) * lanes))
        .collect()
}

/// The vector that has these equal parts.
pub fn joined(b: &Builder, mut parts: Vec<Value>) -> Value {
    let all = parts.len() * parts[0].ty().lanes().unwrap_or(1);
    while let Some(lanes) = parts[0].ty().lanes().filter(|_| parts.len() > 1) {
        // A part that has no neighbour is repeated, and the last round leaves the copy out.
        let join =
            |pair: &[Value]| shuffle(b, [pair[0], pair[pair.len() - 1]], 0..all.min(2 * lanes));
        parts = parts.chunks(2).map(join).collect();
    }
    parts[0]
}

/// An `index` after such a barrier.
pub fn pass_index_through(b: &Builder, index: Value) -> Value {
    let integer = b.apply("arith.index_cast", &[index], b.int(64));
    let assembly = b
        .op("llvm.inline_asm")
        .operands(&[integer])
        .attr("asm_string", b.string_attr(""))
        .attr("constraints", b.string_attr("=r,0"));
    b.apply("arith.index_cast", &[assembly.value(b.int(64))], index.ty())
}

/// Some lanes of two vectors, numbered through both.
pub fn shuffle(b: &Builder, vectors: [Value; 2], lanes: Range<usize>) -> Value {
    let mask: Vec<_> = lanes.map(|lane| lane as i64).collect();
    let op = b
        .op("vector.shuffle")
        .operands(&vectors)
        .attr("mask", b.i64s_attr(&mask));
    op.value(vectors[0].ty().element().vector(mask.len()))
}

/// LLVM's structure of `count` values like `part`.
fn structure(part: Value, count: usize) -> Type {
    let (ty, fields) = (part.ty(), vec![part.ty().raw(); count]);
    // SAFETY: the context is live, and `fields` holds `count` types of it.
    unsafe {
        let raw = sys::mlirLLVMStructTypeLiteralGet(
            ty.ctx().raw(),
            count as isize,
            fields.as_ptr(),
            false,
        );
        Type::from_raw(raw)
    }
}
