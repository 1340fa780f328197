//! `run`: calls a function once, and prints, writes or checks its results.

use crate::{
    Tool,
    compare::Tolerances,
    print,
    session::{DeviceFlags, ModuleFlags},
};
use clap::Args;
use std::{
    ffi::{OsStr, OsString},
    io::Write,
    os::unix::ffi::OsStrExt,
    path::Path,
};
use tenon_cli::{Failure, OutputFile};
use tenon_runtime::{Function, Program, Signature, Tensor, TensorView, module::TensorType};
use tenon_tensors::{Array, npy_header, shorten};

#[derive(Args, Debug)]
#[command(rename_all = "snake_case")]
pub struct RunFlags {
    #[command(flatten)]
    pub module: ModuleFlags,
    /// The function to call [default: the only one, or main]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// One for each argument: "2x2xf32=1 2 3 4", 2x2xf32=1, 2x2xf32, f32=1.5, 2x2xf32=@a.bin, @a.npy,
    /// @a.npz:KEY or @a.safetensors:KEY
    #[arg(long, value_name = "TENSOR")]
    pub(crate) input: Vec<OsString>,
    /// One for each result: @o.npy, @o.bin, - to print it, or nothing to drop it
    #[arg(long, value_name = "PLACE")]
    output: Vec<OsString>,
    /// The most elements that are printed of one result
    #[arg(long, value_name = "N", default_value_t = 1024)]
    output_max_element_count: u64,
    /// One for each result: a tensor as for --input, or (ignored)
    #[arg(long, value_name = "TENSOR", help_heading = "Checking results")]
    expected_output: Vec<OsString>,
    #[command(flatten)]
    tolerances: Tolerances,
    #[command(flatten)]
    pub(crate) device: DeviceFlags,
}

impl Tool<'_> {
    /// The subcommand `run`.
    pub fn run(&self, flags: &RunFlags) -> Result<(), Failure> {
        let Some(program) = self.load(&flags.module, &flags.device)? else { return Ok(()) };
        let function = flags.function(&program)?;
        let (arguments, handling) = (flags.arguments(function.signature())?, flags.handling(function.signature())?);
        let results = function.call(&arguments.iter().map(view).collect::<Vec<_>>());
        handling.apply(&results.map_err(Failure::refused)?, false)
    }
}

impl RunFlags {
    pub(crate) fn function<'p>(&self, program: &'p Program) -> Result<&'p Function, Failure> {
        match &self.function {
            Some(name) => program.function(name.strip_prefix('@').unwrap_or(name)).map_err(Failure::refused),
            None => program.default_function().map_err(|error| Failure::refused(error.at("--function is missing"))),
        }
    }

    pub(crate) fn arguments(&self, signature: &Signature) -> Result<Vec<Array>, Failure> {
        let inputs = self.input.iter().enumerate();
        inputs.map(|(position, input)| tensor_flag("input", input, signature.arguments.get(position))).collect()
    }

    /// Reads the flags about results before the call, which may be long.
    pub(crate) fn handling<'a>(&'a self, signature: &'a Signature) -> Result<Handling<'a>, Failure> {
        let count = signature.results.len();
        for (flag, given) in [("output", self.output.len()), ("expected_output", self.expected_output.len())] {
            if given != 0 && given != count {
                let plural = if count == 1 { "" } else { "s" };
                return Err(Failure::refused(format_args!(
                    "@{} has {count} result{plural}, and got {given} --{flag}\n  signature: {signature}",
                    signature.name
                )));
            }
        }
        let mut destinations: Vec<_> =
            self.output.iter().map(|output| destination(output)).collect::<Result<_, _>>()?;
        if self.output.is_empty() && self.expected_output.is_empty() {
            destinations.resize(count, Destination::Print);
        }
        let expected = self.expected_output.iter().zip(&signature.results).map(|(expected, result)| {
            (expected != "(ignored)").then(|| tensor_flag("expected_output", expected, Some(result))).transpose()
        });
        Ok(Handling { flags: self, signature, destinations, expected: expected.collect::<Result<_, _>>()? })
    }

    pub(crate) fn asks_for_results(&self) -> bool {
        !self.output.is_empty() || !self.expected_output.is_empty()
    }
}

fn tensor_flag(flag: &str, value: &OsStr, wanted: Option<&TensorType>) -> Result<Array, Failure> {
    tenon_tensors::parse(value, wanted.map(|tensor| tensor.declared))
        .map_err(|why| Failure::refused(format_args!("--{flag}={}: {why}", shorten(value))))
}

pub(crate) fn view(array: &Array) -> TensorView<'_> {
    TensorView::new(array.element(), array.shape(), array.bytes()).expect("an array has the bytes of its type")
}

fn show(tensor: TensorView, limit: u64) -> impl std::fmt::Display {
    tenon_tensors::show(tensor.element(), tensor.shape(), tensor.bytes(), limit)
}

#[derive(Clone, Copy, PartialEq)]
enum Destination<'a> {
    Drop,
    Print,
    File(&'a Path),
}

fn destination(output: &OsStr) -> Result<Destination<'_>, Failure> {
    match output.as_bytes() {
        b"" => Ok(Destination::Drop),
        b"-" => Ok(Destination::Print),
        [b'@', path @ ..] if !path.is_empty() => Ok(Destination::File(Path::new(OsStr::from_bytes(path)))),
        _ => Err(Failure::usage(format_args!(
            "--output={}: write @FILE.npy, @FILE.bin, - to print the result, or nothing to drop it",
            output.display()
        ))),
    }
}

/// What becomes of the results.
pub(crate) struct Handling<'a> {
    flags: &'a RunFlags,
    signature: &'a Signature,
    destinations: Vec<Destination<'a>>,
    expected: Vec<Option<Array>>,
}

impl Handling<'_> {
    /// With `quiet`, it prints only results that are asked for and mismatches.
    pub(crate) fn apply(&self, results: &[Tensor], quiet: bool) -> Result<(), Failure> {
        self.write_files(results)?;
        let limit = self.flags.output_max_element_count;
        let pairs = results.iter().zip(&self.expected).enumerate();
        let mismatches: Vec<_> = pairs
            .filter_map(|(position, (result, expected))| {
                let (result, expected) = (result.view(), view(expected.as_ref()?));
                Some((position, self.flags.tolerances.mismatch(result, expected)?, result, expected))
            })
            .collect();
        let prints = self.destinations.contains(&Destination::Print);
        print(|out| {
            if !quiet && (prints || self.flags.output.is_empty() || !self.expected.is_empty()) {
                writeln!(out, "EXEC @{}", self.signature.name)?;
            }
            for (position, (result, destination)) in results.iter().zip(&self.destinations).enumerate() {
                if *destination == Destination::Print {
                    writeln!(out, "result[{position}]: hal.buffer_view\n{}", show(result.view(), limit))?;
                }
            }
            for (position, why, result, expected) in &mismatches {
                let (result, expected) = (show(*result, limit), show(*expected, limit));
                writeln!(out, "[FAILED] result[{position}]: {why}\n  expected:\n{expected}\n  actual:\n{result}")?;
            }
            if !quiet && mismatches.is_empty() && !self.expected.is_empty() {
                writeln!(out, "[SUCCESS] all function outputs matched their expected values.")?;
            }
            Ok(())
        })?;
        if mismatches.is_empty() { Ok(()) } else { Err(Failure::silent(1)) }
    }

    /// No file takes its name until all have been written.
    fn write_files(&self, results: &[Tensor]) -> Result<(), Failure> {
        let mut files = Vec::new();
        for (result, destination) in results.iter().zip(&self.destinations) {
            let Destination::File(path) = *destination else { continue };
            let mut file = OutputFile::create(path)?;
            let header = if path.extension() == Some("bin".as_ref()) {
                Vec::new()
            } else {
                npy_header(result.view().element(), result.view().shape())
            };
            let written = file.write_all(&header).and_then(|()| file.write_all(result.view().bytes()));
            written.map_err(|error| file.failure(error))?;
            files.push(file.close()?);
        }
        files.into_iter().try_for_each(OutputFile::commit)
    }
}
