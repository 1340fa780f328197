//! Host programs, signatures and stored types.

use crate::{call, elements, load};
use half::bf16;
use tenon_runtime::{
    ElementType, ErrorKind, Program, Runtime, TensorView,
    module::{BlobId, Buffer::*, Instruction, Operation::*, Register},
};
use tenon_test_modules::*;

fn without_kernels() -> TestModule {
    TestModule::new(&[], &[])
}

/// `main(x, count)` doubles `x`, of any length, `count` times, and adds a constant.
pub fn doubling() -> TestModule {
    let code = object(
        "KERNEL(twice) { B(int, 0)[tile] *= scalars[0]; }
         KERNEL(shift) { B(int, 2)[tile] = B(int, 0)[tile] + B(int, 1)[0]; }",
        &[],
    );
    let (length, bytes, count) = (register(0), register(1), register(2));
    let body = [
        compute(1, Multiply, length, constant(4)),
        allocate(Temporary(1), bytes),
        copy(Argument(0), Temporary(1), bytes),
        Instruction::Read {
            result: Register(2),
            from: start(Argument(1)),
            bytes: 4,
        },
        compute(3, Less, constant(-1), count),
        Instruction::Assert {
            value: register(3),
            message: "{0} steps for {1}".into(),
            arguments: vec![count, length],
        },
        Instruction::JumpIfZero {
            value: count,
            to: 10,
        },
        dispatch(0, &[(Temporary(1), bytes)], &[constant(2)], length),
        compute(2, Subtract, count, constant(1)),
        Instruction::Jump { to: 6 },
        allocate(Result(0), bytes),
        dispatch(
            1,
            &[
                (Temporary(1), bytes),
                (Constant(BlobId(1)), constant(4)),
                (Result(0), bytes),
            ],
            &[],
            length,
        ),
        finish(&[length]),
    ];
    let mut module = TestModule::new(&[&code], &["twice", "shift"]).function(
        "main",
        "?xi32 1xi32 -> ?xi32",
        &body,
    );
    module.blobs.push(100i32.to_le_bytes().into());
    module
}

pub fn check_doubling(program: &Program) {
    for (length, count) in [(3, 2), (0, 5), (100_000, 3), (7, 0), (90_000, 1)] {
        let x: Vec<i32> = (0..length).collect();
        let results = call(program, &[&x, &[count]]).unwrap();
        assert_eq!(results[0].view().shape(), [length as u64]);
        assert!(
            elements::<i32>(&results[0])
                .iter()
                .copied()
                .eq(x.iter().map(|x| (x << count) + 100))
        );
    }
    let error = call(program, &[&[1, 2], &[-3]]).unwrap_err();
    assert_eq!(
        (error.kind(), &*error.to_string()),
        (ErrorKind::Program, "@main: -3 steps for 2")
    );
    assert_eq!(
        elements::<i32>(&call(program, &[&[1], &[1]]).unwrap()[0]),
        [102]
    );
}

#[test]
fn loops_and_dynamic_sizes_run_on_both_drivers() {
    let module = doubling();
    for device in ["local-sync", "local-task://0"] {
        check_doubling(
            &Runtime::new()
                .open(device)
                .unwrap()
                .load(module.file())
                .unwrap(),
        );
    }
}

#[test]
fn several_threads_call_one_function() {
    let program = load(&doubling()).unwrap();
    std::thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| (0..5).for_each(|_| check_doubling(&program))))
    });
}

#[test]
fn a_result_outlives_later_calls_and_its_program() {
    let program = load(&TestModule::add()).unwrap();
    let results = [1.0f32, 2.0].map(|x| call(&program, &[&[x; 4], &[0.0, 1.0, 2.0, 3.0]]).unwrap());
    drop(program);
    assert_eq!(elements::<f32>(&results[0][0]), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(elements::<f32>(&results[1][0]), [2.0, 3.0, 4.0, 5.0]);
}

#[test]
fn wrong_arguments_are_refused_by_kind() {
    let program = load(&TestModule::add()).unwrap();
    assert_eq!(
        call(&program, &[&[0f32; 4]]).unwrap_err().kind(),
        ErrorKind::ArgumentType
    );
    assert_eq!(
        call(&program, &[&[0f64; 4], &[0f64; 4]])
            .unwrap_err()
            .kind(),
        ErrorKind::ArgumentType
    );
    assert_eq!(
        call(&program, &[&[0f32; 4], &[0f32; 5]])
            .unwrap_err()
            .kind(),
        ErrorKind::InvalidArgument
    );
    assert!(TensorView::from_slice(&[3], &[0f32; 4]).is_err());
}

#[test]
fn size_arithmetic_wraps_and_never_traps() {
    let cases = [
        (Add, i64::MAX, 1, i64::MIN),
        (Multiply, 1 << 62, 4, 0),
        (Divide, i64::MIN, -1, i64::MIN),
        (Divide, -7, 2, -3),
        (Remainder, i64::MIN, -1, 0),
        (Remainder, -7, 2, -1),
        (DivideUnsigned, -2, 2, i64::MAX),
        (RemainderUnsigned, -1, 10, 5),
        (Minimum, -1, 1, -1),
        (Maximum, -1, 1, 1),
        (And, 6, 3, 2),
        (Or, 6, 3, 7),
        (Xor, 6, 3, 5),
        (ShiftLeft, 1, 65, 2),
        (ShiftRight, -8, 1, -4),
        (ShiftRightUnsigned, -1, 63, 1),
        (Equal, 2, 2, 1),
        (LessUnsigned, -1, 1, 0),
    ];
    let outcome = |operation, left, right| {
        let show = Instruction::Assert {
            value: constant(0),
            message: "{0}".into(),
            arguments: vec![register(0)],
        };
        let body = [
            compute(0, operation, constant(left), constant(right)),
            show,
            finish(&[]),
        ];
        call::<f32>(
            &load(&without_kernels().function("f", "->", &body)).unwrap(),
            &[],
        )
        .unwrap_err()
        .to_string()
    };
    for (operation, left, right, expected) in cases {
        assert_eq!(
            outcome(operation, left, right),
            format!("@f: {expected}"),
            "{operation:?}"
        );
    }
    for operation in [Divide, Remainder, DivideUnsigned, RemainderUnsigned] {
        assert_eq!(outcome(operation, 1, 0), "@f: a size is divided by zero");
    }
}

#[test]
fn sizes_that_disagree_fail_the_call() {
    let failure = |body: &[Instruction]| {
        let program = load(&without_kernels().function("f", "?xi8 ?xi8 -> ?xi8", body)).unwrap();
        call::<i8>(&program, &[&[0; 5], &[0; 3]])
            .unwrap_err()
            .to_string()
    };
    let (first, second) = (register(0), register(1));
    assert_eq!(
        failure(&[
            allocate(Result(0), first),
            copy(Argument(1), Result(0), first),
            finish(&[first])
        ]),
        "@f: sizes disagree: 5 bytes at offset 0 of argument 1, which has 3"
    );
    assert_eq!(
        failure(&[allocate(Result(0), second), finish(&[first])]),
        "@f: result 0 has 3 bytes, too few for [5]"
    );
    assert_eq!(
        failure(&[allocate(Result(0), constant(-1)), finish(&[first])]),
        "@f: a size is -1"
    );
    assert!(
        failure(&[allocate(Result(0), constant(1 << 60)), finish(&[first])])
            .starts_with("@f: result 0: cannot allocate")
    );
}

#[test]
fn callers_see_the_declared_types() {
    let identity = |types| load(&without_kernels().identity("main", types)).unwrap();
    let signed = identity("2xi64/i32");
    assert_eq!(
        elements::<i64>(&call(&signed, &[&[-1i64 << 31, 7]]).unwrap()[0]),
        [-1 << 31, 7]
    );
    assert_eq!(
        call(&signed, &[&[0, 1i64 << 31]]).unwrap_err().to_string(),
        "argument 0 of @main has 2147483648 at [1], which does not fit i32: compile the module again without demoting i64"
    );
    let unsigned = identity("1xui64/ui32");
    assert_eq!(
        elements::<u64>(&call(&unsigned, &[&[u64::from(u32::MAX)]]).unwrap()[0]),
        [u64::from(u32::MAX)]
    );
    assert!(call(&unsigned, &[&[1u64 << 32]]).is_err());

    let double = identity("2xf64/f32");
    assert_eq!(
        elements::<f64>(&call(&double, &[&[0.1, f64::INFINITY]]).unwrap()[0]),
        [0.1f32.into(), f64::INFINITY]
    );
    assert!(call(&double, &[&[0.0, 1e39]]).is_err());
    let complex = identity("2xcomplex<f64>/complex<f32>");
    assert!(
        call(&complex, &[&[[0.0, 0.0], [0.0, 1e39]]])
            .unwrap_err()
            .to_string()
            .contains("1e39 at [1]")
    );
    let brain = [bf16::MAX, bf16::from_f32(-1.5)];
    assert_eq!(
        elements::<bf16>(&call(&identity("2xbf16/f32"), &[&brain]).unwrap()[0]),
        brain
    );

    let nibbles = TensorView::new(ElementType::I4, &[3], &[0x7, 0x8, 0xf]).unwrap();
    let results = identity("3xi4")
        .default_function()
        .unwrap()
        .call(&[nibbles])
        .unwrap();
    assert_eq!(results[0].view().bytes(), [7, -8i8 as u8, -1i8 as u8]);
}

#[test]
fn kernels_get_aligned_arguments_private_scratch_and_readable_empty_bindings() {
    let code = object(
        "KERNEL(check) {
             volatile int64_t *mine = scratch;
             int good = (uintptr_t)buffers[0] % 4 == 0 && ((uintptr_t)buffers[2] | (uintptr_t)scratch) % 64 == 0;
             for (int i = 0; i < 16; i++) (void)B(volatile char, 1)[i];
             for (int i = 0; i < 32; i++) mine[i] = tile;
             for (int i = 0; i < 3200; i++) good &= mine[i % 32] == tile;
             volatile char deep[1 << 20];
             deep[0] = good;
             B(int, 2)[tile] = deep[0] * B(int, 0)[0];
         }",
        &[],
    );
    let bindings = [
        (Argument(0), constant(4)),
        (Argument(1), constant(0)),
        (Result(0), constant(4000)),
    ];
    let body = [
        allocate(Result(0), constant(4000)),
        dispatch(0, &bindings, &[], constant(1000)),
        finish(&[]),
    ];
    let program =
        load(&TestModule::new(&[&code], &["check"]).function("f", "i32 0xi32 -> 1000xi32", &body))
            .unwrap();
    let words = [9i32 << 8, 0];
    let odd = TensorView::new(
        ElementType::I32,
        &[],
        &TensorView::from_slice(&[2], &words).unwrap().bytes()[1..5],
    );
    let arguments = [
        odd.unwrap(),
        TensorView::from_slice::<i32>(&[0], &[]).unwrap(),
    ];
    assert_eq!(
        elements::<i32>(
            &program
                .default_function()
                .unwrap()
                .call(&arguments)
                .unwrap()[0]
        ),
        [9; 1000]
    );
}

#[test]
fn the_first_target_that_can_run_is_chosen() {
    let mut module = TestModule::add();
    let mut absent = module.module.targets[0].clone();
    absent.device = "abacus".into();
    module.module.targets.insert(0, absent);
    assert_eq!(load(&module).unwrap().device().driver(), "local-task");
    module.module.targets.pop();
    assert_eq!(
        load(&module).err().unwrap().to_string(),
        "no driver runs the module's target 'abacus'"
    );
}
