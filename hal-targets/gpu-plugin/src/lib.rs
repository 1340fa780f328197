//! The plugin of the code generator for GPUs. It is a crate apart because backends link the
//! generator, and a library has only one entry point.

tenon_plugin::export!(tenon_gpu::GpuCodegen);
