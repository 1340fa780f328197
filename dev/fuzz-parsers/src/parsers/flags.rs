//! Files of flags. The words of one that is accepted must read back the same once quoted. No
//! command is run.

use super::{Outcome, Parser, Trial, confined, write_new};
use crate::mutate;
use clap::{Args, Command};
use fastrand::Rng;
use std::io;
use std::os::unix::ffi::OsStrExt;
use tenon_run::RunFlags;

const SAMPLES: [&str; 5] = [
    "run model.tnm --function=main\n--input='2x2xf32=1 2 3 4' --input @a.npy\n",
    "# A comment.\r\nrun -module \"my model.tnm\" \\\r\n  -threads 2 --list_drivers=false --output=@b.npy # Another.",
    "run @inner --flagfile=inner -flagfile inner --device local-sync -- @model\n",
    "\u{feff}run --list_devices=local-task --function \"caf\u{e9} \\\" \\$x\" my\\ model.tnm --list_drivers",
    "run --input=\"f32=-1\" --expected_output=f32=1 --function='' -",
];

pub struct FlagFile;

impl Parser for FlagFile {
    fn samples(&self) -> io::Result<Vec<Vec<u8>>> {
        let mut samples: Vec<Vec<u8>> = SAMPLES.map(Vec::from).into();
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            samples.push(
                format!("\u{feff}{}", SAMPLES[1])
                    .encode_utf16()
                    .flat_map(unit)
                    .collect(),
            );
        }
        Ok(samples)
    }

    fn mutate(&self, input: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
        const WORDS: &str =
            "' \" \\ # \n \r \0 - -- = @ @flags @inner @. flagfile help h true 0 é \u{feff} run";
        if random.bool() {
            mutate::text(input, donor, WORDS, random)
        } else {
            mutate::bytes(input, donor, random)
        }
    }

    fn start(&self) -> io::Result<Trial> {
        write_new("inner", b"--threads=1 --input 'f32=1'\n")?;
        let command = Command::new("tenon").subcommand(RunFlags::augment_args(Command::new("run")));
        Ok(Box::new(move |input| {
            write_new("flags", &confined(input))?;
            let words = match tenon_run::cli::expand(["@flags".into()], |_| true) {
                Ok(words) => words,
                Err(failure) => return Ok(Outcome::Refused(failure.to_string())),
            };
            let quoted = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()))
                .map_err(io::Error::other)?;
            // The line before them keeps a first word from being taken for a byte order mark.
            write_new("quoted", &[b"\n", &quoted[..]].concat())?;
            if tenon_run::cli::expand(["@quoted".into()], |_| true).ok() != Some(words) {
                return Ok(Outcome::Failed(
                    "once quoted, its words read back as others".into(),
                ));
            }
            Ok(
                match tenon_run::cli::parse(command.clone(), ["tenon".into(), "@flags".into()]) {
                    Ok(_) => Outcome::Accepted(String::new()),
                    Err(failure) => Outcome::Refused(failure.to_string()),
                },
            )
        }))
    }
}
