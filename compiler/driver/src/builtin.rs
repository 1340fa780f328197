//! The core's own dialect and passes. They are registered through the same tables as a plugin's.

use crate::read::EXPORT_AGAIN;
use crate::{custom_calls, limits};
use tenon_mlir::{Dense, Error, Op, Pass, PassOptions, Result};
use tenon_plugin::{Dialect, Library, Options, Plugin};

pub const LIBRARY: Library = tenon_plugin::library!(Core);

struct Core;

impl Plugin for Core {
    const ID: &str = "tenon";
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    fn passes() -> Vec<Pass> {
        [
            PASSES,
            tenon_passes::PASSES,
            tenon_codegen::PASSES,
            tenon_numerics::PASSES,
        ]
        .concat()
    }

    fn global_dialects() -> Vec<Dialect> {
        vec![tenon_passes::dialect()]
    }

    fn activate(_: &Options) -> Result<Self, String> {
        Ok(Self)
    }
}

/// The passes that need the host, or guard it.
const PASSES: &[Pass] = &[
    limits::calls::PASS,
    Pass::new(
        "tenon-inline-resources",
        "Turns dense_resource constants into dense ones",
        inline_resources,
    ),
    custom_calls::PASS,
];

fn inline_resources(module: Op, _: &PassOptions) -> Result<()> {
    for op in module.nested() {
        for (name, attr) in op.attrs() {
            let Some(bytes) = tenon_bridge::resource_bytes(attr) else {
                continue;
            };
            let missing = || format!("the file has no data for {attr}; {EXPORT_AGAIN}");
            let (bytes, ty) = (
                bytes.ok_or_else(|| Error::invalid(op, missing()))?,
                attr.ty(),
            );
            let count = ty.element_count().filter(|_| ty.element().bits().is_some());
            if count.and_then(|count| (count as usize).checked_mul(ty.element().bytes()))
                != Some(bytes.len())
            {
                return Err(Error::invalid(
                    op,
                    format!(
                        "{attr} has {} bytes, which do not fit its type",
                        bytes.len()
                    ),
                ));
            }
            op.set_attr(name, Dense::from_bytes(ty, bytes).attr());
        }
    }
    Ok(())
}
