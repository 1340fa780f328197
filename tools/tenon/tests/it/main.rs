//! The `tenon` command and the embedding API, tested from outside. Tests named `rule_N` hold the
//! rule of that number in `docs/extending/plugin-rules.md`.

mod attention;
mod bad_input;
mod c_library;
mod command_line;
mod compatibility;
mod cuda;
mod donation;
mod embedding;
mod gpu_buffers;
mod gpu_plans;
mod gpu_routines;
mod gpu_schedules;
mod growth;
mod handles;
mod harness;
mod host_functions;
mod interrupted;
mod invariants;
mod limits;
mod linked;
mod loaded;
mod manual;
mod names;
mod outside;
mod parameters;
mod plans;
mod processors;
mod program;
mod rewrites;
mod saved_files;
mod schedules;
mod serialized;
mod sources;
mod vulkan;
