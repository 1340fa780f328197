//! Module files: whole, damaged, and valid as files but not as programs.

use crate::{calls::doubling, load};
use tenon_runtime::{
    ModuleFile, Runtime,
    module::{BlobId, Buffer::*, ElementType, FormatError, Instruction},
};
use tenon_test_modules::*;

#[test]
fn a_mapped_module_is_what_was_written() {
    let (module, file) = (doubling(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, module.bytes()).unwrap();
    let read = ModuleFile::open(&file).unwrap();
    assert_eq!(*read.module(), module.module);
    for (id, blob) in (0..).zip(&module.blobs) {
        assert_eq!(
            (
                read.blob(BlobId(id)),
                read.blob(BlobId(id)).as_ptr().addr() % 64
            ),
            (&blob[..], 0)
        );
    }
}

#[test]
fn element_types_keep_their_names() {
    assert!(
        ElementType::ALL
            .iter()
            .all(|&element| ElementType::from_name(element.name()) == Some(element))
    );
    assert_eq!(
        ["si8", "ui4", "f8"].map(ElementType::from_name),
        [Some(ElementType::I8), Some(ElementType::U4), None]
    );
}

#[test]
fn every_cut_and_every_changed_byte_is_noticed() {
    let bytes = doubling().bytes();
    for position in 1..bytes.len() {
        assert!(matches!(
            ModuleFile::from_bytes(&bytes[..position]),
            Err(FormatError::Truncated { .. })
        ));
        let mut changed = bytes.clone();
        changed[position] ^= 1 << (position % 8);
        assert!(ModuleFile::from_bytes(&changed).is_err(), "byte {position}");
    }
}

#[test]
fn damage_under_a_right_checksum_loads_or_is_refused() {
    let module = doubling();
    let (clean, runtime) = (module.bytes(), Runtime::new());
    let (index_end, body) = (clean.len() - module.blobs[0].len() - 128, clean.len() - 8);
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(2), [0; 2]);
    for _ in 0..20_000 {
        let mut bytes = clean.clone();
        for _ in 0..random.usize(1..4) {
            bytes[random.usize(12..index_end)] =
                [0, 1, 0x7f, 0xff, random.u8(..)][random.usize(..5)];
        }
        let checksum = xxhash_rust::xxh3::xxh3_64(&bytes[..body]);
        bytes[body..].copy_from_slice(&checksum.to_le_bytes());
        outcomes[usize::from(
            ModuleFile::from_bytes(&bytes).is_ok_and(|file| runtime.load(file).is_ok()),
        )] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 1000), "{outcomes:?}");
}

#[test]
fn a_program_that_breaks_a_rule_is_not_written() {
    let four = constant(4);
    let cases = [
        (
            copy(Arena, Argument(0), four),
            "argument0 cannot be written",
        ),
        (
            copy(Argument(0), Arena, constant(5)),
            "5 bytes at offset 0 lie outside argument0, which has 4",
        ),
        (copy(Constant(BlobId(1)), Arena, four), "there is no blob 1"),
        (allocate(Arena, four), "arena cannot be allocated"),
        (allocate(Result(0), four), "there is no result 0"),
        (
            allocate(Temporary(0), register(8)),
            "there is no register 8",
        ),
        (dispatch(0, &[], &[], four), "there is no kernel 0"),
        (Instruction::Jump { to: 2 }, "there is no instruction 2"),
        (
            finish(&[four]),
            "it returns 1 sizes, and the results have 0 dynamic ones",
        ),
    ];
    for (instruction, why) in cases {
        let error = TestModule::new(&[], &[])
            .function("f", "f32 ->", &[instruction, finish(&[])])
            .try_bytes();
        assert_eq!(
            error.unwrap_err().to_string(),
            format!("the module is invalid: @f for 'local': instruction 0: {why}")
        );
    }
}

#[test]
fn an_unknown_routine_is_refused_at_load() {
    let call = Instruction::External {
        name: "magic".into(),
        parameters: vec![],
        arguments: vec![],
        results: vec![],
    };
    let error = load(&TestModule::new(&[], &[]).function("f", "->", &[call, finish(&[])]))
        .err()
        .unwrap();
    assert_eq!(
        error.to_string(),
        "@f: this runtime has no routine 'magic' with parameters []"
    );
}
