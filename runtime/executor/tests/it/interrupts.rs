//! A caller gives up a call that would never end.

use crate::load;
use std::cell::Cell;
use tenon_runtime::{ErrorKind, module::Instruction};
use tenon_test_modules::*;

#[test]
fn a_loop_on_the_host_or_in_a_kernel_stops_when_asked() {
    let code = object(
        "int tenon_should_stop(void); KERNEL(spin) { while (!tenon_should_stop()) {} }",
        &[],
    );
    let module = TestModule::new(&[&code], &["spin"])
        .function("host", "->", &[Instruction::Jump { to: 0 }])
        .function(
            "kernel",
            "->",
            &[dispatch(0, &[], &[], constant(1)), finish(&[])],
        )
        .function("quick", "->", &[finish(&[])]);
    let program = load(&module).unwrap();
    for name in ["host", "kernel"] {
        let asked = Cell::new(0);
        // It says so only once, and makes a call of its own.
        let should_stop = || {
            program
                .function("quick")
                .unwrap()
                .call_interruptible(&[], &|| false)
                .unwrap();
            asked.replace(asked.get() + 1) == 100
        };
        let error = program
            .function(name)
            .unwrap()
            .call_interruptible(&[], &should_stop)
            .unwrap_err();
        assert_eq!((error.kind(), asked.get()), (ErrorKind::Interrupted, 101));
    }
}
