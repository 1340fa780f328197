//! Lets the caller stop a loop of the program that has become one kernel, and so may never end.

use tenon_plugin::ir::Kernel;
use tenon_plugin::mlir::{Builder, Op, Pass, Region, Value};

pub const PASS: Pass = Pass::new(
    "llvmcpu-interrupt-loops",
    "Make the program's own loops ask the runtime whether to stop",
    |module, _| {
        for kernel in Kernel::all(module) {
            let mut loops = kernel.0.find_all("scf.while");
            loops.retain(|op| op.attr(Kernel::UNBOUNDED).is_some());
            if let Some(first) = loops.first() {
                let b = Builder::at_end(kernel.0.body(0), first.loc());
                let declaration = b.op("llvm.func").attr("sym_name", b.string_attr(QUESTION));
                let declaration =
                    declaration.attr("function_type", b.spelled_attr("!llvm.func<i32 ()>"));
                // Unless it is cold, LLVM takes the loop of rounds for a hot one, and pads its start.
                declaration
                    .attr("passthrough", b.spelled_attr(r#"["cold"]"#))
                    .attr("no_unwind", b.unit_attr())
                    .region(Region::detached())
                    .build();
            }
            for op in loops {
                if can_restart(op) {
                    run_in_rounds(op)
                } else {
                    ask_inside(op)
                }
            }
        }
        Ok(())
    },
);

/// An import of the `local` device.
const QUESTION: &str = "tenon_should_stop";
/// The trips between two questions. They take microseconds at least, and a question some
/// nanoseconds.
const ROUND: i64 = 4096;
/// The same for a loop around others, each of whose trips may hold a whole round of theirs.
const OUTER_ROUND: i64 = 32;

/// Whether a loop may end early and start again from its results: its test must pass on the state
/// as it is, and store nothing, since it runs twice on that state.
fn can_restart(op: Op) -> bool {
    let test = op.body(0);
    let is_store = |inner: &Op| inner.result_count() == 0 && inner.dialect() != "scf";
    test.terminator()
        .is_some_and(|end| end.operands()[1..] == test.args())
        && !test
            .ops()
            .into_iter()
            .flat_map(Op::nested)
            .any(|inner| is_store(&inner))
}

/// The trips of a loop between two questions. It is a power of two.
fn round_of(op: Op) -> i64 {
    if op.find_all("scf.while") == [op] {
        ROUND
    } else {
        OUTER_ROUND
    }
}

/// Asks the runtime, and gives whether the loop may go on.
fn ask(b: &Builder) -> Value {
    let call = b
        .op("llvm.call")
        .group(&[])
        .group(&[])
        .attr("op_bundle_sizes", b.i32s_attr(&[]));
    let answer = call
        .attr("callee", b.symbol_attr(QUESTION))
        .value(b.int(32));
    b.scalar(answer).eq(0).value
}

/// Moves the regions of a loop into one that has one more value in its state, an index.
fn with_counter(b: &Builder, op: Op, inits: &[Value], start: i64) -> Vec<Value> {
    let inits = [inits, &[b.idx(start).value]].concat();
    let types = [op.result_types(), vec![b.index()]].concat();
    let new = b.op("scf.while").operands(&inits).results(&types);
    let regions = op.regions().into_iter();
    regions
        .fold(new, |new, region| new.region(region.take()))
        .build()
        .results()
}

/// The question stands in the loop's own test, which suits any loop.
fn ask_inside(op: Op) {
    let round = round_of(op);
    count_down(op, |b, left| {
        let is_due = (b.scalar(left) & (round - 1)).eq(0).value;
        b.if_else(
            is_due,
            || vec![ask(b)],
            || vec![b.int_of(b.bool(), 1).value],
        )[0]
    });
    let results = with_counter(&Builder::before(op), op, &op.operands(), -1);
    op.replace(&results[..op.result_count()]);
}

/// The question stands in a loop around the given one, since a call inside it would cost it its
/// registers.
fn run_in_rounds(op: Op) {
    let b = Builder::before(op);
    let (count, trips) = (op.result_count(), round_of(op));
    count_down(op, |b, left| b.scalar(left).ne(0).value);
    let start = [op.operands(), vec![b.int_of(b.bool(), 1).value]].concat();
    let round = |state: &[Value]| {
        let mut state = with_counter(&b, op, &state[..count], trips);
        state[count] = b.if_else(
            b.scalar(state[count]).eq(0).value,
            || vec![ask(&b)],
            || vec![b.int_of(b.bool(), 0).value],
        )[0];
        state
    };
    op.replace(&b.while_loop(&start, |state| state[count], round)[..count]);
}

/// Gives the blocks of a loop one more value, which falls by one in each trip. The loop goes on only
/// where `may_go_on` holds for that value.
fn count_down(op: Op, may_go_on: impl Fn(&Builder, Value) -> Value) {
    for block in op.blocks() {
        let Some(end) = block.terminator() else {
            continue;
        };
        let (b, mut operands) = (Builder::before(end), end.operands());
        let left = b.scalar(block.add_arg(b.index(), op.loc()));
        if end.is("scf.condition") {
            operands[0] = (b.scalar(may_go_on(&b, left.value)) & operands[0]).value;
            operands.push(left.value);
        } else {
            operands.push((left - 1).value);
        }
        b.effect(end.name(), &operands);
        end.erase();
    }
}
