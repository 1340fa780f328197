//! Lowered kernels as C.
//!
//! Every integer lives in a `uint64_t`, with zeros above its width. So no arithmetic overflows in
//! C's sense, and only the ops that care about signs need to know the width.

use tenon_plugin::ir::Kernel;
use tenon_plugin::mlir::{Attr, Block, Error, FloatKind, Map, Op, Result, Type, TypeKind, Value};

const PRELUDE: &str = "#include <stdint.h>
#include <tgmath.h>
#define SIGNED(x, bits) ((int64_t)((x) << (64 - (bits))) >> (64 - (bits)))
#define BITCAST(from, to, x) ((union { from a; to b; }){x}.b)
";

/// Each op's value in C. `$0` is its first operand, `#0` the same with its sign, and `$w` that
/// operand's width.
const FORMULAS: &[(&str, &str)] = &[
    ("arith.addi arith.addf", "$0 + $1"),
    ("arith.subi arith.subf", "$0 - $1"),
    ("arith.muli arith.mulf", "$0 * $1"),
    ("arith.divui arith.divf", "$0 / $1"),
    ("arith.negf", "-$0"),
    ("arith.divsi", "#0 / #1"),
    ("arith.remui", "$0 % $1"),
    ("arith.remsi", "#0 % #1"),
    ("arith.ceildivui", "$0 / $1 + ($0 % $1 != 0)"),
    (
        "arith.ceildivsi",
        "#0 / #1 + (#0 % #1 != 0 && (#0 < 0) == (#1 < 0))",
    ),
    (
        "arith.floordivsi",
        "#0 / #1 - (#0 % #1 != 0 && (#0 < 0) != (#1 < 0))",
    ),
    ("arith.andi", "$0 & $1"),
    ("arith.ori", "$0 | $1"),
    ("arith.xori", "$0 ^ $1"),
    ("arith.shli", "$0 << ($1 & 63)"),
    ("arith.shrui", "$0 >> ($1 & 63)"),
    ("arith.shrsi", "#0 >> ($1 & 63)"),
    ("arith.minui", "$0 < $1 ? $0 : $1"),
    ("arith.maxui", "$0 > $1 ? $0 : $1"),
    ("arith.minsi", "#0 < #1 ? $0 : $1"),
    ("arith.maxsi", "#0 > #1 ? $0 : $1"),
    (
        "arith.minimumf",
        "isnan($0) || $0 < $1 || ($0 == $1 && signbit($0)) ? $0 : $1",
    ),
    (
        "arith.maximumf",
        "isnan($0) || $0 > $1 || ($0 == $1 && signbit($1)) ? $0 : $1",
    ),
    ("arith.minnumf", "fmin($0, $1)"),
    ("arith.maxnumf", "fmax($0, $1)"),
    ("arith.remf", "fmod($0, $1)"),
    ("arith.select", "$0 ? $1 : $2"),
    (
        "arith.extui arith.trunci arith.index_castui arith.uitofp arith.fptoui arith.extf arith.truncf",
        "$0",
    ),
    ("arith.extsi arith.index_cast arith.sitofp", "#0"),
    ("arith.fptosi", "(int64_t)$0"),
    ("math.absf", "fabs($0)"),
    ("math.absi", "#0 < 0 ? -$0 : $0"),
    ("math.ctlz", "$0 ? __builtin_clzll($0) - (64 - $w) : $w"),
    ("math.cttz", "$0 ? __builtin_ctzll($0) : $w"),
    ("math.ctpop", "__builtin_popcountll($0)"),
    ("math.isnan", "isnan($0) != 0"),
    ("math.isinf", "isinf($0) != 0"),
    ("math.isfinite", "isfinite($0) != 0"),
    ("math.powf", "pow($0, $1)"),
    ("math.roundeven", "rint($0)"),
    ("math.rsqrt", "1 / sqrt($0)"),
    ("complex.create", "__builtin_complex($0, $1)"),
    ("complex.re", "creal($0)"),
    ("complex.im", "cimag($0)"),
    ("memref.load", "$0[$1]"),
    ("memref.view", "(void *)($0 + $1)"),
    ("ub.poison", "0"),
];

/// The functions that `math` and C call by the same name.
const LIBM: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 floor \
                    fma log log10 log1p log2 round sin sinh sqrt tan tanh trunc";

/// In the order of `arith`'s predicates.
const INTEGER_COMPARISONS: &str =
    "$0 == $1,$0 != $1,#0 < #1,#0 <= #1,#0 > #1,#0 >= #1,$0 < $1,$0 <= $1,$0 > $1,$0 >= $1";
const FLOAT_COMPARISONS: &str = "0,$0 == $1,$0 > $1,$0 >= $1,$0 < $1,$0 <= $1,$0 < $1 || $0 > $1,$0 == $0 && $1 == $1,\
    !($0 < $1 || $0 > $1),!($0 <= $1),!($0 < $1),!($0 >= $1),!($0 > $1),$0 != $1,$0 != $0 || $1 != $1,1";

/// One C file with a function for each kernel, in the `local` device's ABI.
pub fn program(module: Op) -> Result<String> {
    let mut writer = Writer {
        text: PRELUDE.into(),
        names: Map::default(),
        depth: 0,
    };
    Kernel::all(module)
        .into_iter()
        .try_for_each(|kernel| writer.kernel(kernel))?;
    Ok(writer.text)
}

struct Writer {
    text: String,
    names: Map<Value, String>,
    depth: usize,
}

impl Writer {
    fn kernel(&mut self, kernel: Kernel) -> Result<()> {
        let function = kernel
            .function()
            .ok_or_else(|| Error::invalid(kernel.0, "the kernel has no function"))?;
        self.names.clear();
        self.open(format!(
            "void {}(void **buffers, int64_t *scalars, int64_t tile, void *scratch) {{",
            kernel.name()
        ));
        let args = function.body(0).args();
        let (buffers, scalars): (Vec<_>, Vec<_>) =
            args.into_iter().partition(|arg| !arg.ty().is_index());
        for (args, array, last) in [
            (buffers, "buffers", "scratch"),
            (scalars, "scalars", "tile"),
        ] {
            for (at, &arg) in args.iter().enumerate() {
                self.define(
                    arg,
                    &if at + 1 == args.len() {
                        last.into()
                    } else {
                        format!("{array}[{at}]")
                    },
                )?;
            }
        }
        self.block(function.body(0), &[])?;
        self.close();
        Ok(())
    }

    /// Writes a block's ops, and assigns what it yields to `targets`.
    fn block(&mut self, block: Block, targets: &[Value]) -> Result<()> {
        block
            .inner_ops()
            .into_iter()
            .try_for_each(|op| self.op(op))?;
        let yielded = block.yielded();
        self.assign(targets, &yielded[yielded.len() - targets.len()..])
    }

    fn op(&mut self, op: Op) -> Result<()> {
        let (operands, results) = (op.operands(), op.results());
        match op.name() {
            "memref.store" => self.line(self.fill("$1[$2] = $0;", op)),
            "scf.if" => {
                results
                    .iter()
                    .try_for_each(|&result| self.define(result, "0"))?;
                for (block, head) in op.blocks().into_iter().zip(["if ($0) {", "else {"]) {
                    self.open(self.fill(head, op));
                    self.block(block, &results)?;
                    self.close();
                }
            }
            "scf.for" => {
                let args = op.body(0).args();
                self.define_all(&args, &[&operands[..1], &operands[3..]].concat())?;
                let counter = self.names[&args[0]].clone();
                let test = if op.attr("unsignedCmp").is_some() {
                    "@ < $1"
                } else {
                    "SIGNED(@, $w) < #1"
                };
                self.open(
                    self.fill(&format!("for (; {test}; @ += $2) {{"), op)
                        .replace('@', &counter),
                );
                self.block(op.body(0), &args[1..])?;
                self.close();
                self.define_all(&results, &args[1..])?;
            }
            "scf.while" => {
                let (before, after) = (op.body(0), op.body(1));
                self.define_all(&before.args(), &operands)?;
                results
                    .iter()
                    .try_for_each(|&result| self.define(result, "0"))?;
                self.open("for (;;) {".into());
                self.block(before, &results)?;
                self.line(format!("if (!{}) break;", self.names[&before.yielded()[0]]));
                self.define_all(&after.args(), &results)?;
                self.block(after, &before.args())?;
                self.close();
            }
            name => {
                let refusal =
                    || Error::unsupported(op, format!("the C backend does not support '{name}'"));
                let formula = formula(op).ok_or_else(refusal)?;
                self.define(results[0], &self.fill(&formula, op))?;
            }
        }
        Ok(())
    }

    /// Puts an op's operands into a formula.
    fn fill(&self, formula: &str, op: Op) -> String {
        let mut text = formula.to_owned();
        for (at, operand) in op.operands().into_iter().enumerate().take(3) {
            let (name, bits) = (
                &self.names[&operand],
                operand.ty().element().bits().unwrap_or(64),
            );
            text = text
                .replace(&format!("${at}"), name)
                .replace(&format!("#{at}"), &format!("SIGNED({name}, {bits})"));
            text = text.replace("$w", &bits.to_string());
        }
        text
    }

    fn define(&mut self, value: Value, expression: &str) -> Result<()> {
        let (name, ty) = (format!("v{}", self.names.len()), variable_type(value)?);
        self.line(match value.ty().bits() {
            Some(bits @ ..64) if value.ty().is_integer() => {
                format!(
                    "{ty} {name} = (uint64_t)({expression}) & {:#x};",
                    (1u64 << bits) - 1
                )
            }
            _ => format!("{ty} {name} = {expression};"),
        });
        self.names.insert(value, name);
        Ok(())
    }

    fn define_all(&mut self, values: &[Value], from: &[Value]) -> Result<()> {
        values
            .iter()
            .zip(from)
            .try_for_each(|(&value, from)| self.define(value, &self.names[from].clone()))
    }

    /// Assigns through copies, because a loop may yield its own variables in another order.
    fn assign(&mut self, targets: &[Value], values: &[Value]) -> Result<()> {
        for (target, value) in targets.iter().zip(values) {
            self.line(format!(
                "{} next_{} = {};",
                variable_type(*target)?,
                self.names[target],
                self.names[value]
            ));
        }
        targets
            .iter()
            .for_each(|target| self.line(format!("{0} = next_{0};", self.names[target])));
        Ok(())
    }

    fn line(&mut self, line: String) {
        self.text += &format!("{:1$}{line}\n", "", 2 * self.depth);
    }

    fn open(&mut self, head: String) {
        self.line(head);
        self.depth += 1;
    }

    fn close(&mut self) {
        self.depth -= 1;
        self.line("}".into());
    }
}

fn formula(op: Op) -> Option<String> {
    let comparison = |all: &str| {
        Some(
            all.split(',')
                .nth(op.attr("predicate")?.as_int()? as usize)?
                .to_owned(),
        )
    };
    match op.name() {
        "arith.constant" => constant(op.attr("value")?),
        "arith.cmpi" => comparison(INTEGER_COMPARISONS),
        "arith.cmpf" => comparison(FLOAT_COMPARISONS),
        "arith.bitcast" => Some(format!(
            "BITCAST({}, {}, $0)",
            stored(op.operand(0).ty())?,
            stored(op.result(0).ty())?
        )),
        name => match LIBM
            .split(' ')
            .find(|&function| name.strip_prefix("math.") == Some(function))
        {
            Some(function) => Some(format!(
                "{function}({})",
                ["$0", "$1", "$2"][..op.operand_count()].join(", ")
            )),
            None => Some(
                FORMULAS
                    .iter()
                    .find(|(names, _)| names.split(' ').any(|candidate| candidate == name))?
                    .1
                    .into(),
            ),
        },
    }
}

/// A float is given by its bits, which is exact and serves infinities and NaN too.
fn constant(value: Attr) -> Option<String> {
    match value.as_float() {
        Some(float) => Some(format!(
            "BITCAST(uint64_t, double, {:#x}u)",
            float.to_bits()
        )),
        None => Some(format!("{:#x}u", value.as_int()? as u64)),
    }
}

fn variable_type(value: Value) -> Result<String> {
    let ty = value.ty();
    let name = match ty.kind() {
        TypeKind::Integer(..=64, _) => Some("uint64_t".into()),
        TypeKind::MemRef => stored(ty.element()).map(|element| element + " *"),
        _ => stored(ty),
    };
    name.ok_or_else(|| {
        Error::unsupported(
            value,
            format!("the C backend does not support the type {ty}"),
        )
    })
}

/// The C type with the size of this one.
fn stored(ty: Type) -> Option<String> {
    match ty.kind() {
        TypeKind::Index => Some("uint64_t".into()),
        TypeKind::Integer(bits @ ..=64, _) => {
            Some(format!("uint{}_t", bits.next_power_of_two().max(8)))
        }
        TypeKind::Float(FloatKind::F32) => Some("float".into()),
        TypeKind::Float(FloatKind::F64) => Some("double".into()),
        TypeKind::Complex(part) => Some(stored(part)? + " _Complex"),
        _ => None,
    }
}
