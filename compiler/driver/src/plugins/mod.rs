//! The host's side of the plugin boundary: loading libraries, staging what they declare, and
//! calling their hooks.

mod call;
mod hooks;
mod load;
mod record;
mod register;

pub(crate) use call::{Answer, Fault, OptionValue, Owner};
pub(crate) use load::{load_dialect_plugin, load_library, load_pass_plugin, resolve_path};
pub(crate) use record::{BackendRecord, DeviceRecord, DialectRecord, WeightRecord};
pub use record::{Origin, PluginInfo};
pub(crate) use register::stage_library;
