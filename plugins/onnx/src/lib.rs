//! The `input_onnx` plugin, which imports an ONNX model as StableHLO.
//!
//! `model` decodes the file. `graph` walks its nodes in order, and for each calls the rule in
//! `ops`, which states the op as a formula on the tensors of `build`. That module writes the text.

mod build;
mod error;
mod graph;
mod model;
mod ops;

/// For the fuzzer, which mutates models as messages.
#[doc(hidden)]
pub use model::proto;
pub use ops::{Definition, supported_ops};

use graph::FixedSizes;
use model::Model;
use tenon_plugin::{Flag, ImportError, ImportSource, Imported, Options, Plugin};

tenon_plugin::export!(Onnx);

/// A session, with the values of its flags.
#[derive(Default)]
pub struct Onnx(FixedSizes);

impl Plugin for Onnx {
    const ID: &str = "input_onnx";
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    fn flags() -> Vec<Flag> {
        vec![
            Flag::list(
                "onnx-size",
                "",
                "Fix a named size of an ONNX model, as in batch=1",
            ),
            Flag::list(
                "onnx-shape",
                "",
                "Give the shape of an ONNX model's input, as in image=?x3x224x224",
            ),
        ]
    }

    fn input_types() -> Vec<&'static str> {
        vec!["onnx"]
    }

    fn activate(options: &Options) -> Result<Self, String> {
        FixedSizes::parse(&options.list("onnx-size"), &options.list("onnx-shape")).map(Self)
    }

    fn import(&self, source: &ImportSource) -> Result<Option<Imported>, Vec<ImportError>> {
        let extension = source.path().and_then(|path| path.extension());
        let is_named_so = extension.is_some_and(|it| it.eq_ignore_ascii_case("onnx"));
        if !(source.is_requested() || is_named_so || model::looks_like_onnx(source.bytes())) {
            return Ok(None);
        }
        let model = Model::decode(source.bytes(), source.path()).map_err(|error| vec![error]);
        let imported = model.and_then(|model| graph::translate(&model, &self.0));
        let report = |error: error::Error| ImportError::new(error.kind, error.message);
        (imported.map(Some)).map_err(|errors| errors.into_iter().map(report).collect())
    }
}
