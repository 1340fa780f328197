//! `tenon-emulate-narrow-floats`: floats of under 32 bits become the integers that hold their bits.
//!
//! An op that only moves values, such as a shuffle or a loop, then needs no change. An op that
//! computes decodes its operands to `f32` and encodes its result. `f32` has over twice the
//! precision of any of these formats, so rounding twice gives the correctly rounded sum, product,
//! quotient or root.

mod format;
mod sticky;

use crate::float::repeated_constant;
use format::Format;
use tenon_mlir::{
    Block, Builder, Dense, Error, Map, Op, Pass, PassOption, PassOptions, Result, Scalar, Type,
    Value,
};

pub const PASS: Pass = Pass::new(
    "tenon-emulate-narrow-floats",
    "Compute floats of under 32 bits in f32",
    run,
)
.with_options(&[PassOption {
    name: "native-f16",
    help: "The target converts between f16 and f32; `target` asks its description",
    default: "false",
}]);

/// An op on narrow floats, with the types that it had.
struct Site {
    op: Op,
    operands: Vec<Type>,
    results: Vec<Type>,
}

struct Emulation {
    native_f16: bool,
    /// The `f32` value of these bits in this format, where it is at hand without decoding.
    decoded: Map<(Value, Type), Value>,
}

fn run(root: Op, options: &PassOptions) -> Result<()> {
    let ops = root.nested();
    let sites: Vec<_> = ops.iter().filter_map(|&op| Site::of(op)).collect();
    sites.iter().try_for_each(Site::check)?;
    ops.into_iter().chain([root]).for_each(retype);
    let described =
        options.get("native-f16") == "target" && tenon_ir::Target::around(root).native_f16 == 1;
    let mut emulation = Emulation {
        native_f16: described || options.flag("native-f16"),
        decoded: Map::default(),
    };
    sites.iter().for_each(|site| emulation.rewrite(site));
    Ok(())
}

fn is_narrow(ty: Type) -> bool {
    ty.element().is_float() && ty.element().bits().is_some_and(|bits| bits < 32)
}

/// The integer type that stands for a narrow float type. Any other type stands for itself.
fn carrier(ty: Type) -> Type {
    match ty.element().bits() {
        Some(bits) if is_narrow(ty) => ty.with_element(ty.ctx().int(bits)),
        _ => ty,
    }
}

fn retype(op: Op) {
    for value in op
        .results()
        .into_iter()
        .chain(op.blocks().into_iter().flat_map(Block::args))
    {
        value.set_type(carrier(value.ty()));
    }
    if let Some((inputs, results)) = op
        .attr("function_type")
        .and_then(|ty| ty.as_type()?.as_function())
    {
        let carriers = |types: Vec<Type>| types.into_iter().map(carrier).collect::<Vec<_>>();
        op.set_attr(
            "function_type",
            op.ctx()
                .function(&carriers(inputs), &carriers(results))
                .attr(),
        );
    }
}

impl Site {
    fn of(op: Op) -> Option<Self> {
        let site = Self {
            op,
            operands: op.operands().into_iter().map(Value::ty).collect(),
            results: op.result_types(),
        };
        site.operands
            .iter()
            .chain(&site.results)
            .any(|&ty| is_narrow(ty))
            .then_some(site)
    }

    fn check(&self) -> Result<()> {
        let name = self.op.name();
        if let Some(ty) = self
            .operands
            .iter()
            .chain(&self.results)
            .find(|&&ty| is_narrow(ty) && ty.is_tensor())
        {
            return Err(Error::unsupported(
                self.op,
                format!("{name} uses {ty}, but only lowered code is emulated"),
            ));
        }
        if self
            .op
            .attr("roundingmode")
            .is_some_and(|mode| mode.as_int() != Some(0))
        {
            return Err(Error::unsupported(
                self.op,
                format!("{name} to {} rounds only to nearest", self.results[0]),
            ));
        }
        Ok(())
    }
}

impl Emulation {
    fn rewrite(&mut self, site: &Site) {
        let (op, b) = (site.op, Builder::before(site.op));
        let results = match op.name() {
            "arith.constant" => vec![self.constant(&b, op, site.results[0])],
            "arith.bitcast" => vec![op.operand(0)],
            "arith.extf" | "arith.truncf" => {
                let x = self.decode(&b, op.operand(0), site.operands[0]);
                let x = if x.bits() == 64 {
                    sticky::from_double(x)
                } else {
                    x
                };
                vec![self.encode(x, site.results[0])]
            }
            "arith.sitofp" | "arith.uitofp" => {
                let n = b.scalar(op.operand(0)).unsigned_if(op.is("arith.uitofp"));
                vec![self.encode(sticky::from_integer(n, op.name()), site.results[0])]
            }
            "arith.select" => return self.select(&b, op, site.results[0]),
            "vector.fma" | "vector.reduction" | "vector.multi_reduction" => self.compute(&b, site),
            _ if matches!(op.dialect(), "arith" | "math") => self.compute(&b, site),
            _ => return,
        };
        op.replace(&results);
    }

    fn constant(&mut self, b: &Builder, op: Op, ty: Type) -> Value {
        let attr = op.attr("value").expect("a constant has a value");
        let dense = attr
            .as_dense()
            .unwrap_or_else(|| Dense::splat(ty.vector(1), attr));
        let integers = dense.reinterpret(carrier(dense.ty()));
        let bits = b.constant(
            integers
                .splat_value()
                .filter(|_| ty.lanes().is_none())
                .unwrap_or(integers.attr()),
        );
        if let Some(value) = repeated_constant(op.result(0)).and_then(|value| value.as_float()) {
            self.decoded.insert(
                (bits, ty.element()),
                b.float_of(ty.with_element(b.f32()), value).value,
            );
        }
        bits
    }

    /// A choice between two computed values has a decoded form too, so a chain of ops through it
    /// never packs.
    fn select(&mut self, b: &Builder, op: Op, ty: Type) {
        if let [Some(&then), Some(&otherwise)] =
            [1, 2].map(|at| self.decoded.get(&(op.operand(at), ty.element())))
        {
            let chosen = b.scalar(op.operand(0)).select(b.scalar(then), otherwise);
            self.decoded
                .insert((op.result(0), ty.element()), chosen.value);
        }
    }

    fn compute(&mut self, b: &Builder, site: &Site) -> Vec<Value> {
        let operands = site.op.operands().into_iter().zip(&site.operands);
        let operands: Vec<_> = operands
            .map(|(value, &ty)| self.decode(b, value, ty).value)
            .collect();
        let widen = |&ty: &Type| {
            if is_narrow(ty) {
                ty.with_element(b.f32())
            } else {
                ty
            }
        };
        let types: Vec<_> = site.results.iter().map(widen).collect();
        let wide = b
            .op(site.op.name())
            .operands(&operands)
            .attrs(&site.op.attrs())
            .results(&types)
            .build();
        wide.results()
            .into_iter()
            .zip(&site.results)
            .map(|(value, &ty)| self.encode(b.scalar(value), ty))
            .collect()
    }

    /// `value`, which had type `ty`, as an `f32` if that is narrow.
    fn decode<'b>(&self, b: &'b Builder, value: Value, ty: Type) -> Scalar<'b> {
        let Some(format) = Format::of(ty.element(), self.native_f16) else {
            return b.scalar(value);
        };
        if let Some(&known) = self.decoded.get(&(value, ty.element())) {
            b.scalar(known)
        } else if let Some(broadcast) = value.produced_by("vector.broadcast") {
            let one = self.decode(b, broadcast.operand(0), ty.element());
            b.scalar(b.apply("vector.broadcast", &[one.value], ty.with_element(b.f32())))
        } else {
            format.decode(b.scalar(value))
        }
    }

    /// What stands for `x` as a value of type `ty`.
    fn encode(&mut self, x: Scalar<'_>, ty: Type) -> Value {
        let Some(format) = Format::of(ty.element(), self.native_f16) else {
            return if x.is_float() {
                x.to(ty.element()).value
            } else {
                x.value
            };
        };
        let (bits, rounded) = format.encode(x);
        if let Some(rounded) = rounded {
            self.decoded
                .insert((bits.value, ty.element()), rounded.value);
        }
        bits.value
    }
}
