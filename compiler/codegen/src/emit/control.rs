//! Loops and conditions, whose blocks terms may be built in.

use super::Emitter;
use crate::formula::Term;
use tenon_index::Index;
use tenon_mlir::Scalar;

impl Emitter<'_> {
    /// Runs `build` with the builder's block open, for a block that the caller has made.
    pub fn inside<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        self.open.push(self.b.block());
        let result = build(self);
        self.open.pop();
        result
    }

    /// A loop from `start` to `end`, both within `0..=bound`, that carries values with the lanes
    /// that they start with.
    pub fn loop_carrying(
        &mut self,
        [start, end, bound]: [&Index; 3],
        carried: &[Term],
        body: impl FnOnce(&mut Self, Index, &[Term]) -> Vec<Term>,
    ) -> Vec<Term> {
        match (end - start).as_constant() {
            Some(..=0) => return carried.to_vec(),
            Some(1) => return body(self, start.clone(), carried),
            _ => {}
        }
        let b = self.b;
        let limits = [self.index(start), self.index(end), self.index(&1.into())];
        let inits: Vec<_> = carried.iter().map(|&term| self.value(term)).collect();
        let widths: Vec<_> = carried.iter().map(|&term| self.f.width(term)).collect();
        let results = b.for_loop(limits, &inits, |at, values| {
            self.inside(|e| {
                let counter = e.f.space.counter(bound);
                e.bind(&counter, at);
                let slots: Vec<_> = values.iter().map(|&value| e.term_for(value)).collect();
                let next = body(e, counter.index(), &slots);
                next.into_iter()
                    .zip(widths)
                    .map(|(term, width)| e.value_with_lanes(term, width))
                    .collect()
            })
        });
        results
            .into_iter()
            .map(|result| self.term_for(result))
            .collect()
    }

    /// A loop from zero to `count`.
    pub fn repeat(&mut self, count: &Index, body: impl FnOnce(&mut Self, Index)) {
        self.repeat_between([&0.into(), count, count], body);
    }

    /// A loop from `start` to `end`, both within `0..=bound`.
    pub fn repeat_between(&mut self, limits: [&Index; 3], body: impl FnOnce(&mut Self, Index)) {
        self.loop_carrying(limits, &[], |e, at, _| {
            body(e, at);
            Vec::new()
        });
    }

    /// Builds what only runs if `condition` holds. Terms that need nothing from inside are still
    /// built outside.
    pub fn when(&mut self, condition: Term, body: impl FnOnce(&mut Self)) {
        match condition {
            Term::FALSE => {}
            Term::TRUE => body(self),
            _ => {
                let (b, condition) = (self.b, self.value(condition));
                b.if_then(condition, || self.inside(body));
            }
        }
    }

    /// A scalar that is not negative, as an index.
    pub fn as_index(&mut self, value: Scalar) -> Index {
        let var = self.f.space.size();
        self.bind(&var, value.value);
        var.index()
    }

    /// A counter that has the value of `index`, which is below `bound`. Later indices stay small
    /// and keep the range.
    pub fn as_counter(&mut self, index: &Index, bound: &Index) -> Index {
        if bound.is(1) {
            return Index::default();
        }
        let (counter, value) = (self.f.space.counter(bound), self.index(index));
        self.bind(&counter, value);
        counter.index()
    }
}
