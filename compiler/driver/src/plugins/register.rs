//! Running a library's registration hooks. Nothing reaches MLIR here, so a failure leaves nothing
//! behind.

use super::call::host_table;
use super::record::{self, Declaration, DialectRecord, OpRecord, PassRecord, Table};
use super::{Fault, Origin, Owner, PluginInfo};
use crate::{FlagGroup, FlagInfo};
use std::mem::offset_of;
use std::sync::Arc;
use tenon_plugin::abi::{TENON_ABI_HASH, TenonPlugin, TenonPluginInfo, TenonProcessHook};

/// Stages each plugin of a library. `taken` says whether an earlier library has an id, and which.
///
/// # Safety
/// `info` is null or a library's table, and the library keeps to the boundary's rules.
pub unsafe fn stage_library(
    info: *const TenonPluginInfo,
    origin: Origin,
    taken: impl Fn(&str) -> Option<Origin>,
) -> Result<Vec<Result<PluginInfo, Fault>>, String> {
    if info.is_null() {
        return Err("tenon_get_plugin_info returned null".into());
    }
    // SAFETY: a table of any version starts with its hash.
    let hash = unsafe { info.cast::<u64>().read() };
    if hash != TENON_ABI_HASH {
        return Err(format!(
            "it was built for the plugin ABI {hash:#018x}, and this compiler has {TENON_ABI_HASH:#018x}; \
             rebuild it against this version of Tenon"
        ));
    }
    // SAFETY: the hash matches, so this is our table.
    let info = unsafe { record::copy(info, offset_of!(TenonPluginInfo, size), "TenonPluginInfo") }?;
    // SAFETY: its id is static.
    let id = unsafe { record::word(info.id, "TenonPluginInfo.id") }?;
    let register = info
        .register_plugins
        .ok_or("TenonPluginInfo.register_plugins is null")?;

    let check_id = |id: &str| match taken(id) {
        Some(Origin::Loaded(path)) => Err(format!(
            "the id '{id}' belongs to a plugin of {} already",
            path.display()
        )),
        Some(_) => Err(format!(
            "the id '{id}' belongs to a built-in plugin already"
        )),
        None => Ok(()),
    };
    check_id(&id)?;
    let library = Arc::new(Owner {
        id,
        origin: origin.clone(),
    });
    // SAFETY: the caller's promise, and the host's table is static.
    let declarations = match library.call("register_plugins", &[], |call| unsafe {
        register(host_table(), call)
    }) {
        Ok(answer) => answer.declarations,
        Err(fault) => return Ok(vec![Err(fault)]),
    };

    let mut plugins: Vec<(String, String, Table<TenonPlugin>)> = Vec::new();
    for declaration in declarations {
        let Declaration::Plugin { id, version, table } = declaration else {
            return Err("register_plugins may call only add_plugin".into());
        };
        check_id(&id)?;
        if plugins.iter().any(|plugin| plugin.0 == id) {
            return Err(format!("it registers the id '{id}' twice"));
        }
        plugins.push((id, version, table));
    }
    if plugins.is_empty() {
        return Err("it registers no plugin".into());
    }
    let owner = |id| {
        Arc::new(Owner {
            id,
            origin: origin.clone(),
        })
    };
    Ok(plugins
        .into_iter()
        .map(|(id, version, table)| stage_plugin(owner(id), version, table))
        .collect())
}

/// Runs the hooks that run once a process, in their order.
fn stage_plugin(
    owner: Arc<Owner>,
    version: String,
    table: Table<TenonPlugin>,
) -> Result<PluginInfo, Fault> {
    let mut plugin = PluginInfo {
        owner: owner.clone(),
        version,
        table,
        passes: Vec::new(),
        flags: Vec::new(),
        global_dialects: Vec::new(),
        dialects: Vec::new(),
        input_types: Vec::new(),
        custom_calls: Vec::new(),
        devices: Vec::new(),
        backends: Vec::new(),
    };
    let hooks: [(&str, TenonProcessHook); 5] = [
        ("initialize", table.initialize),
        ("declare_passes", table.declare_passes),
        ("declare_flags", table.declare_flags),
        ("declare_global_dialects", table.declare_global_dialects),
        ("declare_session", table.declare_session),
    ];
    for (name, hook) in hooks {
        let Some(hook) = hook else { continue };
        // SAFETY: the hook and its data come from the same table.
        let answer = owner.call(name, &[], |call| unsafe { hook(table.data, call) })?;
        for declaration in answer.declarations {
            plugin
                .add(declaration, name == "declare_global_dialects")
                .map_err(|why| owner.fault(name, why))?;
        }
    }
    Ok(plugin)
}

impl PluginInfo {
    fn add(&mut self, declaration: Declaration, global: bool) -> Result<(), String> {
        let owner = self.owner.clone();
        let dialects = if global {
            &mut self.global_dialects
        } else {
            &mut self.dialects
        };
        match declaration {
            Declaration::Plugin { .. } => {
                return Err("only register_plugins may call add_plugin".into());
            }
            Declaration::Pass {
                name,
                summary,
                options,
                body,
            } => {
                self.passes.push(PassRecord {
                    owner,
                    name,
                    summary,
                    options,
                    body,
                });
            }
            Declaration::Flag(flag) => self.flags.push(FlagInfo {
                group: FlagGroup::Plugin(owner.id.clone()),
                ..flag
            }),
            Declaration::Dialect { name, table } => {
                match (table.upstream, tenon_bridge::is_upstream_dialect(&name)) {
                    (true, false) => return Err(format!("MLIR has no dialect '{name}'")),
                    (false, true) => return Err(format!("MLIR has a dialect '{name}' already")),
                    _ => dialects.push(DialectRecord {
                        owner,
                        name,
                        table,
                        ops: Vec::new(),
                    }),
                }
            }
            Declaration::Op {
                name,
                attributes,
                table,
            } => {
                let dialect = dialects
                    .last_mut()
                    .filter(|dialect| name.starts_with(&format!("{}.", dialect.name)));
                let dialect = dialect
                    .ok_or_else(|| format!("the op '{name}' does not follow its dialect"))?;
                if dialect.ops.iter().any(|op| op.name == name) {
                    return Err(format!("the op '{name}' is declared twice"));
                }
                // MLIR counts an op's properties in one byte of words.
                if attributes.len() > usize::from(u8::MAX) {
                    return Err(format!(
                        "the op '{name}' has more than {} inherent attributes",
                        u8::MAX
                    ));
                }
                dialect.ops.push(OpRecord {
                    owner,
                    name,
                    attributes,
                    table,
                });
            }
            Declaration::InputType(name) if name == "auto" || name == "none" => {
                return Err(format!("the input type '{name}' is the compiler's own"));
            }
            Declaration::InputType(name) => self.input_types.push(name),
            Declaration::CustomCall(target, table) => self.custom_calls.push((target, table)),
            Declaration::Device(device) => self.devices.push(device),
            Declaration::Backend(backend) => self.backends.push(backend),
        }
        Ok(())
    }
}
