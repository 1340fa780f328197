//! The loops of reductions: in order, for many at once; or along the lanes, for one.

use super::cost;
use super::loops::{Piece, Point};
use crate::emit::{CACHE_LINE, Emitter, SumLoop};
use crate::formula::{Access, Combination, Node, Reduction, Rewrite, Term};
use std::rc::Rc;
use tenon_index::{Index, Var};
use tenon_mlir::Value;

/// Inner loops are unrolled, whole or in part, up to this many operations.
const UNROLLED: i64 = 96;
/// About what memory delivers during its latency.
const PREFETCH_BYTES: i64 = 1536;

/// Builds reductions that are copies of one another, and gives the results of each.
pub fn reductions(e: &mut Emitter, terms: &[Term]) -> Vec<Vec<Value>> {
    let read = |&term: &Term| match e.f.node(term) {
        Node::Reduce(reduction) => reduction.clone(),
        _ => unreachable!("only reductions are given"),
    };
    let (copies, width): (Vec<_>, _) = (terms.iter().map(read).collect(), e.f.width(terms[0]));
    if let ([only], 1) = (&copies[..], width)
        && let Some(results) = along_lanes(e, only)
    {
        return vec![results];
    }
    let results = in_order(e, &copies, width, &mut |_, _| {});
    results
        .into_iter()
        .map(|parts| {
            parts
                .into_iter()
                .map(|part| e.value_with_lanes(part, width))
                .collect()
        })
        .collect()
}

/// Takes the steps of each copy in order, in one nest of loops. `each_step` may add to the
/// innermost loop, and gets the counters at the start of each of its steps.
pub fn in_order(
    e: &mut Emitter,
    copies: &[Rc<Reduction>],
    width: i64,
    each_step: &mut dyn FnMut(&mut Emitter, &Bindings),
) -> Vec<Vec<Term>> {
    let next: Vec<Vec<_>> = copies.iter().map(|copy| fused_steps(e, copy)).collect();
    let mut inits = Vec::new();
    for &init in copies.iter().flat_map(|copy| &copy.inits) {
        let value = e.value_with_lanes(init, width);
        inits.push(e.term_for(value));
    }
    let (counters, parts) = (&copies[0].counters, copies[0].inits.len());
    let step_size = if e.target.vector_bytes > 0 {
        cost::size(&e.f, &next.concat()).max(1)
    } else {
        UNROLLED
    };
    let unrolled = unrolling(counters, UNROLLED / step_size);
    let is_sum: Vec<_> = copies
        .iter()
        .flat_map(|copy| e.f.sums(&copy.accumulators, &copy.next))
        .collect();
    let nest = Loops::new(counters, &unrolled, 1);
    let results = nest.build(e, Vec::new(), inits, &is_sum, &mut |e, point, carried| {
        each_step(e, point);
        let mut stepped = Vec::new();
        for ((copy, next), carried) in copies.iter().zip(&next).zip(carried.chunks(parts)) {
            for term in Rewrite::of(point)
                .replacing(&copy.accumulators, carried)
                .terms(&mut e.f, next)
            {
                e.value(term);
                stepped.push(term);
            }
        }
        stepped
    });
    results.chunks(parts).map(<[Term]>::to_vec).collect()
}

/// At most how many terms [`in_order`] adds to a sum over these counters, as [`SumLoop`] counts
/// them.
pub fn terms_in_order(counters: &[Var]) -> i64 {
    Loops::new(counters, &vec![1; counters.len()], 1).terms()
}

/// The copies of each counter's loop: the inner ones whole while `room` lasts, or else a few of the
/// innermost.
fn unrolling(counters: &[Var], mut room: i64) -> Vec<i64> {
    let mut copies = vec![1; counters.len()];
    for (at, counter) in counters.iter().enumerate().rev() {
        match counter.extent().as_constant() {
            Some(extent @ 1..=16) if extent <= room => (copies[at], room) = (extent, room / extent),
            _ => {
                let divides = |&few: &i64| {
                    at + 1 == counters.len() && few <= room && counter.extent().is_multiple_of(few)
                };
                copies[at] = [4, 2].into_iter().find(divides).unwrap_or(1);
                break;
            }
        }
    }
    copies
}

type Bindings = [(Var, Index)];
type Step<'a> = &'a mut dyn FnMut(&mut Emitter, &Bindings, Vec<Term>) -> Vec<Term>;

/// The loops of a reduction, from one of them inwards.
enum Loops {
    /// The innermost body, which adds so many terms to each sum.
    Body { terms: i64 },
    /// A loop each of whose steps takes `copies` values of its counter.
    Loop {
        counter: Var,
        copies: i64,
        sums: SumLoop,
        inner: Box<Loops>,
    },
}

impl Loops {
    /// Each counter is unrolled into its number of `copies`, which divides its extent.
    fn new(counters: &[Var], copies: &[i64], terms: i64) -> Self {
        counters
            .iter()
            .zip(copies)
            .rev()
            .fold(Self::Body { terms }, |inner, (counter, &copies)| {
                let sums = SumLoop {
                    steps: counter.extent().div_mod(copies).0,
                    terms_per_step: copies * inner.terms(),
                };
                Self::Loop {
                    counter: counter.clone(),
                    copies,
                    sums,
                    inner: inner.into(),
                }
            })
    }

    fn terms(&self) -> i64 {
        match self {
            Self::Body { terms } => *terms,
            Self::Loop { sums, .. } => sums.terms(),
        }
    }

    /// `point` has the counters of the loops around these.
    fn build(
        &self,
        e: &mut Emitter,
        point: Point,
        carried: Vec<Term>,
        is_sum: &[bool],
        step: Step,
    ) -> Vec<Term> {
        let Self::Loop {
            counter,
            copies,
            sums,
            inner,
        } = self
        else {
            return step(e, &point, carried);
        };
        sums.build(e, &carried, is_sum, |e, at, carried| {
            (0..*copies).fold(carried.to_vec(), |carried, copy| {
                let point = [&point[..], &[(counter.clone(), &at * *copies + copy)]].concat();
                inner.build(e, point, carried, is_sum, step)
            })
        })
    }
}

/// The next accumulators, with each product fused into its sum where the target can do that.
fn fused_steps(e: &mut Emitter, reduction: &Reduction) -> Vec<Term> {
    if e.target.fused_multiply_add == 0 {
        return reduction.next.clone();
    }
    reduction
        .next
        .iter()
        .map(|&next| e.f.fuse_product(&reduction.accumulators, next))
        .collect()
}

/// Runs one counter along the lanes of a few vectors of partial results, and combines those at the
/// end.
fn along_lanes(e: &mut Emitter, reduction: &Reduction) -> Option<Vec<Value>> {
    let combinations = e.f.combinations(reduction)?;
    let width = cost::lanes(e, &reduction.next);
    let (chosen, _) = cost::reduction_counter(e, &reduction.next, &reduction.counters, width)?;
    let mut outer = reduction.counters.clone();
    let counter = outer.remove(chosen);
    let contributions: Vec<_> = combinations.iter().map(|own| own.contribution).collect();
    if e.f
        .outside_loops(&contributions)
        .iter()
        .any(|&term| e.f.node(term).is_loop() && e.f.uses(term, &counter))
    {
        return None;
    }

    let room = (UNROLLED / 2 / cost::size(&e.f, &reduction.next).max(1))
        .min(counter.extent().estimate() / (2 * width));
    let most = room.clamp(1, e.target.accumulators.max(1));
    let pieces = Piece::cover(&counter.extent(), width, 1 << most.ilog2());
    // Each piece has its own partial results, as wide as it is.
    let mut partials = Vec::new();
    for piece in &pieces {
        for combination in (0..piece.copies).flat_map(|_| &combinations) {
            let identity = e.f.constant(combination.identity);
            let value = e.value_with_lanes(identity, piece.width);
            partials.push(e.term_for(value));
        }
    }

    let next = fused_steps(e, reduction);
    let streamed = streamed_loads(e, &next, &counter);
    let is_sum =
        e.f.sums(&reduction.accumulators, &next)
            .repeat(partials.len() / next.len());
    let piece_loop = |piece: &Piece| SumLoop {
        steps: piece.steps.clone(),
        terms_per_step: 1,
    };
    let terms = pieces
        .iter()
        .map(|piece| piece_loop(piece).terms())
        .max()
        .unwrap_or(1);
    let nest = Loops::new(&outer, &vec![1; outer.len()], terms);
    let partials = nest.build(
        e,
        Vec::new(),
        partials,
        &is_sum,
        &mut |e, point, carried| {
            let (mut stepped, mut carried) = (Vec::new(), &carried[..]);
            for piece in &pieces {
                let own = carried
                    .split_off(..piece.copies as usize * next.len())
                    .expect("each piece has its partials");
                stepped.extend(piece_loop(piece).build(e, own, &is_sum, |e, at, own| {
                    let indices = piece.indices(e, &at);
                    prefetch_ahead(e, &streamed, point, &counter, &indices);
                    let copies = indices.into_iter().zip(own.chunks(next.len()));
                    let step = |(index, own): (Index, &[Term])| {
                        let point = [point, &[(counter.clone(), index)]].concat();
                        Rewrite::of(&point)
                            .replacing(&reduction.accumulators, own)
                            .terms(&mut e.f, &next)
                    };
                    copies.flat_map(step).collect()
                }));
            }
            stepped
        },
    );

    let finish = |(part, (combination, &init)): (usize, (&Combination, &Term))| {
        let own: Vec<_> = partials
            .iter()
            .skip(part)
            .step_by(next.len())
            .map(|&term| e.value(term))
            .collect();
        let init = e.value(init);
        combine_all(e, combination.name, init, own)
    };
    Some(
        combinations
            .iter()
            .zip(&reduction.inits)
            .enumerate()
            .map(finish)
            .collect(),
    )
}

/// The loads that run along `counter` through a buffer too large for any cache.
fn streamed_loads(e: &Emitter, roots: &[Term], counter: &Var) -> Vec<Access> {
    let streamed = |term| {
        let Node::Load(access) = e.f.node(term) else {
            return None;
        };
        let bytes = e.f.buffers[access.buffer]
            .len
            .estimate()
            .saturating_mul(e.f.ty(term).bytes() as i64);
        let runs =
            e.f.stride(&access.address, counter)
                .is_some_and(|stride| stride.is(1));
        (runs && bytes >= 64 * e.target.far_cache_bytes).then(|| access.clone())
    };
    e.f.outside_loops(roots)
        .into_iter()
        .filter_map(streamed)
        .collect()
}

/// Asks for what the copies at `indices` will load a little later: a processor runs further ahead
/// on several streams than on one.
fn prefetch_ahead(
    e: &mut Emitter,
    loads: &[Access],
    point: &[(Var, Index)],
    counter: &Var,
    indices: &[Index],
) {
    for (load, index) in loads
        .iter()
        .flat_map(|load| indices.iter().map(move |index| (load, index)))
    {
        let (bytes, lane) = (
            e.f.buffers[load.buffer].element.bytes() as i64,
            e.f.lane_in(&e.f.index_needs(index)),
        );
        if let Some(lane) =
            lane.filter(|_| ((index - &indices[0]) * bytes).is_multiple_of(CACHE_LINE))
        {
            let ahead = index.with(&lane, &0.into()) + PREFETCH_BYTES / bytes;
            let address = Rewrite::of(&[point, &[(counter.clone(), ahead)]].concat())
                .index(&mut e.f, &load.address);
            e.prefetch(load.buffer, &address);
        }
    }
}

/// Combines `init` with every lane of `partials`, as a tree.
fn combine_all(e: &Emitter, name: &str, init: Value, mut partials: Vec<Value>) -> Value {
    let combine = |a: Value, b: Value| e.b.apply(name, &[a, b], a.ty());
    let lanes = |value: &Value| value.ty().lanes().unwrap_or(1) as i64;
    loop {
        // The widest come first, and of those the ones that have been through the fewest
        // operations.
        partials.sort_by_key(|partial| -lanes(partial));
        let first = partials.remove(0);
        let width = lanes(&first);
        if partials
            .first()
            .is_some_and(|second| second.ty() == first.ty())
        {
            let second = partials.remove(0);
            partials.push(combine(first, second));
        } else if first.ty().lanes().is_none() {
            return combine(init, first);
        } else if width % 2 == 0 && width > 2 {
            partials
                .extend([0..width / 2, width / 2..width].map(|half| e.shuffle(first, first, half)));
        } else {
            partials.extend((0..width).map(|lane| e.extract(first, lane)));
        }
    }
}
