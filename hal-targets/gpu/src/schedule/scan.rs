//! Scans: a team of threads goes along each line a tile at a time. A few long lines are cut into
//! parts, whose totals are scanned first.

use super::{access, through_scratch};
use crate::sizes::{device_threads, div_ceil, round_down, round_up, threads_for};
use crate::stages::{Grid, Stages};
use crate::thread::{Team, clamp, clamp_run, point, wide};
use tenon_codegen::emit::{Prefix, PrefixLoop};
use tenon_codegen::formula::{Combiner, Rewrite, Scan, Store, Term};
use tenon_index::{Var, extent_of};

/// The neighbouring elements that a thread takes of each tile.
const EACH: i64 = 4;
/// The tiles in a part of a line.
const PART: i64 = 4;
/// A line of more tiles is cut into parts if the device would be idle, and one of `LONGEST` in any
/// case.
const WORTH_SPLITTING: i64 = 16;
const LONGEST: i64 = 1 << 12;

/// Running combinations of `elements` along `step`.
#[derive(Clone)]
pub struct Scanning {
    pub lines: Vec<Var>,
    pub step: Var,
    pub elements: Vec<Term>,
    pub combiner: Combiner,
    /// They have the combiner's left slots for the result at `step`.
    pub stores: Vec<Store>,
    /// What comes before each line, where the lines are parts of longer ones.
    pub start: Option<Prefix>,
}

pub fn scan(
    s: &mut Stages,
    Scan {
        lines,
        step,
        combiner,
        elements,
        stores,
    }: Scan,
) {
    let job = Scanning {
        lines,
        step,
        elements,
        combiner,
        stores,
        start: None,
    };
    let is_across = job
        .lines
        .last()
        .is_some_and(|last| access::runs_along(&mut s.f, &job.stores[0].to, last))
        && !access::runs_along(&mut s.f, &job.stores[0].to, &job.step);
    job.schedule(s, is_across);
}

impl Scanning {
    /// `is_across` says that neighbouring lines lie side by side in memory.
    pub fn schedule(&self, s: &mut Stages, is_across: bool) {
        let (team, lines) = (self.team(s, is_across), extent_of(&self.lines));
        let least = if lines.as_constant().is_some() {
            1 << 18
        } else {
            256
        };
        let tiles = self.step.extent().as_constant().unwrap_or(least) / (team.size * EACH);
        let is_idle = lines.estimate().saturating_mul(4 * team.size) <= device_threads(s);
        if !s.is_plain && tiles > if is_idle { WORTH_SPLITTING } else { LONGEST } {
            self.in_parts(s, is_across, team.size * EACH * PART);
        } else {
            self.build(s, "lines", is_across);
        }
    }

    fn team(&self, s: &Stages, is_across: bool) -> Team {
        let (lines, len) = (
            extent_of(&self.lines).estimate(),
            self.step.extent().as_constant().unwrap_or(1024),
        );
        let (size, stride) = match is_across {
            _ if s.is_plain => (1, 1),
            true if lines >= device_threads(s) || len <= 4 * EACH => (1, 1),
            true => (
                s.threads() / round_up(lines).min(32),
                round_up(lines).min(32),
            ),
            false => (round_up(div_ceil(len, EACH)).min(s.threads()), 1),
        };
        Team {
            size: size.min(round_up(div_ceil(len, EACH))),
            stride,
        }
    }

    /// The total of each part of `len`, a scan of those, and then each part again from the total
    /// before it.
    fn in_parts(&self, s: &mut Stages, is_across: bool, len: i64) {
        let whole = self.step.extent();
        let (part, step) = (
            s.f.space.counter(whole.div_ceil(len)),
            s.f.space.counter(len),
        );
        let width = wide::dividing(&whole, EACH);
        let (run, offset) = (&part * len + &step).div_mod(width);
        let (first, inside) = clamp_run(&mut s.f, run, width, &whole);
        let mut in_part = Rewrite::of(&[(self.step.clone(), first + offset)]);
        let (elements, stores) = (
            in_part.terms(&mut s.f, &self.elements),
            in_part.stores(&mut s.f, &self.stores),
        );
        let mut lines = self.lines.clone();
        lines.insert(if is_across { 0 } else { lines.len() }, part.clone());

        let ((totals, loaded), is_last) = (
            through_scratch(s, &lines, &self.combiner.left),
            s.f.equal(&step.index(), len - 1),
        );
        let each = Self {
            lines: lines.clone(),
            step: step.clone(),
            elements,
            combiner: self.combiner.clone(),
            stores: totals,
            start: None,
        };
        Self {
            stores: wide::only_if(&mut s.f, is_last, each.stores.clone()),
            ..each.clone()
        }
        .build(s, "totals", is_across);

        let (running, so_far) = through_scratch(s, &lines, &self.combiner.left);
        let parts = Self {
            step: part.clone(),
            elements: loaded,
            stores: running,
            ..self.clone()
        };
        if whole.as_constant().is_some() {
            parts.schedule(s, is_across)
        } else {
            parts.build(s, "carries", is_across)
        }

        let previous = &part - s.f.min(part.index(), 1.into());
        let before = Rewrite::of(&[(part.clone(), previous)]).terms(&mut s.f, &so_far);
        let start = Prefix {
            is_empty: s.f.equal(&part.index(), 0),
            total: before,
        };
        Self {
            start: Some(start),
            stores: wide::only_if(&mut s.f, inside, stores),
            ..each
        }
        .build(s, "parts", is_across);
    }

    fn build(&self, s: &mut Stages, label: &str, is_across: bool) {
        let (team, lines, len) = (
            self.team(s, is_across),
            extent_of(&self.lines),
            self.step.extent(),
        );
        let threads = threads_for(s, &(&lines * team.size)).max(team.size * team.stride);
        let (teams, each) = (
            threads / team.size,
            round_down(len.as_constant().unwrap_or(EACH)).min(EACH),
        );
        let (tiles, width) = (len.div_ceil(team.size * each), wide::dividing(&len, each));
        s.launch(
            Grid {
                label,
                threads,
                counts: vec![lines.div_ceil(teams)],
            },
            |e, w| {
                let (number, member) = team.place(w);
                let (line, has_line) = clamp(&mut e.f, &w.place[0] * teams + number, &lines);
                PrefixLoop {
                    pieces: &tiles,
                    combiner: &self.combiner,
                    width: 1,
                }
                .build(e, &mut |e, tile, earlier_tiles| {
                    let (f, mut places) = (&mut e.f, Vec::new());
                    for at in 0..each {
                        let (run, offset) =
                            ((&tile * team.size + &member) * each + at).div_mod(width);
                        let (first, inside) = clamp_run(f, run, width, &len);
                        let at = [
                            point(&self.lines, &line),
                            vec![(self.step.clone(), first + offset)],
                        ]
                        .concat();
                        places.push((Rewrite::of(&at), f.and(has_line, inside)));
                    }
                    let elements: Vec<_> = places
                        .iter_mut()
                        .map(|(at, _)| at.terms(f, &self.elements))
                        .collect();
                    wide::build(e, &elements.concat());

                    // The thread's own elements are combined first, so the large total before them
                    // is rounded only once.
                    let mut running = elements;
                    for at in 1..running.len() {
                        running[at] = self
                            .combiner
                            .apply(&mut e.f, &running[at - 1], &running[at]);
                    }
                    let (mut before, mut total) =
                        (earlier_tiles.clone(), running[running.len() - 1].clone());
                    if team.size > 1 {
                        let [earlier_members, all] = team.scan(e, w, &self.combiner, total);
                        let earlier_members = Prefix {
                            is_empty: e.f.equal(&member, 0),
                            total: earlier_members,
                        };
                        (before, total) =
                            (before.join(&mut e.f, &self.combiner, &earlier_members), all);
                    }
                    if let Some(Prefix { is_empty, total }) = &self.start {
                        let at_line = &mut places[0].0;
                        let start = Prefix {
                            is_empty: at_line.term(&mut e.f, *is_empty),
                            total: at_line.terms(&mut e.f, total),
                        };
                        before = start.join(&mut e.f, &self.combiner, &before);
                    }
                    let mut stores = Vec::new();
                    for ((at, inside), running) in places.into_iter().zip(running) {
                        let results = before.then(&mut e.f, &self.combiner, &running);
                        let own = at
                            .replacing(&self.combiner.left, &results)
                            .stores(&mut e.f, &self.stores);
                        stores.extend(wide::only_if(&mut e.f, inside, own));
                    }
                    wide::store(e, &stores);
                    total
                });
            },
        );
    }
}
