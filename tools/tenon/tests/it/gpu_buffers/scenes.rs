//! What an embedder does with a GPU, in a process of its own.

use super::bus::{CountedDriver, take_traffic};
use std::{env, thread};
use tenon_hal::Need;
use tenon_runtime::{Argument, Buffer, Device, ModuleFile, Program, Runtime, TensorView};

/// Goes to standard error, among the stand-in's calls.
pub const STARTED: &str = "the calls have been started";

#[test]
#[ignore = "the tests beside it start it, with an environment"]
fn play() {
    let Ok(scene) = env::var("SCENE") else { return };
    let words: Vec<_> = scene.split(' ').collect();
    let mut runtime = Runtime::new();
    let counted = CountedDriver(runtime.drivers.clone(), words[0].into());
    runtime.drivers.register(counted, Need::Required).unwrap();
    let device = &runtime.open("counted").unwrap();
    match words[1..] {
        ["chain"] => chain(device),
        ["threads"] => threads(device),
        ["fork"] => fork(device),
        ["waits"] => waits(device),
        ["cut-short"] => cut_short(device),
        ["lost"] => lost(device, false),
        ["lost", "fails"] => lost(device, true),
        ["loop", module, position, steps] => fill_cache(
            &load(device, module),
            position == "host",
            steps.parse().unwrap(),
        ),
        _ => panic!("'{scene}' is no scene"),
    }
}

fn load(device: &Device, name: &str) -> Program {
    device
        .load(ModuleFile::open(format!("{name}.tnm")).unwrap())
        .unwrap()
}

fn upload(device: &Device, shape: &[u64], elements: &[i32]) -> Buffer {
    device
        .buffer(TensorView::from_slice(shape, elements).unwrap())
        .unwrap()
}

fn download(buffer: &Buffer) -> Vec<i32> {
    buffer
        .to_host()
        .unwrap()
        .view()
        .as_slice()
        .unwrap()
        .to_vec()
}

fn apply(program: &Program, x: &Buffer) -> Buffer {
    program
        .default_function()
        .unwrap()
        .execute(&[x.into()])
        .unwrap()
        .remove(0)
}

/// What `xor(shift(x))` gives.
fn expected([first, second]: [i32; 2]) -> [i32; 2] {
    [first + 10, second + 20].map(|trips| (0..trips).fold(0, |all, trip| all ^ trip))
}

fn chain(device: &Device) {
    // A buffer needs no module.
    let (mut buffer, mut values) = (upload(device, &[2], &[1, 7]), [1, 7]);
    assert_eq!(download(&buffer), values);
    let (shift, xor) = (load(device, "shift"), load(device, "xor"));
    take_traffic();
    for _ in 0..9 {
        buffer = apply(&xor, &apply(&shift, &buffer));
        values = expected(values);
    }
    assert_eq!(take_traffic(), [0, 0]);
    drop((shift, xor));
    assert_eq!(download(&buffer), values);
}

/// Every thread goes on from a result that may not be ready.
fn threads(device: &Device) {
    let (shift, xor) = (&load(device, "shift"), &load(device, "xor"));
    let common = &apply(xor, &apply(shift, &upload(device, &[2], &[5, 3])));
    thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                let (mut buffer, mut values) = (common.clone(), expected([5, 3]));
                for round in 0..20 {
                    buffer = apply(xor, &apply(shift, &buffer));
                    values = expected(values);
                    if round % 5 == thread {
                        assert_eq!(download(&buffer), values);
                        values = [round, thread];
                        buffer = upload(device, &[2], &values);
                    }
                }
                while !buffer.ready().is_ready() {
                    thread::yield_now();
                }
                assert_eq!(download(&buffer), values);
            });
        }
    });
}

/// A child must not wait for a call that its parent has started.
fn fork(device: &Device) {
    unsafe extern "C" {
        fn fork() -> i32;
        fn waitpid(child: i32, status: &mut i32, options: i32) -> i32;
        fn _exit(status: i32) -> !;
    }
    let shift = load(device, "shift");
    let result = apply(&shift, &upload(device, &[2], &[1, 2]));
    let mut status = 1;
    // SAFETY: the child leaves by `_exit`, and the parent has one integer written.
    unsafe {
        match fork() {
            0 => {
                let is_refused = result
                    .to_host()
                    .is_err_and(|error| error.to_string().contains("after a fork"));
                drop(shift);
                _exit((!is_refused).into())
            }
            child => assert_eq!(waitpid(child, &mut status, 0), child),
        }
    }
    assert_eq!((status, download(&result)), (0, vec![11, 22]));
}

fn waits(device: &Device) {
    let (shift, xor) = (load(device, "shift"), load(device, "xor"));
    let first = apply(&shift, &upload(device, &[2], &[1, 7]));
    let second = apply(&xor, &first);
    let third = apply(&shift, &second);
    assert!(!first.ready().is_ready());
    second.ready().wait().unwrap();
    assert!(first.ready().is_ready() && !third.ready().is_ready());
    assert_eq!(download(&second), expected([1, 7]));
}

/// Lavapipe fails one call, and goes on working.
fn cut_short(device: &Device) {
    let (shift, xor) = (load(device, "shift"), load(device, "xor"));
    let (short, long) = (
        upload(device, &[2], &[1, 7]),
        upload(device, &[2], &[3, 70001]),
    );
    let failed = apply(&xor, &long);
    let (mut descendant, unrelated) = (apply(&shift, &failed), apply(&shift, &short));
    // By the end, the failure is older than any call that the device still knows of.
    for _ in 0..3 {
        descendant = apply(&shift, &apply(&shift, &descendant));
    }
    for buffer in [descendant, apply(&shift, &failed), failed] {
        let message = buffer.to_host().unwrap_err().to_string();
        assert!(message.contains("65535 loop iterations"), "{message}");
    }
    assert_eq!(download(&apply(&xor, &unrelated)), expected([1, 7]));
}

fn lost(device: &Device, fails: bool) {
    let (shift, xor) = (load(device, "shift"), load(device, "xor"));
    let first = apply(&shift, &upload(device, &[2], &[1, 7]));
    let second = apply(&xor, &first);
    eprintln!("{STARTED}");
    for buffer in [first, second] {
        let is_lost = buffer
            .ready()
            .wait()
            .is_err_and(|error| error.to_string().contains("the device is lost"));
        assert_eq!(is_lost, fails);
    }
}

fn fill_cache(program: &Program, is_position_on_host: bool, steps: i32) {
    let (device, step) = (program.device(), program.default_function().unwrap());
    let mut cache = upload(device, &[512, 32], &vec![-1; 512 * 32]);
    let mut position = upload(device, &[], &[0]);
    let (first, before) = (cache.clone(), device.memory_use());
    take_traffic();
    for at in 0..steps {
        let at = [at];
        let at: Argument = if is_position_on_host {
            TensorView::from_slice(&[], &at).unwrap().into()
        } else {
            (&position).into()
        };
        [cache, position] = step
            .execute(&[(&cache).into(), at])
            .unwrap()
            .try_into()
            .unwrap();
    }
    if step.signature().donates(0) {
        assert!(first.is_donated());
        assert_eq!(device.memory_use(), before, "there is only ever one cache");
    }
    let uploaded = if is_position_on_host {
        4 * steps as usize
    } else {
        0
    };
    assert_eq!(take_traffic(), [uploaded, 0]);
    let element = |row: i32, column: i32| if row < steps { (row + 1) * column } else { -1 };
    assert!(
        download(&cache)
            .into_iter()
            .eq((0..512 * 32).map(|at| element(at / 32, at % 32)))
    );
    assert_eq!(download(&position), [steps]);
}
