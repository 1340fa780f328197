//! Scans: a team of threads goes along each line a tile at a time.
//!
//! A thread scans its own few elements, the team scans its members' totals, and the total of the
//! earlier tiles is carried along. For a running sum with two members:
//!
//! ```text
//! elements             1 2 3 4    5  6  7  8
//! in each thread       1 3 6 10   5  11 18 26
//! before each member   none       10
//! results              1 3 6 10   15 21 28 36
//! ```
//!
//! That only regroups the steps, and never swaps two, so any associative combiner will do. A few
//! long lines are cut into parts, whose totals are scanned first.

use super::{access, through_scratch};
use crate::sizes::{
    DYNAMIC_SIZE, LONG_DYNAMIC_SIZE, USUAL_SUBGROUP, device_threads, div_ceil, round_down,
    round_up, threads_for,
};
use crate::stages::{Grid, Stages};
use crate::thread::{Team, Workgroup, clamp, clamp_run, wide};
use tenon_codegen::emit::{Emitter, Prefix, PrefixLoop};
use tenon_codegen::formula::{Combiner, Rewrite, Scan, Store, Term};
use tenon_index::{Var, extent_of, point_at};

/// The neighbouring elements that a thread takes of each tile: one wide load of `f32`.
const ELEMENTS_PER_THREAD: i64 = 4;
/// The tiles in a part of a line. Few, so that the parts are many.
const TILES_PER_PART: i64 = 4;
/// Splitting reads the line twice and adds two launches, so it pays only beyond this many tiles,
/// and only if the lines use no more than one in `IDLE_RATIO` of the device's threads.
const MIN_TILES_TO_SPLIT: i64 = 16;
const IDLE_RATIO: i64 = 4;
/// A line of more tiles is split in any case, which keeps it far from any watchdog.
const MAX_TILES: i64 = 1 << 12;
/// Where lines lie side by side, one thread takes a line of up to this many elements.
const SHORT_LINE: i64 = 4 * ELEMENTS_PER_THREAD;
/// The length that a team is sized for where a line's is dynamic: a tile of a whole workgroup.
const DYNAMIC_LINE: i64 = 1024;

/// Running combinations of `elements` along `step`.
#[derive(Clone)]
pub struct Scanning {
    pub lines: Vec<Var>,
    /// Whether neighbouring lines lie side by side in memory.
    pub is_across: bool,
    pub step: Var,
    pub elements: Vec<Term>,
    pub combiner: Combiner,
    /// They have the combiner's left slots for the result at `step`.
    pub stores: Vec<Store>,
    /// What comes before each line, where the lines are parts of longer ones.
    pub start: Option<Prefix>,
}

/// One of a thread's elements.
struct Element {
    /// Gives terms at its place.
    rewrite: Rewrite,
    exists: Term,
}

pub fn schedule(s: &mut Stages, scan: Scan) {
    let mut runs_along = |counter| access::runs_along(&mut s.f, &scan.stores[0].to, counter);
    let is_across = scan.lines.last().is_some_and(&mut runs_along) && !runs_along(&scan.step);
    let job = Scanning {
        lines: scan.lines,
        is_across,
        step: scan.step,
        elements: scan.elements,
        combiner: scan.combiner,
        stores: scan.stores,
        start: None,
    };
    job.schedule(s);
}

impl Scanning {
    pub fn schedule(&self, s: &mut Stages) {
        let team = self.team(s);
        let lines = extent_of(&self.lines);
        let guess = match lines.as_constant() {
            Some(_) => LONG_DYNAMIC_SIZE,
            None => DYNAMIC_SIZE,
        };
        let tile_len = team.size * ELEMENTS_PER_THREAD;
        let tiles = self.step.extent().as_constant().unwrap_or(guess) / tile_len;
        let is_idle = lines.estimate().saturating_mul(IDLE_RATIO * team.size) <= device_threads(s);
        let max_tiles = if is_idle {
            MIN_TILES_TO_SPLIT
        } else {
            MAX_TILES
        };

        s.explain("schedule", || {
            format!("scan of {lines} lines of {}", self.step.extent())
        });
        s.explain("tile", || format!("a team of {} for each line", team.size));
        if !s.is_plain && tiles > max_tiles {
            let part_len = tile_len * TILES_PER_PART;
            s.explain("why", || {
                format!("its lines are few or long, so they are cut into parts of {part_len}")
            });
            self.in_parts(s, part_len);
        } else {
            self.build(s, "lines");
        }
    }

    fn team(&self, s: &Stages) -> Team {
        let lines = extent_of(&self.lines).estimate();
        let len = self.step.extent().as_constant().unwrap_or(DYNAMIC_LINE);
        let is_enough_alone = self.is_across && (lines >= device_threads(s) || len <= SHORT_LINE);
        if s.is_plain || is_enough_alone {
            return Team::of_neighbours(1);
        }
        // Up to a subgroup of neighbouring threads take neighbouring lines.
        let stride = if self.is_across {
            round_up(lines).min(USUAL_SUBGROUP)
        } else {
            1
        };
        let size = round_up(div_ceil(len, ELEMENTS_PER_THREAD)).min(s.threads() / stride);
        Team { size, stride }
    }

    /// The total of each part, a scan of those, and then each part again from the total before it.
    fn in_parts(&self, s: &mut Stages, part_len: i64) {
        let len = self.step.extent();
        let part = s.f.space.counter(len.div_ceil(part_len));
        let step = s.f.space.counter(part_len);
        let width = wide::dividing(&len, ELEMENTS_PER_THREAD);
        let (run, offset) = (&part * part_len + &step).div_mod(width);
        let (first, inside) = clamp_run(&mut s.f, run, width, &len);
        let mut in_part = Rewrite::of(&[(self.step.clone(), first + offset)]);
        let mut lines = self.lines.clone();
        lines.insert(if self.is_across { 0 } else { lines.len() }, part.clone());
        let parts = Self {
            lines,
            step,
            elements: in_part.terms(&mut s.f, &self.elements),
            stores: in_part.stores(&mut s.f, &self.stores),
            start: None,
            ..self.clone()
        };

        let (total_stores, totals) = through_scratch(s, &parts.lines, &self.combiner.left);
        let is_last = s.f.equal(&parts.step.index(), part_len - 1);
        let totalling = Self {
            stores: wide::only_if(&mut s.f, is_last, total_stores),
            ..parts.clone()
        };
        totalling.build(s, "totals");

        let (carry_stores, carries) = through_scratch(s, &parts.lines, &self.combiner.left);
        let carrying = Self {
            step: part.clone(),
            elements: totals,
            stores: carry_stores,
            ..self.clone()
        };
        // A dynamic length would be split again and again.
        if len.as_constant().is_some() {
            carrying.schedule(s)
        } else {
            carrying.build(s, "carries")
        }

        let previous = &part - s.f.min(part.index(), 1.into());
        let start = Prefix {
            total: Rewrite::of(&[(part.clone(), previous)]).terms(&mut s.f, &carries),
            is_empty: s.f.equal(&part.index(), 0),
        };
        let finishing = Self {
            start: Some(start),
            stores: wide::only_if(&mut s.f, inside, parts.stores),
            ..parts
        };
        finishing.build(s, "parts");
    }

    /// Adds a stage in which a team takes each whole line.
    fn build(&self, s: &mut Stages, label: &str) {
        let team = self.team(s);
        let lines = extent_of(&self.lines);
        let len = self.step.extent();
        let threads = threads_for(s, &(&lines * team.size)).max(team.size * team.stride);
        let teams = threads / team.size;
        let per_thread = len.as_constant().map_or(ELEMENTS_PER_THREAD, |len| {
            round_down(len).min(ELEMENTS_PER_THREAD)
        });
        let width = wide::dividing(&len, per_thread);
        let grid = Grid {
            label,
            threads,
            counts: vec![lines.div_ceil(teams)],
        };
        s.launch(grid, |e, w| {
            let (team_number, member) = team.place(w);
            let (line, has_line) = clamp(&mut e.f, &w.place[0] * teams + team_number, &lines);
            let tiles = PrefixLoop {
                pieces: &len.div_ceil(team.size * per_thread),
                combiner: &self.combiner,
                width: 1,
            };
            tiles.build(e, &mut |e, tile, earlier_tiles| {
                let element = |number: i64| {
                    let position = (&tile * team.size + &member) * per_thread + number;
                    let (run, offset) = position.div_mod(width);
                    let (first, inside) = clamp_run(&mut e.f, run, width, &len);
                    let mut place = point_at(&self.lines, &line);
                    place.push((self.step.clone(), first + offset));
                    Element {
                        rewrite: Rewrite::of(&place),
                        exists: e.f.and(has_line, inside),
                    }
                };
                let elements = (0..per_thread).map(element).collect();
                self.scan_tile(e, w, team, elements, earlier_tiles)
            });
        });
    }

    /// Stores this thread's results in a tile, and gives the tile's total.
    fn scan_tile(
        &self,
        e: &mut Emitter,
        w: &Workgroup,
        team: Team,
        mut elements: Vec<Element>,
        earlier_tiles: &Prefix,
    ) -> Vec<Term> {
        let combiner = &self.combiner;
        let mut running: Vec<_> = elements
            .iter_mut()
            .map(|element| element.rewrite.terms(&mut e.f, &self.elements))
            .collect();
        wide::build(e, &running.concat());
        // The thread's own elements are combined first, so the large total before them is rounded
        // only once.
        for at in 1..running.len() {
            running[at] = combiner.apply(&mut e.f, &running[at - 1], &running[at]);
        }

        let mut before = earlier_tiles.clone();
        let mut total = running[running.len() - 1].clone();
        if team.size > 1 {
            let [earlier_members, all_members] = team.scan(e, w, combiner, total);
            let earlier_members = Prefix {
                is_empty: e.f.equal(&team.place(w).1, 0),
                total: earlier_members,
            };
            before = before.join(&mut e.f, combiner, &earlier_members);
            total = all_members;
        }
        if let Some(start) = &self.start {
            let at_line = &mut elements[0].rewrite;
            let start = Prefix {
                is_empty: at_line.term(&mut e.f, start.is_empty),
                total: at_line.terms(&mut e.f, &start.total),
            };
            before = start.join(&mut e.f, combiner, &before);
        }

        let mut stores = Vec::new();
        for (Element { rewrite, exists }, running) in elements.into_iter().zip(running) {
            let results = before.then(&mut e.f, combiner, &running);
            let copy = rewrite
                .replacing(&combiner.left, &results)
                .stores(&mut e.f, &self.stores);
            stores.extend(wide::only_if(&mut e.f, exists, copy));
        }
        wide::store(e, &stores);
        total
    }
}
