//! The second part of a file's index: the fields that the first part, a [`Module`] as the first
//! release knew it, has no place for.
//!
//! A module that uses none of them is written without this part. An earlier runtime passes over it,
//! and is still right: it takes no argument for donated, and it refuses a module that names a
//! parameter, since that is a variant which it does not know.

use crate::{Donation, InPlace, Initializer, Module, Parameter};
use serde::{Deserialize, Serialize};

/// Says that this part follows, and not whatever else a writer put at the end of the index.
const MARK: &[u8] = b"TNM+";

#[derive(Serialize, Deserialize)]
struct Additions {
    parameters: Vec<Parameter>,
    /// For each signature.
    donations: Vec<Vec<Donation>>,
    targets: Vec<TargetAdditions>,
}

#[derive(Serialize, Deserialize)]
struct TargetAdditions {
    initializers: Vec<Initializer>,
    /// For each function.
    in_place: Vec<Vec<InPlace>>,
}

/// The whole index of a module.
pub(crate) fn encode(module: &Module) -> postcard::Result<Vec<u8>> {
    let mut index = postcard::to_stdvec(module)?;
    let donates = module
        .signatures
        .iter()
        .any(|signature| !signature.donations.is_empty());
    let initializes = module
        .targets
        .iter()
        .any(|target| !target.initializers.is_empty());
    if !donates && !initializes && module.parameters.is_empty() {
        return Ok(index);
    }
    let targets = module.targets.iter().map(|target| TargetAdditions {
        initializers: target.initializers.clone(),
        in_place: target
            .functions
            .iter()
            .map(|function| function.in_place.clone())
            .collect(),
    });
    let additions = Additions {
        parameters: module.parameters.clone(),
        donations: module
            .signatures
            .iter()
            .map(|signature| signature.donations.clone())
            .collect(),
        targets: targets.collect(),
    };
    index.extend(MARK);
    postcard::to_extend(&additions, index)
}

/// Reads a whole index. What follows its two parts is for later releases.
pub(crate) fn decode(index: &[u8]) -> postcard::Result<Module> {
    let (mut module, rest) = postcard::take_from_bytes::<Module>(index)?;
    let Some(rest) = rest.strip_prefix(MARK) else {
        return Ok(module);
    };
    let additions: Additions = postcard::from_bytes(rest)?;
    module.parameters = additions.parameters;
    for (signature, donations) in module.signatures.iter_mut().zip(additions.donations) {
        signature.donations = donations;
    }
    for (target, added) in module.targets.iter_mut().zip(additions.targets) {
        target.initializers = added.initializers;
        for (function, in_place) in target.functions.iter_mut().zip(added.in_place) {
            function.in_place = in_place;
        }
    }
    Ok(module)
}
