//! A driver that is linked in from outside, whose device has memory of its own and defers its
//! commands.

use crate::{
    call,
    calls::{check_doubling, doubling},
    elements,
};
use tenon_runtime::{
    ElementType, Program, Runtime, TensorView,
    module::{Buffer::*, ExternalTensor, Instruction},
};
use tenon_test_modules::*;

fn load_on(device: &str, module: &TestModule) -> Program {
    let mut runtime = Runtime::new();
    tenon_example_driver::register(&mut runtime.drivers).unwrap();
    runtime.open(device).unwrap().load(module.file()).unwrap()
}

#[test]
fn a_name_is_registered_once() {
    let mut runtime = Runtime::new();
    tenon_example_driver::register(&mut runtime.drivers).unwrap();
    let error = tenon_example_driver::register(&mut runtime.drivers).unwrap_err();
    assert_eq!(
        error.to_string(),
        "a driver named 'staged' is already registered"
    );
}

#[test]
fn loops_constants_and_stored_types_work_through_copies() {
    check_doubling(&load_on("staged", &doubling()));
    let program = load_on(
        "staged",
        &TestModule::new(&[], &[]).identity("main", "2xi64/i32"),
    );
    assert_eq!(
        elements::<i64>(&call(&program, &[&[-5i64, 7]]).unwrap()[0]),
        [-5, 7]
    );
}

#[test]
fn arguments_stay_on_the_device_between_calls() {
    let program = load_on("staged", &doubling());
    let views = [
        TensorView::from_slice(&[2], &[1, 2]).unwrap(),
        TensorView::from_slice(&[1], &[3]).unwrap(),
    ];
    let arguments = program.default_function().unwrap().upload(&views).unwrap();
    for _ in 0..2 {
        assert_eq!(
            elements::<i32>(&arguments.call().unwrap().download().unwrap()[0]),
            [108, 116]
        );
    }
}

#[test]
fn external_routines_run_on_the_host_for_any_device() {
    let tensor = |buffer, element, size| {
        vec![ExternalTensor {
            address: start(buffer),
            element,
            shape: vec![constant(size)],
        }]
    };
    let (arguments, results) = (
        tensor(Arena, ElementType::F32, 4),
        tensor(Result(0), ElementType::ComplexF32, 3),
    );
    let rfft = Instruction::External {
        name: "rfft".into(),
        parameters: vec![1],
        arguments,
        results,
    };
    let body = [
        copy(Argument(0), Arena, constant(16)),
        allocate(Result(0), constant(24)),
        rfft,
        finish(&[]),
    ];
    let module = TestModule::new(&[], &[]).function("main", "4xf32 -> 3xcomplex<f32>", &body);
    for device in ["local-task", "staged"] {
        let results = call(&load_on(device, &module), &[&[1.0f32, 2.0, 3.0, 4.0]]).unwrap();
        assert_eq!(
            elements::<[f32; 2]>(&results[0]),
            [[10.0, 0.0], [-2.0, 2.0], [-2.0, 0.0]]
        );
    }
}
