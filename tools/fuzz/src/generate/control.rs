//! Rules for loops and branches, whose bodies are generated as the program is, and may use what is around them.

use super::{Generator, I32, array, indexing, layout};
use crate::program::{block, declarations, prune};
use crate::tensor::{Element, Range, Tensor};

/// The bound on a float that a loop carries. It must be exact, so that no error grows from trip to trip.
const CARRIED: usize = 32;
const FEW_TRIPS: &[i64] = &[0, 1, 2, 3, 3, 4, 7];

/// A loop of a few trips. It carries a counter and up to three values, which it updates, keeps or swaps.
pub fn repeat(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let mut starts = vec![x.clone()];
    for _ in 0..g.below(3) {
        starts.push(if g.rng.bool() { g.operand(&x.shape, x.element) } else { g.earlier() });
    }
    looped(g, starts, FEW_TRIPS, |g, old, _| g.next_like(old))
}

/// A loop of elementwise ops, which is unrolled if its tensors are large.
pub fn rounds(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let starts = vec![x.clone(), g.input(&x.shape, x.element)];
    looped(g, starts, FEW_TRIPS, |g, old, state| {
        let counter = g.convert(&state[0], old.element);
        let counter = g.broadcast(&counter, &old.shape, &[]);
        let other = g.pick(&[&counter, &state[1], &state[state.len() - 1]]).clone();
        g.combine_exactly(old, &other)
    })
}

/// A loop whose steps read their state at other places than they write, so that it needs two buffers.
pub fn stencil(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let size = g.one_size_of(&[33, 64, 65]);
    let first = if x.count() >= 1024 { x.clone() } else { g.operand(&[size, 33], x.element) };
    let second = g.operand(&first.shape, x.element);
    // With fewer trips it would be unrolled.
    looped(g, vec![first, second], &[17, 18, 21], |g, old, state| {
        let other = g.pick(&state[1..]);
        let moved = layout::reverse(g, &other).unwrap_or(other);
        if g.one_in(4) { moved } else { g.combine_exactly(old, &moved) }
    })
}

/// A loop over small tensors that reads and writes rows of a large one, which becomes one kernel.
pub fn recurrence(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (width, rows) = (g.pick(&[1, 2, 3, 4, 7]), g.one_size_of(&[5, 33, 97]));
    let mut starts = [1, 1, rows].map(|rows| g.operand(&[rows, width], x.element));
    starts.rotate_left(g.below(3));
    looped(g, starts.into(), &[0, 1, 3, 7, 40], |g, old, state| {
        let (other, zero) = (g.pick(&state[1..]), g.splat(&[], I32, 0));
        let [from, to] = [(); 2].map(|()| if g.one_in(3) { g.operand(&[], I32) } else { state[0].clone() });
        let shape = [1, old.shape[1]];
        let sizes = format!("{{{}}}", array("slice_sizes", &shape));
        let row = g.op("dynamic_slice", &[&other, &from, &zero], &sizes, &shape, other.range);
        if old.shape[0] > 1 {
            return g.op("dynamic_update_slice", &[old, &row, &to, &zero], "", &old.shape, old.range);
        }
        let next = g.combine_exactly(old, &row);
        if g.rng.bool() { next } else { g.next_like(&next) }
    })
}

/// Gives the next value of one that a loop carries. It also gets the whole state, whose first is the counter.
type Step = fn(&mut Generator, &Tensor, &[Tensor]) -> Tensor;

fn looped(g: &mut Generator, mut starts: Vec<Tensor>, trips: &[i64], step: Step) -> Option<Tensor> {
    if g.depth > 1 || !starts[0].range.is_exact() {
        return None;
    }
    starts.insert(0, g.splat(&[], I32, 0));
    starts.retain(|start| start.range.is_exact());
    let starts: Vec<_> = starts.iter().map(|start| g.carriable(start)).collect();
    let state = |g: &mut Generator| -> Vec<_> {
        starts.iter().map(|start| g.tensor(&start.shape, start.element, Range::exact(CARRIED))).collect()
    };
    let (args, trips) = (state(g), g.pick(trips));
    let condition = g.region_of(&args, |g| {
        let end = g.splat(&[], I32, trips);
        vec![g.compare("LT", &args[0], &end)]
    });
    let args = state(g);
    let body = g.region_of(&args, |g| {
        g.pool.extend(args.clone());
        let one = g.splat(&[], I32, 1);
        let mut next = vec![g.map("add", &[&args[0], &one], Range::default())];
        for old in &args[1..] {
            let new = step(g, old, &args);
            next.push(g.carriable(&new));
        }
        next
    });
    let results = state(g);
    let operands: Vec<_> = starts.iter().collect();
    g.generic("while", &operands, &format!("({condition}, {body})"), &results.iter().collect::<Vec<_>>());
    g.pool.extend_from_slice(&results[2..]);
    Some(results[1].clone())
}

pub fn branch(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    if g.depth > 1 || !x.range.is_exact() {
        return None;
    }
    let mut range = x.range;
    let (name, chooser, count) = g.pick(&[("if", Element::Bool, 2), ("case", I32, 3)]);
    let mut arm = |g: &mut Generator| {
        let value = g.next_like(x);
        range = range.or(value.range);
        vec![value]
    };
    let arms: Vec<_> = (0..count).map(|_| g.region_of(&[], &mut arm)).collect();
    let (chooser, result) = (g.operand(&[], chooser), g.tensor(&x.shape, x.element, range));
    g.generic(name, &[&chooser], &format!("({})", arms.join(", ")), &[&result]);
    Some(result)
}

impl Generator {
    /// A region on scalars of these types.
    pub(super) fn region(
        &mut self,
        elements: &[Element],
        build: impl FnOnce(&mut Self, &[Tensor]) -> Vec<Tensor>,
    ) -> String {
        let args: Vec<_> = elements.iter().map(|&element| self.tensor(&[], element, Range::default())).collect();
        self.region_of(&args, |g| build(g, &args))
    }

    fn region_of(&mut self, args: &[Tensor], build: impl FnOnce(&mut Self) -> Vec<Tensor>) -> String {
        let (outer, pool) = (std::mem::take(&mut self.statements), self.pool.len());
        self.depth += 1;
        let results = build(self);
        self.depth -= 1;
        self.pool.truncate(pool);
        let mut statements = std::mem::replace(&mut self.statements, outer);
        prune(&mut statements, &results);
        format!("{{\n^bb0({}):\n{}}}", declarations(args), block(&statements, "stablehlo.return", &results))
    }

    /// Two exact values combined, or the first alone where the result would be rounded.
    fn combine_exactly(&mut self, x: &Tensor, y: &Tensor) -> Tensor {
        Some(self.combine(x, y)).filter(|result| result.range.is_exact()).unwrap_or_else(|| x.clone())
    }

    fn carriable(&mut self, x: &Tensor) -> Tensor {
        if x.range.bound > CARRIED as f64 { self.tame(x, CARRIED) } else { x.clone() }
    }

    /// An exact value of the type of `old`: an update of it, another value, or the end of a few steps.
    fn next_like(&mut self, old: &Tensor) -> Tensor {
        let new = match self.below(8) {
            0 => None,
            1 => Some(self.operand(&old.shape, old.element)),
            2 | 3 => indexing::update_slice(self, old),
            4 => self.pick(&[indexing::scatter, layout::reverse, layout::transpose])(self, old),
            _ => {
                let count = 1 + self.below(4);
                Some(self.steps(old.clone(), count))
            }
        };
        match new.filter(|new| new.range.is_exact()) {
            Some(new) if new.element == old.element && new.count() == old.count() => {
                if new.shape == old.shape {
                    new
                } else {
                    self.reshape(&new, &old.shape)
                }
            }
            Some(new) => self.written_into(old, &new),
            None => old.clone(),
        }
    }

    /// `old`, with as much of `new` as fits written over a run of its elements.
    fn written_into(&mut self, old: &Tensor, new: &Tensor) -> Tensor {
        let new = if new.range.bound > CARRIED as f64 { self.tame(new, CARRIED) } else { new.clone() };
        let new = if new.element == old.element { new } else { self.convert(&new, old.element) };
        let (flat, mut update) = (self.reshape(old, &[old.count()]), self.reshape(&new, &[new.count()]));
        let (start, count) = (self.operand(&[], I32), old.count());
        if new.count() > count {
            let sizes = format!("{{slice_sizes = array<i64: {count}>}}");
            update = self.op("dynamic_slice", &[&update, &start], &sizes, &[count], new.range);
        }
        let flat = self.op("dynamic_update_slice", &[&flat, &update, &start], "", &[count], old.range.or(new.range));
        self.reshape(&flat, &old.shape)
    }
}
