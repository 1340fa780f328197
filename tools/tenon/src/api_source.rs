//! The source of `tenon-plugin`, which this program carries so that writing a plugin needs no
//! checkout.

use std::env;
use std::path::{Path, PathBuf};

/// Each file's name in a checkout, and its bytes.
pub const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/api_source.rs"));

/// The crate's folder in a checkout.
pub const CRATE: &str = "compiler/plugin";

/// The bytes of one of [`FILES`].
pub fn file(name: &str) -> &'static [u8] {
    FILES
        .iter()
        .find(|file| file.0 == name)
        .expect("the build script lists it")
        .1
}

/// The checkout that this program was built from, if it still lies inside that. One that was
/// installed cannot count on the checkout to stay, or to be on this machine.
pub fn checkout() -> Option<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .canonicalize()
        .ok()?;
    env::current_exe().ok()?.starts_with(&root).then_some(root)
}

#[test]
fn the_list_of_files_holds_when_the_checkout_moves() {
    let list = include_str!(concat!(env!("OUT_DIR"), "/api_source.rs"));
    assert!(
        list.contains("../../Cargo.lock") && !list.contains("\"/"),
        "{list}"
    );
}
