//! The elements of stored parameters, which stay outside the IR until the module is written.

use crate::Error;
use crate::bind::as_stored;
use std::borrow::Cow;
use std::collections::HashMap;

use std::path::Path;
use std::rc::Rc;
use tenon_mlir::Type;
use tenon_module::ElementType;
use tenon_passes::{Origin, Parameter};
use tenon_tensors::{Array, Checkpoint, SavedTensor};

/// Two tensors are read whole to compare them only if so many bytes at their starts are equal.
const SAMPLE_BYTES: usize = 4096;

/// The tensors of `--parameters` and of `--bind`, by the names that parameters have.
#[derive(Default)]
pub(crate) struct Weights {
    pub checkpoint: Checkpoint,
    bound: HashMap<String, Rc<Array>>,
    /// The first tensor with each content, among those of one type that start alike.
    distinct: HashMap<(String, Vec<u8>), Vec<Distinct>>,
}

struct Distinct {
    name: String,
    /// Of all its bytes, once it is needed.
    hash: Option<u64>,
}

impl Weights {
    /// Reads the names and types of the tensors in the files of `--parameters`.
    pub fn open<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<Self, Error> {
        let mut weights = Self::default();
        for path in paths {
            let added = weights.checkpoint.add_path(path);
            added.map_err(|why| Error::invalid(format!("--parameters: {why}")))?;
        }
        Ok(weights)
    }

    pub fn is_in_checkpoint(&self, name: &str) -> bool {
        self.checkpoint.get(name).is_some()
    }

    /// Keeps a tensor of `--bind`, and gives its name. Equal tensors get the same one.
    pub fn add_bound(&mut self, array: Array) -> String {
        let is_equal = |other: &Array| {
            (other.element(), other.shape(), other.bytes())
                == (array.element(), array.shape(), array.bytes())
        };
        if let Some((name, _)) = self.bound.iter().find(|(_, other)| is_equal(other)) {
            return name.clone();
        }
        let mut name = format!("bound {}", self.bound.len());
        while self.is_in_checkpoint(&name) {
            name.push('\'');
        }
        self.bound.insert(name.clone(), Rc::new(array));
        name
    }

    /// The name under which a tensor of the checkpoint is stored: that of the first one that was
    /// asked for and is equal to it. Some checkpoints hold a tied embedding twice.
    pub fn stored_name(&mut self, name: &str) -> Result<String, String> {
        let tensor = |name: &str| {
            self.checkpoint
                .get(name)
                .expect("the name is the checkpoint's")
        };
        let saved = tensor(name);
        let bytes = saved
            .element()
            .and_then(|element| element.tensor_bytes(saved.shape()));
        let mut sample = vec![0; bytes.unwrap_or(0).min(SAMPLE_BYTES)];
        saved.read_start(&mut sample)?;
        let alike = self
            .distinct
            .entry((saved.to_string(), sample))
            .or_default();
        if alike.iter().any(|other| other.name == name) {
            return Ok(name.into());
        }
        let mut hash = None;
        if !alike.is_empty() {
            let array = saved.read()?;
            hash = Some(hash_of(&array));
            for other in alike.iter_mut() {
                if other.hash.is_none() {
                    other.hash = Some(hash_of(&tensor(&other.name).read()?));
                }
                if other.hash == hash && tensor(&other.name).read()?.bytes() == array.bytes() {
                    return Ok(other.name.clone());
                }
            }
        }
        let name = name.to_owned();
        alike.push(Distinct {
            name: name.clone(),
            hash,
        });
        Ok(name)
    }

    /// Where the elements of a parameter are, if the module is to hold them.
    pub fn elements(&self, parameter: &Parameter) -> Result<Elements, Error> {
        let (name, declared) = match &parameter.origin {
            Origin::Constant(dense) => return Ok(Elements::Constant(dense.expanded_bytes())),
            Origin::Stored { name, declared } => (name, element_type(*declared)?),
            _ => unreachable!("the module does not hold {parameter:?}"),
        };
        let stored = element_type(parameter.source.element())?;
        if let Some(array) = self.bound.get(name) {
            return Ok(Elements::Bound(array.clone(), stored));
        }
        // Only IR that `--compile-from` reads can disagree with the files.
        let saved = self.checkpoint.get(name).ok_or_else(|| {
            Error::invalid(format!(
                "the parameter '{name}' is not given: pass its file with --parameters"
            ))
        })?;
        if (saved.element(), saved.shape()) != (Some(declared), &shape(parameter.source)) {
            let (source, path) = (parameter.source, saved.path().display());
            return Err(Error::invalid(format!(
                "the parameter '{name}' is {saved} in {path}, and the program has {source}"
            )));
        }
        Ok(Elements::Saved(saved.clone(), stored))
    }
}

/// The elements of a parameter before its steps, and the type in which they are stored.
pub(crate) enum Elements {
    Constant(Cow<'static, [u8]>),
    Bound(Rc<Array>, ElementType),
    Saved(SavedTensor, ElementType),
}

impl Elements {
    /// Reads them, and takes the steps of `parameter`.
    pub fn arranged(&self, parameter: &Parameter) -> Result<Cow<'_, [u8]>, String> {
        Ok(match self {
            Self::Constant(bytes) => parameter.arrange(Cow::Borrowed(bytes)),
            Self::Bound(array, stored) => parameter.arrange(as_stored(array, *stored)?),
            Self::Saved(saved, stored) => {
                let array = saved.read()?;
                let arranged = parameter.arrange(as_stored(&array, *stored)?);
                arranged.into_owned().into()
            }
        })
    }
}

fn hash_of(array: &Array) -> u64 {
    xxhash_rust::xxh3::xxh3_64(array.bytes())
}

pub(crate) fn element_type(ty: Type) -> Result<ElementType, Error> {
    ElementType::from_name(&ty.to_string())
        .ok_or_else(|| Error::invalid(format!("a parameter cannot have elements of {ty}")))
}

/// The sizes of a parameter's type.
pub(crate) fn shape(ty: Type) -> Vec<u64> {
    let sizes = ty.shape().into_iter().flatten();
    sizes.map(|size| size as u64).collect()
}
