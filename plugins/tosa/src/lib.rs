//! The TOSA frontend. MLIR has the dialect and its lowering to `linalg`; this plugin adds a pass before those and one
//! after.

mod finish;
mod prepare;

use tenon_plugin::mlir::{Op, Pass};
use tenon_plugin::{Dialect, Options, Pipeline, Plugin, Settings};

tenon_plugin::export!(Tosa);

const PIPELINE: Pipeline = Pipeline::new("iree-tosa-input-transformation-pipeline", "Converts TOSA to core IR", |_| {
    format!("func.func(tosa-infer-shapes),tenon-tosa-prepare,func.func({}),tenon-tosa-finish", LOWERING.join(","))
});

/// MLIR's passes. `tosa-validate` is not among them: it holds a program to a hardware profile, and Tenon has none.
const LOWERING: &[&str] = &[
    "tosa-to-scf",
    "tosa-optional-decompositions",
    "canonicalize",
    "tosa-make-broadcastable",
    "tosa-to-linalg-named",
    "tosa-to-linalg",
    "tosa-to-arith{include-apply-rescale}",
    "tosa-to-tensor",
    "canonicalize",
];

struct Tosa;

impl Plugin for Tosa {
    const ID: &str = "input_tosa";
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    fn passes() -> Vec<Pass> {
        vec![prepare::PASS, finish::PASS]
    }

    fn pipelines() -> Vec<Pipeline> {
        vec![PIPELINE]
    }

    fn dialects() -> Vec<Dialect> {
        vec![Dialect::upstream("tosa")]
    }

    fn input_types() -> Vec<&'static str> {
        vec!["tosa"]
    }

    fn activate(_: &Options) -> Result<Self, String> {
        Ok(Self)
    }

    fn detect_input_types(&self, module: Op) -> Vec<&'static str> {
        if module.nested().iter().any(|op| op.dialect() == "tosa") { vec!["tosa"] } else { vec![] }
    }

    fn input_pipeline(&self, _: &str, _: &Settings) -> String {
        PIPELINE.name.into()
    }
}
