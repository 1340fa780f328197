//! Computing with MLIR's own folders.

use crate::{Attr, Builder, Op, Value};

impl Builder {
    /// The constants that some ops fold to. `build` makes them in a scratch module, so it may use no other value.
    pub fn fold(&self, build: impl FnOnce() -> Vec<Value>) -> Vec<Option<Attr>> {
        let module = mlir!(mlirModuleCreateEmpty(self.loc().0));
        let function =
            self.within(Op(mlir!(mlirModuleGetOperation(module))).body(0), || self.func("fold", &[], |_| build()));
        let patterns = mlir!(mlirRewritePatternSetCreate(self.ctx().0));
        let (patterns, config) =
            (mlir!(mlirFreezeRewritePattern(patterns)), mlir!(mlirGreedyRewriteDriverConfigCreate()));
        mlir!(mlirApplyPatternsAndFoldGreedily(module, patterns, config));
        let constants = function.body(0).yielded().into_iter().map(Value::constant).collect();
        mlir!(mlirGreedyRewriteDriverConfigDestroy(config));
        mlir!(mlirFrozenRewritePatternSetDestroy(patterns));
        mlir!(mlirModuleDestroy(module));
        constants
    }
}
