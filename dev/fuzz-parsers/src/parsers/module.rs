//! Module files, with their checksum repaired. They are inspected and linked, and never run.

use super::{Outcome, Parser, Trial, files_below, in_checkout, write_new};
use crate::mutate;
use clap::{Args, Command, FromArgMatches};
use fastrand::Rng;
use std::io;
use tenon_run::{InspectFlags, Tool};
use tenon_runtime::{ModuleFile, Runtime};
use xxhash_rust::xxh3::xxh3_64;

const HEADER_BYTES: usize = 32;

pub struct Module;

impl Parser for Module {
    fn samples(&self) -> io::Result<Vec<Vec<u8>>> {
        files_below(&in_checkout("tools/tenon/tests/fixtures"), &["tnm"])
    }

    fn mutate(&self, input: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
        match (split(input), split(donor)) {
            (Some(mut parts), Some(donor)) if random.u8(..20) > 0 => {
                // The index half of the time, and otherwise an executable.
                let executables: Vec<_> = (1..parts.len())
                    .filter(|&at| parts[at].starts_with(b"TNM"))
                    .collect();
                match random.choice(executables).filter(|_| random.bool()) {
                    Some(at) if random.u8(..8) > 0 => {
                        mutate::bytes_in_place(&mut parts[at], &donor[0], random)
                    }
                    at => mutate::bytes(&mut parts[at.unwrap_or(0)], &donor[0], random),
                }
                *input = join(&input[..12], &parts);
            }
            _ => {
                let end = input.len().min(HEADER_BYTES + 64);
                mutate::bytes_in_place(&mut input[..end], donor, random);
            }
        }
        if let Some((body, checksum)) = input.split_last_chunk_mut() {
            *checksum = xxh3_64(body).to_le_bytes();
        }
    }

    /// An executable may ask for 2 GiB, and leaves them untouched.
    fn memory(&self) -> usize {
        3 << 30
    }

    fn start(&self) -> io::Result<Trial> {
        let flags = |flags: &str| {
            let matches = InspectFlags::augment_args(Command::new("inspect"))
                .get_matches_from(flags.split(' '));
            InspectFlags::from_arg_matches(&matches).map_err(io::Error::other)
        };
        let inspections = [
            flags("inspect input.tnm --instructions")?,
            flags("inspect input.tnm --instructions --json")?,
            flags("inspect input.tnm --graph=-")?,
        ];
        let (tool, device) = (
            Tool::new(),
            Runtime::new()
                .open("local-sync")
                .map_err(io::Error::other)?,
        );
        Ok(Box::new(move |input| {
            let file = match ModuleFile::from_bytes(input) {
                Ok(file) => file,
                Err(error) => return Ok(Outcome::Refused(error.to_string())),
            };
            write_new("input.tnm", input)?;
            // Each takes longer than loading, so the checksum chooses one.
            if let Err(failure) =
                tool.inspect(&inspections[usize::from(input[input.len() - 1]) % inspections.len()])
            {
                return Ok(Outcome::Failed(format!(
                    "it opens, and cannot be inspected: {failure}"
                )));
            }
            Ok(device.load(file).map_or_else(
                |why| Outcome::Refused(why.to_string()),
                |_| Outcome::Accepted("".into()),
            ))
        }))
    }
}

/// The index, and then the blobs.
fn split(file: &[u8]) -> Option<Vec<Vec<u8>>> {
    let number = |at: usize| Some(usize::from_le_bytes(*file.get(at..)?.first_chunk()?));
    let part = |start: usize, length: usize| Some(file.get(start..)?.get(..length)?.to_vec());
    let table = HEADER_BYTES..HEADER_BYTES + 16 * (number(8)? >> 32);
    let blobs = table
        .clone()
        .step_by(16)
        .map(|entry| part(number(entry)?, number(entry + 8)?));
    [part(table.end, number(24)?)]
        .into_iter()
        .chain(blobs)
        .collect()
}

/// A file of these parts, with room for its checksum. `start` is the magic and the version.
fn join(start: &[u8], parts: &[Vec<u8>]) -> Vec<u8> {
    let (index, blobs) = (&parts[0], &parts[1..]);
    let mut file = [start, &(blobs.len() as u32).to_le_bytes()].concat();
    let put = |file: &mut Vec<u8>, at: usize, numbers: [usize; 2]| {
        file[at..at + 16].copy_from_slice(numbers.map(usize::to_le_bytes).as_flattened());
    };
    file.resize(HEADER_BYTES + 16 * blobs.len(), 0);
    file.extend_from_slice(index);
    for (position, blob) in blobs.iter().enumerate() {
        let offset = file.len().next_multiple_of(64);
        put(
            &mut file,
            HEADER_BYTES + 16 * position,
            [offset, blob.len()],
        );
        file.resize(offset, 0);
        file.extend_from_slice(blob);
    }
    let length = file.len() + 64 + 8;
    put(&mut file, 16, [length, index.len()]);
    file.resize(length, 0);
    file
}
