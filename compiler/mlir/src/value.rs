//! SSA values and their uses.

use crate::{Attr, Block, Loc, Op, Type};

handle! {
    /// An op's result or a block's argument.
    Value(MlirValue)
}
printed_by!(Value, mlirValuePrint);

/// One operand of one op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    pub op: Op,
    pub position: usize,
}

impl Value {
    /// Its type.
    pub fn ty(self) -> Type {
        Type(mlir!(mlirValueGetType(self.0)))
    }

    /// Changes its type, and nothing about its op or its uses.
    pub fn set_type(self, ty: Type) {
        mlir!(mlirValueSetType(self.0, ty.0));
    }

    /// Where it came from.
    pub fn loc(self) -> Loc {
        Loc(mlir!(mlirValueGetLocation(self.0)))
    }

    /// The op whose result this is.
    pub fn producer(self) -> Option<Op> {
        mlir!(mlirValueIsAOpResult(self.0)).then(|| Op(mlir!(mlirOpResultGetOwner(self.0))))
    }

    /// The op whose result this is, if it has this name.
    pub fn produced_by(self, name: &str) -> Option<Op> {
        self.producer().filter(|op| op.is(name))
    }

    /// The block that defines this value.
    pub fn block(self) -> Block {
        match self.producer() {
            Some(op) => op.block().expect("a value's op is in a block"),
            None => Block(mlir!(mlirBlockArgumentGetOwner(self.0))),
        }
    }

    /// Its position among its op's results or its block's arguments.
    pub fn position(self) -> usize {
        match self.producer() {
            Some(_) => mlir!(mlirOpResultGetResultNumber(self.0)) as usize,
            None => mlir!(mlirBlockArgumentGetArgNumber(self.0)) as usize,
        }
    }

    /// The attribute of the `arith.constant` that gives this value.
    pub fn constant(self) -> Option<Attr> {
        self.produced_by("arith.constant")?.attr("value")
    }

    /// The value of an integer or index constant.
    pub fn constant_int(self) -> Option<i64> {
        self.constant()?.as_int()
    }

    /// Its uses, in no meaningful order. Do not change them while iterating.
    pub fn uses(self) -> impl Iterator<Item = Use> {
        let live = |operand: mlir_sys::MlirOpOperand| (!operand.ptr.is_null()).then_some(operand);
        let first = live(mlir!(mlirValueGetFirstUse(self.0)));
        std::iter::successors(first, move |&operand| live(mlir!(mlirOpOperandGetNextUse(operand)))).map(|operand| Use {
            op: Op(mlir!(mlirOpOperandGetOwner(operand))),
            position: mlir!(mlirOpOperandGetOperandNumber(operand)) as usize,
        })
    }

    /// Whether any op has it as an operand.
    pub fn is_used(self) -> bool {
        self.uses().next().is_some()
    }

    /// Its use, if it has exactly one.
    pub fn only_use(self) -> Option<Use> {
        let mut uses = self.uses();
        uses.next().filter(|_| uses.next().is_none())
    }

    /// Gives all its uses to another value.
    pub fn replace_uses(self, with: Value) {
        if self != with {
            mlir!(mlirValueReplaceAllUsesOfWith(self.0, with.0));
        }
    }
}

/// The type of each value.
pub fn types_of(values: &[Value]) -> Vec<Type> {
    values.iter().map(|value| value.ty()).collect()
}
