//! Dropping what says how a program is spread over devices. On one device it changes no result.

use crate::dialect::OpAttrs;
use crate::prepare::signature::Side;
use tenon_mlir::{Builder, Op, Pass, Result};

pub const PASS: Pass = Pass::new(
    "tenon-stablehlo-drop-sharding",
    "Drop sharding ops and attributes",
    |module, _| drop_sharding(module),
);

/// Custom calls that only annotate their operands.
const ANNOTATIONS: [&str; 10] = [
    "Sharding",
    "SPMDFullToShardShape",
    "SPMDShardToFullShape",
    "LayoutConstraint",
    "MoveToDevice",
    "MoveToHost",
    "mhlo.copy",
    "annotate_device_placement",
    "xla.sdy.FuncResultSharding",
    "xla.sdy.PropagationBarrier",
];

fn drop_sharding(module: Op) -> Result<()> {
    for op in module.nested() {
        let annotates =
            op.is("stablehlo.custom_call") && ANNOTATIONS.contains(&op.text("call_target_name")?);
        let operands = op.operands();
        if op.dialect() == "sdy" && op.result_count() == 0 {
            op.erase();
        } else if let Some(value) = op.attr("value").filter(|_| op.is("sdy.constant")) {
            op.replace(&[Builder::before(op)
                .op("stablehlo.constant")
                .attr("value", value)
                .value(op.result(0).ty())]);
        } else if (annotates || op.dialect() == "sdy")
            && operands
                .iter()
                .map(|value| value.ty())
                .eq(op.result_types())
        {
            op.replace(&operands);
        } else {
            drop_attributes(op);
        }
    }
    drop_attributes(module);
    Ok(())
}

fn drop_attributes(op: Op) {
    let is_sharding = |name: &str| {
        name.starts_with("sdy.") || name == "mhlo.sharding" || name.starts_with("mhlo.spmd_")
    };
    op.attrs()
        .into_iter()
        .filter(|(name, _)| is_sharding(name))
        .for_each(|(name, _)| op.remove_attr(name));
    if op.is("func.func") {
        for side in Side::BOTH {
            let mut attrs = side.attrs(op);
            attrs
                .iter_mut()
                .for_each(|entries| entries.retain(|(name, _)| !is_sharding(name)));
            side.set_attrs(op, &attrs);
        }
    }
}
