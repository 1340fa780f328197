//! SSA values and their uses.

use crate::liveness::Birth;
use crate::{Attr, Block, Loc, Op, Type};

ir_handle! {
    /// An op's result or a block's argument.
    Value(MlirValue), "a value"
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
        Type(mlir!(mlirValueGetType(self.raw())))
    }

    /// Changes its type, and nothing about its op or its uses.
    pub fn set_type(self, ty: Type) {
        mlir!(mlirValueSetType(self.raw(), ty.0));
    }

    /// Where it came from.
    pub fn loc(self) -> Loc {
        Loc(mlir!(mlirValueGetLocation(self.raw())))
    }

    /// Changes where an argument of a block came from.
    pub fn set_argument_loc(self, loc: Loc) {
        assert!(self.producer().is_none(), "a result has its op's location");
        mlir!(mlirBlockArgumentSetLocation(self.raw(), loc.0));
    }

    /// The op whose result this is.
    pub fn producer(self) -> Option<Op> {
        mlir!(mlirValueIsAOpResult(self.raw()))
            .then(|| Op::new(mlir!(mlirOpResultGetOwner(self.raw()))))
    }

    /// The op whose result this is, if it has this name.
    pub fn produced_by(self, name: &str) -> Option<Op> {
        self.producer().filter(|op| op.is(name))
    }

    /// The block that defines this value.
    pub fn block(self) -> Block {
        match self.producer() {
            Some(op) => op.block().expect("a value's op is in a block"),
            None => Block::new(mlir!(mlirBlockArgumentGetOwner(self.raw()))),
        }
    }

    /// Its position among its op's results or its block's arguments.
    pub fn position(self) -> usize {
        match self.producer() {
            Some(_) => mlir!(mlirOpResultGetResultNumber(self.raw())) as usize,
            None => mlir!(mlirBlockArgumentGetArgNumber(self.raw())) as usize,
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
        let first = live(mlir!(mlirValueGetFirstUse(self.raw())));
        let with_owner = |operand| {
            (
                operand,
                Op::new(mlir!(mlirOpOperandGetOwner(operand))),
                Birth::now(),
            )
        };
        let mut next = first.map(with_owner);
        std::iter::from_fn(move || {
            let (operand, op, found) = next?;
            // The caller has had its turn since this use was found.
            found.check(op.address(), "an op among the uses of a value");
            found.check(
                op.operands_address(),
                "an operand among the uses of a value",
            );
            next = live(mlir!(mlirOpOperandGetNextUse(operand))).map(with_owner);
            Some(Use {
                op,
                position: mlir!(mlirOpOperandGetOperandNumber(operand)) as usize,
            })
        })
    }

    /// Whether any op has it as an operand.
    pub fn is_used(self) -> bool {
        !mlir!(mlirValueGetFirstUse(self.raw())).ptr.is_null()
    }

    /// Its use, if it has exactly one.
    pub fn only_use(self) -> Option<Use> {
        let mut uses = self.uses();
        uses.next().filter(|_| uses.next().is_none())
    }

    /// Gives all its uses to another value.
    pub fn replace_uses(self, with: Value) {
        if self != with {
            mlir!(mlirValueReplaceAllUsesOfWith(self.raw(), with.raw()));
        }
    }
}

pub(crate) fn raw_values(values: &[Value]) -> Vec<mlir_sys::MlirValue> {
    values.iter().map(|value| value.raw()).collect()
}

/// The type of each value.
pub fn types_of(values: &[Value]) -> Vec<Type> {
    values.iter().map(|value| value.ty()).collect()
}
