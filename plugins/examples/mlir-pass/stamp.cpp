// A pass plugin and a dialect plugin of MLIR's own kind, which know nothing of Tenon. Build them with the clang of
// that LLVM, because MLIR derives ids from type names as the compiler spells them.
//
//   clang++-22 -DNDEBUG stamp.cpp $(tenon plugins c-flags) -o libstamp.so
//   tenon compile --load-pass-plugin=./libstamp.so --iree-preprocessing-pass-pipeline=stamp-module model.mlir

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

namespace {

struct StampPass : PassWrapper<StampPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StampPass)
  StringRef getArgument() const override { return "stamp-module"; }
  StringRef getDescription() const override { return "Marks the module"; }
  void runOnOperation() override { getOperation()->setAttr("stamp.seen", UnitAttr::get(&getContext())); }
};

// `stamp.here`
struct HereOp : Op<HereOp, OpTrait::ZeroOperands, OpTrait::ZeroResults> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(HereOp)
  using Op::Op;
  static StringRef getOperationName() { return "stamp.here"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
};

struct StampDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StampDialect)
  static StringRef getDialectNamespace() { return "stamp"; }
  explicit StampDialect(MLIRContext *context) : Dialect("stamp", context, TypeID::get<StampDialect>()) {
    addOperations<HereOp>();
  }
};

} // namespace

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "stamp", "1.0", [] { PassRegistration<StampPass>(); }};
}

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "stamp", "1.0", [](DialectRegistry *registry) { registry->insert<StampDialect>(); }};
}
