//! Rules for loops and branches, whose bodies are generated as the program is, and may use what is around them.

use super::{Generator, I32, indexing, layout};
use crate::program::{block, declarations, prune};
use crate::tensor::{Element, Range, Tensor};

/// The bound on a float that a loop carries. It must be exact, so that no error grows from trip to trip.
const CARRIED: usize = 32;

/// A loop of a few trips. It carries a counter and up to three values, which it updates, keeps or swaps.
pub fn repeat(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    if g.depth > 1 || !x.range.is_exact() {
        return None;
    }
    let mut starts = vec![g.splat(&[], I32, 0), x.clone()];
    for _ in 0..g.below(3) {
        starts.push(if g.rng.bool() { g.operand(&x.shape, x.element) } else { g.earlier() });
    }
    starts.retain(|start| start.range.is_exact());
    let starts: Vec<_> = starts.iter().map(|start| g.carriable(start)).collect();
    let state = |g: &mut Generator| -> Vec<_> {
        starts.iter().map(|start| g.tensor(&start.shape, start.element, Range::exact(CARRIED))).collect()
    };
    let (args, trips) = (state(g), g.pick(&[0, 1, 2, 3, 3, 4, 7]));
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
            let new = g.next_like(old);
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
