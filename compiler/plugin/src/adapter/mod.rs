//! The C tables of a Rust plugin: each hook unpacks its arguments and calls the safe trait under a
//! guard.
//!
//! The host calls a hook only with the `data`, session or backend pointer that this module gave it,
//! and with handles, strings and settings that are good until the hook returns. That is what each
//! `unsafe` block here relies on.

mod bytecode;
mod declare;
mod import;
mod session;

use crate::abi::{self, TenonPlugin};
use crate::{Plugin, Policy};
use std::ptr;
use tenon_mlir::string_ref;

pub(crate) fn plugin_table<P: Plugin>() -> TenonPlugin {
    TenonPlugin {
        size: size_of::<TenonPlugin>(),
        id: string_ref(P::ID),
        version: string_ref(P::VERSION),
        policy: match P::POLICY {
            Policy::Default => abi::TENON_POLICY_DEFAULT,
            Policy::Explicit => abi::TENON_POLICY_EXPLICIT,
        },
        data: ptr::null_mut(),
        initialize: Some(declare::initialize::<P>),
        declare_passes: Some(declare::passes::<P>),
        declare_flags: Some(declare::flags::<P>),
        declare_global_dialects: Some(declare::global_dialects::<P>),
        declare_session: Some(declare::session::<P>),
        activate: Some(session::activate::<P>),
        device_backends: Some(session::device_backends::<P>),
        detect_input_types: Some(session::detect_input_types::<P>),
        input_pipeline: Some(session::input_pipeline::<P>),
        extend_pipeline: Some(session::extend_pipeline::<P>),
        deactivate: Some(session::destroy::<P>),
        check_source: Some(session::check_source::<P>),
        import_source: Some(import::import_source::<P>),
    }
}
