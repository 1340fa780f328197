//! The type flags: demoting i64 and f64, and promoting bf16, in ops, constants and signatures.

mod calls;
mod magnitude;
mod ranges;
mod wide;

use crate::prepare::signature::{Side, defined_by};
use calls::Functions;
use tenon_mlir::{
    Attr, Builder, Dense, FloatKind, Op, Pass, PassOption, PassOptions, Set, Type, TypeKind, Value,
};
use tenon_plugin::{Flag, Options};

const DEMOTE_I64: Flag = Flag::bool(
    "iree-input-demote-i64-to-i32",
    true,
    "Compute 64-bit integers in 32 bits, except where their width shows. Left out, only those that are proved to fit",
);
const DEMOTE_F64: Flag = Flag::bool("iree-input-demote-f64-to-f32", false, "Compute f64 in f32");
const PROMOTE_BF16: Flag = Flag::bool(
    "iree-input-promote-bf16-to-f32",
    false,
    "Compute bf16 in f32",
);

pub const FLAGS: [Flag; 3] = [DEMOTE_I64, DEMOTE_F64, PROMOTE_BF16];

/// The pass and the pipelines have an option for each flag, under the flag's name.
pub const OPTIONS: &[PassOption] = &[
    PassOption {
        default: PROVED,
        ..option(DEMOTE_I64)
    },
    option(DEMOTE_F64),
    option(PROMOTE_BF16),
];

/// The value of the option for 64-bit integers that stands for leaving its flag out.
const PROVED: &str = "proved";

const fn option(flag: Flag) -> PassOption {
    PassOption {
        name: flag.name,
        help: flag.help,
        default: flag.default,
    }
}

pub const PASS: Pass = Pass::new(
    "tenon-stablehlo-change-widths",
    "Demote i64 and f64, and promote bf16",
    |module, options| {
        Widths::of_pass(options).change(module);
        Ok(())
    },
)
.with_options(OPTIONS);

const ASYNC_START: &str = "stablehlo.async_start";

/// Which 64-bit integers are computed in 32 bits.
#[derive(Clone, Copy, PartialEq)]
enum Narrowing {
    Never,
    /// Those that fit whatever the arguments are. No signature changes.
    Proved,
    /// Those that are likely to fit, in signatures too.
    Likely,
}

/// Which types change.
#[derive(Clone, Copy)]
pub struct Widths {
    narrowing: Narrowing,
    demote_f64: bool,
    promote_bf16: bool,
}

impl Widths {
    pub fn of_session(options: &Options) -> Self {
        Self::new(
            options.given(DEMOTE_I64.name),
            FLAGS.map(|flag| options.flag(flag.name)),
        )
    }

    pub fn of_pass(options: &PassOptions) -> Self {
        Self::new(
            options.get(DEMOTE_I64.name) != PROVED,
            FLAGS.map(|flag| options.flag(flag.name)),
        )
    }

    fn new(is_i64_given: bool, [demote_i64, demote_f64, promote_bf16]: [bool; 3]) -> Self {
        let narrowing = match (is_i64_given, demote_i64) {
            (false, _) => Narrowing::Proved,
            (true, true) => Narrowing::Likely,
            (true, false) => Narrowing::Never,
        };
        Self {
            narrowing,
            demote_f64,
            promote_bf16,
        }
    }

    /// The pass with these options, as a pipeline names it.
    pub fn pass(self) -> String {
        let demote_i64 = match self.narrowing {
            Narrowing::Never => "false",
            Narrowing::Proved => PROVED,
            Narrowing::Likely => "true",
        };
        let values = [
            demote_i64.into(),
            self.demote_f64.to_string(),
            self.promote_bf16.to_string(),
        ];
        let options: Vec<_> = OPTIONS
            .iter()
            .zip(values)
            .map(|(option, value)| format!("{}={value}", option.name))
            .collect();
        format!("{}{{{}}}", PASS.name, options.join(" "))
    }

    fn change(self, module: Op) {
        // A future names the types of the op that it waits for, so that op stays as it is.
        let mut ops = module.nested();
        ops.retain(|op| !op.ancestors().skip(1).any(|outer| outer.is(ASYNC_START)));
        let changes = |op: &Op| {
            defined_by(*op)
                .into_iter()
                .any(|value| self.changed(value.ty()) != value.ty())
        };
        if !ops.iter().any(changes) {
            return;
        }
        let functions = &Functions::of(module);
        let wide = match self.narrowing {
            Narrowing::Never => Set::default(),
            narrowing => wide::values(module, functions, narrowing),
        };
        let ty_of = |value: Value| {
            if wide.contains(&value) {
                value.ty()
            } else {
                self.changed(value.ty())
            }
        };
        // An op that sees the bits of its operands keeps its types, behind conversions.
        let kept = ops.iter().filter(|&&op| depends_on_format(op, functions));
        let kept: Vec<(Op, Vec<Type>)> = kept
            .map(|&op| (op, op.operands().into_iter().map(Value::ty).collect()))
            .collect();
        for &op in ops.iter().filter(|op| !op.is(ASYNC_START)) {
            for value in defined_by(op) {
                match ty_of(value) {
                    ty if ty == value.ty() => {}
                    ty if depends_on_format(op, functions) => convert_uses(value, ty),
                    ty => {
                        value.set_type(ty);
                        change_constant(op, ty);
                    }
                }
            }
        }
        for (op, types) in kept {
            for (position, ty) in types
                .into_iter()
                .enumerate()
                .filter(|&(position, ty)| op.operand(position).ty() != ty)
            {
                convert_operand(op, position, ty);
            }
        }
        for function in ops.into_iter().filter(|op| op.is("func.func")) {
            if self.narrowing == Narrowing::Proved && calls::is_public(function) {
                restore_integer_results(function);
            }
            update_signature(function);
        }
    }

    fn changed(self, ty: Type) -> Type {
        let (ctx, element) = (ty.ctx(), ty.element());
        let demote_i64 = self.narrowing != Narrowing::Never;
        let new = match element.real().kind() {
            _ if !ty.is_tensor() => return ty,
            TypeKind::Integer(64, _) if demote_i64 && element.is_unsigned() => ctx.uint(32),
            TypeKind::Integer(64, _) if demote_i64 => ctx.int(32),
            TypeKind::Float(FloatKind::F64) if self.demote_f64 => ctx.f32(),
            TypeKind::Float(FloatKind::BF16) if self.promote_bf16 => ctx.f32(),
            _ => return ty,
        };
        ty.with_element(if element.is_complex() {
            new.complex()
        } else {
            new
        })
    }
}

/// Converts the integers that a function returns back to the types that it declares.
fn restore_integer_results(function: Op) {
    let declared = Side::Results.types(function);
    for end in function
        .blocks()
        .into_iter()
        .filter_map(|block| block.terminator())
        .filter(|&end| calls::is_return(end))
    {
        for (position, &ty) in declared.iter().enumerate() {
            if ty.element().is_integer() && end.operand(position).ty() != ty {
                convert_operand(end, position, ty);
            }
        }
    }
}

/// Makes a function's signature that of its body, and remembers what a public one declared.
fn update_signature(function: Op) {
    let parameters = function.blocks().first().map(|entry| entry.args());
    let returned = calls::returned(function).into_iter().next();
    for (side, values) in Side::BOTH.into_iter().zip([parameters, returned]) {
        let Some(values) = values else { continue };
        let (types, mut attrs): (Vec<_>, _) = (
            values.into_iter().map(Value::ty).collect(),
            side.attrs(function),
        );
        for ((old, &new), attrs) in side.types(function).into_iter().zip(&types).zip(&mut attrs) {
            if calls::is_public(function)
                && old != new
                && attrs.iter().all(|&(name, _)| name != tenon_ir::DECLARED)
            {
                attrs.push((tenon_ir::DECLARED, old.element().attr()));
            }
        }
        side.set_types(function, &types);
        side.set_attrs(function, &attrs);
    }
}

fn convert_operand(op: Op, position: usize, ty: Type) {
    op.set_operand(
        position,
        Builder::before(op).apply("stablehlo.convert", &[op.operand(position)], ty),
    );
}

/// Whether an op's meaning is tied to the exact types that it has, or is not known here.
fn depends_on_format(op: Op, functions: &Functions) -> bool {
    match op.name() {
        "stablehlo.bitcast_convert" | "stablehlo.rng_bit_generator" | "stablehlo.custom_call" => {
            true
        }
        "chlo.next_after" | "chlo.broadcast_next_after" | ASYNC_START | "stablehlo.async_done" => {
            true
        }
        "func.func" | "func.return" => false,
        "func.call" | "stablehlo.composite" => functions.callee(op).is_none(),
        _ if is_constant(op) => op.attr("value").and_then(Attr::as_dense).is_none(),
        _ => !crate::is_ours(op),
    }
}

fn is_constant(op: Op) -> bool {
    matches!(
        op.name(),
        "stablehlo.constant" | "chlo.constant" | "arith.constant"
    )
}

/// Gives the users of `value` a copy of it of type `ty`.
fn convert_uses(value: Value, ty: Type) {
    let b = value.producer().map_or_else(
        || Builder::at_start(value.block(), value.loc()),
        Builder::after,
    );
    let convert = b
        .op("stablehlo.convert")
        .operands(&[value])
        .results(&[ty])
        .build();
    value.replace_uses(convert.result(0));
    convert.set_operand(0, value);
}

/// Converts the elements of a constant whose result now has type `ty`.
fn change_constant(op: Op, ty: Type) {
    let Some(value) = op
        .attr("value")
        .filter(|_| is_constant(op) || op.is("chlo.constant_like"))
    else {
        return;
    };
    let (old, new) = (value.ty().element().real(), ty.element());
    let changed = if let Some(dense) = value.as_dense() {
        let narrow = |bytes: &[u8]| -> [u8; 4] {
            match *bytes {
                [low, high] => [0, 0, low, high],
                [a, b, c, d, e, f, g, h] if old.is_float() => {
                    (f64::from_le_bytes([a, b, c, d, e, f, g, h]) as f32).to_le_bytes()
                }
                _ => [bytes[0], bytes[1], bytes[2], bytes[3]],
            }
        };
        let bytes: Vec<_> = dense.bytes().chunks(old.bytes()).flat_map(narrow).collect();
        Some(Dense::from_bytes(dense.ty().with_element(new), &bytes).attr())
    } else {
        value
            .as_int()
            .map(|int| new.int_attr(int))
            .or_else(|| value.as_float().map(|float| new.float_attr(float)))
    };
    op.set_attr("value", changed.unwrap_or(value));
}
