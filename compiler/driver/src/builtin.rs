//! The core's own dialect and passes. They are registered through the same tables as a plugin's.

use crate::read::EXPORT_AGAIN;
use crate::{custom_calls, limits};
use std::collections::BTreeMap;
use tenon_mlir::{Attr, Dense, Error, Op, Pass, PassOptions, Result};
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

/// Each resource is freed as soon as it has been copied, so memory holds the weights once.
fn inline_resources(module: Op, _: &PassOptions) -> Result<()> {
    // Several attributes may share one resource, which its address stands for.
    let mut uses = BTreeMap::<_, Vec<_>>::new();
    for op in module.nested() {
        for (name, attr) in op.attrs() {
            if let Some(bytes) = tenon_bridge::resource_bytes(attr) {
                let bytes = checked_bytes(op, attr, bytes)?;
                let places = uses.entry(bytes.as_ptr()).or_default();
                places.push((op, name, attr, bytes));
            }
        }
    }
    for places in uses.into_values() {
        for &(op, name, attr, bytes) in &places {
            op.set_attr(name, Dense::from_bytes(attr.ty(), bytes).attr());
        }
        let (_, _, attr, _) = places[0];
        // SAFETY: only these places have its bytes, and they are done with them.
        unsafe { tenon_bridge::free_resource(attr) };
    }
    Ok(())
}

fn checked_bytes(op: Op, attr: Attr, bytes: Option<&[u8]>) -> Result<&[u8]> {
    let missing = || format!("the file has no data for {attr}; {EXPORT_AGAIN}");
    let (bytes, ty) = (
        bytes.ok_or_else(|| Error::invalid(op, missing()))?,
        attr.ty(),
    );
    let count = ty.element_count().filter(|_| ty.element().bits().is_some());
    let needed = count.and_then(|count| (count as usize).checked_mul(ty.element().bytes()));
    if needed != Some(bytes.len()) {
        let why = format!(
            "{attr} has {} bytes, which do not fit its type",
            bytes.len()
        );
        return Err(Error::invalid(op, why));
    }
    Ok(bytes)
}
