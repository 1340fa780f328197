//! Programs, as text and as bytecode. One that is accepted must print, read back the same, and be
//! lowered or refused.

use super::{Outcome, Parser, Trial, files_below, in_checkout};
use crate::mutate;
use fastrand::Rng;
use std::io;
use tenon_driver::{Error, ErrorKind, OptRequest, Session, Setup, Source};

const WORDS: &str = "none tuple tuple<> tuple<tensor<f32>> tensor<f32> tensor<*xf32> tensor<?xi32> vector memref \
    !stablehlo.token ,#stablehlo.bounds<4> true false unit \"\" \"\\FF\" [] {} () <> array<i64> array<i1:true> dense<> \
    dense<1> sparse dense_resource private @main -> = , : - x";

/// StableHLO and CHLO as text.
pub struct Text;

impl Parser for Text {
    /// Each function of the tests, as it is written and in generic syntax.
    fn samples(&self) -> io::Result<Vec<Vec<u8>>> {
        let generic = session(&["--mlir-print-op-generic"])?;
        let mut samples = functions()?;
        let printed: Vec<_> = samples
            .iter()
            .step_by(2)
            .filter_map(|text| print(&generic, text, false).ok())
            .collect();
        samples.extend(printed);
        Ok(samples)
    }

    fn mutate(&self, input: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
        mutate::text(input, donor, WORDS, random);
    }

    fn memory(&self) -> usize {
        1 << 30
    }

    fn start(&self) -> io::Result<Trial> {
        let session = session(&["--compile-to=input"])?;
        Ok(Box::new(move |input| Ok(try_program(&session, input))))
    }
}

/// Portable artifacts and MLIR bytecode.
pub struct Bytecode;

impl Parser for Bytecode {
    /// Files that JAX has written, and as many of Tenon's own.
    fn samples(&self) -> io::Result<Vec<Vec<u8>>> {
        let mut samples = files_below(&in_checkout("lit-tests"), &["vhlo", "mlirbc"])?;
        let (session, functions) = (session(&[])?, functions()?);
        let step = functions.len().div_ceil(samples.len());
        samples.extend(
            functions
                .iter()
                .step_by(step)
                .filter_map(|text| print(&session, text, true).ok()),
        );
        Ok(samples)
    }

    fn mutate(&self, input: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
        // A change of length is noticed at once, since every section gives its own.
        match random.u8(..20) {
            0 => mutate::bytes(input, donor, random),
            _ => mutate::bytes_in_place(input, donor, random),
        }
    }

    fn memory(&self) -> usize {
        Text.memory()
    }

    fn start(&self) -> io::Result<Trial> {
        Text.start()
    }
}

pub fn session(flags: &[&str]) -> io::Result<Session> {
    let plugins = [
        tenon_input_onnx::LIBRARY,
        tenon_input_stablehlo::LIBRARY,
        tenon_hal_target_local::LIBRARY,
        tenon_hal_target_llvm_cpu::LIBRARY,
    ];
    let session = plugins
        .into_iter()
        .fold(Setup::new(), Setup::link)
        .start()
        .and_then(|compiler| {
            compiler.session(
                compiler
                    .flags()
                    .with(flags.iter().chain(&["--mlir-disable-threading"]))?,
            )
        });
    session.map_err(io::Error::other)
}

/// The functions and modules in the tests of StableHLO, without comments.
fn functions() -> io::Result<Vec<Vec<u8>>> {
    let mut functions: Vec<String> = Vec::new();
    for file in files_below(&in_checkout("lit-tests/plugins/stablehlo"), &["mlir"])? {
        let file = String::from_utf8_lossy(&file);
        let lines = file
            .lines()
            .map(|line| line.split("//").next().unwrap_or(line));
        for line in lines.filter(|line| !line.trim().is_empty()) {
            match functions.last_mut() {
                Some(function) if line.starts_with([' ', '}', ')', '^']) => {
                    *function += &format!("{line}\n")
                }
                _ => functions.push(format!("{line}\n")),
            }
        }
    }
    Ok(functions
        .into_iter()
        .filter(|text| text.contains("hlo."))
        .map(String::into_bytes)
        .collect())
}

fn print(session: &Session, program: &[u8], emit_bytecode: bool) -> Result<Vec<u8>, Error> {
    let mut request = OptRequest::default();
    request.emit_bytecode = emit_bytecode;
    session
        .optimize(&Source::from_bytes("input", program), &request)?
        .to_bytes()
}

fn try_program(session: &Session, input: &[u8]) -> Outcome {
    let printed = match print(session, input, false) {
        Ok(printed) => printed,
        Err(error) => return judge(error, Outcome::Refused),
    };
    match print(session, &printed, false) {
        Ok(again) if again == printed => {}
        // MLIR takes the name @"", and cannot print it.
        _ if String::from_utf8_lossy(&printed).contains("<<INVALID EMPTY SYMBOL>>") => {}
        Ok(_) => return Outcome::Failed("what is printed reads back as another program".into()),
        Err(error) => {
            return Outcome::Failed(format!("what is printed cannot be read: {}", cause(&error)));
        }
    }
    match session.compile(&Source::from_bytes("input", input)) {
        Ok(_) => Outcome::Accepted("lowered".into()),
        Err(error) => judge(error, Outcome::Accepted),
    }
}

pub fn judge(error: Error, as_usual: fn(String) -> Outcome) -> Outcome {
    if error.kind() == ErrorKind::Bug {
        Outcome::Failed(cause(&error))
    } else {
        as_usual(cause(&error))
    }
}

/// The message alone, without warnings and without the source that it quotes.
fn cause(error: &Error) -> String {
    let first = error
        .diagnostics
        .iter()
        .find(|diagnostic| diagnostic.kind() == Some(error.kind()));
    first.map_or(String::new(), |diagnostic| diagnostic.message.clone())
}
