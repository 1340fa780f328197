//! Makes a loop under `vmap` carry the mask of the members that go on.
//!
//! Where members take different numbers of steps, JAX computes their condition twice: to ask if any
//! goes on, and to keep the others as they are.
//!
//! ```text
//! while any(test(x)):                       m = test(x)
//!     x = select(test(x), step(x), x)   →   while any(m):
//!                                               x = select(m, step(x), x)
//!                                               m = test(x)
//! ```
//!
//! At the start of each step `m` is `test(x)`, so nothing changes. But now both uses see one value,
//! however a product in the test is rounded: if they differed, the loop might never end. And it has
//! a [mask](Batch::mask), so that its members may stop one by one.

use crate::dead_code::{erase_dead_ops, has_effect};
use crate::{functions, outer_ops};
use tenon_ir::{Batch, Generic, Tensors};
use tenon_mlir::{Block, Builder, Mapping, Op, Pass, Set, Value};

pub const PASS: Pass = Pass::new(
    "tenon-carry-masks",
    "Compute the condition of a batch of loops once for each step",
    |module, _| {
        for function in functions(module) {
            let mut changed = false;
            // Backwards, a loop comes before the one around it.
            for op in outer_ops(function).into_iter().rev() {
                if let Some(masked) = op.is("scf.while").then(|| MaskedLoop::read(op)).flatten() {
                    op.replace(&masked.carry_mask(op));
                    changed = true;
                }
            }
            if changed {
                erase_dead_ops(function);
            }
        }
        Ok(())
    },
);

struct MaskedLoop {
    /// What the condition reduces, and the equal tensor of the body.
    tested: Value,
    selecting: Value,
    /// The reduction.
    any: Op,
}

impl MaskedLoop {
    fn read(op: Op) -> Option<Self> {
        let (condition, body) = (op.body(0), op.body(1));
        let yielded = condition.yielded();
        let any = yielded[0]
            .produced_by("tensor.extract")?
            .operand(0)
            .producer()?;
        let tested = any_of(any)?;
        let is_plain = |inner: Op| !has_effect(inner) && inner.dialect() != "scf";
        let fits = yielded[1..] == condition.args()
            && tested.producer()?.block() == Some(condition)
            && condition.inner_ops().into_iter().all(is_plain);
        fits.then_some(())?;

        let mut equal = Equal(condition.args().into_iter().zip(body.args()).collect());
        let mut masks = Set::default();
        for (next, old) in body.yielded().into_iter().zip(body.args()) {
            let mut views = std::iter::successors(Some(selector(next, old)?), |&view| viewed(view));
            masks.insert(views.find(|&view| view.block() == body && equal.values(tested, view))?);
        }
        let [selecting] = Vec::from_iter(masks)[..] else {
            return None;
        };
        Some(Self {
            tested,
            selecting,
            any,
        })
    }

    fn carry_mask(&self, op: Op) -> Vec<Value> {
        let (b, condition, body) = (Builder::before(op), op.body(0), op.body(1));
        let count = op.operand_count();
        // Copies a block, with the second of `replaced` in place of the first.
        let copy = |block: Block, state: &[Value], replaced: Option<(Value, Value)>| {
            let mut mapping = Mapping::default();
            for (arg, &value) in block.args().into_iter().zip(state) {
                mapping.set(arg, value);
            }
            for inner in block.inner_ops() {
                b.copy(inner, &mut mapping);
                if let Some((old, mask)) = replaced.filter(|(old, _)| old.producer() == Some(inner))
                {
                    mapping.set(old, mask);
                }
            }
            mapping
        };
        let with_mask = |mut state: Vec<Value>| {
            state.push(copy(condition, &state, None).get(self.tested));
            state
        };
        let mut results = b.while_loop(
            &with_mask(op.operands()),
            |state| {
                let mapping = copy(condition, state, Some((self.tested, state[count])));
                b.extract(mapping.get(self.any.result(0)), &[]).value
            },
            |state| {
                let mapping = copy(body, state, Some((self.selecting, state[count])));
                with_mask(mapping.get_all(&body.yielded()))
            },
        );
        Batch::set_mask(results[count].producer().expect("a loop's result"), count);
        results.truncate(count);
        results
    }
}

/// The tensor of which `op` says whether any element is true.
fn any_of(op: Op) -> Option<Value> {
    let generic = Generic::read(op)?;
    let ([(input, map)], [(initial, _)]) = (&generic.inputs[..], &generic.outputs[..]) else {
        return None;
    };
    let or = op.body(0).yielded()[0].produced_by("arith.ori")?;
    let combines = op
        .body(0)
        .args()
        .iter()
        .all(|arg| or.operands().contains(arg));
    let starts_false = super::splat_value(*initial)?.as_int() == Some(0);
    let is_scalar = initial.ty().rank() == 0 && initial.ty().element().is_bool();
    (combines && starts_false && is_scalar && map.is_identity()).then_some(*input)
}

/// The `mask` of `next = select(mask, _, old)`.
fn selector(next: Value, old: Value) -> Option<Value> {
    let op = next.producer().filter(|op| op.result_count() == 1)?;
    let generic = Generic::read(op).filter(|generic| generic.outputs[0].1.is_identity())?;
    let select = op.body(0).yielded()[0].produced_by("arith.select")?;
    let input = |position: usize| {
        let at = op
            .body(0)
            .args()
            .iter()
            .position(|&arg| arg == select.operand(position))?;
        generic.inputs.get(at)
    };
    let (kept, map) = input(2)?;
    (*kept == old && map.is_identity()).then_some(input(0)?.0)
}

/// The tensor that `view` is a reshape or a broadcast of.
fn viewed(view: Value) -> Option<Value> {
    let op = view.producer()?;
    let copies = |generic: Generic| {
        !generic.inputs.is_empty()
            && !generic.reduces()
            && op.body(0).yielded() == [op.body(0).arg(0)]
    };
    (op.is("tenon.reshape") || Generic::read(op).is_some_and(copies)).then(|| op.operand(0))
}

/// Pairs of values that are known to be equal.
struct Equal(Set<(Value, Value)>);

impl Equal {
    /// Whether the same ops compute both from equal values.
    fn values(&mut self, first: Value, second: Value) -> bool {
        if first == second || self.0.contains(&(first, second)) {
            return true;
        }
        let producers = first.producer().zip(second.producer());
        first.position() == second.position()
            && producers.is_some_and(|(first, second)| self.ops(first, second))
            && self.0.insert((first, second))
    }

    fn ops(&mut self, first: Op, second: Op) -> bool {
        first.name() == second.name()
            && first.attrs() == second.attrs()
            && first.result_types() == second.result_types()
            && self.all(&first.operands(), &second.operands())
            && first.blocks().len() == second.blocks().len()
            && first
                .blocks()
                .into_iter()
                .zip(second.blocks())
                .all(|(first, second)| {
                    self.0.extend(first.args().into_iter().zip(second.args()));
                    self.all(&first.yielded(), &second.yielded())
                })
    }

    fn all(&mut self, first: &[Value], second: &[Value]) -> bool {
        first.len() == second.len() && first.iter().zip(second).all(|(&x, &y)| self.values(x, y))
    }
}
