//! Computing with MLIR's own folders.

use crate::{Attr, Builder, Op, Value, liveness};

impl Builder {
    /// The constants that some ops fold to. `build` makes them in a scratch module, so it may use
    /// no other value.
    pub fn fold(&self, build: impl FnOnce() -> Vec<Value>) -> Vec<Option<Attr>> {
        let module = mlir!(mlirModuleCreateEmpty(self.loc().0));
        let scratch = || Op::new(mlir!(mlirModuleGetOperation(module)));
        self.within(scratch().body(0), || self.func("fold", &[], |_| build()));
        // MLIR may erase any of these ops.
        let nested = scratch().nested();
        liveness::check_may_erase(scratch(), &nested);
        scratch().expire(&nested);
        let patterns = mlir!(mlirRewritePatternSetCreate(self.ctx().0));
        let (patterns, config) = (
            mlir!(mlirFreezeRewritePattern(patterns)),
            mlir!(mlirGreedyRewriteDriverConfigCreate()),
        );
        mlir!(mlirApplyPatternsAndFoldGreedily(module, patterns, config));
        let function = scratch()
            .body(0)
            .first_op()
            .expect("a public function stays");
        let constants = function
            .body(0)
            .yielded()
            .into_iter()
            .map(Value::constant)
            .collect();
        mlir!(mlirGreedyRewriteDriverConfigDestroy(config));
        mlir!(mlirFrozenRewritePatternSetDestroy(patterns));
        mlir!(mlirModuleDestroy(module));
        constants
    }
}
