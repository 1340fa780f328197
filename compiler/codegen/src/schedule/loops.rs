//! Nests of loops: cutting a counter into vectors, unrolled copies and what is left, and sharing
//! loops out as tiles.
//!
//! A counter of 107 with 8 lanes and 4 copies is three [`Piece`]s: 3 steps of 32, 1 step of 8, and
//! one vector of 3 lanes. Tiles divide the steps of the first piece between them, and the last tile
//! also takes the other pieces.

use crate::cost::div_ceil;
use crate::emit::Emitter;
use crate::formula::{Node, Store, Term};
use tenon_index::{Index, Var, unflatten};

/// The fewest tiles that a large contraction is cut into, so that it spreads over a few cores.
pub const FEWEST_TILES: i64 = 16;
/// The most tiles that a contraction of static size is cut into, unless its caches ask for more.
pub const MOST_TILES: i64 = 64;

/// The same for any other work, whose tiles repeat nothing: four for each of 64 threads.
const MOST_PLAIN_TILES: i64 = 256;
/// Work is cut only into at least so many tiles, since one tile has nothing to gain.
const LEAST_CUT: i64 = 2;
/// A kernel of dynamic size may be far larger than it seems, and has no such limit. So its
/// tiles are this much larger.
const DYNAMIC_TILE_FACTOR: i64 = 2;

/// A loop each of whose steps covers `copies` vectors of `width` lanes.
#[derive(Clone, Debug)]
pub struct Piece {
    pub start: Index,
    pub steps: Index,
    pub copies: i64,
    pub width: i64,
    /// Whether its lanes may pass the end of the counter.
    is_masked: bool,
}

impl Piece {
    /// Loops that cover `extent`: unrolled vectors, single vectors, and the last elements. Those
    /// are one narrow vector if their number is static, and else scalars.
    pub fn cover(extent: &Index, width: i64, copies: i64) -> Vec<Self> {
        let (mut pieces, mut start, mut left) = (Vec::new(), Index::default(), extent.clone());
        let last_width = extent.div_mod(width).1.as_constant().unwrap_or(1).max(1);
        for (copies, width) in [(copies, width), (1, width), (1, last_width)] {
            let steps;
            (steps, left) = left.div_mod(copies * width);
            if !steps.is(0) {
                pieces.push(Self {
                    start: start.clone(),
                    steps: steps.clone(),
                    copies,
                    width,
                    is_masked: false,
                });
                start = start + steps * (copies * width);
            }
        }
        pieces
    }

    /// Makes the scalars at the end of a [cover](Self::cover) one vector with a mask, if their number
    /// is dynamic.
    pub fn mask_rest(pieces: &mut [Self], extent: &Index, width: i64) {
        if let Some(last) = pieces
            .last_mut()
            .filter(|_| extent.div_mod(width).1.as_constant().is_none())
        {
            (last.steps, last.width, last.is_masked) = (last.steps.div_ceil(width), width, true);
        }
    }

    /// If it has a mask: the counter of its lanes, and whether `counter` reaches `index`.
    pub fn mask(&self, e: &mut Emitter, index: &Index, counter: &Var) -> Option<(Var, Term)> {
        let lane =
            e.f.lane_in(&e.f.index_needs(index))
                .filter(|_| self.is_masked)?;
        Some((lane, e.f.within(index.clone(), counter.extent())))
    }

    /// The counter's value in each copy of one step.
    pub fn indices(&self, e: &mut Emitter, step: &Index) -> Vec<Index> {
        let first = &self.start + step * (self.copies * self.width) + e.f.lane(self.width);
        (0..self.copies)
            .map(|copy| &first + copy * self.width)
            .collect()
    }
}

/// Whether a mask costs little for the `stores` and the loads under `roots`, with `counter` along
/// the lanes.
pub fn can_mask(e: &Emitter, roots: &[Term], stores: &[Store], counter: &Var) -> bool {
    let terms =
        e.f.walk(roots, |_| true)
            .into_iter()
            .filter(|&term| e.f.uses(term, counter));
    let loads = terms.filter_map(|term| match e.f.node(term) {
        Node::Load(access) => Some(access),
        _ => None,
    });
    loads
        .chain(stores.iter().map(|store| &store.to))
        .all(|access| e.f.is_contiguous(&access.address, counter) && e.has_masks(access.buffer))
}

/// One counter of a nest.
pub struct Axis {
    pub counter: Var,
    pieces: Vec<Piece>,
    share: Option<Share>,
}

/// The steps of an axis's first piece that this tile takes. The last share also takes the other
/// pieces.
struct Share {
    number: Index,
    count: Index,
    steps: Index,
}

/// The values of the counters in one unrolled copy of a body.
pub type Point = Vec<(Var, Index)>;

impl Axis {
    pub fn scalar(counter: &Var) -> Self {
        Self::new(counter, 1, 1)
    }

    pub fn new(counter: &Var, width: i64, copies: i64) -> Self {
        Self {
            counter: counter.clone(),
            pieces: Piece::cover(&counter.extent(), width, copies),
            share: None,
        }
    }

    /// The main loop takes several registers' worth of lanes as one vector.
    pub fn widened(counter: &Var, width: i64, registers: i64) -> Self {
        let mut axis = Self::new(counter, width, registers);
        axis.pieces
            .iter_mut()
            .for_each(|piece| (piece.width, piece.copies) = (piece.width * piece.copies, 1));
        axis
    }

    /// Takes a dynamic number of last elements in vectors of `width` lanes, as far as those reach.
    pub fn with_narrow_rest(mut self, width: i64) -> Self {
        let is_rest = |last: &mut Piece| last.width == 1 && last.steps.as_constant().is_none();
        if self.has_rest()
            && let Some(rest) = self.pieces.pop_if(is_rest)
        {
            let narrow = Piece::cover(&rest.steps, width, 1).into_iter();
            self.pieces.extend(narrow.map(|piece| Piece {
                start: &rest.start + piece.start,
                ..piece
            }));
        }
        self
    }

    /// See [`Piece::mask_rest`]. Only [`walk_masked`] may then walk it, as its last axis.
    pub fn masked(mut self, width: i64) -> Self {
        Piece::mask_rest(&mut self.pieces, &self.counter.extent(), width);
        self
    }

    /// One loop of vectors with a mask, and so one copy of the body. It is walked as
    /// [`Self::masked`] says.
    pub fn always_masked(counter: &Var, width: i64) -> Self {
        let piece = Piece {
            start: 0.into(),
            steps: counter.extent().div_ceil(width),
            copies: 1,
            width,
            is_masked: true,
        };
        Self {
            counter: counter.clone(),
            pieces: vec![piece],
            share: None,
        }
    }

    pub fn has_rest(&self) -> bool {
        self.pieces.len() > 1
    }

    /// A static extent as strips of at most `most` copies, whose sizes differ by one at most.
    pub fn strips(counter: &Var, most: i64) -> Self {
        let extent = counter.extent().constant();
        let strips = div_ceil(extent, most).max(1);
        let (size, longer) = (extent / strips, extent % strips);
        Self::of_strips(
            counter,
            [
                (0, longer, size + 1),
                (longer * (size + 1), strips - longer, size),
            ],
        )
    }

    /// The same, but the first and the last strip are pieces of their own, at constant places.
    pub fn strips_with_ends(counter: &Var, most: i64) -> Self {
        let extent = counter.extent().constant();
        let size = even_share(extent, most);
        let between = (div_ceil(extent, size) - 2).max(0);
        let ends = extent - between * size;
        let first = if extent <= most {
            ends
        } else {
            div_ceil(ends, 2)
        };
        Self::of_strips(
            counter,
            [
                (first, between, size),
                (0, 1, first),
                (first + between * size, 1, ends - first),
            ],
        )
    }

    /// Each piece is given as its start, its steps and its copies.
    fn of_strips(counter: &Var, pieces: impl IntoIterator<Item = (i64, i64, i64)>) -> Self {
        let piece = |(start, steps, copies): (i64, i64, i64)| Piece {
            start: start.into(),
            steps: steps.into(),
            copies,
            width: 1,
            is_masked: false,
        };
        let pieces = pieces
            .into_iter()
            .filter(|&(_, steps, copies)| steps * copies > 0)
            .map(piece)
            .collect();
        Self {
            counter: counter.clone(),
            pieces,
            share: None,
        }
    }

    fn steps(&self) -> Index {
        self.pieces
            .first()
            .map(|piece| piece.steps.clone())
            .unwrap_or_default()
    }
}

/// Shares `axes` out as tiles, and gives their number. `work` is that of the whole nest, other axes
/// included.
pub fn share_out(e: &mut Emitter, axes: &mut [Axis], work: i64) -> Index {
    share_out_rows(e, axes, work, &1.into())
}

/// The same where the work at each point of the axes grows with a dynamic `row_len`.
pub fn share_out_rows(e: &mut Emitter, axes: &mut [Axis], work: i64, row_len: &Index) -> Index {
    let cuts = cuts(e, axes, work, row_len);
    take_shares(e, axes, &cuts);
    tiles_of(&cuts)
}

/// The same for the first `shareable` axes, in a kernel that may have more tiles. `build` makes what
/// each of the first tiles does.
pub fn share_among_first_tiles(
    e: &mut Emitter,
    axes: &mut [Axis],
    shareable: usize,
    work: i64,
    build: impl FnOnce(&mut Emitter, &[Axis]),
) -> Index {
    let cuts = cuts(e, &axes[..shareable], work, &1.into());
    let tiles = tiles_of(&cuts);
    let has_share = e.f.within(e.tile.clone(), tiles.clone());
    e.when(has_share, |e| {
        take_shares(e, axes, &cuts);
        build(e, axes);
    });
    tiles
}

/// About how many tiles static `work` is cut into.
pub fn tiles_worth(e: &Emitter, work: i64) -> i64 {
    work.checked_div(e.target.tile_work)
        .unwrap_or(1)
        .clamp(1, MOST_PLAIN_TILES)
}

/// For each of the first axes: its number of shares, and the steps in one.
fn cuts(e: &Emitter, axes: &[Axis], work: i64, row_len: &Index) -> Vec<(Index, Index)> {
    let inside =
        |first: usize| (axes[first..].iter()).fold(row_len.clone(), |all, axis| all * axis.steps());
    let is_static = inside(0).as_constant().is_some();
    let mut tile_work = if is_static {
        (e.target.tile_work.max(work / MOST_PLAIN_TILES)).min(work / LEAST_CUT)
    } else {
        DYNAMIC_TILE_FACTOR * e.target.tile_work
    };
    if e.target.tile_work == 0 || (is_static && work < e.target.tile_work.max(LEAST_CUT)) {
        return Vec::new();
    }

    // Outer axes are cut first. The next is cut too while a single step is still worth several
    // tiles, or may be.
    let (mut cuts, mut step_work) = (Vec::new(), work);
    for (at, axis) in axes.iter().enumerate() {
        step_work /= axis.steps().estimate().max(1);
        let inside = inside(at + 1);
        let may_grow = is_dynamic_size(e, &inside);
        // A dynamic batch may be one, and the kernels around this one then share its rows out.
        let is_batch = !may_grow && is_dynamic_size(e, &axis.steps());
        if is_batch && step_work >= e.target.tile_work / LEAST_CUT {
            tile_work = tile_work.min(step_work / LEAST_CUT);
        }
        let typical = (tile_work / step_work.max(1)).max(1);
        let steps = match axis.steps().as_constant() {
            _ if may_grow => {
                let filling = tile_work.saturating_mul(inside.estimate()) / step_work.max(1);
                Index::from(filling).div_mod(&inside + 1).0 + 1
            }
            // With an even number, half of the threads take the same half of the data in each kernel.
            Some(all) if cuts.is_empty() && all > typical => {
                div_ceil(all, div_ceil(div_ceil(all, typical), 2) * 2).into()
            }
            Some(all) => even_share(all, typical).into(),
            None => typical.into(),
        };
        let count = match axis.steps().as_constant() {
            // The other pieces need a share even when the first has no steps.
            None if axis.pieces.len() > 1 => axis.steps().div_mod(&steps).0 + 1,
            _ => axis.steps().div_ceil(&steps),
        };
        cuts.push((count, steps));
        if !may_grow && step_work < LEAST_CUT * tile_work {
            break;
        }
    }
    cuts
}

/// Whether `size` is dynamic, and known to the host, which counts the tiles.
pub fn is_dynamic_size(e: &Emitter, size: &Index) -> bool {
    size.as_constant().is_none() && !size.any_var(|var| e.f.data(var).is_some())
}

fn tiles_of(cuts: &[(Index, Index)]) -> Index {
    cuts.iter()
        .fold(1.into(), |tiles, (count, _)| tiles * count)
}

fn take_shares(e: &mut Emitter, axes: &mut [Axis], cuts: &[(Index, Index)]) {
    let counts: Vec<_> = cuts.iter().map(|(count, _)| count.clone()).collect();
    for ((axis, (count, steps)), number) in axes.iter_mut().zip(cuts).zip(tile_numbers(e, &counts))
    {
        axis.share = Some(Share {
            number,
            count: count.clone(),
            steps: steps.clone(),
        });
    }
}

/// Runs this tile's share of the tiles of another plan, whose number `build` gives. The kernel has
/// `tiles`.
pub fn share_tiles(e: &mut Emitter, tiles: &Index, build: impl FnOnce(&mut Emitter) -> i64) {
    // That number is known only once the loop's body stands, so its constant is filled in then.
    let (b, own) = (e.b, e.tile.clone());
    let constant = b.constant(b.index().int_attr(0));
    let count = e.as_index(b.scalar(constant));
    let [first, end] = [0, 1].map(|next| ((&own + next) * &count).div_mod(tiles).0);
    e.repeat_between([&first, &end, &count], |e, tile| {
        e.tile = tile;
        let count = b.index().int_attr(build(e));
        e.tile = own.clone();
        let op = constant.producer().expect("it is a constant");
        op.set_attr("value", count);
    });
}

/// This tile's place in a grid of `counts`.
pub fn tile_numbers(e: &mut Emitter, counts: &[Index]) -> Vec<Index> {
    unflatten(&e.tile.clone(), counts)
        .iter()
        .zip(counts)
        .map(|(number, count)| e.as_counter(number, count))
        .collect()
}

/// The smallest share that cuts `total` into as few parts as shares of `most` would.
pub fn even_share(total: i64, most: i64) -> i64 {
    div_ceil(total.max(1), div_ceil(total.max(1), most.max(1)))
}

/// Builds the loops of `axes`, outermost first, and `body` for the unrolled copies in each
/// innermost loop.
pub fn walk(e: &mut Emitter, axes: &[Axis], body: &mut dyn FnMut(&mut Emitter, &[Point])) {
    walk_masked(e, axes, &mut |e, points, _| body(e, points));
}

/// It also gets the [mask](Piece::mask) of the last axis.
type MaskedBody<'a> = &'a mut dyn FnMut(&mut Emitter, &[Point], Option<(Var, Term)>);

pub fn walk_masked(e: &mut Emitter, axes: &[Axis], body: MaskedBody) {
    descend(e, axes, &[Vec::new()], None, body);
}

fn descend(
    e: &mut Emitter,
    axes: &[Axis],
    points: &[Point],
    mask: Option<(Var, Term)>,
    body: MaskedBody,
) {
    let Some((axis, inner)) = axes.split_first() else {
        return body(e, points, mask);
    };
    for (position, piece) in axis.pieces.iter().enumerate() {
        let mut step = |e: &mut Emitter, step: Index| {
            let indices = piece.indices(e, &step);
            let extend = |point: &Point, index: &Index| {
                [&point[..], &[(axis.counter.clone(), index.clone())]].concat()
            };
            let points: Vec<_> = points
                .iter()
                .flat_map(|point| indices.iter().map(|at| extend(point, at)))
                .collect();
            let mask = piece.mask(e, &indices[0], &axis.counter);
            descend(e, inner, &points, mask, body);
        };
        match &axis.share {
            None => e.repeat(&piece.steps, step),
            Some(Share { number, count, .. }) if position > 0 => {
                let is_last = e.f.equal(number, count - 1);
                e.when(is_last, |e| e.repeat(&piece.steps, &mut step));
            }
            Some(Share {
                number,
                count,
                steps,
            }) => {
                let start = number * steps;
                let is_even = count * steps == piece.steps;
                let end = if is_even {
                    &start + steps
                } else {
                    e.f.min(&start + steps, piece.steps.clone())
                };
                e.repeat_between([&start, &end, &piece.steps], step);
            }
        }
    }
}
