//! Loads and stores, as whole vectors where the lanes lie together and lane by lane elsewhere.
//!
//! | the address grows with the lane by | a load is |
//! |---|---|
//! | 1 | A vector |
//! | -1 | A vector, reversed |
//! | 2 to 4 | One long vector, from which a shuffle picks the lanes |
//! | 0, within each of several runs | A broadcast for each run, blended |
//! | Anything else | A scalar for each lane |
//!
//! A guard that differs between lanes becomes a mask. One that all lanes share needs no mask and
//! no branch: where it is false, the load reads the start of its buffer instead, and the value goes
//! unused.

use super::{Emitter, widened};
use crate::cost::SHUFFLED_STRIDE;
use crate::formula::{Access, Buffer, Store, Term};
use tenon_index::{Index, Var};
use tenon_mlir::{Scalar, Type, Value};

/// The bytes of a cache line, on nearly all processors.
pub const CACHE_LINE: i64 = 64;

/// Targets with vectors of these many bytes load and store under a mask: the first for elements of
/// four bytes or more, and the second for all.
const MASKED_VECTOR_BYTES: [i64; 2] = [32, 64];
/// Masked loads that leave a buffer by less than this part of it are too few to be worth a test of
/// each one's place.
const NEAR_SHARE: i64 = 256;

/// The element type of the buffer that holds numbers of type `ty`: itself if every target has it,
/// and else an integer of whole bytes.
pub fn storage_type(ty: Type) -> Type {
    let is_plain = ty.is_index() || (ty.is_float() && ty.bytes() >= 4);
    if is_plain {
        ty
    } else {
        ty.ctx().int(8 * ty.bytes() as u32)
    }
}

/// The number of type `ty` that the low bits of an integer hold, unless `stored` has that type.
///
/// A boolean is true if any bit is set, as in NumPy and C. Every load goes through here, so no
/// caller's tensor needs to be looked at before a call.
pub fn from_storage(stored: Scalar, ty: Type) -> Scalar {
    if stored.ty().element() == ty {
        stored
    } else if ty.is_bool() {
        stored.ne(0)
    } else if ty.is_float() {
        stored.to(stored.b.int(ty.bits().unwrap_or(8))).bitcast(ty)
    } else {
        stored.to(ty)
    }
}

impl Emitter<'_> {
    pub(super) fn load(&mut self, access: &Access, term: Term) -> Value {
        let stored = self.load_stored(access, self.f.lane_in(self.f.needs(term)));
        from_storage(self.b.scalar(stored), self.f.ty(term)).value
    }

    /// What is at a place, in its [`storage_type`].
    pub(super) fn load_stored(&mut self, access: &Access, lane: Option<Var>) -> Value {
        if let Some(after) = access.after {
            self.values(after);
        }
        match lane {
            Some(lane) => self.load_lanes(access, &lane),
            None => self.load_run(access, 1),
        }
    }

    fn load_lanes(&mut self, access: &Access, lane: &Var) -> Value {
        let width = lane.extent().constant();
        let first = access.address.with(lane, &0.into());
        let run = |start: Index| Access {
            address: start,
            ..access.clone()
        };
        let (stride, uniform) = (
            self.f.stride(&access.address, lane),
            !self.f.uses(access.guard, lane),
        );
        let fits = |len: i64| self.f.buffers[access.buffer].len.bounds().0 >= len.into();
        let at_once = |len: i64| access.guard == Term::TRUE || (uniform && fits(len));
        match stride.and_then(|stride| stride.as_constant()) {
            Some(1) if at_once(width) => self.load_run(&run(first), width),
            Some(1) => self.load_masked(access, &first, width, 1),
            Some(-1) if at_once(width) => {
                let loaded = self.load_run(&run(first - (width - 1)), width);
                self.shuffle(loaded, loaded, (0..width).rev())
            }
            Some(stride @ 2..=SHUFFLED_STRIDE) if at_once((width - 1) * stride + 1) => {
                let loaded = self.load_run(&run(first), (width - 1) * stride + 1);
                self.shuffle(loaded, loaded, (0..width).map(|at| at * stride))
            }
            Some(stride @ (-1 | 2..=SHUFFLED_STRIDE)) if self.has_masks(access.buffer) => {
                self.load_masked(access, &first, width, stride)
            }
            None if uniform && let Some(len) = self.f.lanes_in_run(&access.address, lane) => {
                self.load_runs(access, lane, len)
            }
            _ => {
                let mut elements = Vec::new();
                for at in 0..width {
                    let (address, guard) = self.lane_of(access, lane, at);
                    elements.push(self.read(access.buffer, address, guard, 1));
                }
                self.b.apply(
                    "vector.from_elements",
                    &elements,
                    widened(elements[0].ty(), width),
                )
            }
        }
    }

    /// Lanes that come in runs of `len` with one address each, under a guard that all share.
    fn load_runs(&mut self, access: &Access, lane: &Var, len: i64) -> Value {
        let width = lane.extent().constant();
        let mut blended = None;
        for start in (0..width).step_by(len as usize) {
            let (address, guard) = self.lane_of(access, lane, start);
            let element = self.read(access.buffer, address, guard, 1);
            let ty = widened(element.ty(), width);
            let run = self.b.apply("vector.broadcast", &[element], ty);
            let lanes = (0..width).map(|at| {
                if at / len == start / len {
                    width + at
                } else {
                    at
                }
            });
            blended = Some(blended.map_or(run, |earlier| self.shuffle(earlier, run, lanes)));
        }
        blended.expect("there is a lane")
    }

    /// Whether the target loads and stores a buffer's elements under a mask.
    pub fn has_masks(&self, buffer: usize) -> bool {
        let (memory, _) = self.f.memory_of(buffer);
        let is_narrow = self.f.buffers[memory].element.bytes() < 4;
        self.target.vector_bytes >= MASKED_VECTOR_BYTES[usize::from(is_narrow)]
    }

    /// The lanes of an access, of which the first is at `first`, as one run under a mask. What
    /// lies between them is not read.
    fn load_masked(&mut self, access: &Access, first: &Index, width: i64, stride: i64) -> Value {
        let (len, first_place) = if stride < 0 {
            (width, width - 1)
        } else {
            (width * stride, 0)
        };
        let places: Vec<_> = (0..width).map(|lane| first_place + lane * stride).collect();
        let (buffer, (_, parts)) = (self.buffer(access.buffer), self.f.memory_of(access.buffer));
        let start = self.start_of_masked(access.buffer, &(first - first_place), len);
        let mut mask = self.value_with_lanes(access.guard, width);
        if stride != 1 || parts > 1 {
            let lane_at = |at: i64| (0..).zip(&places).find(|&(_, &place)| place == at / parts);
            let lanes = (0..len * parts).map(|at| lane_at(at).map_or(width, |(lane, _)| lane));
            mask = self.shuffle(mask, self.b.int_of(mask.ty(), 0).value, lanes);
        }
        let ty = widened(buffer.ty().element(), len * parts);
        let operands = [buffer, start, mask, self.b.int_of(ty, 0).value];
        let run = self.joined(self.b.apply("vector.maskedload", &operands, ty), parts);
        match stride {
            1 => run,
            _ => self.shuffle(run, run, places),
        }
    }

    /// Where a masked load of `width` lanes from `first` on starts. If no lane is inside the buffer,
    /// none is read, but processors take a hundred cycles and more to find that out at a page that
    /// is not mapped. So a load that may stray far, as those of a concatenation do, then starts
    /// at the buffer's start.
    fn start_of_masked(&mut self, buffer: usize, first: &Index, width: i64) -> Value {
        let (start, len) = (
            self.address(buffer, first),
            self.f.buffers[buffer].len.clone(),
        );
        // The lanes beyond each end, at the first step and at the last.
        let beyond = [first.at_start() * -1, first + width - &len].map(|it| it.estimate());
        if beyond
            .iter()
            .all(|&lanes| lanes < width.max(len.estimate() / NEAR_SHARE))
        {
            return start;
        }
        let touches = self.f.within(first + width, len + width);
        let touches = self.value(touches);
        self.b.scalar(touches).select(self.b.scalar(start), 0).value
    }

    /// `len` neighbours from an address and a guard that have no lanes.
    fn load_run(&mut self, access: &Access, len: i64) -> Value {
        let guard = (access.guard != Term::TRUE).then(|| self.value(access.guard));
        let address = self.address(access.buffer, &access.address);
        self.read(access.buffer, address, guard, len)
    }

    /// Where the guard is false it reads the start of the buffer, which even an empty one has.
    fn read(&mut self, buffer: usize, address: Value, guard: Option<Value>, len: i64) -> Value {
        let ((_, parts), buffer) = (self.f.memory_of(buffer), self.buffer(buffer));
        let address = guard.map_or(address, |guard| {
            self.b.scalar(guard).select(self.b.scalar(address), 0).value
        });
        let name = if len * parts == 1 {
            "memref.load"
        } else {
            "vector.load"
        };
        let ty = widened(buffer.ty().element(), len * parts);
        self.joined(self.b.apply(name, &[buffer, address], ty), parts)
    }

    /// The words of which each has so many `parts` among `elements`.
    fn joined(&self, elements: Value, parts: i64) -> Value {
        if parts == 1 {
            return elements;
        }
        let count = elements.ty().lanes().expect("a word has several parts") / parts as usize;
        let word = self.b.int(self.b.scalar(elements).bits() * parts as u32);
        let words = self
            .b
            .apply("vector.bitcast", &[elements], word.vector(count));
        if count == 1 {
            self.extract(words, 0)
        } else {
            words
        }
    }

    /// An address of `buffer`, in the elements of its memory.
    fn address(&mut self, buffer: usize, address: &Index) -> Value {
        self.index(&(address * self.f.memory_of(buffer).1))
    }

    /// The address and the guard of one lane.
    fn lane_of(&mut self, access: &Access, lane: &Var, at: i64) -> (Value, Option<Value>) {
        let address = if self.f.uses_through_data(&access.address, lane) {
            access.address.clone()
        } else {
            access.address.with(lane, &at.into())
        };
        let address = self.address(access.buffer, &address);
        let guard = (access.guard != Term::TRUE).then(|| self.value(access.guard));
        (
            self.extract(address, at),
            guard.map(|guard| self.extract(guard, at)),
        )
    }

    /// What each of `buffers` holds at `at`, after the stores that have been built so far.
    pub fn reload(&mut self, buffers: &[usize], at: Index) -> Vec<Term> {
        let fence = self.fence();
        self.f.loads_after(buffers, &at, fence)
    }

    /// Builds every value, and then every store.
    pub fn store_all(&mut self, stores: &[Store]) {
        let stores: Vec<_> = stores
            .iter()
            .filter(|store| store.to.guard != Term::FALSE)
            .cloned()
            .collect();
        let roots = self.f.roots(&stores);
        self.reduce_together(&roots);
        for root in roots {
            self.value(root);
        }
        stores.iter().for_each(|store| self.store(store));
    }

    fn store(&mut self, Store { to, value }: &Store) {
        let (b, buffer) = (self.b, self.buffer(to.buffer));
        let lane = self.f.lane_in(&self.f.index_needs(&to.address));
        let width = lane.as_ref().map_or(1, |lane| lane.extent().constant());
        let mut stored = b.scalar(self.value_with_lanes(*value, width));
        if stored.ty().element() != buffer.ty().element() {
            stored = stored
                .bitcast(b.int(stored.bits()))
                .unsigned()
                .to(buffer.ty().element());
        }
        let write = |name, value, address, guard: Option<Value>| {
            let write = || _ = b.effect(name, &[value, buffer, address]);
            guard.map_or_else(write, |guard| b.if_then(guard, write));
        };

        match lane {
            Some(lane)
                if !self
                    .f
                    .stride(&to.address, &lane)
                    .is_some_and(|stride| stride.is(1)) =>
            {
                for at in 0..width {
                    let (address, guard) = self.lane_of(to, &lane, at);
                    write(
                        "memref.store",
                        self.extract(stored.value, at),
                        address,
                        guard,
                    );
                }
            }
            _ => {
                let start = lane
                    .as_ref()
                    .map_or(to.address.clone(), |lane| to.address.with(lane, &0.into()));
                let (start, guard) = (
                    self.index(&start),
                    (to.guard != Term::TRUE).then(|| self.value(to.guard)),
                );
                match guard.filter(|guard| guard.ty().lanes().is_some()) {
                    Some(mask) => {
                        _ = b.effect("vector.maskedstore", &[buffer, start, mask, stored.value])
                    }
                    None => write(
                        if width == 1 {
                            "memref.store"
                        } else {
                            "vector.store"
                        },
                        stored.value,
                        start,
                        guard,
                    ),
                }
            }
        }
    }

    /// Asks for the cache line of an element, which need not exist.
    pub fn prefetch(&mut self, buffer: usize, address: &Index) {
        self.prefetch_with(2, false, buffer, address);
    }

    /// The same into the nearest cache, for a stream that is read soon.
    pub fn prefetch_near(&mut self, buffer: usize, address: &Index) {
        self.prefetch_with(3, false, buffer, address);
    }

    /// The same for a line that is written soon, which other cores must give up.
    pub fn prefetch_to_write(&mut self, buffer: usize, address: &Index) {
        self.prefetch_with(3, true, buffer, address);
    }

    fn prefetch_with(&mut self, locality: i64, writes: bool, buffer: usize, address: &Index) {
        let (b, operands) = (self.b, [self.buffer(buffer), self.address(buffer, address)]);
        let op = b
            .op("memref.prefetch")
            .operands(&operands)
            .attr("localityHint", b.int(32).int_attr(locality));
        op.attr("isWrite", b.bool_attr(writes))
            .attr("isDataCache", b.bool_attr(true))
            .build();
    }

    fn buffer(&mut self, buffer: usize) -> Value {
        let (buffer, _) = self.f.memory_of(buffer);
        let Buffer {
            element,
            len,
            offset,
        } = self.f.buffers[buffer].clone();
        let Some(offset) = offset else {
            return self.bindings[buffer];
        };
        if !self.views.contains_key(&buffer) {
            let operands = [self.scratch, self.index(&offset), self.index(&len)];
            let view = self.at_level(0, |e| {
                e.b.apply("memref.view", &operands, storage_type(element).buffer())
            });
            self.views.insert(buffer, view);
        }
        self.views[&buffer]
    }
}
