// Large stacks for code that recurses over its input: on the caller's thread, and on the threads of a context.

#include "mlir/CAPI/IR.h"
#include "llvm/Support/SaveAndRestore.h"
#include "llvm/Support/ThreadPool.h"
#include <sys/mman.h>
#include <ucontext.h>

namespace {

// The lowest part of a stack cannot be touched, so that an overflow is a crash and not damage.
constexpr size_t guardBytes = 1 << 20;

// What this thread runs on a large stack, if anything.
thread_local llvm::function_ref<void()> runningOnLargeStack;

// Where a limit on the address space allows no such stack, the thread's own has to do.
void onLargeStack(size_t bytes, llvm::function_ref<void()> body) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
  void *stack = runningOnLargeStack ? MAP_FAILED : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (stack == MAP_FAILED)
    return body();
  mprotect(stack, guardBytes, PROT_NONE);
  // The first touch would otherwise clear a huge page.
  madvise(stack, bytes, MADV_NOHUGEPAGE);

  llvm::SaveAndRestore running(runningOnLargeStack, body);
  ucontext_t caller, callee;
  getcontext(&callee);
  callee.uc_stack.ss_sp = stack;
  callee.uc_stack.ss_size = bytes;
  callee.uc_link = &caller;
  makecontext(&callee, [] { runningOnLargeStack(); }, 0);
  swapcontext(&caller, &callee);
  munmap(stack, bytes);
}

} // namespace

// LLVM's pool has no setting for the size of its threads' stacks, so each task switches to a large one.
struct BridgeThreads final : llvm::ThreadPoolInterface {
  explicit BridgeThreads(size_t stackBytes) : stackBytes(stackBytes) {}

  void asyncEnqueue(llvm::unique_function<void()> task, llvm::ThreadPoolTaskGroup *group) override {
    auto switching = [this, task = std::move(task)]() mutable { onLargeStack(stackBytes, task); };
    group ? pool.async(*group, std::move(switching)) : pool.async(std::move(switching));
  }
  void wait() override { pool.wait(); }
  void wait(llvm::ThreadPoolTaskGroup &group) override { pool.wait(group); }
  unsigned getMaxConcurrency() const override { return pool.getMaxConcurrency(); }

  size_t stackBytes;
  llvm::DefaultThreadPool pool;
};

extern "C" {

void tenon_bridge_on_large_stack(size_t bytes, void (*body)(void *data), void *data) {
  onLargeStack(bytes, [&] { body(data); });
}

// Turns threading on in a context that has it off. The threads must outlive the context.
BridgeThreads *tenon_bridge_create_threads(MlirContext context, size_t stackBytes) {
  auto *threads = new BridgeThreads(stackBytes);
  unwrap(context)->setThreadPool(*threads);
  return threads;
}

void tenon_bridge_destroy_threads(BridgeThreads *threads) { delete threads; }
}
