//! Weights that are named as a module loads.

use crate::{call, elements};
use std::{fs, sync::Arc};
use tenon_runtime::{ElementType, Parameters, Program, Result, Runtime};
use tenon_test_modules::{TestModule, safetensors};

/// Long enough that a file is mapped.
const LEN: u64 = 1 << 19;

/// `0, step, 2 * step, ...`
fn ramp(step: u64) -> Vec<u8> {
    (0..LEN)
        .flat_map(|at| ((at * step) as f32).to_le_bytes())
        .collect()
}

fn weights(misalignment: usize) -> Vec<u8> {
    let tensors = [
        ("direct", "F32", &[LEN][..], &ramp(1)[..]),
        ("doubled", "F32", &[LEN], &ramp(3)),
    ];
    safetensors(&tensors, misalignment)
}

fn load(parameters: &Parameters) -> Result<Program> {
    Runtime::new().load_with(TestModule::with_parameters(LEN).file(), parameters)
}

#[track_caller]
fn assert_gives_ramp(program: &Program, step: u64) {
    let results = call::<f32>(program, &[]).unwrap();
    let expected = (0..LEN).map(|at| (at * step) as f32);
    assert!(elements::<f32>(&results[0]).iter().copied().eq(expected));
}

#[test]
fn a_program_keeps_its_weights_whatever_becomes_of_their_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("w.safetensors");
    for misalignment in 0..4 {
        fs::write(&path, weights(misalignment)).unwrap();
        let mut parameters = Parameters::new();
        parameters.add_path(&path).unwrap();
        let program = load(&parameters).unwrap();
        drop(parameters);
        assert_gives_ramp(&program, 7);
        fs::write(&path, "").unwrap();
        assert_gives_ramp(&program, 7);
    }
}

#[test]
fn a_file_that_changes_before_loading_gives_its_old_weights_or_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("w.safetensors");
    for is_open_for_writing in [false, true] {
        fs::write(&path, weights(0)).unwrap();
        let _writer = is_open_for_writing.then(|| fs::File::options().write(true).open(&path));
        let mut parameters = Parameters::new();
        parameters.add_path(&path).unwrap();
        fs::write(&path, weights(1)).unwrap();
        match load(&parameters) {
            Ok(program) => assert_gives_ramp(&program, 7),
            Err(error) => assert!(error.to_string().contains("has changed"), "{error}"),
        }
    }
}

/// Bytes that start one after those of a vector, and tell whether they are still held.
struct Odd(Arc<Vec<u8>>);

impl AsRef<[u8]> for Odd {
    fn as_ref(&self) -> &[u8] {
        &self.0[1..]
    }
}

#[test]
fn what_only_an_initializer_reads_is_let_go() {
    let (direct, doubled): (Arc<[u8]>, Arc<[u8]>) = (ramp(2).into(), ramp(1).into());
    let mut parameters = Parameters::new();
    for (name, bytes) in [("direct", &direct), ("doubled", &doubled)] {
        parameters
            .insert(name, ElementType::F32, &[LEN], bytes.clone())
            .unwrap();
    }
    let program = load(&parameters).unwrap();
    drop(parameters);
    assert_eq!([&direct, &doubled].map(Arc::strong_count), [2, 1]);
    assert_gives_ramp(&program, 4);
}

#[test]
fn a_tensor_in_memory_may_be_misaligned_and_replaces_that_of_a_file() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("w.safetensors"), weights(0)).unwrap();
    let odd = Arc::new([vec![0], ramp(4)].concat());
    let mut parameters = Parameters::new();
    parameters.add_path(&folder).unwrap();
    parameters
        .insert("direct", ElementType::F32, &[LEN], Odd(odd.clone()))
        .unwrap();
    let program = load(&parameters).unwrap();
    drop(parameters);
    assert_eq!(Arc::strong_count(&odd), 1);
    assert_gives_ramp(&program, 10);
}

#[test]
fn a_tensor_of_another_type_or_size_is_named() {
    let mut parameters = Parameters::new();
    let short = parameters.insert("direct", ElementType::F32, &[2], [0; 7]);
    assert_eq!(
        short.unwrap_err().to_string(),
        "the parameter direct: 2xf32 is given 7 bytes, which do not fit its type"
    );
    for name in ["direct", "doubled"] {
        parameters
            .insert(name, ElementType::I32, &[LEN], ramp(1))
            .unwrap();
    }
    assert_eq!(
        load(&parameters).err().unwrap().to_string(),
        "the parameter direct: 524288xf32 is given as direct: 524288xi32"
    );
}
