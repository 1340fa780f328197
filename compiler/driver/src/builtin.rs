//! The core's own dialect and passes. They are registered through the same tables as a plugin's.

use crate::read::EXPORT_AGAIN;
use crate::{Compiler, limits};
use tenon_mlir::{Dense, Error, Op, Pass, PassOption, PassOptions, Result};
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
    Pass::new(
        "tenon-lower-custom-calls",
        "Gives each custom call to the plugin that claims it",
        lower_custom_calls,
    )
    .with_options(&[PassOption {
        name: "plugins",
        help: "The active plugins, as a comma list",
        default: "",
    }]),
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

fn lower_custom_calls(module: Op, options: &PassOptions) -> Result<()> {
    for op in module.find_all("tenon.custom_call") {
        let target = op
            .attr("target")
            .and_then(|target| target.as_str())
            .unwrap_or_default();
        let claims = Compiler::get().plugins().iter().filter_map(|plugin| {
            plugin
                .custom_calls
                .iter()
                .find(|(target_name, _)| target_name == target)
                .map(|(_, table)| (plugin, table))
        });
        let is_active = |id: &str| options.get("plugins").split(',').any(|active| active == id);
        let (plugin, table) = match claims.min_by_key(|(plugin, _)| !is_active(plugin.id())) {
            Some((plugin, table)) if is_active(plugin.id()) => (plugin, table),
            Some((plugin, _)) => {
                let id = plugin.id();
                let remedy = format!("which is not active: pass --iree-plugin={id}");
                let message = format!(
                    "the custom call target '{target}' belongs to the plugin '{id}', {remedy}"
                );
                return Err(Error::unsupported(op, message));
            }
            None => {
                let message = format!(
                    "the custom call target '{target}' is not supported, and no plugin claims it"
                );
                return Err(Error::unsupported(op, message));
            }
        };
        let loc = op.loc();
        let lower = |call| {
            table
                .lower
                // SAFETY: the hook and its data come from the same table, and the op is live.
                .is_some_and(|lower| unsafe { lower(table.data, call, op.raw()) })
        };
        if let Err(fault) =
            plugin
                .owner
                .call(format_args!("the lowering of '{target}'"), &[], lower)
        {
            return Err(fault.into_error(loc));
        }
    }
    Ok(())
}
