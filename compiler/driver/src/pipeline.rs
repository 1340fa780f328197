//! The pipeline: each phase's passes, in order. [`crate::compilation`] runs them.

use tenon_plugin::Phase;

const CSE: &str = "tenon-number-regions,cse,tenon-number-regions{erase}";

/// The core's passes of a phase, at an optimisation level from 0 to 3.
///
/// Of MLIR's own passes, only those that `docs/internals/upstream-passes.md` lists may stand here.
///
/// In `input` they follow the frontend's pipeline, and in `executable-targets` they come before the
/// backend's.
pub(crate) fn passes(phase: Phase, level: u32) -> &'static [&'static str] {
    match phase {
        Phase::Input => &[
            "tenon-erase-signedness",
            "tenon-pair-donors",
            "tenon-bind-arguments",
            "tenon-lower-upstream",
            "tenon-expand-complex",
        ],
        Phase::GlobalOptimization if level == 0 => &[
            "inline{default-pipeline=}",
            "symbol-dce",
            "tenon-match-sizes",
            "tenon-normalize",
            "tenon-match-sizes",
            "tenon-guard-accesses",
            "tenon-limit-sizes",
            "tenon-trim-routines",
            "tenon-quantize-weights",
            "tenon-fuse-narrow-weights",
        ],
        Phase::GlobalOptimization => &[
            "inline{default-pipeline=}",
            "symbol-dce",
            "tenon-match-sizes",
            "tenon-unroll-loops",
            "tenon-normalize",
            "tenon-match-sizes",
            "tenon-canonicalize",
            "tenon-guard-accesses",
            "tenon-limit-sizes",
            "tenon-settle-sizes",
            "tenon-shrink-to-slices",
            "tenon-shrink-to-gathers",
            "tenon-add-sparsely",
            "tenon-widen-scatters",
            "tenon-trim-routines",
            "tenon-multiply-bytes",
            "tenon-fold-constants",
            CSE,
            "tenon-simplify",
            "tenon-undilate-convolutions",
            "tenon-skip-padded-taps",
            "tenon-quantize-weights",
            "tenon-hoist-from-parameters",
            "tenon-carry-masks",
            "tenon-hoist-from-loops",
            "tenon-choose-layouts",
            "tenon-recompute-in-blocks",
            "tenon-recognize-attention",
            "tenon-pack-nibbles",
            "tenon-fuse-narrow-weights",
            "tenon-fill-words",
            "tenon-pack-weights",
            CSE,
            "tenon-spread-channel-groups",
            "tenon-split-reductions",
            "tenon-fuse-multiply-add",
            "tenon-serialize-loops",
        ],
        Phase::DispatchCreation if level == 0 => &[
            "tenon-create-initializers",
            "tenon-create-dispatches{fuse=false}",
            "tenon-deduplicate-kernels",
        ],
        Phase::DispatchCreation => &[
            "tenon-create-initializers",
            "tenon-create-dispatches",
            "tenon-generalize-kernels",
            "tenon-chain-kernels",
            "tenon-pass-typical-sizes",
            "tenon-deduplicate-kernels",
        ],
        Phase::Stream if level == 0 => &["tenon-bufferize", "func.func(cse)", "tenon-plan-arena"],
        Phase::Stream => &[
            "tenon-schedule-exchanges",
            "tenon-alternate-buffers",
            "tenon-bufferize",
            "func.func(cse)",
            "tenon-plan-arena",
        ],
        Phase::Preprocessing | Phase::ExecutableTargets | Phase::End => &[],
    }
}

/// The pass that checks what may remain after a phase. It runs last, after the plugins' passes, and
/// also on the IR that `--compile-from` reads.
pub(crate) fn check(phase: Phase) -> &'static str {
    match phase {
        Phase::Input | Phase::Preprocessing => "tenon-check-input",
        Phase::GlobalOptimization => "tenon-check-optimized",
        Phase::DispatchCreation => "tenon-check-dispatches",
        Phase::Stream | Phase::ExecutableTargets => "tenon-check-stream",
        Phase::End => "",
    }
}
