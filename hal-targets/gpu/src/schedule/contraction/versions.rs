//! The versions of a product whose rows or columns are dynamic: one for each range of that size.
//!
//! No one tiling serves a prompt of 20 tokens and a batch of 20,000. The large tiles that suit the
//! batch would give the prompt a few workgroups, and leave most of the device idle. Each call
//! launches only the version for its size.

use super::choice::{Choice, Plan};
use super::estimate::Problem;
use super::{Contraction, in_parts};
use crate::schedule::fold::Reducing;
use crate::stages::Stages;
use tenon_index::Index;

/// The size at which each range starts, and the one that it is planned for. That is near its start,
/// since a tile that is too small loses a little, and one that is too large loses in proportion.
const RANGES: [(i64, i64); 4] = [(0, 16), (96, 128), (768, 1024), (6144, 8192)];

pub struct Versions<P> {
    /// What they are told apart by, if there are several.
    size: Index,
    /// Each with the size at which its range starts, in ascending order.
    choices: Vec<(i64, Choice<P>)>,
}

impl<P: Plan> Versions<P> {
    /// Neighbouring ranges that get the same plan share a version.
    pub fn choose(
        s: &Stages,
        contraction: &Contraction,
        choose: impl Fn(Problem) -> Option<Choice<P>>,
    ) -> Option<Self> {
        let (usual, [rows, columns]) = (Problem::new(s, contraction), contraction.sizes());
        let (size, is_rows) = match (rows.as_constant(), columns.as_constant()) {
            (None, Some(_)) => (rows, true),
            (Some(_), None) => (columns, false),
            _ => {
                return Some(Self {
                    size: rows,
                    choices: vec![(0, choose(usual)?)],
                });
            }
        };
        // A batch of images has the rows of one image at least, so several ranges may be planned for
        // the same size.
        let least = size.least_typical();
        let mut ranges = Vec::from(RANGES.map(|(start, planned)| (start, planned.max(least))));
        ranges.dedup_by_key(|&mut (_, planned)| planned);

        let mut choices: Vec<(i64, Choice<P>)> = Vec::new();
        for (start, planned) in ranges {
            let mut problem = usual;
            if is_rows {
                problem.rows = planned;
            } else {
                problem.columns = planned;
            }
            let choice = choose(problem)?;
            let text = choice.plan().to_string();
            if choices
                .last()
                .is_none_or(|(_, last)| last.plan().to_string() != text)
            {
                choices.push((start, choice));
            }
        }
        Some(Self { size, choices })
    }

    /// Lets `build` make each version's stage, which is of a part where its plan splits the depth.
    pub fn build(
        &self,
        s: &mut Stages,
        job: &Reducing,
        whole: &Contraction,
        build: impl Fn(&mut Stages, &Contraction, P),
    ) {
        for (at, (start, choice)) in self.choices.iter().enumerate() {
            let from = Some(*start).filter(|&start| start > 0);
            let to = self.choices.get(at + 1).map(|(next, _)| *next);
            if self.choices.len() > 1 {
                s.explain("version", || {
                    format!("where {} is {start} or more", self.size)
                });
            }
            choice.explain(s);
            let plan = choice.plan();
            s.for_sizes(&self.size, (from, to), |s| {
                in_parts(s, job, whole, plan.outline().1, |s, part| {
                    build(s, part, plan)
                })
            });
        }
    }
}
