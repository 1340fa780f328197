//! Making ops at an insertion point.

use crate::handle::{count, string_ref};
use crate::value::raw_values;
use crate::{Attr, Block, Ctx, Loc, Op, Region, Type, Value, liveness};
use mlir_sys::MlirNamedAttribute;
use std::cell::Cell;

/// An insertion point and the location that new ops get. It derefs to its context, for types and
/// attributes.
///
/// It is shared by reference, and moves itself into a region while a closure fills that region.
pub struct Builder {
    ctx: Ctx,
    point: Cell<Point>,
    loc: Cell<Loc>,
}

#[derive(Clone, Copy)]
struct Point {
    block: Block,
    /// `None` is the end of the block.
    before: Option<Op>,
}

impl Builder {
    /// Inserts before `op`, with its location.
    pub fn before(op: Op) -> Self {
        Self::new(
            Point {
                block: op.block().expect("the op is in a block"),
                before: Some(op),
            },
            op.loc(),
        )
    }

    /// Inserts after `op`, with its location.
    pub fn after(op: Op) -> Self {
        Self::new(
            Point {
                block: op.block().expect("the op is in a block"),
                before: op.next(),
            },
            op.loc(),
        )
    }

    /// Inserts before the ops that `block` has now.
    pub fn at_start(block: Block, loc: Loc) -> Self {
        Self::new(
            Point {
                block,
                before: block.first_op(),
            },
            loc,
        )
    }

    /// Appends to `block`, after its terminator if it has one.
    pub fn at_end(block: Block, loc: Loc) -> Self {
        Self::new(
            Point {
                block,
                before: None,
            },
            loc,
        )
    }

    fn new(point: Point, loc: Loc) -> Self {
        Self {
            ctx: loc.ctx(),
            point: point.into(),
            loc: loc.into(),
        }
    }

    /// The context that it builds in.
    pub fn ctx(&self) -> Ctx {
        self.ctx
    }

    /// The location that new ops get.
    pub fn loc(&self) -> Loc {
        self.loc.get()
    }

    /// Gives the ops that follow another location.
    pub fn set_loc(&self, loc: Loc) {
        self.loc.set(loc);
    }

    /// The block that it inserts into.
    pub fn block(&self) -> Block {
        self.point.get().block
    }

    /// Runs `build` at the end of `block`, and comes back.
    pub fn within<T>(&self, block: Block, build: impl FnOnce() -> T) -> T {
        let (point, loc) = (
            self.point.replace(Point {
                block,
                before: None,
            }),
            self.loc(),
        );
        let result = build();
        self.point.set(point);
        self.loc.set(loc);
        result
    }

    /// A detached region of one block, which `build` fills, terminator included.
    pub fn region(&self, args: &[Type], build: impl FnOnce(&[Value])) -> Region {
        let region = Region::detached();
        let block = region.add_block(args, self.loc());
        self.within(block, || build(&block.args()));
        region
    }

    /// Starts an op.
    pub fn op<'b>(&'b self, name: &'b str) -> NewOp<'b> {
        NewOp {
            builder: self,
            name,
            operands: vec![],
            results: vec![],
            attrs: vec![],
            regions: vec![],
            groups: vec![],
        }
    }

    /// An op with one result and no attributes.
    pub fn apply(&self, name: &str, operands: &[Value], ty: Type) -> Value {
        self.op(name).operands(operands).value(ty)
    }

    /// An op with no result and no attributes, such as a terminator.
    pub fn effect(&self, name: &str, operands: &[Value]) -> Op {
        self.op(name).operands(operands).build()
    }

    /// An `arith.constant`.
    pub fn constant(&self, value: Attr) -> Value {
        self.op("arith.constant")
            .attr("value", value)
            .value(value.ty())
    }

    /// Moves an op to the insertion point, from wherever it is.
    pub fn insert(&self, op: Op) -> Op {
        liveness::check_may_move(op);
        self.place(op)
    }

    pub(crate) fn place(&self, op: Op) -> Op {
        let Point { block, before } = self.point.get();
        let (block, before) = (block.raw(), before.map(Op::raw));
        if op.block().is_some() {
            mlir!(mlirOperationRemoveFromParent(op.raw()));
        }
        match before {
            Some(before) => mlir!(mlirBlockInsertOwnedOperationBefore(block, before, op.raw())),
            None => mlir!(mlirBlockAppendOwnedOperation(block, op.raw())),
        }
        op
    }
}

impl std::ops::Deref for Builder {
    type Target = Ctx;
    fn deref(&self) -> &Ctx {
        &self.ctx
    }
}

/// An op that is being described.
#[must_use]
pub struct NewOp<'b> {
    builder: &'b Builder,
    name: &'b str,
    operands: Vec<Value>,
    results: Vec<Type>,
    attrs: Vec<MlirNamedAttribute>,
    regions: Vec<Region>,
    groups: Vec<i32>,
}

impl NewOp<'_> {
    /// Adds operands.
    pub fn operands(mut self, values: &[Value]) -> Self {
        self.operands.extend(values);
        self
    }

    /// Adds operands as one group of an op that has `operandSegmentSizes`.
    pub fn group(mut self, values: &[Value]) -> Self {
        self.groups.push(values.len() as i32);
        self.operands(values)
    }

    /// Adds results of these types.
    pub fn results(mut self, types: &[Type]) -> Self {
        self.results.extend(types);
        self
    }

    /// Adds an attribute, inherent or not.
    pub fn attr(mut self, name: &str, value: Attr) -> Self {
        self.attrs.push(value.named(name));
        self
    }

    /// Adds several attributes.
    pub fn attrs(self, attrs: &[(&str, Attr)]) -> Self {
        attrs
            .iter()
            .fold(self, |op, &(name, value)| op.attr(name, value))
    }

    /// Adds a detached region. The op takes its blocks, and the handle to the region becomes stale.
    pub fn region(mut self, region: Region) -> Self {
        self.regions.push(region);
        self
    }

    /// Inserts the op with one result.
    pub fn value(self, ty: Type) -> Value {
        self.results(&[ty]).build().result(0)
    }

    /// Inserts the op.
    pub fn build(mut self) -> Op {
        if !self.groups.is_empty() {
            self.attrs.push(
                self.builder
                    .i32s_attr(&self.groups)
                    .named("operandSegmentSizes"),
            );
        }
        let operands = raw_values(&self.operands);
        let regions: Vec<_> = self.regions.iter().map(|region| region.raw()).collect();
        self.regions
            .iter()
            .for_each(|region| liveness::note_attached(region.address()));
        let mut state = mlir!(mlirOperationStateGet(
            string_ref(self.name),
            self.builder.loc().0
        ));
        mlir!(mlirOperationStateAddOperands(
            &mut state,
            count(&operands),
            operands.as_ptr()
        ));
        mlir!(mlirOperationStateAddResults(
            &mut state,
            count(&self.results),
            self.results.as_ptr().cast()
        ));
        mlir!(mlirOperationStateAddAttributes(
            &mut state,
            count(&self.attrs),
            self.attrs.as_ptr()
        ));
        mlir!(mlirOperationStateAddOwnedRegions(
            &mut state,
            count(&regions),
            regions.as_ptr()
        ));
        let op = Op::checked(mlir!(mlirOperationCreate(&mut state)));
        self.builder
            .place(op.unwrap_or_else(|| panic!("MLIR could not create {}", self.name)))
    }
}
