//! A key for a cache of compiled modules.

use crate::invocation::{Invocation, Stop};
use crate::{Error, Session, Source};
use xxhash_rust::xxh3::Xxh3Default;

impl Session {
    /// A hash of all that a compilation reads of `source`: its bytes, or else the program that it
    /// is imported as and every weight, in whatever file that lies. It leaves out the source's name
    /// and the flags. It tells files apart, but is no defence against one that is made to collide.
    pub fn digest(&self, source: &Source) -> Result<u128, Error> {
        let invocation = Invocation::new(self, source);
        let (digest, _) = invocation.finish(invocation.digest())?;
        Ok(digest)
    }
}

impl Invocation<'_> {
    fn digest(&self) -> Result<u128, Stop> {
        let mut hasher = Xxh3Default::new();
        let mut add = |bytes: &[u8]| {
            hasher.update(&bytes.len().to_le_bytes());
            hasher.update(bytes);
        };
        match self.import(self.source, &self.session.flags.text("iree-input-type"))? {
            None => add(self.source.contents().bytes()),
            Some(import) => {
                add(b"imported");
                add(import.program.contents().bytes());
                for (name, weight) in &import.weights {
                    add(name.as_bytes());
                    add(&weight.digest().map_err(Error::invalid)?.to_le_bytes());
                }
            }
        }
        Ok(hasher.digest128())
    }
}
