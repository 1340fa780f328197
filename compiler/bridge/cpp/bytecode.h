// What a dialect and an op that are given by callbacks need in order to be read from bytecode.

#pragma once

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"

// Lets a file give a version of the dialect, which nothing asks for.
struct AnyVersion : mlir::BytecodeDialectInterface {
  explicit AnyVersion(mlir::Dialect *dialect) : BytecodeDialectInterface(dialect) {}
  std::unique_ptr<mlir::DialectVersion> readVersion(mlir::DialectBytecodeReader &) const override {
    return std::make_unique<mlir::DialectVersion>();
  }
};

struct DecodedProperties : mlir::BytecodeOpInterface::FallbackModel<DecodedProperties> {
  static mlir::LogicalResult readProperties(mlir::DialectBytecodeReader &reader, mlir::OperationState &state);
  // The version of bytecode that is written has no properties.
  void writeProperties(mlir::Operation *, mlir::DialectBytecodeWriter &) const {}
};
