//! Donated arguments: that results are right whether or not they lie over them, and that an update
//! does no work that grows with its table.

mod random;
mod step;

use crate::embedding::session;
use crate::harness::{Folder, Run, assert_has};
use std::env;
use step::{COLUMNS, NUMBERS, Op, ROW, ROWS, Step, TABLES, Value};
use tenon_driver::Source;
use tenon_module::{
    Access, Buffer as Memory, InPlace, Instruction, ModuleFile, Operand, Operation,
};
use tenon_runtime::{Argument, Buffer, Function, Runtime, TensorView};

const LOCAL: &str = "--iree-hal-target-device=local";
const A: Value = Value(0);
const B: Value = Value(1);

fn compile(steps: &[Step], flags: &[&str]) -> ModuleFile {
    let function = |(position, step): (usize, &Step)| step.text(&format!("f{position}"));
    let text: String = steps.iter().enumerate().map(function).collect();
    let compiled = session(flags).compile(&Source::from_bytes("steps.mlir", text));
    let bytes = compiled
        .unwrap_or_else(|error| panic!("{error}"))
        .to_bytes();
    ModuleFile::from_bytes(&bytes.unwrap()).unwrap()
}

/// Calls each step with its buffers kept, and then with them donated.
fn check_values(steps: &[Step], flags: &[&str]) {
    let program = Runtime::new().load(compile(steps, flags)).unwrap();
    for (position, step) in steps.iter().enumerate() {
        let function = program.function(&format!("f{position}")).unwrap();
        for numbers in [[0, 1, 2], [1, 2, 3], [3, 3, 0], [2, 0, 1]] {
            assert!(
                is_right(function, step, numbers),
                "with {flags:?} and {numbers:?}:\n{}",
                step.text("main")
            );
        }
    }
}

fn is_right(function: &Function, step: &Step, numbers: [i32; NUMBERS]) -> bool {
    let mut rng = fastrand::Rng::with_seed(1);
    let rows = if step.is_dynamic {
        4 + numbers[0] as usize
    } else {
        ROWS
    };
    let mut tensor = |rows| -> Vec<i32> { (0..rows * COLUMNS).map(|_| rng.i32(..)).collect() };
    let tensors: Vec<_> = [rows; TABLES]
        .into_iter()
        .chain([1])
        .map(&mut tensor)
        .collect();
    let expected = step.evaluate(&tensors, numbers);

    let upload = |shape: &[u64], elements: &[i32]| {
        let view = TensorView::from_slice(shape, elements).unwrap();
        function.device().buffer(view).unwrap()
    };
    let shape = |tensor: &[i32]| [tensor.len() / COLUMNS, COLUMNS].map(|size| size as u64);
    let mut buffers: Vec<_> = tensors.iter().map(|it| upload(&shape(it), it)).collect();
    buffers.extend(numbers.map(|number| upload(&[], &[number])));

    let kept = function.execute(&Vec::from_iter(buffers.iter().map(Argument::Kept)));
    let are_whole = elements(&buffers[..tensors.len()]) == tensors;
    let donated = function.execute(&Vec::from_iter(buffers.iter().map(Argument::Buffer)));
    let is_as_promised = (0..TABLES).all(|table| match step.donations[table] {
        Some(_) => buffers[table].is_donated(),
        None => elements(&buffers[table..=table]) == tensors[table..=table],
    });
    are_whole
        && is_as_promised
        && [kept, donated]
            .into_iter()
            .all(|it| elements(&it.unwrap()) == expected)
}

fn elements(buffers: &[Buffer]) -> Vec<Vec<i32>> {
    let download = |buffer: &Buffer| {
        buffer
            .to_host()
            .unwrap()
            .view()
            .as_slice()
            .unwrap()
            .to_vec()
    };
    buffers.iter().map(download).collect()
}

/// Steps whose first result is table `A` with a few rows changed. The first few have no control
/// flow.
fn updates(is_dynamic: bool) -> Vec<Step> {
    let builders: [fn(&mut Step) -> Vec<Value>; 14] = [
        |_| vec![A],
        |s| vec![s.op(Op::Update(A, ROW, 0))],
        |s| {
            let first = s.op(Op::FlatUpdate(A, ROW, 0));
            let second = s.op(Op::CalledUpdate(first, ROW, 1));
            vec![s.op(Op::Scatter(second, ROW, 2))]
        },
        // The new table is read.
        |s| {
            let new = s.op(Op::Update(A, ROW, 0));
            vec![new, s.op(Op::SumOfRows(new))]
        },
        // The row is computed from the old table.
        |s| {
            let old = s.op(Op::Row(A, 1));
            let row = s.op(Op::Add(old, ROW));
            vec![s.op(Op::Update(A, row, 0))]
        },
        // The old table is read before the update, for a kernel that runs after it.
        |s| {
            let old = s.op(Op::Row(A, 0));
            let new = s.op(Op::Update(A, ROW, 0));
            let sum = s.op(Op::SumOfRows(new));
            vec![new, s.op(Op::Add(old, sum))]
        },
        // The old table is read after the update.
        |s| {
            let new = s.op(Op::Update(A, ROW, 0));
            let new_sum = s.op(Op::SumOfRows(new));
            let reversed = s.op(Op::Reverse(A));
            let old_sum = s.op(Op::SumOfRows(reversed));
            vec![new, s.op(Op::Add(old_sum, new_sum))]
        },
        |s| {
            s.branch(0, |s, is_odd| {
                vec![if is_odd {
                    s.op(Op::Update(A, ROW, 1))
                } else {
                    A
                }]
            })
        },
        |s| {
            let first = s.op(Op::Update(A, ROW, 0));
            s.branch(1, |s, is_odd| {
                vec![if is_odd {
                    first
                } else {
                    s.op(Op::Scatter(first, ROW, 2))
                }]
            })
        },
        |s| {
            s.branch(0, |s, is_odd| match is_odd {
                true => s.branch(1, |s, is_odd| {
                    vec![if is_odd {
                        s.op(Op::Update(A, ROW, 2))
                    } else {
                        A
                    }]
                }),
                false => vec![A],
            })
        },
        |s| {
            s.repeat(0, &[A], |s, state| {
                vec![s.op(Op::Scatter(state[0], ROW, 1))]
            })
        },
        |s| {
            let first = s.op(Op::Update(A, ROW, 2));
            s.repeat(0, &[first], |s, state| {
                s.branch(1, |s, is_odd| {
                    vec![if is_odd {
                        s.op(Op::Scatter(state[0], ROW, 1))
                    } else {
                        state[0]
                    }]
                })
            })
        },
        |s| {
            s.branch(0, |s, is_odd| match is_odd {
                true => s.repeat(1, &[A], |s, state| {
                    vec![s.op(Op::Scatter(state[0], ROW, 2))]
                }),
                false => vec![A],
            })
        },
        |s| {
            s.repeat(0, &[A, ROW], |s, state| {
                let old = s.op(Op::Row(state[0], 1));
                let inner = s.repeat(1, &state[..1], |s, inner| {
                    vec![s.op(Op::Scatter(inner[0], state[1], 1))]
                });
                let sum = s.op(Op::SumOfRows(inner[0]));
                vec![inner[0], s.op(Op::Add(old, sum))]
            })
        },
    ];
    let donating = |build| {
        let mut step = Step::new(is_dynamic, build);
        step.donations[0] = Some(0);
        step
    };
    builders.into_iter().map(donating).collect()
}

const WITHOUT_CONTROL_FLOW: usize = 7;

/// Steps that donate `A` to result 0 and `B` to result 1, each with the results that are in place
/// and its number of copies.
fn entangled() -> Vec<(Step, &'static [u32], usize)> {
    let case = |build: fn(&mut Step) -> Vec<Value>, in_place, copies| {
        let mut step = Step::new(false, build);
        step.donations = [Some(0), Some(1), None];
        (step, in_place, copies)
    };
    vec![
        case(|_| vec![B, A], &[1][..], 2),
        case(|_| vec![A, A], &[0, 1], 2),
        case(
            |s| vec![s.op(Op::Update(B, ROW, 0)), s.op(Op::Update(A, ROW, 1))],
            &[1],
            2,
        ),
        case(|s| vec![s.op(Op::Update(B, ROW, 0)); 2], &[0, 1], 2),
        case(|s| vec![s.op(Op::Update(A, ROW, 0)), B, A], &[0, 1], 3),
        case(|s| vec![s.op(Op::Reverse(A)), s.op(Op::Add(A, B))], &[1], 1),
        case(
            |s| vec![s.op(Op::Add(A, B)), s.op(Op::Add(B, B))],
            &[0, 1],
            2,
        ),
        case(|s| vec![s.op(Op::Add(A, B)), s.op(Op::Reverse(A))], &[1], 0),
        case(
            |s| {
                let reversed = s.op(Op::Reverse(B));
                vec![s.op(Op::Update(A, ROW, 0)), reversed]
            },
            &[0],
            1,
        ),
    ]
}

/// The sizes of what has a row for each few hundred of a table's, as a sum's parts do.
fn multiples_of_quotients(instructions: &[Instruction]) -> Vec<Operand> {
    let mut found = Vec::new();
    for instruction in instructions {
        if let &Instruction::Compute {
            result,
            operation,
            left,
            right: Operand::Constant(right),
        } = instruction
            && ((operation == Operation::Divide && right > 100)
                || (operation == Operation::Multiply && found.contains(&left)))
        {
            found.push(Operand::Register(result));
        }
    }
    found
}

#[test]
fn an_update_writes_no_whole_table() {
    for device in ["local", "vulkan", "cuda"] {
        for is_dynamic in [false, true] {
            let steps = updates(is_dynamic);
            let file = compile(&steps, &[&format!("--iree-hal-target-device={device}")]);
            let target = &file.module().targets[0];
            for (position, function) in target.functions.iter().enumerate() {
                let partial_sums = multiples_of_quotients(&function.instructions);
                let is_table = |bytes| match bytes {
                    Operand::Constant(bytes) => bytes == (4 * ROWS * COLUMNS) as i64,
                    Operand::Register(_) => !partial_sums.contains(&bytes),
                };
                let is_cheap = |instruction: &Instruction| match instruction {
                    Instruction::Copy { from, to, bytes } => {
                        !is_table(*bytes)
                            || (from.buffer, to.buffer) == (Memory::Argument(0), Memory::Result(0))
                    }
                    Instruction::Dispatch { bindings, .. } => bindings
                        .iter()
                        .all(|it| it.access != Access::Write || !is_table(it.bytes)),
                    // The host would wait for the device, and the step could not be replayed.
                    Instruction::Read { .. } => position >= WITHOUT_CONTROL_FLOW,
                    _ => true,
                };
                let listing = function
                    .instructions
                    .iter()
                    .map(|it| format!("{}\n", it.display(&target.kernels)));
                assert!(
                    function.in_place
                        == [InPlace {
                            argument: 0,
                            result: 0
                        }]
                        && function.instructions.iter().all(is_cheap),
                    "step {position} for {device}:\n{}",
                    listing.collect::<String>()
                );
            }
        }
    }
}

#[test]
fn results_that_read_other_arguments_are_in_place_only_where_that_is_safe() {
    let cases = entangled();
    let file = compile(
        &Vec::from_iter(cases.iter().map(|case| case.0.clone())),
        &[LOCAL],
    );
    for (function, (step, in_place, copies)) in file.module().targets[0].functions.iter().zip(cases)
    {
        let results: Vec<_> = function.in_place.iter().map(|pair| pair.result).collect();
        let is_copy = |it: &&Instruction| matches!(it, Instruction::Copy { .. });
        let found = function.instructions.iter().filter(is_copy).count();
        assert_eq!(
            (&results[..], found),
            (in_place, copies),
            "{}",
            step.text("main")
        );
    }
}

#[test]
fn a_donated_table_stays_where_it_is() {
    let program = Runtime::new()
        .load(compile(&updates(false)[1..2], &[LOCAL]))
        .unwrap();
    let function = program.function("f0").unwrap();
    let (zeros, ones) = ([0; ROWS * COLUMNS], [1; COLUMNS]);
    let table = TensorView::from_slice(&[ROWS as u64, COLUMNS as u64], &zeros).unwrap();
    let row = TensorView::from_slice(&[1, COLUMNS as u64], &ones).unwrap();
    let address = |buffer: &Buffer| buffer.map().unwrap().view().bytes().as_ptr();
    let mut state = function.device().buffer(table).unwrap();
    let first_address = address(&state);
    for position in 0..ROWS as i32 {
        let position = [position];
        let number = Argument::Host(TensorView::from_slice(&[], &position).unwrap());
        let arguments = [
            (&state).into(),
            table.into(),
            table.into(),
            row.into(),
            number,
            number,
            number,
        ];
        state = function.execute(&arguments).unwrap().remove(0);
        assert_eq!(address(&state), first_address);
    }
    assert_eq!(elements(&[state]), [[1; ROWS * COLUMNS]]);
}

/// The tests below run it in a process of its own, since drivers read their variables once.
/// `SEEDS=FIRST..END` chooses the random steps.
#[test]
#[ignore = "it is run by the next tests"]
fn values() {
    let seeds = env::var("SEEDS").unwrap_or("0..40".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let mut steps: Vec<_> = (first.parse().unwrap()..end.parse().unwrap())
        .map(random::step)
        .collect();
    steps.extend([updates(false), updates(true)].concat());
    steps.extend(entangled().into_iter().map(|case| case.0));
    let flags = env::var("FLAGS").unwrap_or(LOCAL.into());
    check_values(&steps, &Vec::from_iter(flags.split_whitespace()));
}

fn values_with(folder: &Folder, flags: &str) -> Run {
    let run = folder.program(
        env::current_exe().unwrap(),
        "--exact donation::values --ignored",
    );
    run.env("FLAGS", flags)
}

#[test]
fn values_are_right_under_guard_pages() {
    for level in ["O3", "O0"] {
        let flags = &format!("{LOCAL} --iree-opt-level={level}");
        assert_has(
            &values_with(&Folder::new(), flags).succeeds().out,
            &["1 passed"],
        );
    }
}

#[test]
fn values_are_right_on_lavapipe() {
    let folder = Folder::new();
    let run = values_with(&folder, "--iree-hal-target-device=vulkan").on_lavapipe();
    assert_has(&run.succeeds().out, &["1 passed"]);
}
