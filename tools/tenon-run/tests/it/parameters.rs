//! `--parameters`, and what `inspect` says of them.

use crate::Folder;
use insta::assert_snapshot;
use std::fs;
use tenon_test_modules::{TestModule, safetensors};

/// It has `m.tnm`, and its two parameters as the shards of `sharded/`.
fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("m.tnm", TestModule::with_parameters(2).bytes());
    fs::create_dir(folder.path("sharded")).unwrap();
    for (file, name, values) in [("a", "direct", [1f32, 2.0]), ("b", "doubled", [10.0, 20.0])] {
        let bytes = values.map(f32::to_le_bytes).concat();
        folder.write(
            &format!("sharded/{file}.safetensors"),
            safetensors(&[(name, "F32", &[2], &bytes)], 1),
        );
    }
    folder.write(
        "sharded/model.safetensors.index.json",
        "\u{feff}{\"metadata\": {},\r\n\"weight_map\": {\"direct\": \"a.safetensors\", \"doubled\": \"b.safetensors\"}}",
    );
    folder
}

#[test]
fn files_an_index_and_a_folder_give_the_same_weights() {
    let folder = folder();
    // The index leaves it out.
    fs::copy(
        folder.path("sharded/a.safetensors"),
        folder.path("sharded/consolidated.safetensors"),
    )
    .unwrap();
    for flags in [
        "--parameters=sharded",
        "--parameters=sharded/model.safetensors.index.json",
        "--parameters=sharded/a.safetensors --parameters=sharded/b.safetensors",
        "--parameters=sharded --parameters=sharded/b.safetensors",
    ] {
        let (status, output) = folder.call(&format!("run m.tnm {flags}"));
        assert!(status == 0 && output.contains("2xf32=21 42"), "{output}");
    }
}

#[test]
fn bad_parameters_are_named() {
    let folder = folder();
    let whole = safetensors(&[("doubled", "F32", &[2], &[0; 8])], 0);
    folder.write("cut.safetensors", &whole[..whole.len() - 1]);
    folder.write("again.safetensors", whole);
    folder.write("empty.safetensors", "");
    folder.write(
        "lfs.safetensors",
        "version https://git-lfs.github.com/spec/v1\n",
    );
    for (file, dtype, shape) in [("type", "I32", 2), ("shape", "F32", 1), ("packed", "F4", 2)] {
        let bytes = vec![0; if dtype == "F4" { 1 } else { 4 * shape as usize }];
        folder.write(
            &format!("{file}.safetensors"),
            safetensors(&[("doubled", dtype, &[shape], &bytes)], 0),
        );
    }
    folder.write("config.json", "{}");
    for (file, shard) in [
        ("lost", "c.safetensors"),
        ("wrong", "again.safetensors"),
        ("outside", "../a.safetensors"),
    ] {
        let index = format!(r#"{{"weight_map": {{"direct": "{shard}"}}}}"#);
        folder.write(&format!("{file}.json"), index);
    }
    fs::create_dir(folder.path("nothing")).unwrap();
    assert_snapshot!(folder.transcript(
        1,
        &[
            "run m.tnm",
            "run m.tnm --parameters=sharded/a.safetensors",
            "run m.tnm --parameters=sharded/a.safetensors --parameters=type.safetensors",
            "run m.tnm --parameters=sharded/a.safetensors --parameters=shape.safetensors",
            "run m.tnm --parameters=sharded/a.safetensors --parameters=packed.safetensors",
            "run m.tnm --parameters=sharded --parameters=again.safetensors",
            "run add.tnm --parameters=sharded",
            "run m.tnm --parameters=absent.safetensors",
            "run m.tnm --parameters=cut.safetensors",
            "run m.tnm --parameters=empty.safetensors",
            "run m.tnm --parameters=lfs.safetensors",
            "run m.tnm --parameters=nothing",
            "run m.tnm --parameters=config.json",
            "run m.tnm --parameters=lost.json",
            "run m.tnm --parameters=wrong.json",
            "run m.tnm --parameters=outside.json",
        ]
    ));
}

#[test]
fn inspect_shows_parameters_and_initializers() {
    let folder = folder();
    let text = folder.transcript(0, &["inspect m.tnm", "inspect m.tnm --graph=-"]);
    for expected in [
        "external parameters: 2, 16 B\n  0  direct: 2xf32\n  1  doubled: 2xf32\n",
        "  initializers: 1, which prepare 8 B\n",
        "\\ndirect: 2xf32\\nprepared 0: 8 B",
        "label=\"@initializer 0 on local\"",
    ] {
        assert!(text.contains(expected), "{text}");
    }
    let json = folder.call("inspect m.tnm --json").1;
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["parameters"][1]["name"], "doubled");
    assert_eq!(json["targets"][0]["initializers"][0]["result_bytes"][0], 8);
}

#[test]
fn no_output_replaces_a_file_of_the_parameters() {
    let folder = folder();
    for file in ["a.safetensors", "model.safetensors.index.json"] {
        let path = format!("sharded/{file}");
        let before = fs::read(folder.path(&path)).unwrap();
        let (status, output) =
            folder.call(&format!("run m.tnm --parameters=sharded --output=@{path}"));
        assert!(
            status == 1 && output.contains("would replace a file of --parameters"),
            "{output}"
        );
        assert_eq!(fs::read(folder.path(&path)).unwrap(), before);
    }
}
