//! What this runtime does with each thing that a later release may add to the format.

use tenon_runtime::{
    ErrorKind, ModuleFile, Runtime,
    module::{BlobId, FormatError, Instruction, LocalExecutable, Target},
};
use tenon_test_modules::*;

/// Opens a module with no targets, whose index `change` has edited.
fn with_index(change: impl FnOnce(&mut Vec<u8>)) -> Result<ModuleFile, FormatError> {
    // One signature, `@f(2x?xf32) -> ()`, as `docs/extending/module-format.md` spells it.
    let mut index = vec![1, 1, b'f', 1, 2, 1, 2, 0, 26, 26, 0, 0];
    change(&mut index);
    let lengths =
        [32 + index.len() + 64 + 8, index.len()].map(|length| (length as u64).to_le_bytes());
    let mut file = [
        &b"\x89TNM\r\n\x1a\n\x01\0\0\0\0\0\0\0"[..],
        lengths.as_flattened(),
        &index,
        &[0; 64],
    ]
    .concat();
    file.extend(xxhash_rust::xxh3::xxh3_64(&file).to_le_bytes());
    ModuleFile::from_bytes(&file)
}

#[test]
fn what_follows_the_module_in_the_index_is_passed_over() {
    let file = with_index(|index| index.extend(b"anything")).unwrap();
    assert_eq!(file.module().signatures[0].to_string(), "@f(2x?xf32) -> ()");
}

#[test]
fn an_unknown_variant_asks_for_an_upgrade() {
    assert_eq!(
        with_index(|index| index[8] = 100).unwrap_err().to_string(),
        "the module has an instruction or an element type, which this runtime does not know: upgrade Tenon"
    );
}

#[test]
fn a_target_that_needs_a_later_runtime_gives_way_to_the_next() {
    let old = TestModule::add();
    let executable = LocalExecutable::decode(&old.blobs[0]).unwrap();
    let importing = object("void later(void); KERNEL(add) { later(); }", &[]);
    let with_executable = |blob| TestModule {
        module: old.module.clone(),
        blobs: vec![blob],
    };
    let mut calling = old.clone();
    let call = Instruction::External {
        name: "later".into(),
        parameters: vec![],
        arguments: vec![],
        results: vec![],
    };
    calling.module.targets[0].functions[0]
        .instructions
        .insert(0, call);
    let cases = [
        (
            with_executable(b"TNMCPU\0\x02".to_vec()),
            "a local executable of version 2",
        ),
        (
            with_executable(
                LocalExecutable {
                    features: vec!["later"],
                    ..executable.clone()
                }
                .encode(),
            ),
            "later; upgrade",
        ),
        (
            with_executable(
                LocalExecutable {
                    objects: vec![&importing],
                    ..executable
                }
                .encode(),
            ),
            "it uses 'later'",
        ),
        (calling, "no routine 'later'"),
    ];
    for (mut new, why) in cases {
        let error = Runtime::new().load(new.file()).err().unwrap();
        assert!(
            error.kind() == ErrorKind::Unavailable && error.to_string().contains(why),
            "{error}"
        );
        new.blobs.push(old.blobs[0].clone());
        new.module.targets.push(Target {
            executable: BlobId(1),
            ..old.module.targets[0].clone()
        });
        assert!(Runtime::new().load(new.file()).is_ok());
    }
}
