//! Operations: reading, changing and walking them.

use crate::attribute::unnamed;
use crate::handle::{bytes_of, count, interned, string_ref};
use crate::{Attr, Block, Ctx, Loc, Region, Set, Type, Value, collect_text};
use std::fmt;

handle! {
    /// An operation that its block, or a melior module, owns.
    Op(MlirOperation)
}

impl From<&melior::ir::Module<'_>> for Op {
    fn from(module: &melior::ir::Module<'_>) -> Self {
        Self(mlir!(mlirModuleGetOperation(module.to_raw())))
    }
}

impl Op {
    /// Its name, with its dialect's.
    pub fn name(self) -> &'static str {
        interned(self.raw_name())
    }

    /// Whether it has this name.
    pub fn is(self, name: &str) -> bool {
        // SAFETY: a context never frees or changes an interned string.
        name.as_bytes() == unsafe { bytes_of(self.raw_name()) }
    }

    fn raw_name(self) -> mlir_sys::MlirStringRef {
        let name = mlir!(mlirOperationGetName(self.0));
        mlir!(mlirIdentifierStr(name))
    }

    /// The part of its name before the first dot.
    pub fn dialect(self) -> &'static str {
        self.name().split('.').next().unwrap_or_default()
    }

    /// The context that it lives in.
    pub fn ctx(self) -> Ctx {
        Ctx(mlir!(mlirOperationGetContext(self.0)))
    }

    /// Where it came from.
    pub fn loc(self) -> Loc {
        Loc(mlir!(mlirOperationGetLocation(self.0)))
    }

    /// Says where it came from.
    pub fn set_loc(self, loc: Loc) {
        mlir!(mlirOperationSetLocation(self.0, loc.0));
    }

    /// The number of its operands.
    pub fn operand_count(self) -> usize {
        mlir!(mlirOperationGetNumOperands(self.0)) as usize
    }

    /// One of its operands.
    pub fn operand(self, position: usize) -> Value {
        assert!(position < self.operand_count(), "{} has no operand {position}", self.name());
        Value(mlir!(mlirOperationGetOperand(self.0, position as isize)))
    }

    /// Its operands, in order.
    pub fn operands(self) -> Vec<Value> {
        (0..self.operand_count()).map(|at| Value(mlir!(mlirOperationGetOperand(self.0, at as isize)))).collect()
    }

    /// Its operands, in the groups that `operandSegmentSizes` gives.
    pub fn operand_groups(self) -> Vec<Vec<Value>> {
        let mut operands = self.operands().into_iter();
        let sizes = self.attr("operandSegmentSizes").and_then(Attr::as_ints).unwrap_or_default();
        sizes.into_iter().map(|size| operands.by_ref().take(size as usize).collect()).collect()
    }

    /// Replaces one operand.
    pub fn set_operand(self, position: usize, value: Value) {
        assert!(position < self.operand_count(), "{} has no operand {position}", self.name());
        mlir!(mlirOperationSetOperand(self.0, position as isize, value.0));
    }

    /// Replaces all operands, with any number.
    pub fn set_operands(self, values: &[Value]) {
        mlir!(mlirOperationSetOperands(self.0, count(values), values.as_ptr().cast()));
    }

    /// The number of its results.
    pub fn result_count(self) -> usize {
        mlir!(mlirOperationGetNumResults(self.0)) as usize
    }

    /// One of its results.
    pub fn result(self, position: usize) -> Value {
        assert!(position < self.result_count(), "{} has no result {position}", self.name());
        Value(mlir!(mlirOperationGetResult(self.0, position as isize)))
    }

    /// Its results, in order.
    pub fn results(self) -> Vec<Value> {
        (0..self.result_count()).map(|at| Value(mlir!(mlirOperationGetResult(self.0, at as isize)))).collect()
    }

    /// The type of each result.
    pub fn result_types(self) -> Vec<Type> {
        self.results().into_iter().map(Value::ty).collect()
    }

    /// One attribute, inherent or discardable.
    pub fn attr(self, name: &str) -> Option<Attr> {
        Attr::checked(mlir!(mlirOperationGetAttributeByName(self.0, string_ref(name))))
    }

    /// All its attributes, inherent and discardable.
    pub fn attrs(self) -> Vec<(&'static str, Attr)> {
        let all = 0..mlir!(mlirOperationGetNumAttributes(self.0));
        all.map(|at| unnamed(mlir!(mlirOperationGetAttribute(self.0, at)))).collect()
    }

    /// Adds or replaces an attribute.
    pub fn set_attr(self, name: &str, value: Attr) {
        mlir!(mlirOperationSetAttributeByName(self.0, string_ref(name), value.0));
    }

    /// Removes an attribute, if it has it.
    pub fn remove_attr(self, name: &str) {
        mlir!(mlirOperationRemoveAttributeByName(self.0, string_ref(name)));
    }

    /// The name of a function or another symbol.
    pub fn symbol(self) -> Option<&'static str> {
        self.attr("sym_name")?.as_str()
    }

    /// Its regions, in order.
    pub fn regions(self) -> Vec<Region> {
        let all = 0..mlir!(mlirOperationGetNumRegions(self.0));
        all.map(|at| Region(mlir!(mlirOperationGetRegion(self.0, at)))).collect()
    }

    /// The first block of the region at `position`.
    pub fn body(self, position: usize) -> Block {
        let entry = self.regions().get(position).and_then(|region| region.entry());
        entry.unwrap_or_else(|| panic!("{} has no body {position}", self.name()))
    }

    /// The blocks of all its regions.
    pub fn blocks(self) -> Vec<Block> {
        self.regions().into_iter().flat_map(Region::blocks).collect()
    }

    /// The block that holds it.
    pub fn block(self) -> Option<Block> {
        Block::checked(mlir!(mlirOperationGetBlock(self.0)))
    }

    /// The op whose region holds it.
    pub fn parent(self) -> Option<Op> {
        Self::checked(mlir!(mlirOperationGetParentOperation(self.0)))
    }

    /// This op, its parent, and so on outwards.
    pub fn ancestors(self) -> impl Iterator<Item = Op> {
        std::iter::successors(Some(self), |op| op.parent())
    }

    /// This op or the one around it that stands directly in `block`.
    pub fn ancestor_in(self, block: Block) -> Option<Op> {
        self.ancestors().find(|op| op.block() == Some(block))
    }

    /// Whether `value` is defined in one of this op's regions.
    pub fn encloses(self, value: Value) -> bool {
        value.block().parent().is_some_and(|parent| parent.ancestors().any(|op| op == self))
    }

    /// The op after it in its block.
    pub fn next(self) -> Option<Op> {
        Self::checked(mlir!(mlirOperationGetNextInBlock(self.0)))
    }

    /// Whether it comes before `other`, which is in the same block.
    pub fn is_before(self, other: Op) -> bool {
        assert!(self.block().is_some() && self.block() == other.block());
        mlir!(mlirOperationIsBeforeInBlock(self.0, other.0))
    }

    /// Every op inside this one, each after the ops inside it, so that erasing one leaves the rest of the list good.
    pub fn nested(self) -> Vec<Op> {
        fn collect(op: Op, into: &mut Vec<Op>) {
            for child in op.blocks().into_iter().flat_map(Block::ops) {
                collect(child, into);
                into.push(child);
            }
        }
        let mut ops = Vec::new();
        collect(self, &mut ops);
        ops
    }

    /// The ops with this name among [`Self::nested`] and this op itself.
    pub fn find_all(self, name: &str) -> Vec<Op> {
        self.nested().into_iter().chain([self]).filter(|op| op.is(name)).collect()
    }

    /// The values from outside that its regions use, each once, in order of first use.
    pub fn captures(self) -> Vec<Value> {
        let mut seen = Set::default();
        let used = self.nested().into_iter().flat_map(Op::operands);
        used.filter(|&value| seen.insert(value) && !self.encloses(value)).collect()
    }

    /// Its operands and then its captures.
    pub fn inputs(self) -> Vec<Value> {
        [self.operands(), self.captures()].concat()
    }

    /// Whether any of its results is used.
    pub fn is_used(self) -> bool {
        self.results().into_iter().any(Value::is_used)
    }

    /// Moves it to just before `other`, in any block.
    pub fn move_before(self, other: Op) {
        mlir!(mlirOperationMoveBefore(self.0, other.0));
    }

    /// Destroys an op that nothing uses, with all inside it.
    pub fn erase(self) {
        assert!(!self.is_used(), "{} is still used", self.name());
        mlir!(mlirOperationDestroy(self.0));
    }

    /// Gives the uses of its results to `values`, and erases it.
    pub fn replace(self, values: &[Value]) {
        assert_eq!(self.result_count(), values.len(), "replacing {}", self.name());
        self.results().into_iter().zip(values).for_each(|(result, &value)| result.replace_uses(value));
        self.erase();
    }

    /// Runs MLIR's verifier, which reports to the context's diagnostic handlers.
    pub fn verify(self) -> bool {
        mlir!(mlirOperationVerify(self.0))
    }

    /// Its generic text without locations: the same for two ops that differ only in where they came from.
    pub fn fingerprint(self) -> String {
        self.print(|flags| mlir!(mlirOpPrintingFlagsPrintGenericOpForm(flags)))
    }

    fn print(self, configure: impl FnOnce(mlir_sys::MlirOpPrintingFlags)) -> String {
        let flags = mlir!(mlirOpPrintingFlagsCreate());
        mlir!(mlirOpPrintingFlagsUseLocalScope(flags));
        configure(flags);
        let text = collect_text(|callback, data| mlir!(mlirOperationPrintWithFlags(self.0, flags, callback, data)));
        mlir!(mlirOpPrintingFlagsDestroy(flags));
        text
    }
}

/// For debugging: large constants are left out.
impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.print(|flags| mlir!(mlirOpPrintingFlagsElideLargeElementsAttrs(flags, 16))))
    }
}
