// What stands behind the opaque parser and printer of the plugin header.

#pragma once

#include "mlir/IR/OpImplementation.h"
#include "tenon_plugin.h"

struct TenonParser {
  mlir::OpAsmParser &parser;
  mlir::OperationState &state;
};

struct TenonPrinter {
  mlir::OpAsmPrinter &printer;
};
