//! The `tensor_core` dialect: what a subgroup of 32 threads does on a target with tensor cores.
//!
//! `docs/extending/backends.md` says what each op means. Only a kernel for such a target has them.

use tenon_mlir::{Attr, Ctx, Error, FloatKind, Op, Result, Type, TypeKind};
use tenon_plugin::{OpDef, Traits};

pub static OPS: [OpDef; 5] = [
    op("copy", &[]),
    op("commit", &[]),
    op("wait", &["pending"]),
    op("load", &["transposed"]),
    op("multiply", &["element"]),
];

/// None is pure: the threads of a subgroup must meet at each, so it may not be moved under a
/// condition.
const fn op(name: &'static str, attributes: &'static [&'static str]) -> OpDef {
    OpDef::new(name, Traits::NONE, verify)
        .with_attributes(attributes)
        .with_plain_syntax()
}

/// What a target's tensor cores can do. The default is to have none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TensorCores {
    pub f16: bool,
    pub bf16: bool,
    /// Whether memory can be copied to workgroup memory while the threads go on.
    pub async_copies: bool,
}

impl TensorCores {
    const ENTRIES: [&str; 3] = ["tensor_cores_f16", "tensor_cores_bf16", "async_copies"];

    pub(crate) fn entries(self, ctx: Ctx) -> impl Iterator<Item = (&'static str, Attr)> {
        let own = Self::ENTRIES
            .into_iter()
            .zip([self.f16, self.bf16, self.async_copies]);
        own.filter(|entry| entry.1)
            .map(move |(name, _)| (name, ctx.i64_attr(1)))
    }

    pub(crate) fn read(description: Attr) -> Self {
        let [f16, bf16, async_copies] =
            Self::ENTRIES.map(|name| description.get(name).and_then(Attr::as_int) == Some(1));
        Self {
            f16,
            bf16,
            async_copies,
        }
    }

    pub(crate) fn take(self, ty: Type) -> bool {
        self.f16 && ty == ty.ctx().float(FloatKind::F16)
            || self.bf16 && ty == ty.ctx().float(FloatKind::BF16)
    }
}

fn verify(entry: &OpDef, op: Op) -> Result<()> {
    let ctx = op.ctx();
    let (word, sum, index, halves) = (ctx.int(32), ctx.f32(), ctx.index(), ctx.int(16).buffer());
    let attr = entry.attributes.first().and_then(|name| op.attr(name));
    let any = TensorCores {
        f16: true,
        bf16: true,
        ..TensorCores::default()
    };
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
            let is_half = attr.and_then(Attr::as_type).is_some_and(|ty| any.take(ty));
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
