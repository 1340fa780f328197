//! Products and convolutions: reductions whose operands are each used by a whole row or column of
//! results.
//!
//! A convolution is the product with other addresses: pixels are rows, and the window is depth.

pub mod epilogue;
pub mod registers;
mod tensor_cores;
pub mod tiling;

use super::access;
use super::fold::{Fold, Parts, Reducing};
use crate::stages::Stages;
use crate::thread::{Point, Slab, Workgroup, extents, point, wide};
use epilogue::Epilogue;
use tenon_codegen::formula::{Formula, Store, Term};
use tenon_index::{Index, Var, extent_of};
use tiling::Tiling;

/// With fewer rows, columns or steps, teams of threads that stream the larger operand are faster.
const FEWEST: i64 = 5;
/// The most depth that one workgroup takes, which keeps it far from any watchdog.
const DEEPEST_PART: i64 = 1 << 15;

/// A reduction with its nest's counters sorted by the operands that use them.
#[derive(Clone)]
pub struct Contraction {
    /// The counters that both operands use.
    pub batch: Vec<Var>,
    /// The operand of the rows, and that of the columns, along which results lie if they can.
    pub operands: [Operand; 2],
    pub fold: Fold,
    pub stores: Vec<Store>,
}

/// What a contraction computes from one side's counters, the batch and the depth alone.
#[derive(Clone)]
pub struct Operand {
    pub counters: Vec<Var>,
    /// The largest such terms in the reduction's step.
    pub terms: Vec<Term>,
    /// Whether its memory runs along the depth.
    pub runs_along_depth: bool,
    /// The most neighbours that can be loaded at once.
    pub width: i64,
}

/// Says whether the job is a contraction, and has been built.
pub fn contraction(s: &mut Stages, job: &Reducing) -> bool {
    let Some(whole) = Contraction::read(&mut s.f, job).filter(|_| !s.is_plain) else {
        return false;
    };
    if tensor_cores::build(s, job, &whole) {
        return true;
    }
    let Some(tiling) = Tiling::choose(s, &whole) else {
        return false;
    };
    in_parts(s, job, whole, tiling.parts, |s, own| {
        registers::build(s, own, &tiling)
    });
    true
}

/// Lets `build` make the stage of a contraction. With several `parts` of the depth, or a depth that
/// may be very long, it gets one that has the parts in its batch, and a later stage adds them up.
pub fn in_parts(
    s: &mut Stages,
    job: &Reducing,
    whole: Contraction,
    parts: i64,
    build: impl FnOnce(&mut Stages, &Contraction),
) {
    let parts = Parts::count(&whole.fold.len, parts, DEEPEST_PART);
    if parts.is(1) || whole.fold.monoid.is_none() {
        return build(s, &whole);
    }
    let (first, second) = job.split(s, &parts);
    let part = Contraction::read(&mut s.f, &first).expect("a part of a contraction is one");
    build(s, &part);
    super::nest(s, second);
}

impl Contraction {
    fn read(f: &mut Formula, job: &Reducing) -> Option<Self> {
        let ([fold], []) = (&job.folds[..], &job.inner[..]) else {
            return None;
        };
        let mut loads = access::loads(f, &fold.next);
        loads.retain(|(term, _)| f.uses(*term, &fold.depth));
        let users = |counter: &Var| {
            loads
                .iter()
                .map(|own| own.0)
                .filter(|&own| f.uses(own, counter))
                .collect::<Vec<_>>()
        };
        let are_apart = |x: &Var, y: &Var| {
            let (x, y) = (users(x), users(y));
            !x.is_empty() && !y.is_empty() && !x.iter().any(|load| y.contains(load))
        };
        let column = job
            .rows
            .iter()
            .rfind(|own| job.rows.iter().any(|other| are_apart(own, other)))?;
        let (rows, rest): (Vec<_>, Vec<_>) = job
            .rows
            .iter()
            .cloned()
            .partition(|own| are_apart(own, column));
        let (columns, batch): (Vec<_>, Vec<_>) = rest
            .into_iter()
            .partition(|own| users(own) == users(column));

        let sizes = [extent_of(&rows), extent_of(&columns), fold.depth.extent()];
        if sizes
            .iter()
            .any(|own| own.as_constant().is_some_and(|own| own < FEWEST))
        {
            return None;
        }
        Self::new(f, fold, batch, [rows, columns], job.stores.clone())
    }

    /// There is none unless each side has an operand of its own.
    pub fn new(
        f: &mut Formula,
        fold: &Fold,
        batch: Vec<Var>,
        [rows, columns]: [Vec<Var>; 2],
        stores: Vec<Store>,
    ) -> Option<Self> {
        let carried: Vec<_> = fold
            .accumulators
            .iter()
            .flat_map(|&slot| f.needs(slot))
            .collect();
        let is_joint = |term| {
            (f.uses_any(term, &rows) && f.uses_any(term, &columns))
                || f.needs(term).iter().any(|id| carried.contains(&id))
        };
        let is_staged = |&term: &Term| {
            !is_joint(term) && f.uses(term, &fold.depth) && !access::loads(f, &[term]).is_empty()
        };
        let staged = f.walk(&fold.next, is_joint).into_iter().filter(is_staged);
        let (right, left): (Vec<_>, Vec<_>) = staged.partition(|&term| f.uses_any(term, &columns));
        if !f.loops(&fold.next).is_empty() {
            return None;
        }
        let operands = [
            Operand::new(f, rows, left, fold)?,
            Operand::new(f, columns, right, fold)?,
        ];
        Some(Self {
            batch,
            operands,
            fold: fold.clone(),
            stores,
        })
    }

    /// The numbers of rows and of columns.
    pub fn sizes(&self) -> [Index; 2] {
        self.operands
            .each_ref()
            .map(|operand| extent_of(&operand.counters))
    }

    /// The workgroups for tiles of these `sides`: along each counter of the batch, the rows and the
    /// columns.
    pub fn grid(&self, sides: [i64; 2]) -> Vec<Index> {
        let tiles = self
            .sizes()
            .into_iter()
            .zip(sides)
            .map(|(size, side)| size.div_ceil(side));
        extents(&self.batch).into_iter().chain(tiles).collect()
    }

    pub fn epilogue(&self) -> Epilogue<'_> {
        let counters = self
            .operands
            .each_ref()
            .map(|operand| &operand.counters[..]);
        Epilogue {
            counters,
            results: &self.fold.results,
            stores: &self.stores,
        }
    }

    /// A workgroup's batch in such a grid, and its first row and column.
    pub fn tile(&self, w: &Workgroup, sides: [i64; 2]) -> (Point, [Index; 2]) {
        let batch = self
            .batch
            .iter()
            .cloned()
            .zip(w.place.iter().cloned())
            .collect();
        (
            batch,
            [0, 1].map(|side| &w.place[self.batch.len() + side] * sides[side]),
        )
    }
}

impl Operand {
    fn new(f: &mut Formula, counters: Vec<Var>, terms: Vec<Term>, fold: &Fold) -> Option<Self> {
        let (load, last) = (access::largest(f, &terms, &fold.depth)?, counters.last()?);
        let runs_along_depth =
            access::runs_along(f, &load, &fold.depth) || !access::runs_along(f, &load, last);
        let along = if runs_along_depth {
            fold.len.clone()
        } else {
            last.extent()
        };
        let width = wide::dividing(&along, wide::most(f.buffers[load.buffer].element));
        Some(Self {
            counters,
            terms,
            runs_along_depth,
            width,
        })
    }

    /// How `threads` copy `side` of its rows or columns by `depth` steps.
    pub fn slab(&self, side: i64, depth: i64, threads: i64) -> Slab {
        Slab::new(
            [side, depth],
            self.runs_along_depth.into(),
            self.width,
            threads,
        )
    }

    /// The loads that its terms are computed from.
    pub fn loads(&self, f: &Formula) -> Vec<Term> {
        let is_load = |term| f.address(term).is_some();
        f.walk(&self.terms, |term| !is_load(term))
            .into_iter()
            .filter(|&term| is_load(term))
            .collect()
    }

    /// The counters at each of a thread's elements of the slab at `origin`, for a tile's `batch`
    /// whose `depth` has the extent `len`.
    pub fn points(
        &self,
        f: &mut Formula,
        w: &Workgroup,
        slab: Slab,
        origin: [Index; 2],
        (batch, depth, len): (&Point, &Var, &Index),
    ) -> Vec<Point> {
        let at = |[side, step]: [Index; 2]| {
            [
                batch.clone(),
                point(&self.counters, &side),
                vec![(depth.clone(), step)],
            ]
            .concat()
        };
        slab.points(
            f,
            w,
            [&origin, &[extent_of(&self.counters), len.clone()]],
            &at,
        )
    }
}
