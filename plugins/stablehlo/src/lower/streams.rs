//! What tells one use of `stablehlo.rng` from another, so that each gives new numbers.
//!
//! The op has no operand for its state, and nothing in a module changes between calls. So the
//! runtime numbers the calls that draw, loops count their trips, and each op has a number of its
//! own.

use std::cell::{Cell, OnceCell, RefCell};
use tenon_ir::External;
use tenon_mlir::{Block, Builder, Op, Value};

/// The streams of one public function.
pub struct Streams {
    entry: Block,
    /// Whether the module has any `rng`.
    has_rng: bool,
    count: Cell<i64>,
    call_number: OnceCell<Value>,
    /// The trip of each loop around the insertion point, outermost first.
    trips: RefCell<Vec<Value>>,
}

impl Streams {
    pub fn new(entry: Block, has_rng: bool) -> Self {
        Self {
            entry,
            has_rng,
            count: Cell::new(0),
            call_number: OnceCell::new(),
            trips: RefCell::default(),
        }
    }

    /// A number that no other op of the function gets.
    pub fn next(&self) -> i64 {
        self.count.replace(self.count.get() + 1)
    }

    /// A `tensor<i64>` that differs from call to call. It is fetched once, at the start of the
    /// function.
    pub fn call_number(&self, b: &Builder) -> Value {
        *self.call_number.get_or_init(|| {
            let routine = External {
                name: "next_number",
                parameters: Vec::new(),
                arguments: Vec::new(),
            };
            routine.build(
                &Builder::at_start(self.entry, b.loc()),
                &[(b.int(64), Vec::new())],
            )[0]
        })
    }

    /// Whether a loop may draw random numbers, itself or through a call.
    pub fn may_draw(&self, op: Op) -> bool {
        let may_draw = |inner: &Op| {
            matches!(
                inner.name(),
                "stablehlo.rng" | "func.call" | "stablehlo.composite"
            )
        };
        self.has_rng && op.nested().iter().any(may_draw)
    }

    /// Runs `translate` for the inside of a loop, with the scalar that counts its trips if it has
    /// one.
    pub fn in_trip<T>(&self, trip: Option<Value>, translate: impl FnOnce() -> T) -> T {
        let depth = self.trips.borrow().len();
        self.trips.borrow_mut().extend(trip);
        let result = translate();
        self.trips.borrow_mut().truncate(depth);
        result
    }

    pub fn trips(&self) -> Vec<Value> {
        self.trips.borrow().clone()
    }
}
