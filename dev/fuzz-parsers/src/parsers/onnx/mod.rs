//! ONNX models. Each must be imported or refused, and some of those that are imported are lowered.

mod mutations;
mod samples;

use super::{Outcome, Parser, Trial, program};
use crate::mutate;
use fastrand::Rng;
use prost::Message;
use std::io;
use tenon_driver::Source;
use tenon_input_onnx::{Onnx, proto};
use tenon_plugin::{ImportSource, Plugin};
use xxhash_rust::xxh3::xxh3_64;

/// Lowering takes far longer than importing, so one in this many models is lowered.
const LOWERED: u64 = 16;

pub struct Model;

impl Parser for Model {
    fn samples(&self) -> io::Result<Vec<Vec<u8>>> {
        Ok(samples::all().iter().map(Message::encode_to_vec).collect())
    }

    /// Most changes to the bytes get no further than the decoder, so most are made to the messages.
    fn mutate(&self, input: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
        match (proto::Model::decode(&input[..]), random.u8(..10)) {
            (Ok(mut model), 1..) => {
                let donor = proto::Model::decode(donor).unwrap_or_default();
                mutations::change(&mut model, donor, random);
                *input = model.encode_to_vec();
            }
            _ => mutate::bytes(input, donor, random),
        }
    }

    fn memory(&self) -> usize {
        program::Text.memory()
    }

    /// A model has no path here, so it can name no other file.
    fn start(&self) -> io::Result<Trial> {
        let session = program::session(&["--compile-to=input", "--iree-input-type=onnx"])?;
        let lower =
            move |input: &[u8]| match session.compile(&Source::from_bytes("input.onnx", input)) {
                Ok(_) => Outcome::Accepted("lowered".into()),
                Err(error) => program::judge(error, Outcome::Accepted),
            };
        Ok(Box::new(move |input| {
            Ok(
                match Onnx::default().import(&ImportSource::new(input, None, true)) {
                    Ok(_) if xxh3_64(input).is_multiple_of(LOWERED) => lower(input),
                    Ok(_) => Outcome::Accepted("imported".into()),
                    Err(errors) => Outcome::Refused(errors[0].message.clone()),
                },
            )
        }))
    }
}
