//! Kernels, each of which is a module around one function.

use tenon_mlir::{Affine, AffineMap, Attr, Op};

/// A kernel: a `builtin.module` inside the program's module, with a function of the same name.
///
/// Before it is lowered, the function takes tensors and then `index` scalars, and returns tensors.
/// Afterwards it takes a flat buffer for each binding, a buffer of scratch bytes, the scalars and
/// the number of a tile.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(pub Op);

/// How a lowered kernel is run. The symbols of each expression are the kernel's scalars.
#[derive(Clone, Debug)]
pub struct Launch {
    pub grid: [Affine; 3],
    pub scratch_bytes: Affine,
}

const LAUNCH: &str = "tenon.launch";
const COST: &str = "tenon.cost";

impl Kernel {
    /// The attribute of a kernel's function that says how many of its first results are its first
    /// arguments, updated in place. Those are bound once, and the other results are bound after the
    /// arguments.
    pub const UPDATES: &str = "tenon.updates";
    /// The attribute of a cloned op whose result is kept for a row at a time: the number of
    /// dimensions that pick a row.
    pub const KEPT: &str = "tenon.kept";
    /// The attribute of an `scf.while` in a lowered kernel that is a loop of the program's own, and
    /// so may never end.
    pub const UNBOUNDED: &str = "tenon.unbounded";

    /// The kernels of a program, in order; or the kernel that `module` is.
    pub fn all(module: Op) -> Vec<Self> {
        let all = std::iter::once(module).chain(module.body(0).ops());
        all.filter(|op| op.is("builtin.module") && op.parent().is_some() && op.symbol().is_some())
            .map(Self)
            .collect()
    }

    /// The name of the module and of its function.
    pub fn name(self) -> &'static str {
        self.0.symbol().expect("a kernel has a name")
    }

    /// Its `func.func`, until a backend has replaced that.
    pub fn function(self) -> Option<Op> {
        self.0
            .body(0)
            .ops()
            .into_iter()
            .find(|op| op.is("func.func") && op.symbol() == Some(self.name()))
    }

    /// Its [`Self::UPDATES`].
    pub fn updates(self) -> usize {
        self.function()
            .and_then(|function| function.attr(Self::UPDATES)?.as_int())
            .unwrap_or(0) as usize
    }

    /// The arithmetic operations and the bytes of one dispatch, for profiles. Each is zero where it
    /// is not known.
    pub fn cost(self) -> (u64, u64) {
        match self.0.attr(COST).and_then(Attr::as_ints).as_deref() {
            Some(&[operations, bytes]) => (operations as u64, bytes as u64),
            _ => (0, 0),
        }
    }

    /// Records what [`Self::cost`] gives.
    pub fn set_cost(self, operations: i64, bytes: i64) {
        self.0
            .set_attr(COST, self.0.ctx().i64s_attr(&[operations, bytes]));
    }

    /// How it is run, once it has been lowered.
    pub fn launch(self) -> Option<Launch> {
        let [x, y, z, scratch_bytes] = self
            .0
            .attr(LAUNCH)
            .and_then(Attr::as_map)?
            .results
            .try_into()
            .ok()?;
        Some(Launch {
            grid: [x, y, z],
            scratch_bytes,
        })
    }

    /// Records how it is run, in terms of so many `scalars`.
    pub fn set_launch(
        self,
        scalars: usize,
        Launch {
            grid,
            scratch_bytes,
        }: Launch,
    ) {
        let results = grid.into_iter().chain([scratch_bytes]).collect();
        self.0.set_attr(
            LAUNCH,
            AffineMap {
                dims: 0,
                symbols: scalars,
                results,
            }
            .attr(self.0.ctx()),
        );
    }
}
