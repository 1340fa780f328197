//! The host's own copy of what a plugin declares.

use super::Owner;
use crate::{FlagGroup, FlagInfo};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, slice};
use tenon_mlir::from_string_ref;
use tenon_mlir::sys::MlirStringRef;
use tenon_plugin::abi::{self, *};
use tenon_plugin::{FlagKind, Policy, WeightBytes};

/// A registered plugin.
pub struct PluginInfo {
    pub(crate) owner: Arc<Owner>,
    pub(crate) version: String,
    pub(crate) table: Table<TenonPlugin>,
    pub(crate) passes: Vec<PassRecord>,
    pub(crate) flags: Vec<FlagInfo>,
    pub(crate) global_dialects: Vec<DialectRecord>,
    pub(crate) dialects: Vec<DialectRecord>,
    pub(crate) input_types: Vec<String>,
    pub(crate) custom_calls: Vec<(String, Table<TenonCustomCall>)>,
    pub(crate) devices: Vec<DeviceRecord>,
    pub(crate) backends: Vec<BackendRecord>,
}

/// Where a plugin came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The compiler's own passes and dialect, which are registered as a plugin's are.
    Core,
    /// It is part of this program.
    Linked,
    /// It was loaded from this file.
    Loaded(PathBuf),
}

impl PluginInfo {
    /// Its name in `--iree-plugin`.
    pub fn id(&self) -> &str {
        &self.owner.id
    }

    /// The version that it states.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Where it came from.
    pub fn origin(&self) -> &Origin {
        &self.owner.origin
    }

    /// When it is active.
    pub fn policy(&self) -> Policy {
        if self.table.policy == abi::TENON_POLICY_DEFAULT {
            Policy::Default
        } else {
            Policy::Explicit
        }
    }

    /// The name and the summary of each pass and pipeline.
    pub fn passes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.passes.iter().map(|pass| (&*pass.name, &*pass.summary))
    }

    /// The flags that it adds.
    pub fn flags(&self) -> &[FlagInfo] {
        &self.flags
    }

    /// The names of its dialects.
    pub fn dialects(&self) -> Vec<&str> {
        self.global_dialects
            .iter()
            .chain(&self.dialects)
            .map(|dialect| &*dialect.name)
            .collect()
    }

    /// The values that it adds to `--iree-input-type`.
    pub fn input_types(&self) -> Vec<&str> {
        self.input_types.iter().map(String::as_str).collect()
    }

    /// The targets of custom calls that it claims.
    pub fn custom_calls(&self) -> Vec<&str> {
        self.custom_calls
            .iter()
            .map(|(target, _)| &**target)
            .collect()
    }

    /// The values that it adds to `--iree-hal-target-device`.
    pub fn devices(&self) -> Vec<&str> {
        self.devices.iter().map(|device| &*device.name).collect()
    }

    /// The values that it adds to `--iree-hal-target-backends`.
    pub fn backends(&self) -> Vec<&str> {
        self.backends.iter().map(|backend| &*backend.name).collect()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Core | Self::Linked => f.write_str("built in"),
            Self::Loaded(path) => path.display().fmt(f),
        }
    }
}

/// A copy of a plugin's table. Only its numbers, its hooks and its `data` may be used: its strings
/// are gone.
#[derive(Clone, Copy)]
pub struct Table<T>(T);

// SAFETY: the boundary asks that a hook and its `data` be usable from any thread.
unsafe impl<T> Send for Table<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Table<T> {}

impl<T> std::ops::Deref for Table<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0
    }
}

pub struct PassRecord {
    pub owner: Arc<Owner>,
    pub name: String,
    pub summary: String,
    /// Each option's name and default.
    pub options: Vec<(String, String)>,
    pub body: PassBody,
}

pub enum PassBody {
    Pass(Table<TenonPass>),
    Pipeline(Table<TenonPipeline>),
}

pub struct DialectRecord {
    pub owner: Arc<Owner>,
    pub name: String,
    pub table: Table<TenonDialect>,
    pub ops: Vec<OpRecord>,
}

pub struct OpRecord {
    pub owner: Arc<Owner>,
    pub name: String,
    pub attributes: Vec<String>,
    pub table: Table<TenonOp>,
}

pub struct DeviceRecord {
    pub name: String,
    pub driver: String,
}

pub struct BackendRecord {
    pub name: String,
    pub device: String,
    pub dialects: Vec<String>,
    pub table: Table<TenonBackend>,
}

/// One call of `add_weight`.
pub struct WeightRecord {
    pub name: String,
    pub bytes: WeightBytes,
}

impl WeightRecord {
    /// # Safety
    /// `table`, and what it points to, is null or live.
    pub unsafe fn read(table: *const TenonWeight) -> Result<Self, String> {
        // SAFETY: the caller's promise.
        let table = unsafe { copy(table, 0, "TenonWeight") }?;
        // SAFETY: as above.
        let bytes_of = |given: MlirStringRef, field| unsafe {
            items(given.data.cast::<u8>(), given.length, field)
        };
        let (offset, length) = (table.offset, table.length);
        let bytes = match table.kind {
            abi::TENON_WEIGHT_IN_SOURCE => {
                WeightBytes::InSource(offset as usize..offset.saturating_add(length) as usize)
            }
            abi::TENON_WEIGHT_IN_FILE => WeightBytes::InFile {
                path: OsStr::from_bytes(bytes_of(table.path, "TenonWeight.path")?).into(),
                offset,
                length,
            },
            abi::TENON_WEIGHT_IN_MEMORY => {
                WeightBytes::Owned(bytes_of(table.bytes, "TenonWeight.bytes")?.into())
            }
            other => {
                return Err(format!(
                    "TenonWeight.kind is {other}, which this compiler does not know"
                ));
            }
        };
        // SAFETY: as above.
        let name = unsafe { text(table.name) };
        Ok(Self { name, bytes })
    }
}

/// One call of one of the host's other `add_` functions.
pub enum Declaration {
    Plugin {
        id: String,
        version: String,
        table: Table<TenonPlugin>,
    },
    Pass {
        name: String,
        summary: String,
        options: Vec<(String, String)>,
        body: PassBody,
    },
    Flag(FlagInfo),
    Dialect {
        name: String,
        table: Table<TenonDialect>,
    },
    Op {
        name: String,
        attributes: Vec<String>,
        table: Table<TenonOp>,
    },
    InputType(String),
    CustomCall(String, Table<TenonCustomCall>),
    Device(DeviceRecord),
    Backend(BackendRecord),
}

type Read = Result<Declaration, String>;

/// Each of these needs its argument, and what that points to, to be null or live.
#[allow(
    unsafe_op_in_unsafe_fn,
    reason = "every line reads the plugin's memory, under that one promise"
)]
impl Declaration {
    pub unsafe fn plugin(table: *const TenonPlugin) -> Read {
        let table = copy(table, 0, "TenonPlugin")?;
        let (id, version) = (
            word(table.id, "TenonPlugin.id")?,
            required(table.version, "TenonPlugin.version")?,
        );
        Ok(Self::Plugin { id, version, table })
    }

    pub unsafe fn pass(table: *const TenonPass) -> Read {
        let table = copy(table, 0, "TenonPass")?;
        present(table.run.is_some(), "TenonPass.run")?;
        let (name, options) = (
            word(table.name, "TenonPass.name")?,
            options(table.options, table.option_count)?,
        );
        Ok(Self::Pass {
            name,
            summary: text(table.summary),
            options,
            body: PassBody::Pass(table),
        })
    }

    pub unsafe fn pipeline(table: *const TenonPipeline) -> Read {
        let table = copy(table, 0, "TenonPipeline")?;
        present(table.build.is_some(), "TenonPipeline.build")?;
        let (name, options) = (
            word(table.name, "TenonPipeline.name")?,
            options(table.options, table.option_count)?,
        );
        Ok(Self::Pass {
            name,
            summary: text(table.summary),
            options,
            body: PassBody::Pipeline(table),
        })
    }

    pub unsafe fn flag(table: *const TenonFlag) -> Read {
        let table = copy(table, 0, "TenonFlag")?;
        let kind = match table.kind {
            abi::TENON_FLAG_BOOL => FlagKind::Bool,
            abi::TENON_FLAG_TEXT => FlagKind::Text,
            abi::TENON_FLAG_LIST => FlagKind::List,
            other => {
                return Err(format!(
                    "TenonFlag.kind is {other}, which this compiler does not know"
                ));
            }
        };
        let default = text(table.default_value);
        Ok(Self::Flag(FlagInfo {
            name: word(table.name, "TenonFlag.name")?,
            help: text(table.help),
            kind,
            default: if kind == FlagKind::Bool {
                (default == "true").to_string()
            } else {
                default
            },
            choices: texts(table.choices, table.choice_count, "TenonFlag.choices")?,
            group: FlagGroup::Plugins,
        }))
    }

    pub unsafe fn dialect(table: *const TenonDialect) -> Read {
        let table = copy(table, 0, "TenonDialect")?;
        let name = word(table.name, "TenonDialect.name")?;
        if name.contains(['.', '-']) {
            return Err(format!("'{name}' cannot name a dialect"));
        }
        Ok(Self::Dialect { name, table })
    }

    pub unsafe fn op(table: *const TenonOp) -> Read {
        let table = copy(table, 0, "TenonOp")?;
        let attributes = texts(
            table.attributes,
            table.attribute_count,
            "TenonOp.attributes",
        )?;
        Ok(Self::Op {
            name: word(table.name, "TenonOp.name")?,
            attributes,
            table,
        })
    }

    pub unsafe fn input_type(name: MlirStringRef) -> Read {
        word(name, "the name of an input type").map(Self::InputType)
    }

    pub unsafe fn custom_call(table: *const TenonCustomCall) -> Read {
        let table = copy(table, 0, "TenonCustomCall")?;
        present(table.lower.is_some(), "TenonCustomCall.lower")?;
        Ok(Self::CustomCall(
            required(table.target, "TenonCustomCall.target")?,
            table,
        ))
    }

    pub unsafe fn device(table: *const TenonDevice) -> Read {
        let table = copy(table, 0, "TenonDevice")?;
        let (name, driver) = (
            word(table.name, "TenonDevice.name")?,
            word(table.driver, "TenonDevice.driver")?,
        );
        Ok(Self::Device(DeviceRecord { name, driver }))
    }

    pub unsafe fn backend(table: *const TenonBackend) -> Read {
        let table = copy(table, 0, "TenonBackend")?;
        present(table.target.is_some(), "TenonBackend.target")?;
        present(table.serialize.is_some(), "TenonBackend.serialize")?;
        Ok(Self::Backend(BackendRecord {
            name: word(table.name, "TenonBackend.name")?,
            device: word(table.device, "TenonBackend.device")?,
            dialects: texts(table.dialects, table.dialect_count, "TenonBackend.dialects")?,
            table,
        }))
    }
}

/// Copies a table as far as both sides know it, and takes the rest as zero.
///
/// # Safety
/// `table` is null, or live with its size at `size_offset`. All zeros are a valid `T`.
pub unsafe fn copy<T>(table: *const T, size_offset: usize, name: &str) -> Result<Table<T>, String> {
    present(!table.is_null(), name)?;
    let mut copy = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller's promise.
    unsafe {
        let size = table.byte_add(size_offset).cast::<usize>().read();
        present(size != 0, &format!("{name}.size"))?;
        table
            .cast::<u8>()
            .copy_to(copy.as_mut_ptr().cast(), size.min(size_of::<T>()));
        Ok(Table(copy.assume_init()))
    }
}

pub fn present(is_present: bool, field: &str) -> Result<(), String> {
    if is_present {
        Ok(())
    } else {
        Err(format!("{field} is null"))
    }
}

unsafe fn text(text: MlirStringRef) -> String {
    if text.data.is_null() {
        String::new()
    } else {
        // SAFETY: the caller keeps a string that is not null alive.
        unsafe { from_string_ref(text) }.into()
    }
}

unsafe fn required(given: MlirStringRef, field: &str) -> Result<String, String> {
    // SAFETY: as for `text`.
    present(!given.data.is_null() && given.length > 0, field).map(|()| unsafe { text(given) })
}

/// A name that can stand in a flag, a comma list or a pass pipeline.
pub unsafe fn word(given: MlirStringRef, field: &str) -> Result<String, String> {
    // SAFETY: as for `text`.
    let word = unsafe { required(given, field) }?;
    let is_word = word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if is_word {
        Ok(word)
    } else {
        Err(format!(
            "{field} is '{word}'; a name holds only letters, digits, _, - and ."
        ))
    }
}

unsafe fn items<'a, T>(first: *const T, count: usize, field: &str) -> Result<&'a [T], String> {
    present(count == 0 || !first.is_null(), field)?;
    Ok(if count == 0 {
        &[]
    } else {
        // SAFETY: the caller keeps `count` items alive.
        unsafe { slice::from_raw_parts(first, count) }
    })
}

unsafe fn texts(
    first: *const MlirStringRef,
    count: usize,
    field: &str,
) -> Result<Vec<String>, String> {
    // SAFETY: as for `items` and `text`.
    unsafe {
        items(first, count, field)?
            .iter()
            .map(|&item| required(item, field))
            .collect()
    }
}

unsafe fn options(
    first: *const TenonPassOption,
    count: usize,
) -> Result<Vec<(String, String)>, String> {
    // SAFETY: as for `items` and `text`.
    unsafe {
        let read = |option: &TenonPassOption| {
            Ok((
                word(option.name, "TenonPassOption.name")?,
                text(option.default_value),
            ))
        };
        items(first, count, "TenonPass.options")?
            .iter()
            .map(read)
            .collect()
    }
}
