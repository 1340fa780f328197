//! A module that no compiler has shaped, so that it holds every operation and every import.

use tenon_module::{Address, Buffer, Instruction, Operation::*, Register};
use tenon_test_modules::*;

/// `objects` are made of `assembled.c`.
pub fn assemble(objects: &[&[u8]]) -> TestModule {
    let read = |result, offset, bytes| Instruction::Read {
        result: Register(result),
        from: Address {
            buffer: Buffer::Argument(0),
            offset,
        },
        bytes,
    };
    // A kernel fills the result with `count` integers.
    let fill = |kernel, count: i64, scalars: &[_], grid: [i64; 3]| {
        let mut launch = dispatch(
            kernel,
            &[(Buffer::Result(0), constant(8 * count))],
            scalars,
            constant(1),
        );
        if let Instruction::Dispatch {
            grid: launch_grid, ..
        } = &mut launch
        {
            *launch_grid = grid.map(constant);
        }
        vec![
            allocate(Buffer::Result(0), constant(8 * count)),
            launch,
            finish(&[]),
        ]
    };
    let store = |count: u32| {
        fill(
            0,
            count.into(),
            &(2..2 + count).map(register).collect::<Vec<_>>(),
            [count.into(), 1, 1],
        )
    };

    #[rustfmt::skip]
    let operations = [
        Add, Subtract, Multiply, Divide, Remainder, DivideUnsigned, RemainderUnsigned, Minimum, Maximum, And, Or, Xor,
        ShiftLeft, ShiftRight, ShiftRightUnsigned, Equal, Less, LessUnsigned,
    ];
    let mut computing = vec![read(0, 0, 8), read(1, 8, 8)];
    computing.extend(
        (2..)
            .zip(operations)
            .map(|(to, operation)| compute(to, operation, register(0), register(1))),
    );
    let reading = vec![read(2, 1, 1), read(3, 2, 2), read(4, 4, 4), read(5, 8, 8)];

    let mut assembled =
        TestModule::new(objects, &["store_scalars", "number_tiles", "call_imports"])
            .function(
                "operations",
                "2xi64 -> 18xi64",
                &[computing, store(18)].concat(),
            )
            .function("reads", "16xi8 -> 4xi64", &[reading, store(4)].concat())
            .function("tiles", "-> 12xi64", &fill(1, 12, &[], [2, 3, 2]))
            .function("imports", "-> 31xi64", &fill(2, 31, &[], [1, 1, 1]));
    assembled.module.targets[0].functions[0].registers = 20;
    assembled
}
