//! Giving each custom call to the plugin that claims it, or else to a function of the embedder.

use crate::Compiler;
use tenon_ir::{HostFunction, IN_BOUNDS};
use tenon_mlir::{Attr, Builder, Error, Op, Pass, PassOption, PassOptions, Result, Set};
use tenon_module::Instruction;

pub(crate) const PASS: Pass = Pass::new(
    "tenon-lower-custom-calls",
    "Gives each custom call to the plugin that claims it, or to a host function",
    lower_all,
)
.with_options(&[PassOption {
    name: "plugins",
    help: "The active plugins, as a comma list",
    default: "",
}]);

fn lower_all(module: Op, options: &PassOptions) -> Result<()> {
    let mut host_functions = Set::default();
    for op in module.find_all("tenon.custom_call") {
        let target = op.attr("target").and_then(Attr::as_str).unwrap_or_default();
        let claims = Compiler::get().plugins().iter().filter_map(|plugin| {
            plugin
                .custom_calls
                .iter()
                .find(|(target_name, _)| target_name == target)
                .map(|(_, table)| (plugin, table))
        });
        let is_active = |id: &str| options.get("plugins").split(',').any(|active| active == id);
        let loc = op.loc();
        let Some((plugin, table)) = claims.min_by_key(|(plugin, _)| !is_active(plugin.id())) else {
            call_host_function(op, target)?;
            if host_functions.insert(target) {
                let message = format!(
                    "the custom call target '{target}' is taken for a host function, which must be registered before the module is loaded"
                );
                tenon_bridge::emit_warning(loc, &message);
            }
            continue;
        };
        if !is_active(plugin.id()) {
            let id = plugin.id();
            let remedy = format!("which is not active: pass --iree-plugin={id}");
            let message =
                format!("the custom call target '{target}' belongs to the plugin '{id}', {remedy}");
            return Err(Error::unsupported(op, message));
        }

        // The frontend has vouched for a host function, and not for what the plugin makes.
        if op.attr(HostFunction::ATTR).is_some() {
            module.remove_attr(IN_BOUNDS);
        }
        let lower = |call| {
            table
                .lower
                // SAFETY: the hook and its data come from the same table, and the op is live.
                .is_some_and(|lower| unsafe { lower(table.data, call, op.raw()) })
        };
        let hook = format_args!("the lowering of '{target}'");
        let outcome = plugin.owner.call(hook, &[], lower);
        outcome.map_err(|fault| fault.into_error(loc))?;
    }
    Ok(())
}

fn call_host_function(op: Op, target: &str) -> Result<()> {
    let refuse = |why: Option<&str>| {
        let why = why.map(|why| format!("; it cannot be a host function, since {why}"));
        let message = format!(
            "the custom call target '{target}' is not supported, and no plugin claims it{}",
            why.unwrap_or_default()
        );
        Error::unsupported(op, message)
    };
    let Some(function) = HostFunction::read(op) else {
        return Err(refuse(
            op.attr(HostFunction::REFUSAL).and_then(Attr::as_str),
        ));
    };
    let name = format!("{}{target}", Instruction::HOST_FUNCTION_PREFIX);
    let Some(results) = function.build(&Builder::before(op), op, &name) else {
        return Err(refuse(Some(
            "it is not on ranked tensors, or nothing gives the dynamic sizes of its results",
        )));
    };
    op.replace(&results);
    Ok(())
}
