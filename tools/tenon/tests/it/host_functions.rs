//! Custom calls that reach the functions which an embedder registers.

use crate::embedding::session;
use crate::harness::{Folder, assert_has};
use std::env;
use std::sync::{Arc, Mutex};
use tenon_driver::Source;
use tenon_module::{Instruction, ModuleFile};
use tenon_runtime::{Argument, Runtime, TensorView};

/// `note` has an effect. Each line of `EXPECTED_NOTES` is one of its calls.
const PROGRAM: &str = r#"
func.func @main(%x: tensor<?xui8>, %trips: tensor<i32>) -> (tensor<?xui32>, tensor<i32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %three = stablehlo.constant dense<3> : tensor<i32>
  %unused = stablehlo.custom_call @note(%one) {has_side_effect = true, backend_config = "a\FF\00"} : (tensor<i32>) -> tensor<i32>
  %same = stablehlo.custom_call @note(%one) {has_side_effect = true, backend_config = "a\FF\00"} : (tensor<i32>) -> tensor<i32>
  %dead = stablehlo.custom_call @note(%one) {backend_config = "without an effect"} : (tensor<i32>) -> tensor<i32>
  %a = stablehlo.while(%i = %zero) : tensor<i32>
  cond {
    stablehlo.custom_call @note(%i) {has_side_effect = true, backend_config = "test"} : (tensor<i32>) -> ()
    %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %invariant = func.call @noted(%three) : (tensor<i32>) -> tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next : tensor<i32>
  }
  %ones = stablehlo.constant dense<1> : tensor<2048xi32>
  %b:2 = stablehlo.while(%i = %zero, %t = %ones) : tensor<i32>, tensor<2048xi32>
  cond {
    %more = stablehlo.compare LT, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    stablehlo.custom_call @note(%i) {has_side_effect = true, backend_config = "counted"} : (tensor<i32>) -> ()
    %next = stablehlo.add %i, %one : tensor<i32>
    %u = stablehlo.add %t, %t : tensor<2048xi32>
    stablehlo.return %next, %u : tensor<i32>, tensor<2048xi32>
  }
  %c = "stablehlo.case"(%trips) ({
    stablehlo.custom_call @note(%zero) {has_side_effect = true, backend_config = "not taken"} : (tensor<i32>) -> ()
    stablehlo.return %one : tensor<i32>
  }, {
    %token = stablehlo.create_token : !stablehlo.token
    %after = stablehlo.custom_call @note(%one, %token) {backend_config = "taken"} : (tensor<i32>, !stablehlo.token) -> !stablehlo.token
    stablehlo.return %one : tensor<i32>
  }) : (tensor<i32>) -> tensor<i32>

  %size = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xui8>) -> tensor<i32>
  %twice = stablehlo.add %size, %size : tensor<i32>
  %shape = stablehlo.reshape %twice : (tensor<i32>) -> tensor<1xi32>
  %wide = stablehlo.custom_call @repeat(%x, %shape) {api_version = 4 : i32, backend_config = {times = 2 : i64},
    indices_of_shape_operands = dense<1> : tensor<1xi64>} : (tensor<?xui8>, tensor<1xi32>) -> tensor<?xui32>
  %doubled = stablehlo.add %wide, %wide : tensor<?xui32>
  return %doubled, %same : tensor<?xui32>, tensor<i32>
}
func.func private @noted(%x: tensor<i32>) -> tensor<i32> {
  %y = stablehlo.custom_call @note(%x) {has_side_effect = true, mhlo.backend_config = {in = "body"}} : (tensor<i32>) -> tensor<i32>
  return %y : tensor<i32>
}
"#;

const EXPECTED_NOTES: &str = r#"a\xff\x00 1
a\xff\x00 1
test 0
{in = \"body\"} 3
test 1
{in = \"body\"} 3
test 2
counted 0
counted 1
counted 2
taken 1
"#;

fn compile(text: &str, flags: &[&str]) -> ModuleFile {
    let compiled = session(flags).compile(&Source::from_bytes("calls.mlir", text));
    let bytes = compiled
        .unwrap_or_else(|error| panic!("{error}"))
        .to_bytes();
    ModuleFile::from_bytes(&bytes.unwrap()).unwrap()
}

/// The next test runs it in a process of its own, since drivers read their variables once.
#[test]
#[ignore = "it is run by the next test"]
fn calls() {
    let runtime = Runtime::new();
    let notes = Arc::new(Mutex::new(String::new()));
    let written = notes.clone();
    runtime.register("note", move |call| {
        let number = call.arguments[0].as_slice::<i32>().unwrap()[0];
        *written.lock().unwrap() += &format!("{} {number}\n", call.config.escape_ascii());
        if let Some(result) = call
            .results
            .first_mut()
            .and_then(|it| it.as_mut_slice::<i32>())
        {
            result[0] = number + 10;
        }
        Ok(())
    });
    runtime.register("repeat", |call| {
        assert_eq!(
            (call.config, call.arguments.len()),
            (&b"{times = 2 : i64}"[..], 1)
        );
        let narrow = call.arguments[0].as_slice::<u8>().unwrap().iter().cycle();
        let wide = call.results[0].as_mut_slice::<u32>().unwrap();
        wide.iter_mut()
            .zip(narrow)
            .for_each(|(to, &from)| *to = from.into());
        Ok(())
    });

    let program = runtime
        .load(compile(
            PROGRAM,
            &Vec::from_iter(env::var("FLAGS").unwrap().split(' ')),
        ))
        .unwrap();
    let arguments = [
        TensorView::from_slice(&[3], &[1u8, 128, 255]).unwrap(),
        TensorView::from_slice(&[], &[2i32]).unwrap(),
    ];
    let results = program
        .function("main")
        .unwrap()
        .execute(&arguments.map(Argument::Host));
    let results: Vec<_> = results
        .unwrap()
        .iter()
        .map(|it| it.to_host().unwrap())
        .collect();
    assert_eq!(
        results[0].view().as_slice::<u32>().unwrap(),
        [2, 256, 510, 2, 256, 510]
    );
    assert_eq!(results[1].view().as_slice::<i32>().unwrap(), [11]);
    assert_eq!(*notes.lock().unwrap(), EXPECTED_NOTES);
}

#[test]
fn calls_get_their_tensors_and_effects_keep_their_order() {
    let folder = Folder::new();
    for (device, level) in [("local", "O3"), ("local", "O0"), ("vulkan", "O3")] {
        let flags = format!("--iree-hal-target-device={device} --iree-opt-level={level}");
        let run = folder.program(
            env::current_exe().unwrap(),
            "--exact host_functions::calls --ignored",
        );
        assert_has(
            &run.env("FLAGS", flags).on_lavapipe().succeeds().out,
            &["1 passed"],
        );
    }
}

#[test]
fn a_host_function_is_announced_and_must_be_registered() {
    let folder = Folder::new();
    folder.write("calls.mlir", PROGRAM);
    let warnings = folder.tenon("compile calls.mlir").succeeds().err;
    assert_has(
        &warnings,
        &["calls.mlir:6:13: warning: the custom call target 'note' is taken for a host function"],
    );
    assert_eq!(warnings.matches("warning:").count(), 2, "{warnings}");
    assert_has(
        &folder.tenon("inspect calls.tnm").succeeds().out,
        &["host functions: note repeat\n"],
    );
    let error = folder
        .tenon("run calls.tnm --input=1xui8=1 --input=i32=0")
        .refuses();
    assert_has(
        &error,
        &["the host function 'note', which must be registered"],
    );
}

#[test]
fn a_host_function_adds_no_checks_that_wait_for_the_device() {
    let text = "func.func @main(%x: tensor<8xf32>, %i: tensor<i32>) -> tensor<2xf32> {
      %y = stablehlo.custom_call @mine(%x) : (tensor<8xf32>) -> tensor<8xf32>
      %z = stablehlo.dynamic_slice %y, %i, sizes = [2] : (tensor<8xf32>, tensor<i32>) -> tensor<2xf32>
      return %z : tensor<2xf32>
    }";
    let file = compile(text, &[]);
    let instructions = &file.module().targets[0].functions[0].instructions;
    assert!(
        !instructions
            .iter()
            .any(|it| matches!(it, Instruction::Read { .. }))
    );
}
