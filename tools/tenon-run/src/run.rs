//! `run`: calls a function once, and prints, writes or checks its results.

use crate::cli::{Failure, OutputFile, check_spares_parameters};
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
    path::{Path, PathBuf},
};
use tenon_runtime::{Function, Program, Signature, Tensor, TensorView, module::TensorType};
use tenon_tensors::{Array, Sequence, npy_header, shorten};

#[derive(Args, Debug)]
#[command(rename_all = "snake_case")]
pub struct RunFlags {
    #[command(flatten)]
    pub module: ModuleFlags,
    /// The weights that the module leaves outside: a safetensors file, a sharded one's index, or a
    /// folder with either; repeat it for several
    #[arg(long, value_name = "PATH")]
    pub(crate) parameters: Vec<PathBuf>,
    /// The function to call [default: the only one, or main]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// One for each argument: "2x2xf32=1 2 3 4", 2x2xf32=1, 2x2xf32, f32=1.5, 2x2xf32=@a.bin,
    /// @a.npy, @a.npz:KEY or @a.safetensors:KEY; +a.npy for the next array of a file, *a.npy for
    /// all the rest
    #[arg(long, value_name = "TENSOR")]
    pub(crate) input: Vec<OsString>,
    /// One for each result: @o.npy, @o.bin, +o.npy to append, - to print it, or nothing to drop it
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
        let Some(program) = self.load(&flags.module, &flags.parameters, &flags.device)? else {
            return Ok(());
        };
        let function = flags.function(&program)?;
        let (arguments, handling) = (
            flags.arguments(function.signature())?,
            flags.handling(function.signature())?,
        );
        let results = function.call(&arguments.iter().map(view).collect::<Vec<_>>());
        handling.apply(&results.map_err(Failure::refused)?, false)
    }
}

impl RunFlags {
    pub(crate) fn function<'p>(&self, program: &'p Program) -> Result<&'p Function, Failure> {
        match &self.function {
            Some(name) => program
                .function(name.strip_prefix('@').unwrap_or(name))
                .map_err(Failure::refused),
            None => program
                .default_function()
                .map_err(|error| Failure::refused(error.at("--function is missing"))),
        }
    }

    pub(crate) fn arguments(&self, signature: &Signature) -> Result<Vec<Array>, Failure> {
        Ok(read_tensors("input", &self.input, &signature.arguments)?
            .into_iter()
            .flatten()
            .collect())
    }

    /// Reads the flags about results before the call, which may be long.
    pub(crate) fn handling<'a>(
        &'a self,
        signature: &'a Signature,
    ) -> Result<Handling<'a>, Failure> {
        let count = signature.results.len();
        let expected = read_tensors(EXPECTED, &self.expected_output, &signature.results)?;
        let counts = [
            ("output", &self.output, self.output.len()),
            (EXPECTED, &self.expected_output, expected.len()),
        ];
        for (flag, values, given) in counts {
            if !values.is_empty() && given != count {
                let plural = if count == 1 { "" } else { "s" };
                return Err(Failure::refused(format_args!(
                    "@{} has {count} result{plural}, and got {given} --{flag}\n  signature: {signature}",
                    signature.name
                )));
            }
        }
        let mut destinations: Vec<_> = self
            .output
            .iter()
            .map(|output| destination(output))
            .collect::<Result<_, _>>()?;
        for destination in &destinations {
            if let Destination::File { path, .. } = destination {
                check_spares_parameters(path, self.parameters.iter().map(PathBuf::as_path))?;
            }
        }
        if self.output.is_empty() && self.expected_output.is_empty() {
            destinations.resize(count, Destination::Print);
        }
        Ok(Handling {
            flags: self,
            signature,
            destinations,
            expected,
        })
    }

    pub(crate) fn asks_for_results(&self) -> bool {
        !self.output.is_empty() || !self.expected_output.is_empty()
    }
}

const EXPECTED: &str = "expected_output";

/// The tensors that the values of a flag give, with `None` for a result that is ignored.
fn read_tensors(
    flag: &str,
    values: &[OsString],
    types: &[TensorType],
) -> Result<Vec<Option<Array>>, Failure> {
    let elements: Vec<_> = types.iter().map(|tensor| tensor.declared).collect();
    let mut sequence = Sequence::new(values.iter().map(OsString::as_os_str));
    let mut tensors = Vec::new();
    for value in values {
        if flag == EXPECTED && value == "(ignored)" {
            tensors.push(None);
            continue;
        }
        let arrays = sequence.read(value, elements.get(tensors.len()..).unwrap_or_default());
        let arrays = arrays
            .map_err(|why| Failure::refused(format_args!("--{flag}={}: {why}", shorten(value))))?;
        tensors.extend(arrays.into_iter().map(Some));
    }
    Ok(tensors)
}

pub(crate) fn view(array: &Array) -> TensorView<'_> {
    TensorView::new(array.element(), array.shape(), array.bytes())
        .expect("an array has the bytes of its type")
}

fn show(tensor: TensorView, limit: u64) -> impl std::fmt::Display {
    tenon_tensors::show(tensor.element(), tensor.shape(), tensor.bytes(), limit)
}

#[derive(Clone, Copy, PartialEq)]
enum Destination<'a> {
    Drop,
    Print,
    File { path: &'a Path, appends: bool },
}

fn destination(output: &OsStr) -> Result<Destination<'_>, Failure> {
    match output.as_bytes() {
        b"" => Ok(Destination::Drop),
        b"-" => Ok(Destination::Print),
        [sign @ (b'@' | b'+'), path @ ..] if !path.is_empty() => Ok(Destination::File {
            path: Path::new(OsStr::from_bytes(path)),
            appends: *sign == b'+',
        }),
        _ => Err(Failure::usage(format_args!(
            "--output={}: write @FILE.npy, @FILE.bin, +FILE to append, - to print the result, or nothing to drop it",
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
                Some((
                    position,
                    self.flags.tolerances.mismatch(result, expected)?,
                    result,
                    expected,
                ))
            })
            .collect();
        let prints = self.destinations.contains(&Destination::Print);
        print(|out| {
            if !quiet && (prints || self.flags.output.is_empty() || !self.expected.is_empty()) {
                writeln!(out, "EXEC @{}", self.signature.name)?;
            }
            for (position, (result, destination)) in
                results.iter().zip(&self.destinations).enumerate()
            {
                if *destination == Destination::Print {
                    writeln!(
                        out,
                        "result[{position}]: hal.buffer_view\n{}",
                        show(result.view(), limit)
                    )?;
                }
            }
            for (position, why, result, expected) in &mismatches {
                let (result, expected) = (show(*result, limit), show(*expected, limit));
                writeln!(
                    out,
                    "[FAILED] result[{position}]: {why}\n  expected:\n{expected}\n  actual:\n{result}"
                )?;
            }
            if !quiet && mismatches.is_empty() && !self.expected.is_empty() {
                writeln!(
                    out,
                    "[SUCCESS] all function outputs matched their expected values."
                )?;
            }
            Ok(())
        })?;
        if mismatches.is_empty() {
            Ok(())
        } else {
            Err(Failure::silent(1))
        }
    }

    /// No file takes its name until all have been written.
    fn write_files(&self, results: &[Tensor]) -> Result<(), Failure> {
        let mut contents: Vec<Contents> = Vec::new();
        for (result, destination) in results.iter().zip(&self.destinations) {
            let Destination::File { path, appends } = *destination else {
                continue;
            };
            let identity = identity(path);
            match contents
                .iter_mut()
                .rfind(|earlier| appends && earlier.identity == identity)
            {
                Some(earlier) => earlier.results.push(result),
                None => contents.push(Contents {
                    path,
                    identity,
                    appends,
                    results: vec![result],
                }),
            }
        }
        let files: Vec<_> = contents
            .iter()
            .map(Contents::write)
            .collect::<Result<_, _>>()?;
        files.into_iter().try_for_each(OutputFile::commit)
    }
}

/// The results that go into one file.
struct Contents<'a> {
    path: &'a Path,
    identity: PathBuf,
    /// Whether they follow what the file holds now.
    appends: bool,
    results: Vec<&'a Tensor>,
}

impl Contents<'_> {
    fn write(&self) -> Result<OutputFile, Failure> {
        let mut file = if self.appends {
            OutputFile::extend(self.path)?
        } else {
            OutputFile::create(self.path)?
        };
        let is_raw = self.path.extension() == Some("bin".as_ref());
        for result in self.results.iter().map(|result| result.view()) {
            let header = if is_raw {
                Vec::new()
            } else {
                npy_header(result.element(), result.shape())
            };
            let written = file
                .write_all(&header)
                .and_then(|()| file.write_all(result.bytes()));
            written.map_err(|error| file.failure(error))?;
        }
        file.close()
    }
}

/// The same for two names of one file, which need not exist yet.
fn identity(path: &Path) -> PathBuf {
    let in_real_folder = || {
        Some(
            std::path::absolute(path)
                .ok()?
                .parent()?
                .canonicalize()
                .ok()?
                .join(path.file_name()?),
        )
    };
    path.canonicalize()
        .ok()
        .or_else(in_real_folder)
        .unwrap_or_else(|| path.into())
}
