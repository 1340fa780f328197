//! What a backend says about its target. It is stored in the IR, so passes need no plugin to read
//! it.

use tenon_mlir::{Attr, Ctx, Op};

macro_rules! target {
    ($($(#[$doc:meta])* $field:ident = $default:expr,)*) => {
        /// The figures that layouts, fusion and tiling depend on. The default is a machine with no
        /// vectors, for which kernels become loops over scalars.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct Target {
            $($(#[$doc])* pub $field: i64,)*
        }

        impl Default for Target {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl Target {
            /// The description that a dictionary holds. What it leaves out has the default.
            pub fn read(dictionary: Attr) -> Self {
                let get = |name| dictionary.get(name).and_then(Attr::as_int).filter(|&value| value >= 0);
                Self { $($field: get(stringify!($field)).unwrap_or($default),)* }
            }

            /// The entries of its dictionary, to which a backend may add its own.
            pub fn entries(&self, ctx: Ctx) -> Vec<(&'static str, Attr)> {
                vec![$((stringify!($field), ctx.i64_attr(self.$field)),)*]
            }
        }
    };
}

target! {
    /// The width of a vector register, or 0 for scalar code.
    vector_bytes = 0,
    /// How many independent accumulators keep the arithmetic units busy: their number times their
    /// latency.
    accumulators = 1,
    /// The width of a contraction's register tile, in vectors. Constant weights are packed in
    /// panels this wide.
    panel_vectors = 0,
    /// The most rows that a register tile has.
    tile_rows = 1,
    /// 1 where a multiplication and an addition are one instruction.
    fused_multiply_add = 0,
    /// 1 where conversions between `f16` and `f32` are instructions.
    native_f16 = 0,
    /// 1 where a maximum of floats that minds NaNs and zeros takes several instructions, and one of
    /// 32-bit integers takes one.
    slow_extremes = 0,
    /// The width of a vector that one instruction multiplies by whole powers of two, or 0.
    scaled_bytes = 0,
    /// 1 adds to its [matrix instructions](crate::MatrixInstruction) the most common one: the dot
    /// product of two pairs of `i16`, in its portable expansion.
    paired_products = 0,
    /// The part of the cache nearest to a core that a strip of one operand may take.
    near_cache_bytes = 0,
    /// The part of a core's own large cache that a block of the other operand may take.
    far_cache_bytes = 0,
    /// The number of simple operations that is worth a tile of its own, or 0 for one tile a kernel.
    tile_work = 0,
    /// A kernel with more elements than this must be shared out, or the device would stand idle. At
    /// 0 it follows from `tile_work`.
    parallel_elements = 0,
    /// 1 where the backend's schedules share out a long reduction, so that it need not become two
    /// kernels.
    splits_reductions = 0,
    /// 1 where a contraction reads each element once for a whole tile, so that a padded operand
    /// need not be stored.
    stages_operands = 0,
    /// 1 where a row that several loops of a kernel need is held in registers, and not in scratch
    /// memory.
    rows_in_registers = 0,
    /// The fewest queries for which attention becomes one kernel, or 0 to leave it as its products
    /// and its softmax.
    attention_queries = 0,
    /// The operations on scalars that take as long as starting a kernel, or 0 if a loop is never to
    /// become one kernel.
    launch_work = 0,
}

/// What fusion may do on a target.
#[derive(Clone, Copy, Debug)]
pub struct FusionPolicy {
    /// The bytes of the longest row that a kernel computes once for several of its loops, or `None`
    /// for any length.
    pub longest_kept_row_bytes: Option<i64>,
    /// Whether a contraction pads its operand as it reads it.
    pub fuses_padding: bool,
    /// The most elements of a kernel that one tile takes alone. A reduction to a single number can
    /// only join such a kernel, since every tile would repeat it.
    pub most_unshared_elements: i64,
}

/// A kernel that is worth fewer tiles gains less from threads than it loses by a second launch.
const UNSHARED_TILES: i64 = 16;

impl Target {
    /// The name of the module attribute that holds the description.
    pub const ATTR: &str = "tenon.target";
    /// The attribute of a `math.exp2` whose operand is whole, and which is the second factor of one
    /// product. A backend with `scaled_bytes` makes the two one instruction, which rounds once.
    pub const WHOLE_POWER: &str = "tenon.whole_power";

    /// The description on `op` or on the nearest op around it.
    pub fn around(op: Op) -> Self {
        let nearest = |name| op.ancestors().find_map(|op| op.attr(name));
        let mut target = nearest(Self::ATTR).map(Self::read).unwrap_or_default();
        if let Some(work) = nearest(Self::TILE_WORK).and_then(Attr::as_int) {
            target.tile_work = work;
        }
        target
    }

    /// The attribute by which a kernel has a [`Self::tile_work`] of its own.
    pub const TILE_WORK: &str = "tenon.tile_work";

    /// Its dictionary, for [`Self::ATTR`].
    pub fn attr(&self, ctx: Ctx) -> Attr {
        ctx.dictionary_attr(&self.entries(ctx))
    }

    /// What its figures mean for fusion.
    pub fn fusion_policy(&self) -> FusionPolicy {
        FusionPolicy {
            // A row in scratch memory must stay in the cache. One that does not fit a GPU's
            // registers is computed again.
            longest_kept_row_bytes: (self.rows_in_registers == 0).then_some(self.far_cache_bytes),
            fuses_padding: self.stages_operands > 0,
            most_unshared_elements: match self.parallel_elements {
                0 => self.tile_work.saturating_mul(UNSHARED_TILES),
                stated => stated,
            },
        }
    }

    /// Whether a kernel may have [stages](crate::Kernel::STAGE), between which a block of rows
    /// waits in a core's own cache.
    pub fn has_stages(&self) -> bool {
        self.vector_bytes > 0 && self.far_cache_bytes > 0 && self.rows_in_registers == 0
    }

    /// The lanes of a vector whose elements take `bytes` each.
    pub fn lanes(&self, bytes: usize) -> i64 {
        (self.vector_bytes / bytes as i64).max(1)
    }
}
