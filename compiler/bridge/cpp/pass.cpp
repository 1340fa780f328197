// Passes and pipelines that are registered by name, and pass managers with one timer for all. `src/pass.rs` mirrors the
// struct.

#include "mlir/Pass/Pass.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Support.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Support/Timing.h"

using namespace mlir;

struct BridgePass {
  MlirStringRef name;
  MlirStringRef summary;
  // Its address is also the pass's TypeID.
  const void *data;
  // Checks the text of options. It writes a pipeline's passes, or the cause of a failure.
  bool (*configure)(const void *data, MlirStringRef options, MlirStringCallback write, void *text);
  // Null for a pipeline.
  bool (*run)(const void *data, MlirStringRef options, MlirOperation op);
};

struct BridgeTimer {
  DefaultTimingManager manager;
  SmallVector<std::unique_ptr<TimingScope>> scopes;
};

namespace {

using ErrorHandler = function_ref<LogicalResult(const Twine &)>;

LogicalResult configure(const BridgePass &pass, StringRef options, std::string &text, ErrorHandler onError) {
  auto append = [](MlirStringRef part, void *text) { *static_cast<std::string *>(text) += unwrap(part); };
  return pass.configure(pass.data, wrap(options), append, &text) ? success() : onError(text);
}

class CallbackPass final : public OperationPass<> {
public:
  explicit CallbackPass(const BridgePass &pass) : OperationPass(TypeID::getFromOpaquePointer(pass.data)), pass(pass) {}

  StringRef getName() const override { return unwrap(pass.name); }
  StringRef getArgument() const override { return unwrap(pass.name); }
  StringRef getDescription() const override { return unwrap(pass.summary); }
  std::unique_ptr<Pass> clonePass() const override { return std::make_unique<CallbackPass>(*this); }

  LogicalResult initializeOptions(StringRef given, ErrorHandler onError) override {
    options = given.str();
    std::string unused;
    return configure(pass, options, unused, onError);
  }

  void runOnOperation() override {
    if (!pass.run(pass.data, wrap(StringRef(options)), wrap(getOperation())))
      signalPassFailure();
  }

private:
  BridgePass pass;
  std::string options;
};

// Tells which pass starts on this thread, and with an empty name that it has ended.
struct Watcher : PassInstrumentation {
  explicit Watcher(void (*tell)(MlirStringRef)) : tell(tell) {}
  void runBeforePass(Pass *pass, Operation *) override { tell(wrap(pass->getArgument())); }
  void runAfterPass(Pass *, Operation *) override { tell({"", 0}); }
  void runAfterPassFailed(Pass *, Operation *) override { tell({"", 0}); }
  void (*tell)(MlirStringRef);
};

} // namespace

extern "C" {

// The strings must outlive the process.
void tenon_bridge_register_pass(BridgePass pass) {
  if (pass.run)
    return registerPass([pass] { return std::make_unique<CallbackPass>(pass); });
  auto build = [pass](OpPassManager &manager, StringRef options, ErrorHandler onError) {
    std::string text, error;
    llvm::raw_string_ostream errors(error);
    if (failed(configure(pass, options, text, onError)))
      return failure();
    return text.empty() || succeeded(parsePassPipeline(text, manager, errors)) ? success() : onError(error);
  };
  registerPassPipeline(unwrap(pass.name), unwrap(pass.summary), build, [](auto) {});
}

bool tenon_bridge_has_pass(MlirStringRef name) {
  return PassInfo::lookup(unwrap(name)) || PassPipelineInfo::lookup(unwrap(name));
}

void tenon_bridge_list_passes() {
  printRegisteredPasses();
  llvm::outs().flush();
  // LLVM would abort over a reader that has left, as `head` does.
  llvm::outs().clear_error();
}

// A pass that needs another op than a module is nested for it.
MlirPassManager tenon_bridge_create_pass_manager(MlirContext context, BridgeTimer *timer, void (*tell)(MlirStringRef)) {
  auto *manager = new PassManager(unwrap(context), "builtin.module", PassManager::Nesting::Implicit);
  manager->addInstrumentation(std::make_unique<Watcher>(tell));
  if (timer)
    manager->enableTiming(*timer->scopes.back());
  return wrap(manager);
}

BridgeTimer *tenon_bridge_create_timer() {
  auto *timer = new BridgeTimer;
  timer->manager.setEnabled(true);
  timer->scopes.push_back(std::make_unique<TimingScope>(timer->manager.getRootScope()));
  return timer;
}

void tenon_bridge_enter_timer(BridgeTimer *timer, MlirStringRef name) {
  timer->scopes.push_back(std::make_unique<TimingScope>(timer->scopes.back()->nest(unwrap(name))));
}

void tenon_bridge_leave_timer(BridgeTimer *timer) { timer->scopes.pop_back(); }

// Prints the report to standard error.
void tenon_bridge_destroy_timer(BridgeTimer *timer) { delete timer; }
}
