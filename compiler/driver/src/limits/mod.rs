//! The limits on a program, which `docs/using/limits.md` states. Each is checked before anything
//! that it protects runs: the text before the parser, the structure before the verifier, and the
//! calls before any pass inlines them.

pub(crate) mod calls;
pub(crate) mod structure;
pub(crate) mod text;

/// Of brackets, attributes, types and locations. A traceback of Python's 1000 frames takes half of
/// it.
const DEEPEST_NESTING: usize = 4096;
/// Counting the module's and the function's.
const DEEPEST_REGION: usize = 256;
/// Of one attribute, type or location, written out. A few aliases that each name the last twice
/// would never be printed.
const MOST_PARTS: u64 = 1 << 22;
/// NumPy's limit.
const HIGHEST_RANK: usize = 64;

/// The size of an attribute, a type or a location as a tree.
#[derive(Clone, Copy, Default)]
struct Extent {
    depth: usize,
    parts: u64,
}

impl Extent {
    /// Adds a tree that stands `depth` levels down.
    fn include(&mut self, inner: Self, depth: usize) {
        self.depth = self.depth.max(depth + inner.depth);
        self.parts = self.parts.saturating_add(inner.parts);
    }
}

fn too_deep() -> String {
    format!("this is nested deeper than the limit of {DEEPEST_NESTING} levels")
}

fn too_many_parts() -> String {
    format!("with its aliases written out, this has more than the limit of {MOST_PARTS} parts")
}

fn too_high(rank: usize) -> String {
    format!("a rank of {rank} is over the limit of {HIGHEST_RANK}")
}
