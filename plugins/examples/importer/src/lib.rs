//! An importer in miniature, to copy from. It reads a list of steps on a vector of `f32`:
//!
//! ```text
//! steps 4
//! add 1 2 3 4
//! multiply @scales.bin
//! ```
//!
//! The first line gives the length. A step's numbers follow it, or are in a file beside the source.
//!
//! ```sh
//! tenon compile --iree-load-plugin=target/release/libtenon_example_importer.so model.steps
//! ```

use std::fmt::Write;
use std::path::Path;
use tenon_plugin::mlir::ErrorKind;
use tenon_plugin::{ImportError, ImportSource, Imported, Options, Plugin, Weight, WeightBytes};

tenon_plugin::export!(Steps);

/// What every such source starts with.
const MAGIC: &str = "steps ";

struct Steps;

impl Plugin for Steps {
    const ID: &str = "example_importer";
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    fn input_types() -> Vec<&'static str> {
        vec!["steps"]
    }

    fn activate(_: &Options) -> Result<Self, String> {
        Ok(Self)
    }

    fn import(&self, source: &ImportSource) -> Result<Option<Imported>, Vec<ImportError>> {
        if !source.bytes().starts_with(MAGIC.as_bytes()) && !source.is_requested() {
            return Ok(None);
        }
        let text = String::from_utf8_lossy(source.bytes());
        let mut lines = text.lines().zip(1..);
        let length = lines.next().and_then(|(line, _)| read_length(line));
        let length = length.ok_or_else(|| vec![invalid(1, "write 'steps' and a length")])?;

        // The user hears of every wrong line at once.
        let (mut steps, mut errors) = (Vec::new(), Vec::new());
        for (line, number) in lines.filter(|(line, _)| !line.trim().is_empty()) {
            match Step::read(line, number, length, source.path()) {
                Ok(step) => steps.push(step),
                Err(why) => errors.push(invalid(number, &why)),
            }
        }
        if errors.is_empty() {
            Ok(Some(translate(length, steps)))
        } else {
            Err(errors)
        }
    }
}

fn read_length(line: &str) -> Option<u32> {
    line.strip_prefix(MAGIC)?.trim().parse().ok()
}

fn invalid(line: usize, why: &str) -> ImportError {
    ImportError::new(ErrorKind::Invalid, format!("line {line}: {why}"))
}

struct Step<'a> {
    line: usize,
    /// It has the same name in StableHLO.
    op: &'a str,
    operand: WeightBytes,
}

impl<'a> Step<'a> {
    fn read(
        text: &'a str,
        line: usize,
        length: u32,
        source: Option<&Path>,
    ) -> Result<Self, String> {
        let (op, numbers) = text.trim().split_once(' ').unwrap_or((text, ""));
        if !["add", "multiply"].contains(&op) {
            return Err(format!("unknown step '{op}'"));
        }
        let operand = match numbers.trim().strip_prefix('@') {
            // A source must not be able to copy any file of the user's into a module.
            Some(name) if name.contains('/') => return Err(format!("{name} is in another folder")),
            Some(name) => WeightBytes::InFile {
                path: source.ok_or("the source is no file")?.with_file_name(name),
                offset: 0,
                length: u64::from(length) * size_of::<f32>() as u64,
            },
            None => {
                let numbers = numbers.split_whitespace().map(str::parse::<f32>);
                let bytes: Result<Vec<_>, _> = numbers.map(|it| it.map(f32::to_le_bytes)).collect();
                WeightBytes::Owned(bytes.map_err(|error| error.to_string())?.concat())
            }
        };
        Ok(Self { line, op, operand })
    }
}

/// Writes StableHLO, in which each step's numbers are an argument that names a weight.
fn translate(length: u32, steps: Vec<Step>) -> Imported {
    let ty = format!("tensor<{length}xf32>");
    let mut arguments = format!(r#"%v0: {ty} {{tenon.name = "x"}}"#);
    let (mut body, mut weights) = (String::new(), Vec::new());
    for (at, Step { line, op, operand }) in steps.into_iter().enumerate() {
        let (name, next) = (format!("line {line}"), at + 1);
        _ = write!(arguments, r#", %w{at}: {ty} {{tenon.weight = "{name}"}}"#);
        // Messages and profiles show the name of an op's location.
        _ = writeln!(
            body,
            r#"  %v{next} = stablehlo.{op} %v{at}, %w{at} : {ty} loc("{name} ({op})")"#
        );
        weights.push(Weight::new(name, operand));
    }
    let (result, last) = (format!(r#"{ty} {{tenon.name = "y"}}"#), weights.len());
    let mut imported = Imported::new(format!(
        "func.func @main({arguments}) -> ({result}) {{\n{body}  return %v{last} : {ty}\n}}\n"
    ));
    imported.weights = weights;
    imported
}
