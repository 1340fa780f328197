//! Loads and stores through pointers.

use tenon_plugin::mlir::{Builder, Op, Type, Value};

pub fn global_pointer(b: &Builder) -> Type {
    spelled_type(b, "!llvm.ptr<1>")
}

pub fn shared_pointer(b: &Builder) -> Type {
    spelled_type(b, "!llvm.ptr<3>")
}

pub fn spelled_type(b: &Builder, spelling: &'static str) -> Type {
    b.spelled_attr(spelling).as_type().expect("it is a type")
}

/// A vector is aligned to its whole size, so that it is one instruction.
pub fn load(b: &Builder, op: Op) -> Value {
    let ty = op.result(0).ty();
    let place = element(b, op.operand(0), ty.element(), op.operand(1));
    b.op("llvm.load")
        .operands(&[place])
        .attr("alignment", b.i64_attr(bytes(ty)))
        .value(ty)
}

pub fn store(b: &Builder, op: Op) -> Op {
    let value = op.operand(0);
    let place = element(b, op.operand(1), value.ty().element(), op.operand(2));
    b.op("llvm.store")
        .operands(&[value, place])
        .attr("alignment", b.i64_attr(bytes(value.ty())))
        .build()
}

fn bytes(ty: Type) -> i64 {
    (ty.element().bytes() * ty.lanes().unwrap_or(1)) as i64
}

/// The address of an element. A constant in its index is added last, where an instruction takes it
/// for free and neighbouring accesses share the rest. That rest cannot overflow, since the whole
/// index is not negative.
pub fn element(b: &Builder, buffer: Value, ty: Type, index: Value) -> Value {
    let index = match index.produced_by("arith.index_cast") {
        Some(cast) => cast.operand(0),
        None => b.scalar(index).to(b.int(64)).value,
    };
    match index.produced_by("arith.addi").map(Op::operands).as_deref() {
        Some(&[rest, constant]) if constant.constant_int().is_some_and(|constant| constant > 0) => {
            advance(b, advance(b, buffer, ty, rest), ty, constant)
        }
        _ => advance(b, buffer, ty, index),
    }
}

/// `count` elements further.
pub fn advance(b: &Builder, pointer: Value, ty: Type, count: Value) -> Value {
    /// Says that an index is an operand.
    const DYNAMIC: i32 = i32::MIN;
    let op = b
        .op("llvm.getelementptr")
        .operands(&[pointer, count])
        .attr("rawConstantIndices", b.i32s_attr(&[DYNAMIC]));
    op.attr("elem_type", ty.attr()).value(pointer.ty())
}
