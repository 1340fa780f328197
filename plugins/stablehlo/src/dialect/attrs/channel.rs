//! Attributes that only the verifier reads: channels, and the aliases of custom calls.

use super::parsed;
use super::record::Record;
use std::str::FromStr;
use tenon_mlir::{Op, Result};

pub(crate) struct Channel {
    pub handle: i64,
    pub kind: i64,
}

impl Channel {
    pub fn of(op: Op) -> Result<Option<Self>> {
        op.attr("channel_handle")
            .map(|_| parsed(op, "channel_handle"))
            .transpose()
    }
}

impl FromStr for Channel {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let mut record = Record::parse("channel_handle", text)?;
        let channel = Self {
            handle: record.value("handle")?,
            kind: record.value("type")?,
        };
        record.finish(channel)
    }
}

/// A part of a custom call's output that shares its memory with a part of an operand.
pub(crate) struct Alias {
    pub output_tuple_indices: Vec<usize>,
    pub operand_index: usize,
    pub operand_tuple_indices: Vec<usize>,
}

impl FromStr for Alias {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let mut record = Record::parse("output_operand_alias", text)?;
        let alias = Self {
            output_tuple_indices: record.dims("output_tuple_indices")?,
            operand_index: record.value("operand_index")?,
            operand_tuple_indices: record.dims("operand_tuple_indices")?,
        };
        record.finish(alias)
    }
}
