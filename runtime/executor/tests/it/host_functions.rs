//! Functions that the embedder registers.

use crate::{buffers::runtime, call, elements};
use std::thread;
use tenon_runtime::{
    ElementType, ErrorKind, HostCall, HostError,
    module::{Buffer, ExternalTensor, Instruction},
};
use tenon_test_modules::*;

fn calling_scale() -> TestModule {
    let tensor = |buffer| {
        vec![ExternalTensor {
            address: start(buffer),
            element: ElementType::I32,
            shape: vec![constant(3)],
        }]
    };
    let scale = Instruction::External {
        name: format!("{}scale", Instruction::HOST_FUNCTION_PREFIX),
        parameters: b"10".map(i64::from).into(),
        arguments: tensor(Buffer::Argument(0)),
        results: tensor(Buffer::Result(0)),
    };
    TestModule::new(&[], &[]).function(
        "main",
        "3xi32 -> 3xi32",
        &[
            allocate(Buffer::Result(0), constant(12)),
            scale,
            finish(&[]),
        ],
    )
}

/// It leaves the results of zeros alone, fails for a first element of -1, and panics for -2.
fn scale(call: HostCall) -> Result<(), HostError> {
    let factor: i32 = str::from_utf8(call.config)?.parse()?;
    let numbers = call.arguments[0]
        .as_slice::<i32>()
        .ok_or("it takes integers")?;
    assert!(numbers[0] != -2, "minus two");
    if numbers[0] == -1 {
        return Err("minus one".into());
    }
    let results = call.results[0]
        .as_mut_slice::<i32>()
        .ok_or("it gives integers")?;
    for (result, &number) in results
        .iter_mut()
        .zip(numbers)
        .filter(|(_, number)| **number != 0)
    {
        *result = number * factor;
    }
    Ok(())
}

#[test]
fn a_registered_function_is_called_and_survives_its_failures() {
    for device in ["local-task", "staged"] {
        let runtime = runtime();
        let device = runtime.open(device).unwrap();
        let error = device.load(calling_scale().file()).err().unwrap();
        assert_eq!(
            error.to_string(),
            "@main: it calls the host function 'scale', which must be registered before the module is loaded"
        );

        runtime.register("scale", scale);
        let program = device.load(calling_scale().file()).unwrap();
        let scaled = |numbers: [i32; 3]| {
            call(&program, &[&numbers]).map(|results| elements::<i32>(&results[0]).to_vec())
        };
        for (first, why) in [(-1, "failed: minus one"), (-2, "panicked: minus two")] {
            let error = scaled([first, 0, 0]).unwrap_err();
            assert_eq!(
                (error.kind(), error.to_string()),
                (
                    ErrorKind::Program,
                    format!("@main: the host function 'scale' {why}")
                )
            );
        }
        thread::scope(|scope| {
            for number in 1..4 {
                scope.spawn(move || {
                    assert_eq!(scaled([number, 2, 3]).unwrap(), [10 * number, 20, 30]);
                    assert_eq!(scaled([0, number, 0]).unwrap(), [0, 10 * number, 0]);
                });
            }
        });
    }
}
