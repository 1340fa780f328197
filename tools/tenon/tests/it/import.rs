//! Plugins that import: the probe's format, which `fixtures/bundle.rs` describes, and the examples.

use crate::harness::*;
use insta::assert_snapshot;
use std::fs;
use tenon_module::ModuleFile;
use tenon_test_modules::safetensors;

/// So many elements are too many for a constant.
const LARGE: usize = 20_000;

/// `x * a + b`, with a weight before the argument and one after it.
const AFFINE: &str = r#"
func.func @main(%a: tensor<Nxf32> {tenon.weight = "a"}, %x: tensor<Nxf32>, %b: tensor<Nxf32> {tenon.weight = "b"}) -> tensor<Nxf32> {
  %ax = stablehlo.multiply %a, %x : tensor<Nxf32> loc("node '/layer.0/Mul' (Mul)")
  %y = stablehlo.add %ax, %b : tensor<Nxf32> loc("node '/layer.0/Add' (Add)")
  return %y : tensor<Nxf32>
}"#;

fn bundle(lines: &str, program: impl AsRef<[u8]>) -> Vec<u8> {
    [
        b"\xff\xfeprobe",
        lines.as_bytes(),
        b"program\n",
        program.as_ref(),
    ]
    .concat()
}

fn bytes(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

fn ramp(length: usize) -> impl Iterator<Item = f32> {
    (0..length).map(|at| at as f32)
}

impl Folder {
    /// The real command, with the probe loaded.
    fn importing(&self, arguments: &str) -> Run {
        self.tenon(arguments).arg(load_probe())
    }

    /// Writes [`AFFINE`] as `name`. `a` counts up, and is in the source. `b` is `offset`
    /// everywhere, and is in `NAME.data`. Neither is aligned.
    fn affine(&self, name: &str, length: usize, offset: f32) -> &Self {
        const START: usize = 1001;
        let size = 4 * length;
        let lines = format!(
            "source a {START} {}\nfile b {name}.data 3 {size}\n",
            START + size
        );
        let mut source = bundle(&lines, AFFINE.replace('N', &length.to_string()));
        source.resize(START, 0);
        source.extend(bytes(ramp(length)));
        let data = [vec![0; 3], bytes(vec![offset; length])].concat();
        self.write(name, source)
            .write(&format!("{name}.data"), data)
    }

    /// Checks a module that was made of [`Self::affine`], at `x = 2`.
    #[track_caller]
    fn check_affine(&self, module: &str, length: usize, offset: f32) {
        self.tenon(&format!(
            "run {module} --input={length}xf32=2 --output=@y.bin"
        ))
        .succeeds();
        assert!(self.read("y.bin") == bytes(ramp(length).map(|a| a * 2.0 + offset)));
    }
}

#[test]
fn weights_are_bound_and_only_small_ones_enter_the_ir() {
    let folder = Folder::new();
    for length in [0, 4, LARGE] {
        folder
            .affine("m", length, 5.0)
            .importing("compile m")
            .succeeds();
        folder.check_affine("m.tnm", length, 5.0);
        let ir = folder
            .importing("compile m --compile-to=input")
            .succeeds()
            .out;
        assert_eq!(ir.contains("tenon.parameter"), length == LARGE);
        assert!(ir.len() < 3000, "{ir}");
    }
    let linked = folder
        .write("n", bundle("", CORE))
        .probe("compile n --compile-to=input");
    assert_has(&linked.succeeds().out, &["arith.addf"]);
}

#[test]
fn an_arguments_type_says_what_the_bytes_are() {
    let program = r#"
func.func @main(%b: tensor<3xi1> {tenon.weight = "b"}, %n: tensor<3xi4> {tenon.weight = "n"},
                %u: tensor<3xui8> {tenon.weight = "n"}, %l: tensor<i64> {tenon.weight = "l"})
    -> (tensor<3xi1>, tensor<3xi4>, tensor<3xui8>, tensor<i64>) {
  %negated = stablehlo.negate %l : tensor<i64>
  return %b, %n, %u, %negated : tensor<3xi1>, tensor<3xi4>, tensor<3xui8>, tensor<i64>
}"#;
    let lines = "owned b 0 1 2\nowned n 7 8 255\nowned l 1 1 0 0 0 0 0 0\n";
    let folder = Folder::new();
    folder.write("m", bundle(lines, program));
    for flags in ["", "--iree-input-demote-i64-to-i32"] {
        let out = folder.importing(&format!("run m {flags}")).succeeds().out;
        assert_has(
            &out,
            &["3xi1=0 1 1", "3xi4=7 -8 -1", "3xui8=7 8 255", "i64=-257"],
        );
    }
}

#[test]
fn sources_share_equal_weights_and_keep_others_of_the_same_name() {
    let folder = Folder::new();
    folder.affine("p", LARGE, 5.0).affine("q", LARGE, 7.0);
    folder.importing("compile p=p q=q -o both.tnm").succeeds();
    folder.check_affine("both.tnm --function=p", LARGE, 5.0);
    folder.check_affine("both.tnm --function=q", LARGE, 7.0);
    let file = ModuleFile::open(folder.path("both.tnm")).unwrap();
    let mut names: Vec<_> = file.module().parameters.iter().map(|it| &it.name).collect();
    names.sort();
    assert_eq!(names, ["a", "b", "b"]);
}

#[test]
fn flags_count_only_the_arguments_that_are_left() {
    let folder = Folder::new();
    folder.affine("m", 4, 5.0);
    assert_has(
        &folder.importing("run m --bind=0=4xf32=2").succeeds().out,
        &["4xf32=5 7 9 11"],
    );
    let inspected = folder.importing("inspect m --donate=0:0").succeeds().out;
    assert_has(
        &inspected,
        &["@main(4xf32)", "argument 0 is donated to result 0"],
    );
}

#[test]
fn printed_ir_never_runs_without_its_weights_or_with_others() {
    let folder = Folder::new();
    folder.affine("m", LARGE, 5.0).affine("other", LARGE, 7.0);
    folder
        .importing("compile m --compile-to=stream -o stream.mlir")
        .succeeds();
    let resume = |flags| {
        folder.importing(&format!(
            "compile stream.mlir --compile-from=stream {flags}"
        ))
    };
    resume("--parameters=other --parameters=m").succeeds();
    folder.check_affine("stream.tnm", LARGE, 5.0);
    assert_has(&resume("").refuses(), &["is not given", "--parameters"]);
    assert_has(
        &resume("--parameters=other").refuses(),
        &["the weight 'b' is not given, or has changed"],
    );
    assert_has(
        &folder.importing("compile m --compile-from=input").refuses(),
        &["m: error: this is not the IR"],
    );

    folder
        .importing("opt m --split-input-file -o printed.mlir")
        .succeeds();
    assert_has(
        &folder.tenon("compile printed.mlir").refuses(),
        &["does not hold the weight \"a\""],
    );
    let (shape, [a, b]) = ([LARGE as u64], [bytes(ramp(LARGE)), bytes([3.0; LARGE])]);
    folder.write(
        "w.safetensors",
        safetensors(&[("a", "F32", &shape, &a), ("b", "F32", &shape, &b)], 0),
    );
    folder
        .tenon("compile printed.mlir --parameters=w.safetensors")
        .succeeds();
    folder.check_affine("printed.tnm", LARGE, 3.0);
}

#[test]
fn no_output_replaces_a_file_of_the_model() {
    let folder = Folder::new();
    let before = ["m", "m.data"].map(|name| folder.affine("m", 4, 5.0).read(name));
    for command in [
        "compile m -o m.data",
        "compile m --compile-to=input -o m",
        "opt m -o ./m",
    ] {
        assert_has(
            &folder.importing(command).refuses(),
            &["would replace a file of the model"],
        );
    }
    assert_eq!(["m", "m.data"].map(|name| folder.read(name)), before);
}

#[test]
fn importers_form_chains_and_may_give_bytecode() {
    let folder = Folder::new();
    folder.write("affine.mlir", AFFINE.replace('N', "1"));
    let bytecode = folder
        .tenon("opt affine.mlir --emit-bytecode")
        .succeeds()
        .bytes;
    let inner = bundle("owned a 0 0 0 64\n", bytecode);
    folder.write("m", bundle("owned b 0 0 128 63\n", inner));
    for flags in ["", "--iree-input-type=probe", "--iree-input-type=stablehlo"] {
        let run = folder.importing(&format!("run m --input=1xf32=3 {flags}"));
        assert_has(&run.succeeds().out, &["1xf32=7"]);
    }
}

#[test]
fn an_importer_learns_the_path_and_whether_it_is_asked_for() {
    let (folder, source) = (Folder::new(), bundle("describe\n", ""));
    folder
        .write("m", &source)
        .write("outer", bundle("", &source));
    let given = |flags| {
        folder
            .probe(&format!("compile {flags} --compile-to=start"))
            .input(&*source)
            .refuses()
    };
    assert_eq!(given("m"), "m: error: Some(\"m\") false\n");
    assert_eq!(
        given("- --iree-input-type=probe"),
        "<stdin>: error: None true\n"
    );
    assert_eq!(
        given("outer --iree-input-type=probe"),
        "outer: error: None false\n"
    );
}

#[test]
fn every_error_of_an_importer_is_shown() {
    let folder = Folder::new();
    let errors = folder
        .write("m", bundle("errors 30\n", ""))
        .probe("opt m")
        .refuses();
    assert_eq!(
        errors,
        (0..30)
            .map(|at| format!("m: error: no {at}\n"))
            .collect::<String>()
    );
}

#[test]
fn what_is_wrong_with_an_import_is_named() {
    let folder = Folder::new();
    let (fixed, dynamic) = (AFFINE.replace('N', "1"), AFFINE.replace('N', "?"));
    let unreadable = fixed.replace("%ax, %b", "%ax, %c");
    let mistyped = fixed.replace("%ax, %b :", "%ax %b :");
    let both = "owned a 0 0 0 0\nowned b 0 0 0 0\n";
    let cases = [
        ("owned a 0 0 0\n", &fixed),
        ("owned a 0 0 0 0\n", &fixed),
        ("owned a 0 0 0 0\n", &dynamic),
        ("owned a\nowned a\n", &fixed),
        ("source a 4 100000\n", &String::new()),
        ("file a data 3 4\n", &fixed),
        ("file a none 0 4\n", &fixed),
        ("file a . 0 4\n", &fixed),
        (both, &unreadable),
        (both, &mistyped),
        ("again\n", &fixed),
        ("errors 0\n", &fixed),
    ];
    folder.write("data", "sixish");
    let refusal = |(lines, program)| {
        folder
            .write("m", bundle(lines, program))
            .importing("compile m")
            .refuses()
    };
    assert_snapshot!(cases.map(refusal).concat());
    assert_has(
        &refusal(("panic\n", &fixed)),
        &["m: error: plugin 'probe' panicked in import: on request"],
    );
    assert!(!folder.path("m.tnm").exists());
}

#[test]
fn messages_and_profiles_show_the_importers_names() {
    let program = r#"
func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %sum = stablehlo.add %x, %y : tensor<?xf32> loc("node '/layer.0/Add' (Add)")
  return %sum : tensor<?xf32>
}"#;
    let folder = Folder::new();
    fs::create_dir(folder.path("models")).unwrap();
    let explained = folder
        .write("models/m", bundle("", program))
        .importing("compile models/m --explain -o m.tnm");
    let (explained, label) = (explained.succeeds().err, "node '/layer.0/Add' (Add)");
    assert_has(
        &explained,
        &[
            &format!("models/m: remark: {label}: kernel"),
            &format!("at {label} of m\n"),
        ],
    );
    assert_has(
        &folder.tenon("inspect m.tnm").succeeds().out,
        &[&format!("  {label} of m\n")],
    );
    let failure = folder
        .tenon("run m.tnm --input=2xf32 --input=3xf32")
        .refuses();
    assert_has(&failure, &[&format!("@main: in {label} of m: ")]);

    let invalid = program.replace("stablehlo.add", "stablehlo.and");
    let error = folder
        .write("m", bundle("", invalid))
        .importing("compile m")
        .refuses();
    assert!(
        error.starts_with(&format!("m: error: {label}: ")) && error.lines().count() == 1,
        "{error}"
    );
}

#[test]
fn the_example_in_rust_imports_steps() {
    let folder = Folder::new();
    folder
        .write("m.steps", "steps 2\nadd 1 2\nmultiply @scales.bin\n")
        .write("scales.bin", bytes([10.0, 100.0]));
    let plugin = built("deps/libtenon_example_importer.so");
    let run = |flags| {
        folder
            .tenon(&format!("run {flags}"))
            .env("IREE_LOAD_PLUGINS", &plugin)
    };
    assert_has(
        &run("m.steps --input=x=2xf32=1").succeeds().out,
        &["2xf32=20 300"],
    );
    assert_has(
        &run("core.mlir --iree-input-type=steps").refuses(),
        &["core.mlir: error: line 1: write 'steps'"],
    );
}

#[test]
fn the_example_in_c_imports_offsets() {
    let folder = Folder::new();
    fs::copy(
        root().join("plugins/examples/plain-c/offsets.c"),
        folder.path("offsets.c"),
    )
    .unwrap();
    let flags = folder.tenon("plugins c-flags").succeeds().out;
    folder
        .program(
            "cc",
            &format!("-Wall -Werror offsets.c {flags} -o liboffsets.so"),
        )
        .succeeds();
    let run = |source: &[u8]| {
        folder
            .write("m", source)
            .tenon("run m --iree-load-plugin=liboffsets.so --input=2xf32=1")
    };
    assert_has(
        &run(&[b"OFFS", &*bytes([2.0, 3.0])].concat()).succeeds().out,
        &["2xf32=3 4"],
    );
    assert_has(
        &run(b"OFFS1").refuses(),
        &["m: error: the last number is cut short"],
    );
}
