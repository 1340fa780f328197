//! Buffers and their donation, on the CPU and on a device with memory of its own.

use crate::elements;
use std::{sync::Arc, thread};
use tenon_runtime::{
    Argument, Buffer, Device, ElementType, ErrorKind, Program, Runtime, TensorView,
    module::{Buffer as Named, Donation, InPlace, Instruction},
};
use tenon_test_modules::*;

const DEVICES: [&str; 2] = ["local-task", "staged"];

pub fn runtime() -> Runtime {
    let mut runtime = Runtime::new();
    tenon_example_driver::register(&mut runtime.drivers).unwrap();
    runtime
}

/// `main(state, step)` adds `step` to a donated state in place, and then fails if the step's first element is zero.
/// `both(a, b)` has two donated arguments, and returns copies of them.
fn accumulator() -> TestModule {
    let code = object("KERNEL(add) { B(int, 1)[tile] += B(int, 0)[tile]; }", &[]);
    let (state, size) = (Named::Result(0), constant(16));
    let body = [
        allocate(state, size),
        copy(Named::Argument(0), state, size),
        dispatch(
            0,
            &[(Named::Argument(1), size), (state, size)],
            &[],
            constant(4),
        ),
        Instruction::Read {
            result: tenon_runtime::module::Register(0),
            from: start(Named::Argument(1)),
            bytes: 4,
        },
        Instruction::Assert {
            value: register(0),
            message: "the step is zero".into(),
            arguments: Vec::new(),
        },
        finish(&[]),
    ];
    let mut test = TestModule::new(&[&code], &["add"])
        .function("main", "4xi32 4xi32 -> 4xi32", &body)
        .identity("both", "4xi32 4xi32");
    test.module.signatures[0].donations = vec![Donation {
        argument: 0,
        result: Some(0),
    }];
    test.module.targets[0].functions[0].in_place = vec![InPlace {
        argument: 0,
        result: 0,
    }];
    test.module.signatures[1].donations = [0, 1]
        .map(|argument| Donation {
            argument,
            result: None,
        })
        .into();
    test
}

fn on_each_device(test: impl Fn(&Device, &Program)) {
    let module = accumulator();
    for name in DEVICES {
        let device = runtime().open(name).unwrap();
        test(&device, &device.load(module.file()).unwrap());
    }
}

fn view(numbers: &[i32; 4]) -> TensorView<'_> {
    TensorView::from_slice(&[4], numbers).unwrap()
}

fn read(buffer: &Buffer) -> Vec<i32> {
    elements(&buffer.to_host().unwrap()).to_vec()
}

fn add(program: &Program, state: Argument, step: [i32; 4]) -> tenon_runtime::Result<Buffer> {
    Ok(program
        .function("main")?
        .execute(&[state, view(&step).into()])?
        .remove(0))
}

fn address(buffer: &Buffer) -> usize {
    buffer.map().unwrap().view().bytes().as_ptr().addr()
}

#[test]
fn a_result_is_an_argument_of_another_module_and_outlives_its_own() {
    on_each_device(|device, program| {
        let other = device
            .load(TestModule::new(&[], &[]).identity("main", "4xi32").file())
            .unwrap();
        let first = other
            .function("main")
            .unwrap()
            .execute(&[view(&[1, 2, 3, 4]).into()])
            .unwrap()
            .remove(0);
        drop(other);
        assert_eq!(
            (first.element(), first.shape()),
            (ElementType::I32, &[4][..])
        );
        let sum = add(program, (&first).into(), [10; 4]).unwrap();
        sum.ready().wait().unwrap();
        assert!(sum.ready().is_ready());
        assert_eq!(read(&sum), [11, 12, 13, 14]);
    });
}

#[test]
fn a_donated_buffer_is_updated_in_place_and_then_refused() {
    on_each_device(|device, program| {
        let state = device.buffer(view(&[1; 4])).unwrap();
        let (clone, place) = (state.clone(), address(&state));
        let next = add(program, (&state).into(), [2; 4]).unwrap();
        assert_eq!(read(&next), [3; 4]);
        assert!(!device.shares_host_memory() || address(&next) == place);

        assert!(clone.is_donated());
        let error = add(program, (&clone).into(), [2; 4]).unwrap_err();
        assert_eq!(
            error.to_string(),
            "argument 0 of @main: the buffer was donated to @main: use that call's result"
        );
        assert_eq!(
            state.to_host().unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );
    });
}

#[test]
fn what_anyone_can_still_see_is_never_written() {
    on_each_device(|device, program| {
        let host = [1; 4];
        assert_eq!(
            read(&add(program, view(&host).into(), [2; 4]).unwrap()),
            [3; 4]
        );

        let kept = device.buffer(view(&host)).unwrap();
        assert_eq!(
            read(&add(program, Argument::Kept(&kept), [2; 4]).unwrap()),
            [3; 4]
        );
        let mapped = kept.map().unwrap();
        assert_eq!(read(&add(program, (&kept).into(), [2; 4]).unwrap()), [3; 4]);
        assert_eq!(mapped.view().as_slice(), Some(&host[..]));

        let owned: Arc<[u8]> = view(&host).bytes().into();
        let shared = device
            .shared_buffer(ElementType::I32, &[4], owned.clone())
            .unwrap();
        assert!(!device.shares_host_memory() || address(&shared) == owned.as_ptr().addr());
        assert_eq!(
            read(&add(program, (&shared).into(), [2; 4]).unwrap()),
            [3; 4]
        );
        assert_eq!(
            (&*owned, Arc::strong_count(&owned)),
            (view(&host).bytes(), 1)
        );

        // The same buffer as the state and as the step.
        let both = device.buffer(view(&[5; 4])).unwrap();
        let doubled = program
            .function("main")
            .unwrap()
            .execute(&[(&both).into(), (&both).into()])
            .unwrap();
        assert_eq!(read(&doubled[0]), [10; 4]);
    });
}

#[test]
fn after_a_failure_a_donated_buffer_is_whole_or_says_that_it_is_lost() {
    on_each_device(|device, program| {
        let state = device.buffer(view(&[1; 4])).unwrap();
        let twice = program
            .function("both")
            .unwrap()
            .execute(&[(&state).into(), (&state).into()]);
        assert_eq!(
            twice.unwrap_err().to_string(),
            "argument 1 of @both: the buffer is also donated as argument 0"
        );
        let short = TensorView::from_slice(&[1], &[0i32]).unwrap();
        let misfit = program
            .function("main")
            .unwrap()
            .execute(&[(&state).into(), short.into()]);
        assert_eq!(misfit.unwrap_err().kind(), ErrorKind::InvalidArgument);
        assert_eq!(read(&state), [1; 4]);

        assert_eq!(
            add(program, (&state).into(), [0, 1, 1, 1])
                .unwrap_err()
                .to_string(),
            "@main: the step is zero"
        );
        assert_eq!(
            state.to_host().unwrap_err().to_string(),
            "the buffer is lost: it was donated to a call of @main, which failed"
        );
        assert_eq!(
            read(&add(program, view(&[1; 4]).into(), [1; 4]).unwrap()),
            [2; 4]
        );
    });
}

#[test]
fn a_buffer_of_another_device_is_refused() {
    let (runtime, module) = (runtime(), accumulator());
    let [local, staged] = DEVICES.map(|name| runtime.open(name).unwrap());
    let early = staged.buffer(view(&[1; 4])).unwrap_err();
    assert_eq!(
        early.to_string(),
        "staged://0 takes buffers only once a module is loaded on it"
    );

    let (state, program) = (
        local.buffer(view(&[1; 4])).unwrap(),
        staged.load(module.file()).unwrap(),
    );
    let error = add(&program, (&state).into(), [1; 4]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "argument 0 of @main: the buffer is on local-task://0, and the function is on staged://0"
    );
    // The host's memory is the same for every runtime.
    let elsewhere = Runtime::new().load(module.file()).unwrap();
    assert_eq!(
        read(&add(&elsewhere, (&state).into(), [1; 4]).unwrap()),
        [2; 4]
    );
}

#[test]
fn buffers_pass_between_modules_that_store_a_type_differently() {
    on_each_device(|device, _| {
        let module = TestModule::new(&[], &[])
            .identity("narrow", "2xi64/i32")
            .identity("wide", "2xi64");
        let program = device.load(module.file()).unwrap();
        let mut buffer = device
            .buffer(TensorView::from_slice(&[2], &[-5i64, 7]).unwrap())
            .unwrap();
        for name in ["narrow", "narrow", "wide", "narrow"] {
            buffer = program
                .function(name)
                .unwrap()
                .execute(&[(&buffer).into()])
                .unwrap()
                .remove(0);
            assert_eq!(
                buffer.map().unwrap().view().as_slice(),
                Some(&[-5i64, 7][..])
            );
        }
    });
}

#[test]
fn threads_keep_states_of_their_own_and_only_one_gets_a_shared_one() {
    on_each_device(|device, program| {
        let contested = device.buffer(view(&[0; 4])).unwrap();
        let work = |step: i32| {
            let mut state = device.buffer(view(&[0; 4])).unwrap();
            for _ in 0..200 {
                state = add(program, (&state).into(), [step; 4]).unwrap();
            }
            assert_eq!(read(&state), [200 * step; 4]);
            add(program, (&contested).into(), [step; 4]).is_ok()
        };
        let winners = thread::scope(|scope| {
            [1, 2, 3]
                .map(|step| scope.spawn(move || work(step)))
                .map(|thread| thread.join().unwrap())
        });
        assert_eq!(winners.iter().filter(|&&has_won| has_won).count(), 1);
    });
}

#[test]
fn many_programs_keep_about_the_memory_of_the_largest() {
    const MIB: usize = 1 << 20;
    for name in DEVICES {
        let device = runtime().open(name).unwrap();
        let load = |mebibytes: usize| {
            let mut test = TestModule::new(&[], &[]).identity("main", "4xi32");
            test.module.targets[0].functions[0].arena_bytes = (mebibytes * MIB) as u64;
            device.load(test.file()).unwrap()
        };
        let programs: Vec<_> = (1..=30).map(load).collect();
        for program in programs.iter().chain(programs.iter().rev()) {
            program
                .function("main")
                .unwrap()
                .call(&[view(&[0; 4])])
                .unwrap();
            let used = device.memory_use();
            assert!(
                used.in_use == 0 && (MIB..=40 * MIB).contains(&used.idle),
                "{used:?}"
            );
        }
        drop(programs);
        assert_eq!(device.memory_use().idle, 0);
    }
}
