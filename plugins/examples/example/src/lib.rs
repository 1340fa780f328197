//! A frontend in miniature, to copy from. It is active only on request:
//!
//! ```sh
//! tenon compile --iree-load-plugin=target/release/libtenon_example.so --iree-plugin=example model.mlir
//! ```

mod dialect;
mod lower;

use tenon_plugin::mlir::{Op, Pass};
use tenon_plugin::{CustomCall, Dialect, Flag, Options, Plugin, Policy, Settings};

tenon_plugin::export!(Example);

/// One compiler session.
struct Example {
    report: bool,
}

impl Plugin for Example {
    const ID: &str = "example";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const POLICY: Policy = Policy::Explicit;

    fn passes() -> Vec<Pass> {
        vec![lower::PASS]
    }

    fn flags() -> Vec<Flag> {
        vec![Flag::bool(
            "iree-example-flag",
            false,
            "Point out each op that the example lowers",
        )]
    }

    fn dialects() -> Vec<Dialect> {
        vec![Dialect::new("example", &dialect::OPS)]
    }

    fn input_types() -> Vec<&'static str> {
        vec!["example"]
    }

    fn custom_calls() -> Vec<CustomCall> {
        vec![CustomCall::new("example.square", lower::square)]
    }

    fn activate(options: &Options) -> Result<Self, String> {
        Ok(Self {
            report: options.flag("iree-example-flag"),
        })
    }

    fn detect_input_types(&self, module: Op) -> Vec<&'static str> {
        if module.nested().iter().any(|op| op.dialect() == "example") {
            vec!["example"]
        } else {
            vec![]
        }
    }

    /// A pass belongs to no session, so a flag reaches it as an option.
    fn input_pipeline(&self, _: &str, _: &Settings) -> String {
        format!("example-lower{{report={}}}", self.report)
    }
}
