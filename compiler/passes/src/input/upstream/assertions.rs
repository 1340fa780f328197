//! `cf.assert`, which torch-mlir writes between ops for sizes, and inside bodies for the indices of
//! a gather.
//!
//! A kernel cannot fail a call. So the conditions in a body are computed once more, by a reduction
//! over the same loops that says whether each holds everywhere, and the host asserts those answers.

use crate::outer_ops;
use tenon_ir::{Assert, Generic, Loop, Tensors};
use tenon_mlir::{AffineMap, Block, Builder, Mapping, Op, Value};

pub fn lower(function: Op) {
    for op in outer_ops(function) {
        if op.is("cf.assert") {
            assert_before(op, op.operand(0), op);
            op.erase();
        } else if let Some(generic) = op.is("linalg.generic").then(|| checkable(op)).flatten() {
            check_everywhere(op, generic);
        }
    }
}

/// Asserts `condition` before `op`, with the message and the place of `source`.
fn assert_before(op: Op, condition: Value, source: Op) {
    let text = source
        .attr("msg")
        .and_then(|message| message.as_str())
        .unwrap_or_default();
    let message = format!("an assertion failed{}: {text}", Assert::place(source.loc()));
    Assert {
        condition,
        message: &message,
        arguments: Vec::new(),
    }
    .build(&Builder::before(op));
}

/// The generic, if its body has assertions, all stand directly in it, and none depends on a running
/// result.
fn checkable(op: Op) -> Option<Generic> {
    let body = op.body(0);
    let assertions = op.find_all("cf.assert");
    if assertions.is_empty()
        || assertions
            .iter()
            .any(|assertion| assertion.block() != Some(body))
    {
        return None;
    }
    let generic = Generic::read(op).filter(|_| op.result_count() > 0)?;
    let needed = needed_by(body, &assertions);
    let reads_results = body.args()[generic.inputs.len()..]
        .iter()
        .any(|arg| needed.contains(arg));
    (!(generic.reduces() && reads_results)).then_some(generic)
}

/// The values that the conditions of `assertions` are computed from, in their block.
fn needed_by(body: Block, assertions: &[Op]) -> tenon_mlir::Set<Value> {
    let mut needed: tenon_mlir::Set<_> = assertions
        .iter()
        .map(|assertion| assertion.operand(0))
        .collect();
    for op in body.inner_ops().into_iter().rev() {
        if op.results().iter().any(|result| needed.contains(result)) {
            needed.extend(op.inputs());
        }
    }
    needed
}

fn check_everywhere(op: Op, generic: Generic) {
    let b = Builder::before(op);
    let body = op.body(0);
    let assertions = op.find_all("cf.assert");
    let needed = needed_by(body, &assertions);
    let (inputs, loops) = reduced_operands(&b, op, &generic, &needed);
    let holds = b.splat(b.int_of(b.bool(), 1).value, &[]);
    let outputs = vec![(holds, AffineMap::new(loops.len(), [])); assertions.len()];
    let answers = Generic {
        loops,
        inputs,
        outputs,
    }
    .build(&b, |elements, so_far| {
        let mut mapping = Mapping::default();
        body.args()
            .into_iter()
            .zip(elements)
            .for_each(|(arg, &element)| mapping.set(arg, element));
        for inner in body
            .inner_ops()
            .into_iter()
            .filter(|inner| inner.results().iter().any(|result| needed.contains(result)))
        {
            b.copy(inner, &mut mapping);
        }
        let conditions = assertions
            .iter()
            .map(|assertion| mapping.get(assertion.operand(0)));
        so_far
            .iter()
            .zip(conditions)
            .map(|(&so_far, condition)| (b.scalar(so_far) & condition).value)
            .collect()
    });
    for (assertion, answer) in assertions.into_iter().zip(answers) {
        assert_before(op, b.extract(answer, &[]).value, assertion);
        assertion.erase();
    }
}

/// The operands and the loops of the check. An operand that no condition reads only gives sizes,
/// and a loop that none depends on takes one step at most: an embedding has far fewer indices than
/// elements.
fn reduced_operands(
    b: &Builder,
    op: Op,
    generic: &Generic,
    needed: &tenon_mlir::Set<Value>,
) -> (Vec<(Value, AffineMap)>, Vec<Loop>) {
    let rank = generic.loops.len();
    let counted = needed
        .iter()
        .filter_map(|value| value.producer())
        .flat_map(|producer| producer.find_all("linalg.index"));
    let counted: Vec<_> = counted
        .filter_map(|index| index.attr("dim")?.as_int())
        .collect();
    let is_read: Vec<_> = op
        .body(0)
        .args()
        .iter()
        .map(|arg| needed.contains(arg))
        .collect();
    let matters = |at: usize| {
        counted.contains(&(at as i64))
            || generic
                .operands()
                .zip(&is_read)
                .any(|((_, map), &is_read)| is_read && map.uses(at))
    };
    let steps = generic
        .sizes(b)
        .into_iter()
        .enumerate()
        .map(|(at, size)| match size.as_static() {
            _ if matters(at) => size,
            Some(size) => size.min(1).into(),
            None => size.scalar(b).min(1).into(),
        });
    let steps = (
        b.empty(b.bool(), &steps.collect::<Vec<_>>()),
        AffineMap::identity(rank),
    );
    let unread = |tensor: Value| {
        (
            b.empty(tensor.ty().element(), &[]),
            AffineMap::new(rank, []),
        )
    };
    let operands = generic.operands().zip(is_read).map(|(operand, is_read)| {
        if is_read {
            operand.clone()
        } else {
            unread(operand.0)
        }
    });
    (
        operands.chain([steps]).collect(),
        vec![Loop::Reduction; rank],
    )
}
