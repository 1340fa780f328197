//! The type flags: demoting i64 and f64, and promoting bf16, in ops, constants and signatures.

mod calls;
mod magnitude;
mod wide;

use crate::signature::{Side, defined_by};
use calls::Functions;
use tenon_mlir::{Attr, Builder, Dense, FloatKind, Op, Pass, PassOption, PassOptions, Set, Type, TypeKind, Value};
use tenon_plugin::{Flag, Options};

const DEMOTE_I64: Flag = Flag::bool(
    "iree-input-demote-i64-to-i32",
    true,
    "Compute 64-bit integers in 32 bits, except where their width shows",
);
const DEMOTE_F64: Flag = Flag::bool("iree-input-demote-f64-to-f32", false, "Compute f64 in f32");
const PROMOTE_BF16: Flag = Flag::bool("iree-input-promote-bf16-to-f32", false, "Compute bf16 in f32");

pub const FLAGS: [Flag; 3] = [DEMOTE_I64, DEMOTE_F64, PROMOTE_BF16];

const WARN: PassOption =
    PassOption { name: "warn", help: "Warn if demoting i64 narrows a signature", default: "false" };

/// The pass and the pipelines have an option for each flag, under the flag's name.
pub const OPTIONS: &[PassOption] = &[option(DEMOTE_I64), option(DEMOTE_F64), option(PROMOTE_BF16), WARN];

const fn option(flag: Flag) -> PassOption {
    PassOption { name: flag.name, help: flag.help, default: flag.default }
}

pub const PASS: Pass =
    Pass::new("tenon-stablehlo-change-widths", "Demote i64 and f64, and promote bf16", |module, options| {
        Widths::of_pass(options).change(module);
        Ok(())
    })
    .with_options(OPTIONS);

const ASYNC_START: &str = "stablehlo.async_start";

/// Which types change.
#[derive(Clone, Copy)]
pub struct Widths {
    demote_i64: bool,
    demote_f64: bool,
    promote_bf16: bool,
    warn: bool,
}

impl Widths {
    pub fn of_session(options: &Options) -> Self {
        let [demote_i64, demote_f64, promote_bf16] = FLAGS.map(|flag| options.flag(flag.name));
        Self { demote_i64, demote_f64, promote_bf16, warn: !options.given(DEMOTE_I64.name) }
    }

    pub fn of_pass(options: &PassOptions) -> Self {
        let [demote_i64, demote_f64, promote_bf16] = FLAGS.map(|flag| options.flag(flag.name));
        Self { demote_i64, demote_f64, promote_bf16, warn: options.flag(WARN.name) }
    }

    /// The pass with these options, as a pipeline names it.
    pub fn pass(self) -> String {
        let values = OPTIONS.iter().zip([self.demote_i64, self.demote_f64, self.promote_bf16, self.warn]);
        let options: Vec<_> = values.map(|(option, value)| format!("{}={value}", option.name)).collect();
        format!("{}{{{}}}", PASS.name, options.join(" "))
    }

    fn change(self, module: Op) {
        // A future names the types of the op that it waits for, so that op stays as it is.
        let mut ops = module.nested();
        ops.retain(|op| !op.ancestors().skip(1).any(|outer| outer.is(ASYNC_START)));
        let changes = |op: &Op| defined_by(*op).into_iter().any(|value| self.changed(value.ty()) != value.ty());
        if !ops.iter().any(changes) {
            return;
        }
        let functions = &Functions::of(module);
        let wide = if self.demote_i64 { wide::values(module, functions) } else { Set::default() };
        let ty_of = |value: Value| if wide.contains(&value) { value.ty() } else { self.changed(value.ty()) };
        // An op that sees the bits of its operands keeps its types, behind conversions.
        let kept = ops.iter().filter(|&&op| depends_on_format(op, functions));
        let kept: Vec<(Op, Vec<Type>)> =
            kept.map(|&op| (op, op.operands().into_iter().map(Value::ty).collect())).collect();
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
            for (position, ty) in
                types.into_iter().enumerate().filter(|&(position, ty)| op.operand(position).ty() != ty)
            {
                op.set_operand(position, Builder::before(op).apply("stablehlo.convert", &[op.operand(position)], ty));
            }
        }
        let narrowed: Vec<_> = ops.into_iter().filter(|&op| op.is("func.func") && self.update_signature(op)).collect();
        if let Some(&function) = narrowed.first().filter(|_| self.warn) {
            let (name, flag) = (function.symbol().unwrap_or_default(), DEMOTE_I64.name);
            let message = format!(
                "@{name} is computed with 32-bit integers where it declares 64-bit ones, and refuses arguments that \
                 do not fit; pass --{flag}=false to keep 64 bits"
            );
            tenon_plugin::warn(function, &message);
        }
    }

    fn changed(self, ty: Type) -> Type {
        let (ctx, element) = (ty.ctx(), ty.element());
        let new = match element.real().kind() {
            _ if !ty.is_tensor() => return ty,
            TypeKind::Integer(64, _) if self.demote_i64 && element.is_unsigned() => ctx.uint(32),
            TypeKind::Integer(64, _) if self.demote_i64 => ctx.int(32),
            TypeKind::Float(FloatKind::F64) if self.demote_f64 => ctx.f32(),
            TypeKind::Float(FloatKind::BF16) if self.promote_bf16 => ctx.f32(),
            _ => return ty,
        };
        ty.with_element(if element.is_complex() { new.complex() } else { new })
    }

    /// Makes a function's signature that of its body, and remembers what a public one declared. Gives whether a
    /// caller's integers are now narrower.
    fn update_signature(self, function: Op) -> bool {
        let blocks = function.blocks();
        let returned = calls::returned(function).into_iter().next();
        let is_public = function.attr("sym_visibility").and_then(Attr::as_str).is_none_or(|word| word == "public");
        let mut narrows = false;
        for (side, values) in Side::BOTH.into_iter().zip([blocks.first().map(|entry| entry.args()), returned]) {
            let Some(values) = values else { continue };
            let (types, mut attrs): (Vec<_>, _) = (values.into_iter().map(Value::ty).collect(), side.attrs(function));
            for ((old, &new), attrs) in side.types(function).into_iter().zip(&types).zip(&mut attrs) {
                if is_public && old != new && attrs.iter().all(|&(name, _)| name != tenon_ir::DECLARED) {
                    attrs.push((tenon_ir::DECLARED, old.element().attr()));
                    narrows |= old.element().is_integer();
                }
            }
            side.set_types(function, &types);
            side.set_attrs(function, &attrs);
        }
        narrows
    }
}

/// Whether an op's meaning is tied to the exact types that it has, or is not known here.
fn depends_on_format(op: Op, functions: &Functions) -> bool {
    match op.name() {
        "stablehlo.bitcast_convert" | "stablehlo.rng_bit_generator" | "stablehlo.custom_call" => true,
        "chlo.next_after" | "chlo.broadcast_next_after" | ASYNC_START | "stablehlo.async_done" => true,
        "func.func" | "func.return" => false,
        "func.call" | "stablehlo.composite" => functions.callee(op).is_none(),
        _ if is_constant(op) => op.attr("value").and_then(Attr::as_dense).is_none(),
        _ => !crate::is_ours(op),
    }
}

fn is_constant(op: Op) -> bool {
    matches!(op.name(), "stablehlo.constant" | "chlo.constant" | "arith.constant")
}

/// Gives the users of `value` a copy of it of type `ty`.
fn convert_uses(value: Value, ty: Type) {
    let b = value.producer().map_or_else(|| Builder::at_start(value.block(), value.loc()), Builder::after);
    let convert = b.op("stablehlo.convert").operands(&[value]).results(&[ty]).build();
    value.replace_uses(convert.result(0));
    convert.set_operand(0, value);
}

/// Converts the elements of a constant whose result now has type `ty`.
fn change_constant(op: Op, ty: Type) {
    let Some(value) = op.attr("value").filter(|_| is_constant(op) || op.is("chlo.constant_like")) else { return };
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
        value.as_int().map(|int| new.int_attr(int)).or_else(|| value.as_float().map(|float| new.float_attr(float)))
    };
    op.set_attr("value", changed.unwrap_or(value));
}
