//! Tensors by name, from the files that `fixtures/archives.py` wrote with NumPy and safetensors.

use crate::Folder;
use insta::assert_snapshot;
use std::{fs, path::Path};
use tenon_runtime::ElementType;

const FILES: [&str; 3] = ["weights.safetensors", "plain.npz", "compressed.npz"];

fn folder() -> Folder {
    let (folder, fixtures) = (
        Folder::new(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"),
    );
    FILES
        .iter()
        .for_each(|name| folder.write(name, fs::read(fixtures.join(name)).unwrap()));
    folder
}

fn read(folder: &Folder, place: &str) -> Result<tenon_tensors::Array, String> {
    tenon_tensors::parse(
        format!("@{}", folder.path(place).display()).as_ref(),
        Some(ElementType::BF16),
    )
}

#[test]
fn each_kind_of_file_gives_the_same_tensors() {
    let folder = folder();
    let tensors = [
        ("layer.0/bias:0", "4xf32=1 2 3 4"),
        ("table", "2x3xi64=0 1 2 3 4 5"),
        ("mask", "2xi1=1 0"),
        ("half", "bf16=1.5"),
        ("bytes", "3xui8=7 8 9"),
        ("empty", "0x2xf64"),
    ];
    folder.identity(
        &tensors
            .map(|(_, text)| text.split('=').next().unwrap())
            .join(" "),
    );
    for file in FILES {
        let flags = tensors
            .map(|(key, text)| format!("'--input=@{file}:{key}' '--expected_output={text}' "));
        folder.transcript(0, &[&format!("run same.tnm {}", flags.concat())]);
    }
}

#[test]
fn what_lies_ready_in_a_file_is_not_copied() {
    let folder = folder();
    for (place, is_mapped) in [
        ("weights.safetensors:table", true),
        ("plain.npz:bytes", true),
        ("compressed.npz:bytes", false),
    ] {
        assert_eq!(
            read(&folder, place).unwrap().is_mapped(),
            is_mapped,
            "{place}"
        );
    }
    // A file in a model hub's cache has no ending.
    fs::rename(folder.path(FILES[0]), folder.path("a:b")).unwrap();
    assert_eq!(read(&folder, "a:b:bytes").unwrap().bytes(), [7, 8, 9]);
}

#[test]
fn mistakes() {
    let folder = folder();
    let (weights, mut plain) = (
        fs::read(folder.path(FILES[0])).unwrap(),
        fs::read(folder.path(FILES[1])).unwrap(),
    );
    folder.write("cut.safetensors", &weights[..weights.len() - 1]);
    folder.write("cut.npz", &plain[..plain.len() / 2]);
    let at = plain
        .windows(3)
        .position(|bytes| bytes == [7, 8, 9])
        .unwrap();
    plain[at] = 0;
    folder.write("changed.npz", plain);
    let inputs = [
        "@weights.safetensors",
        "@weights.safetensors:tabel",
        "@plain.npz:bias:0",
        "@missing.npz:table",
        "plain.npz:table",
        "4xf32=@plain.npz:table",
        "@add.tnm:table",
        "@cut.safetensors:table",
        "@cut.npz:table",
        "@changed.npz:bytes",
    ];
    let lines = inputs.map(|input| format!("run add.tnm --input={input}"));
    assert_snapshot!(folder.transcript(1, &lines.each_ref().map(String::as_str)));
}

#[test]
fn a_damaged_file_is_read_or_refused() {
    let (folder, mut random) = (folder(), fastrand::Rng::with_seed(5));
    let files = FILES.map(|name| fs::read(folder.path(name)).unwrap());
    let trial = |trial: usize| {
        let mut bytes = files[trial % files.len()].clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = if random.bool() {
                random.u8(..)
            } else {
                random.digit(10) as u8
            };
        }
        let _ = fs::remove_file(folder.path("damaged"));
        folder.write("damaged", bytes);
        read(&folder, "damaged:table").is_ok()
    };
    let accepted = (0..3000).map(trial).filter(|&accepted| accepted).count();
    assert!((100..2900).contains(&accepted), "{accepted}");
}
