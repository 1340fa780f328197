//! The `tensor_core` dialect: what a subgroup of 32 threads does on a target with tensor cores.
//!
//! `docs/extending/backends.md` says what each op means. Only a kernel for such a target has them.

use tenon_ir::MatrixInstruction;
use tenon_mlir::{Affine, AffineMap, Attr, Ctx, Error, FloatKind, Op, Result, Type, TypeKind};
use tenon_plugin::{OpDef, Traits};

pub static OPS: [OpDef; 5] = [
    op("copy", &[]),
    op("commit", &[]),
    op("wait", &["pending"]),
    op("load", &["transposed"]),
    op("multiply", &["element"]),
];

/// `tensor_core.load` gives each of 32 lanes a word from each of four squares of 8 by 8.
pub const LOAD_LANES: i64 = 32;
pub const LOAD_WORDS: usize = 4;
pub const LOAD_SIDE: i64 = 8;

/// None is pure: the threads of a subgroup must meet at each, so it may not be moved under a
/// condition.
const fn op(name: &'static str, attributes: &'static [&'static str]) -> OpDef {
    OpDef::new(name, Traits::NONE, verify)
        .with_attributes(attributes)
        .with_plain_syntax()
}

/// Which of these ops a backend lowers. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TensorCores {
    /// Short for `matrix_loads`, and for [`Self::multiply`] of `f16` among the target's matrix
    /// instructions.
    pub f16: bool,
    /// The same for `bf16`.
    pub bf16: bool,
    /// Whether memory can be copied to workgroup memory while the threads go on.
    pub async_copies: bool,
    /// Whether it has `tensor_core.load`.
    pub matrix_loads: bool,
}

impl TensorCores {
    const ENTRIES: [&str; 4] = [
        "tensor_cores_f16",
        "tensor_cores_bf16",
        "async_copies",
        "matrix_loads",
    ];

    /// The row of `tensor_core.multiply` on `f16` or `bf16`, which is PTX's `mma.m16n8k16`.
    pub fn multiply(element: Type) -> MatrixInstruction {
        let (lane, position) = (|| Affine::Dim(0), || Affine::Dim(1));
        // Each word is in a square of 8 by 8, where four lanes share a line and each has two
        // neighbours. A bit of the position says which square.
        let line = || lane().floor_div(4);
        let in_line = || lane().modulo(4) * 2 + position().modulo(2);
        let square = |bit: i64| position().floor_div(bit).modulo(2) * 8;
        let left = [line() + square(2), in_line() + square(4)];
        let right = [in_line() + square(2), line()];
        let sums = [line() + square(2), in_line()];
        MatrixInstruction::spread(
            &format!("mma.m16n8k16.{element}"),
            [16, 8, 16],
            [element, element, element.ctx().f32()],
            32,
            [left, right, sums].map(|place| AffineMap::new(2, place)),
        )
        .with_op("tensor_core.multiply", &[("element", element.attr())])
    }

    pub(crate) fn entries(self, ctx: Ctx) -> impl Iterator<Item = (&'static str, Attr)> {
        Self::ENTRIES
            .into_iter()
            .zip([self.f16, self.bf16, self.async_copies, self.matrix_loads])
            .filter(|&(_, is_set)| is_set)
            .map(move |(name, _)| (name, ctx.i64_attr(1)))
    }

    pub(crate) fn read(description: Attr) -> Self {
        let [f16, bf16, async_copies, matrix_loads] =
            Self::ENTRIES.map(|name| description.get(name).and_then(Attr::as_int) == Some(1));
        Self {
            f16,
            bf16,
            async_copies,
            matrix_loads: matrix_loads || f16 || bf16,
        }
    }

    /// The rows that `f16` and `bf16` stand for.
    pub(crate) fn implied_instructions(self, ctx: Ctx) -> impl Iterator<Item = MatrixInstruction> {
        [(self.f16, FloatKind::F16), (self.bf16, FloatKind::BF16)]
            .into_iter()
            .filter(|&(is_set, _)| is_set)
            .map(move |(_, kind)| Self::multiply(ctx.float(kind)))
    }
}

fn verify(entry: &OpDef, op: Op) -> Result<()> {
    let ctx = op.ctx();
    let (word, sum, index, halves) = (ctx.int(32), ctx.f32(), ctx.index(), ctx.int(16).buffer());
    let attr = entry.attributes.first().and_then(|name| op.attr(name));
    let (operands, results, has_attribute) = match entry.name {
        "copy" => (vec![halves, index, halves, index, ctx.bool()], vec![], true),
        "wait" => (
            vec![],
            vec![],
            attr.and_then(Attr::as_int)
                .is_some_and(|pending| (0..8).contains(&pending)),
        ),
        "load" => (
            vec![halves, index],
            vec![word; 4],
            attr.and_then(Attr::as_bool).is_some(),
        ),
        "multiply" => {
            let elements = [FloatKind::F16, FloatKind::BF16].map(|kind| ctx.float(kind));
            let is_half = attr
                .and_then(Attr::as_type)
                .is_some_and(|ty| elements.contains(&ty));
            (
                [vec![word; 6], vec![sum; 4]].concat(),
                vec![sum; 4],
                is_half,
            )
        }
        _ => (vec![], vec![], true),
    };
    let plain = |ty: Type| {
        if ty.kind() == TypeKind::MemRef {
            ty.element().buffer()
        } else {
            ty
        }
    };
    if !op
        .operands()
        .into_iter()
        .map(|value| plain(value.ty()))
        .eq(operands.iter().copied())
        || op.result_types() != results
        || !op.regions().is_empty()
    {
        return Err(Error::invalid(
            op,
            format!(
                "'{}' has the type {}",
                op.name(),
                ctx.function(&operands, &results)
            ),
        ));
    }
    if !has_attribute {
        return Err(Error::invalid(
            op,
            format!(
                "'{}' needs a valid attribute '{}'",
                op.name(),
                entry.attributes[0]
            ),
        ));
    }
    Ok(())
}
