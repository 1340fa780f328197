//! Calls on buffers that stay on a GPU, on lavapipe and on the stand-in for `libcuda`.
//!
//! Both are chosen through the environment. So a test compiles its modules, and then starts this
//! program again to play one of the [`scenes`].

mod bus;
mod scenes;

use crate::harness::{Folder, Run, assert_has};
use std::env;

/// Writes a row that depends on the position, and moves on. A position past the end writes the last
/// row.
const STEP: &str = "func.func @main(%cache: tensor<512x32xi32>, %at: tensor<i32>) -> (tensor<512x32xi32>, tensor<i32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %next = stablehlo.add %at, %one : tensor<i32>
  %columns = stablehlo.iota dim = 1 : tensor<1x32xi32>
  %factor = stablehlo.broadcast_in_dim %next, dims = [] : (tensor<i32>) -> tensor<1x32xi32>
  %row = stablehlo.multiply %columns, %factor : tensor<1x32xi32>
  %written = stablehlo.dynamic_update_slice %cache, %row, %at, %zero
    : (tensor<512x32xi32>, tensor<1x32xi32>, tensor<i32>, tensor<i32>) -> tensor<512x32xi32>
  return %written, %next : tensor<512x32xi32>, tensor<i32>
}";

/// `x + [10, 20]`, with a constant that must outlive the call.
const SHIFT: &str = "func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
  %by = stablehlo.constant dense<[10, 20]> : tensor<2xi32>
  %y = stablehlo.add %x, %by : tensor<2xi32>
  return %y : tensor<2xi32>
}";

/// The exclusive or of `0..n` for each `n`. Lavapipe fails it beyond 65,535.
const XOR: &str = "func.func @main(%trips: tensor<2xi32>) -> tensor<2xi32> {
  %empty = tensor.empty() : tensor<2xi32>
  %y = linalg.map ins(%trips : tensor<2xi32>) outs(%empty : tensor<2xi32>) (%n: i32, %old: i32) {
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %last = scf.for %i = %zero to %n step %one iter_args(%x = %zero) -> i32 : i32 {
      %next = arith.xori %x, %i : i32
      scf.yield %next : i32
    }
    linalg.yield %last : i32
  }
  return %y : tensor<2xi32>
}";

/// A folder with these modules, each compiled for both devices.
fn compiled(modules: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    for (name, program) in modules {
        let devices = "--iree-hal-target-device=vulkan --iree-hal-target-device=cuda";
        folder
            .write("model.mlir", program)
            .tenon(&format!("compile model.mlir {devices} -o {name}.tnm"))
            .succeeds();
    }
    folder
}

impl Folder {
    fn scene(&self, driver: &str, scene: &str) -> Run {
        let arguments = "--exact gpu_buffers::scenes::play --ignored --nocapture";
        self.program(env::current_exe().unwrap(), arguments)
            .env("SCENE", format!("{driver} {scene}"))
    }

    fn play_on_lavapipe(&self, scene: &str) {
        assert_has(
            &self
                .scene("vulkan", scene)
                .on_lavapipe()
                .passes_validation()
                .out,
            &["1 passed"],
        );
    }

    /// Gives standard error.
    fn play_on_stand_in(&self, settings: &str, scene: &str) -> String {
        let outcome = self.scene("cuda", scene).on_stand_in(settings).succeeds();
        assert_has(&outcome.out, &["1 passed"]);
        outcome.err
    }
}

#[test]
fn results_of_one_module_are_arguments_of_another() {
    let folder = compiled(&[("shift", SHIFT), ("xor", XOR)]);
    for scene in ["chain", "threads", "fork"] {
        folder.play_on_lavapipe(scene);
        folder.play_on_stand_in("", scene);
    }
    // Only the stand-in says for certain what has not run yet.
    folder.play_on_stand_in("", "waits");
}

#[test]
fn a_failure_reaches_the_calls_that_took_its_results() {
    let folder = compiled(&[("shift", SHIFT), ("xor", XOR)]);
    folder.play_on_lavapipe("cut-short");
    let log = folder.play_on_stand_in("log=calls", "lost");
    let (before, _) = log.split_once(scenes::STARTED).unwrap();
    let waits = before.matches("cuEventSynchronize").count();
    folder.play_on_stand_in(
        &format!("fail=cuEventSynchronize:{}:719", waits + 1),
        "lost fails",
    );
}

#[test]
fn a_loop_on_buffers_moves_nothing_and_is_replayed() {
    let donating = STEP.replacen(
        "%cache: tensor<512x32xi32>",
        "%cache: tensor<512x32xi32> {tf.aliasing_output = 0 : i32}",
        1,
    );
    let folder = compiled(&[("copying", STEP), ("donating", &donating)]);
    for case in [
        "copying buffer",
        "copying host",
        "donating buffer",
        "donating host",
    ] {
        let scene = |steps| format!("loop {case} {steps}");
        folder.play_on_lavapipe(&scene(20));
        let on_lavapipe = |steps| {
            let run =
                folder.behind_loader("count", folder.scene("vulkan", &scene(steps)).on_lavapipe());
            let counts = run.succeeds().err;
            let (recorded, submitted) = counts.lines().last().unwrap().split_once(' ').unwrap();
            [recorded, submitted].map(|count| count.parse::<usize>().unwrap())
        };
        let on_stand_in = |steps| {
            let log = folder.play_on_stand_in("log=calls", &scene(steps));
            let count = |function| log.matches(function).count();
            [
                count("cuGraphInstantiate") + count("cuMemAlloc"),
                count("cuEventRecord"),
            ]
        };
        for [few, many] in [[100, 160].map(on_lavapipe), [100, 160].map(on_stand_in)] {
            assert_eq!(many, [few[0], few[1] + 60], "{case}");
        }
    }
}
