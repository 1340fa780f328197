//! Loops that add up floats, with an error that does not grow with their length.
//!
//! Each addition rounds at the magnitude of the sum so far. So one running sum of `n` terms may be
//! off by `n` roundings of the whole: a million times 0.1 comes to 100958. Here a long loop is cut
//! into *runs*. Each run starts from zero, and only its result is added to the total:
//!
//! ```text
//! total = initial value
//! for each run:
//!     partial = 0
//!     for each step of the run: partial += term
//!     total += partial
//! ```
//!
//! Where there may be many runs, the rounding error of `total += partial` is computed, and the next
//! run starts from it in place of zero. That is Kahan's compensated summation, whose error is two
//! roundings whatever the number of terms.
//!
//! Either way the inner loop is the plain one, and the order follows from the number of steps
//! alone.

use super::Emitter;
use crate::formula::{Formula, LONGEST_RUN, Term};
use tenon_index::Index;
use tenon_mlir::FloatPredicate;

/// Adding up the results of runs has a quarter of a run's budget of roundings, so each counts as
/// four terms.
const TERMS_PER_RUN: i64 = 4;

/// A loop that carries values, some of which are float sums.
pub struct SumLoop {
    pub steps: Index,
    /// How many terms each step adds to a sum. For a step that is a loop itself, that is its
    /// [`Self::terms`].
    pub terms_per_step: i64,
}

/// How a [`SumLoop`] adds.
enum Method {
    /// One running sum.
    Plain,
    /// A few runs, whose results are added plainly.
    Runs { most_runs: i64 },
    /// Any number of runs, whose results are added with compensation.
    Compensated,
}

impl SumLoop {
    /// What the whole loop adds to a sum, counted in terms.
    pub fn terms(&self) -> i64 {
        match self.method() {
            Method::Plain => self.most_steps().max(1) * self.terms_per_step,
            Method::Runs { most_runs } => most_runs * TERMS_PER_RUN,
            Method::Compensated => TERMS_PER_RUN,
        }
    }

    /// Whether its terms are few enough for one running sum.
    pub fn is_short(&self) -> bool {
        self.most_steps() <= self.longest_run()
    }

    /// The most steps that a run may have.
    pub fn longest_run(&self) -> i64 {
        (LONGEST_RUN / self.terms_per_step.max(1)).max(1)
    }

    /// Builds the loop, and gives the last values of `carried`. `is_sum` says which of them `body`
    /// only adds to, so that it may be given zero for them.
    pub fn build(
        &self,
        e: &mut Emitter,
        carried: &[Term],
        is_sum: &[bool],
        body: impl FnOnce(&mut Emitter, Index, &[Term]) -> Vec<Term>,
    ) -> Vec<Term> {
        let sums: Vec<usize> = (0..carried.len()).filter(|&at| is_sum[at]).collect();
        let is_compensated = match self.method() {
            Method::Runs { .. } if !sums.is_empty() => false,
            Method::Compensated if !sums.is_empty() => true,
            _ => return e.loop_carrying([&0.into(), &self.steps, &self.steps], carried, body),
        };

        // The outer loop carries the totals in the places of the sums, and then any errors.
        let zeros: Vec<Term> = sums.iter().map(|&at| e.zero_like(carried[at])).collect();
        let outer = if is_compensated {
            [carried, &zeros].concat()
        } else {
            carried.to_vec()
        };
        let run_steps = self.run_steps();
        let runs = self.steps.div_ceil(run_steps);
        let mut results = e.loop_carrying([&0.into(), &runs, &runs], &outer, |e, run, outer| {
            let (totals, errors) = outer.split_at(carried.len());
            let mut starts = totals.to_vec();
            for (&at, &start) in sums
                .iter()
                .zip(if is_compensated { errors } else { &zeros })
            {
                starts[at] = start;
            }

            let first = run * run_steps;
            let mut next = if self.steps.is_multiple_of(run_steps) {
                // A constant count needs no test before the first step.
                let count = run_steps.into();
                e.loop_carrying([&0.into(), &count, &count], &starts, |e, step, carried| {
                    body(e, first + step, carried)
                })
            } else {
                let end = e.f.min(&first + run_steps, self.steps.clone());
                e.loop_carrying([&first, &end, &self.steps], &starts, body)
            };
            for &at in &sums {
                if is_compensated {
                    let (total, error) = e.f.add_with_error(totals[at], next[at]);
                    next[at] = total;
                    next.push(error);
                } else {
                    next[at] = e.f.call("arith.addf", vec![totals[at], next[at]]);
                }
            }
            next
        });
        results.truncate(carried.len());
        results
    }

    fn method(&self) -> Method {
        let most_runs = (self.most_steps() - 1) / self.run_steps() + 1;
        if self.is_short() {
            Method::Plain
        } else if most_runs <= LONGEST_RUN / TERMS_PER_RUN {
            Method::Runs { most_runs }
        } else {
            Method::Compensated
        }
    }

    fn most_steps(&self) -> i64 {
        i64::try_from(self.steps.bounds().1).unwrap_or(i64::MAX)
    }

    /// The steps of a run. All runs are equally long if that takes at most a third more of them.
    fn run_steps(&self) -> i64 {
        let longest = self.longest_run();
        let mut candidates = (longest - longest / 4..=longest).rev();
        candidates
            .find(|&steps| self.steps.is_multiple_of(steps))
            .unwrap_or(longest)
    }
}

impl Emitter<'_> {
    /// The float that changes no sum, -0, with the type and the lanes of `like`.
    fn zero_like(&mut self, like: Term) -> Term {
        let zero = self.f.neutral_sum(like);
        let value = self.value_with_lanes(zero, self.f.width(like));
        self.term_for(value)
    }
}

impl Formula {
    /// The float that changes no sum, -0, with the type of `like`.
    pub fn neutral_sum(&mut self, like: Term) -> Term {
        self.constant(self.ty(like).float_attr(-0.0))
    }

    /// `total + partial`, and what rounding took from it. A sum that is not finite has no error.
    pub fn add_with_error(&mut self, total: Term, partial: Term) -> (Term, Term) {
        let sum = self.call("arith.addf", vec![total, partial]);
        let added = self.call("arith.subf", vec![sum, total]);
        let error = self.call("arith.subf", vec![partial, added]);

        let infinity = self.constant(self.ty(error).float_attr(f64::INFINITY));
        let magnitude = self.call("math.absf", vec![error]);
        let is_finite = self.compare(FloatPredicate::Olt, magnitude, infinity);
        let zero = self.neutral_sum(error);
        (sum, self.select(is_finite, error, zero))
    }
}
