//! Lets the caller stop a loop of the program that has become one kernel, and so may never end.

use tenon_plugin::ir::Kernel;
use tenon_plugin::mlir::{Builder, Op, Pass, Region, Value, types_of};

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
                declaration
                    .attr("no_unwind", b.unit_attr())
                    .region(Region::detached())
                    .build();
            }
            loops.into_iter().for_each(run_in_rounds);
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

/// The question stands in a loop around the given one, since a call inside it would cost it its
/// registers.
fn run_in_rounds(op: Op) {
    let b = Builder::before(op);
    let (int, count) = (b.int(32), op.result_count());
    let is_innermost = op.find_all("scf.while") == [op];
    let trips = if is_innermost { ROUND } else { OUTER_ROUND };
    count_down(op);
    let start = [op.operands(), vec![b.int_of(b.bool(), 1).value]].concat();
    let round = |state: &[Value]| {
        let inits = [&state[..count], &[b.idx(trips).value]].concat();
        let inner = b
            .op("scf.while")
            .operands(&inits)
            .results(&types_of(&inits));
        let mut state = op
            .regions()
            .into_iter()
            .fold(inner, |inner, region| inner.region(region.take()))
            .build()
            .results();
        let ask = || {
            let call = b
                .op("llvm.call")
                .group(&[])
                .group(&[])
                .attr("op_bundle_sizes", b.i32s_attr(&[]));
            vec![
                b.scalar(call.attr("callee", b.symbol_attr(QUESTION)).value(int))
                    .eq(0)
                    .value,
            ]
        };
        state[count] = b.if_else(b.scalar(state[count]).eq(0).value, ask, || {
            vec![b.int_of(b.bool(), 0).value]
        })[0];
        state
    };
    op.replace(&b.while_loop(&start, |state| state[count], round)[..count]);
}

/// Gives the blocks of a loop one more value, the trips that are left, and ends it when none is.
fn count_down(op: Op) {
    for block in op.blocks() {
        let Some(end) = block.terminator() else {
            continue;
        };
        let (b, mut operands) = (Builder::before(end), end.operands());
        let left = b.scalar(block.add_arg(b.index(), op.loc()));
        if end.is("scf.condition") {
            operands[0] = (left.ne(0) & operands[0]).value;
            operands.push(left.value);
        } else {
            operands.push((left - 1).value);
        }
        b.effect(end.name(), &operands);
        end.erase();
    }
}
