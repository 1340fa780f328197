// The module that a source stands for.

#pragma once

#include "mlir/IR/BuiltinOps.h"

// The one module in `block`, or a new one around its ops.
inline mlir::Operation *takeModule(mlir::Block &block, mlir::StringAttr file) {
  auto module = llvm::hasSingleElement(block) ? llvm::dyn_cast<mlir::ModuleOp>(block.front()) : mlir::ModuleOp();
  if (module) {
    module->remove();
  } else {
    module = mlir::ModuleOp::create(mlir::FileLineColLoc::get(file, 1, 1));
    module.getBody()->getOperations().splice(module.getBody()->end(), block.getOperations());
  }
  return module;
}
