//! The TOSA frontend.
//!
//! MLIR supplies the dialect's parser, printer and verifier. Every op is lowered here, from the
//! specification, by one pass that uses no rewrite driver. So none of MLIR's TOSA conversions,
//! canonicalisations and folders runs, several of which give wrong results, and an op on constants
//! is computed by the same rule as one on arguments.

mod lowering;
mod pass;
mod rules;
mod scalar;
mod sizes;
mod types;

use tenon_plugin::mlir::{Op, Pass};
use tenon_plugin::{Dialect, Options, Pipeline, Plugin, Settings};

tenon_plugin::export!(Tosa);

const PIPELINE: Pipeline = Pipeline::new(
    "iree-tosa-input-transformation-pipeline",
    "Converts TOSA to core IR",
    |_| pass::PASS.name.into(),
);

struct Tosa;

impl Plugin for Tosa {
    const ID: &str = "input_tosa";
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    fn passes() -> Vec<Pass> {
        vec![pass::PASS]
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
        if module.nested().iter().any(|op| op.dialect() == "tosa") {
            vec!["tosa"]
        } else {
            vec![]
        }
    }

    fn input_pipeline(&self, _: &str, _: &Settings) -> String {
        PIPELINE.name.into()
    }
}
