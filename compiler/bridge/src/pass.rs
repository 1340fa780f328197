//! MLIR's registry of passes, pass managers, and timing.

use crate::{Context, Module, Printing};
use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr;
use std::sync::{LazyLock, PoisonError, RwLock};
use tenon_mlir::sys::*;
use tenon_mlir::{Op, collect_text, from_string_ref, melior, string_ref};

unsafe extern "C" {
    fn tenon_bridge_register_pass(pass: BridgePass);
    fn tenon_bridge_has_pass(name: MlirStringRef) -> bool;
    fn tenon_bridge_list_passes();
    fn tenon_bridge_create_pass_manager(
        context: MlirContext,
        timer: *mut c_void,
        tell: unsafe extern "C" fn(MlirStringRef),
    ) -> MlirPassManager;
    fn tenon_bridge_create_timer() -> *mut c_void;
    fn tenon_bridge_enter_timer(timer: *mut c_void, name: MlirStringRef);
    fn tenon_bridge_leave_timer(timer: *mut c_void);
    fn tenon_bridge_destroy_timer(timer: *mut c_void);
}

/// Guards MLIR's registry, which holds MLIR's own passes from its first use on.
static REGISTRY: LazyLock<RwLock<()>> = LazyLock::new(|| {
    melior::utility::register_all_passes();
    RwLock::new(())
});

/// A pass or a pipeline. No method may panic.
pub trait PassHooks: Sync + 'static {
    fn name(&self) -> &str;
    fn summary(&self) -> &str;
    fn is_pipeline(&self) -> bool;
    /// Checks the text of its options, and gives a pipeline's passes.
    fn configure(&self, options: &str) -> Result<String, String>;
    /// Runs a pass, which emits its error if it fails.
    fn run(&self, options: &str, op: Op) -> bool;
}

/// Registers a pass or a pipeline for good. MLIR aborts if [`has_pass`] knows the name already.
pub fn register_pass<P: PassHooks>(pass: &'static P) {
    const { assert!(align_of::<P>() >= 8, "an address serves as a TypeID") };
    let table = BridgePass {
        name: string_ref(pass.name()),
        summary: string_ref(pass.summary()),
        data: (&raw const *pass).cast(),
        configure: configure::<P>,
        run: (!pass.is_pipeline()).then_some(run::<P>),
    };
    let _lock = REGISTRY.write().unwrap_or_else(PoisonError::into_inner);
    ffi!(tenon_bridge_register_pass(table));
}

/// Whether a pass or a pipeline has this name.
pub fn has_pass(name: &str) -> bool {
    let _lock = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
    ffi!(tenon_bridge_has_pass(string_ref(name)))
}

/// Prints every pass to standard output.
pub fn list_passes() {
    let _lock = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
    ffi!(tenon_bridge_list_passes());
}

thread_local! {
    static CURRENT_PASS: Cell<&'static str> = const { Cell::new("") };
}

/// The pass that is running on this thread. It allocates nothing, so a signal handler may ask.
pub(crate) fn current_pass() -> Option<&'static str> {
    Some(CURRENT_PASS.get()).filter(|name| !name.is_empty())
}

/// A list of passes for a module.
pub struct PassManager<'a>(melior::pass::PassManager<'a>, PhantomData<&'a Timer>);

impl<'a> PassManager<'a> {
    /// From the text of a pipeline without its anchor.
    pub fn new(
        context: &'a Context,
        pipeline: &str,
        timer: Option<&'a Timer>,
    ) -> Result<Self, String> {
        unsafe extern "C" fn tell(name: MlirStringRef) {
            // SAFETY: a pass's name is static.
            CURRENT_PASS.set(unsafe { from_string_ref(name) });
        }
        let timer = timer.map_or(ptr::null_mut(), |timer| timer.0);
        let raw = ffi!(tenon_bridge_create_pass_manager(
            context.ctx().raw(),
            timer,
            tell
        ));
        // SAFETY: the manager is new, and nothing else owns it.
        let manager = Self(
            unsafe { melior::pass::PassManager::from_raw(raw) },
            PhantomData,
        );
        let passes = ffi!(mlirPassManagerGetAsOpPassManager(raw));
        let _lock = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
        let mut status = MlirLogicalResult { value: 0 };
        let error = collect_text(|write, data| {
            status = ffi!(mlirOpPassManagerAddPipeline(
                passes,
                string_ref(pipeline),
                write,
                data
            ));
        });
        if status.value == 0 {
            Err(error)
        } else {
            Ok(manager)
        }
    }

    /// Whether the verifier runs after each pass.
    pub fn verify_each(&self, verify: bool) {
        self.0.enable_verifier(verify);
    }

    /// Prints the IR to standard error around each pass.
    pub fn print_ir(&self, before: bool, after: bool, printing: &Printing) {
        printing.with_flags(|flags| {
            ffi!(mlirPassManagerEnableIRPrinting(
                self.0.to_raw(),
                before,
                after,
                false,
                false,
                false,
                flags,
                string_ref("")
            ));
        });
    }

    /// Whether every pass succeeded. One that fails has emitted its error.
    pub fn run(&self, module: &Module) -> bool {
        ffi!(mlirPassManagerRunOnOp(self.0.to_raw(), module.op().raw())).value != 0
    }
}

/// MLIR's timing report, which goes to standard error when this is dropped.
pub struct Timer(*mut c_void);

impl Timer {
    /// Starts the clock.
    pub fn start() -> Self {
        Self(ffi!(tenon_bridge_create_timer()))
    }

    /// Times `body` under this name, with the passes that it runs nested in it.
    pub fn time<T>(&self, name: &str, body: impl FnOnce() -> T) -> T {
        ffi!(tenon_bridge_enter_timer(self.0, string_ref(name)));
        let result = body();
        ffi!(tenon_bridge_leave_timer(self.0));
        result
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        ffi!(tenon_bridge_destroy_timer(self.0));
    }
}

#[repr(C)]
struct BridgePass {
    name: MlirStringRef,
    summary: MlirStringRef,
    data: *const c_void,
    configure: unsafe extern "C" fn(*const c_void, MlirStringRef, Write, *mut c_void) -> bool,
    run: Option<unsafe extern "C" fn(*const c_void, MlirStringRef, MlirOperation) -> bool>,
}

type Write = unsafe extern "C" fn(MlirStringRef, *mut c_void);

unsafe extern "C" fn configure<P: PassHooks>(
    data: *const c_void,
    options: MlirStringRef,
    write: Write,
    text: *mut c_void,
) -> bool {
    // SAFETY: `data` is the static pass of the table, and the options are live.
    let result = unsafe { (*data.cast::<P>()).configure(from_string_ref(options)) };
    let (Ok(answer) | Err(answer)) = &result;
    ffi!(write(string_ref(answer), text));
    result.is_ok()
}

unsafe extern "C" fn run<P: PassHooks>(
    data: *const c_void,
    options: MlirStringRef,
    op: MlirOperation,
) -> bool {
    // SAFETY: as in `configure`, and the op is live.
    unsafe { (*data.cast::<P>()).run(from_string_ref(options), Op::from_raw(op)) }
}
