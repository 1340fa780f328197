//! What MLIR's lowering leaves that is not core IR: its Fourier transforms count with the `index` dialect.

use tenon_plugin::mlir::{Builder, Op, Pass, PassOptions, Result};

pub const PASS: Pass = Pass::new("tenon-tosa-finish", "Turns the index dialect into arith", finish);

const SAME_IN_ARITH: [(&str, &str); 8] = [
    ("index.add", "arith.addi"),
    ("index.casts", "arith.index_cast"),
    ("index.castu", "arith.index_castui"),
    ("index.constant", "arith.constant"),
    ("index.divu", "arith.divui"),
    ("index.mul", "arith.muli"),
    ("index.remu", "arith.remui"),
    ("index.sub", "arith.subi"),
];

fn finish(root: Op, _: &PassOptions) -> Result<()> {
    for op in root.nested() {
        if let Some((_, name)) = SAME_IN_ARITH.iter().find(|(name, _)| op.is(name)) {
            let b = Builder::before(op);
            op.replace(&[b.op(name).operands(&op.operands()).attrs(&op.attrs()).value(op.result(0).ty())]);
        }
    }
    Ok(())
}
