//! A loop over small tensors, with its state in registers.
//!
//! Each element of the state is a value that an `scf.while` carries, so a step costs its arithmetic
//! and no launch of a kernel. The members of a batch run along the lanes, and each vector of them
//! takes all its steps before the next begins:
//!
//! ```text
//! for member, 64 at a time:         shared out as tiles
//!     load the state
//!     while any lane goes on:
//!         a step, in registers
//!     store the state
//! ```

use super::loops::{self, Axis};
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Carried, Rewrite, Sequence, Serial, Statement, Store, Term, ranges};
use tenon_index::Index;
use tenon_ir::Kernel;
use tenon_mlir::{Region, Value, types_of};

/// A step waits for the one before, so only other members can fill the time: this many vectors of
/// them.
const MOST_VECTORS: i64 = 4;
/// The registers that the state may take. The rest are for a step's own values.
const STATE_REGISTERS: i64 = 16;
/// The members that a dynamic batch has left over run so many at a time, and then singly.
const NARROW_VECTOR: i64 = 4;
/// The steps that a loop is taken to have, where its work is cut into tiles.
const TYPICAL_STEPS: i64 = 256;

/// Builds all of it, and gives the number of tiles.
pub fn serial(e: &mut Emitter, work: Serial) -> Index {
    let Some((last, outer)) = work.counters.split_last() else {
        e.explain("schedule", || {
            "a whole loop on one thread, with its state in registers".into()
        });
        let mut runner = Runner {
            rewrite: Rewrite::default(),
            width: 1,
        };
        runner.statements(e, &work.statements);
        return 1.into();
    };

    let (mut roots, mut state) = (Vec::new(), 0);
    survey(e, &work.statements, &mut roots, &mut state);
    let width = cost::lanes(&e.f, &e.target, &roots);
    let vectors = (STATE_REGISTERS / state.max(1)).clamp(1, MOST_VECTORS);
    let vectors = if width == 1 { 1 } else { 1 << vectors.ilog2() };
    e.explain("schedule", || {
        let counters = ranges(&work.counters);
        format!("a whole loop for each of {counters}; {last} along the lanes, {vectors} x {width} at a time")
    });

    let mut axes: Vec<_> = outer.iter().map(Axis::scalar).collect();
    axes.push(Axis::widened(last, width, vectors).with_narrow_rest(NARROW_VECTOR));
    let step_work = cost::size(&e.f, &roots).saturating_mul(cost::points(&work.counters)) / width;
    let tiles = loops::share_out(e, &mut axes, step_work.saturating_mul(TYPICAL_STEPS));
    loops::walk(e, &axes, &mut |e, points| {
        for point in points {
            let (_, index) = &point[outer.len()];
            let position = e.f.integer(index.clone());
            let mut runner = Runner {
                rewrite: Rewrite::of(point),
                width: e.f.width(position),
            };
            runner.statements(e, &work.statements);
        }
    });
    tiles
}

/// Gathers the terms that `statements` compute, and counts the vectors that their loops carry.
fn survey(e: &Emitter, statements: &[Statement], roots: &mut Vec<Term>, state: &mut i64) {
    for statement in statements {
        let blocks = match statement {
            Statement::Store(stores) => {
                roots.extend(e.f.roots(stores));
                continue;
            }
            Statement::Branch {
                arms: [then, otherwise],
                ..
            } => [then, otherwise],
            Statement::Loop { test, body, .. } => {
                *state += test.args.iter().filter(|arg| arg.has_lanes).count() as i64;
                [test, body]
            }
            Statement::Copy { .. } | Statement::Load(_) | Statement::Fence(_) => continue,
        };
        for block in blocks {
            roots.extend(&block.yielded);
            survey(e, &block.statements, roots, state);
        }
    }
}

/// Builds statements for one vector of members.
struct Runner {
    /// It has the counters, and each slot that has been given a value so far.
    rewrite: Rewrite,
    width: i64,
}

impl Runner {
    fn statements(&mut self, e: &mut Emitter, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Copy { slots, values } => {
                    for (&slot, &term) in slots.iter().zip(values) {
                        let value = self.value(e, term);
                        self.bind(slot, e.term_for(value));
                    }
                }
                Statement::Load(loads) => loads.iter().for_each(|&load| _ = self.value(e, load)),
                Statement::Store(stores) => self.store(e, stores),
                Statement::Fence(slot) => self.bind(*slot, e.fence()),
                Statement::Branch {
                    condition,
                    arms,
                    results,
                } => {
                    let condition = self.value(e, *condition);
                    let values = self.branch(e, condition, arms, results);
                    self.receive(e, results, &values);
                }
                Statement::Loop {
                    inits,
                    test,
                    body,
                    results,
                } => {
                    let values = self.repeat(e, inits, test, body);
                    self.receive(e, results, &values);
                }
            }
        }
    }

    fn branch(
        &mut self,
        e: &mut Emitter,
        condition: Value,
        arms: &[Sequence; 2],
        results: &[Carried],
    ) -> Vec<Value> {
        let b = e.b;
        let mut types = Vec::new();
        let [then, otherwise] = arms.each_ref().map(|arm| {
            self.region(e, arm, &[], |this, e| {
                let yielded = this.send(e, &arm.yielded, results);
                types = types_of(&yielded);
                b.effect("scf.yield", &yielded);
            })
        });
        let op = b.op("scf.if").operands(&[condition]).results(&types);
        op.region(then).region(otherwise).build().results()
    }

    fn repeat(
        &mut self,
        e: &mut Emitter,
        inits: &[Term],
        test: &Sequence,
        body: &Sequence,
    ) -> Vec<Value> {
        let b = e.b;
        let inits = self.send(e, inits, &test.args);
        let mut passed = Vec::new();
        let before = self.region(e, test, &inits, |this, e| {
            let mut goes_on = this.value(e, test.yielded[0]);
            if goes_on.ty().lanes().is_some() {
                let any = b.op("vector.reduction").operands(&[goes_on]);
                goes_on = any
                    .attr("kind", b.spelled_attr("#vector.kind<or>"))
                    .value(b.bool());
            }
            passed = this.send(e, &test.yielded[1..], &body.args);
            b.effect("scf.condition", &[&[goes_on], &passed[..]].concat());
        });
        let after = self.region(e, body, &passed, |this, e| {
            b.effect("scf.yield", &this.send(e, &body.yielded, &test.args));
        });
        let op = b
            .op("scf.while")
            .operands(&inits)
            .results(&types_of(&passed));
        let op = op.attr(Kernel::UNBOUNDED, b.unit_attr());
        op.region(before).region(after).build().results()
    }

    /// The region of a block that is sent values like `incoming`. `end` builds its terminator.
    fn region(
        &mut self,
        e: &mut Emitter,
        block: &Sequence,
        incoming: &[Value],
        end: impl FnOnce(&mut Self, &mut Emitter),
    ) -> Region {
        let b = e.b;
        b.region(&types_of(incoming), |args| {
            e.inside(|e| {
                self.receive(e, &block.args, args);
                self.statements(e, &block.statements);
                end(self, e);
            })
        })
    }

    fn store(&mut self, e: &mut Emitter, stores: &[Store]) {
        let mut stores = self.rewrite.stores(&mut e.f, stores);
        for Store { to, .. } in &mut stores {
            // Where all lanes have one address, the first speaks for them.
            if let Some(lane) = e.f.lane_in(e.f.needs(to.guard))
                && !e.f.index_needs(&to.address).contains(&lane.id)
            {
                to.guard = Rewrite::of(&[(lane, 0.into())]).term(&mut e.f, to.guard);
            }
        }
        e.store_all(&stores);
    }

    /// The values of `terms`, each with the lanes of the slot that is to get it.
    fn send(&mut self, e: &mut Emitter, terms: &[Term], receivers: &[Carried]) -> Vec<Value> {
        let terms = self.rewrite.terms(&mut e.f, terms).into_iter();
        let value = |(term, receiver): (Term, &Carried)| {
            e.value_with_lanes(term, if receiver.has_lanes { self.width } else { 1 })
        };
        terms.zip(receivers).map(value).collect()
    }

    fn receive(&mut self, e: &mut Emitter, receivers: &[Carried], values: &[Value]) {
        for (receiver, &value) in receivers.iter().zip(values) {
            self.bind(receiver.slot, e.term_for(value));
        }
    }

    fn bind(&mut self, slot: Term, term: Term) {
        self.rewrite = std::mem::take(&mut self.rewrite).replacing(&[slot], &[term]);
    }

    fn value(&mut self, e: &mut Emitter, term: Term) -> Value {
        let term = self.rewrite.term(&mut e.f, term);
        e.value(term)
    }
}
