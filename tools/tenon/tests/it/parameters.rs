//! Weights outside the IR: `--parameters`, large constants and `--bind`, stored and external.
//!
//! All numbers are small integers, so every order of summation gives the expected bits.

use crate::harness::{Folder, Run, assert_has};
use insta::assert_snapshot;
use tenon_module::ModuleFile;
use tenon_test_modules::safetensors;

/// The embedding's rows fill no whole number of panels.
const WORDS: usize = 130;
const WIDTH: usize = 200;
const WEIGHT_BYTES: usize = 4 * (WORDS + WIDTH + 1) * WIDTH;

/// A model whose embedding is tied to its last layer, and a second function that shares a weight.
const MODEL: &str = r#"
func.func @main(%embedding: tensor<130x200xf32> loc("params['embedding']"), %first: tensor<i32> loc("first"),
                %kernel: tensor<200x200xf32> loc("params['dense']['kernel']"),
                %scale: tensor<200xf32> {jax.arg_info = "params['dense']['scale']"}) -> tensor<4x130xf32> {
  // CONSTANTS
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %x = stablehlo.dynamic_slice %embedding, %first, %zero, sizes = [4, 200] : (tensor<130x200xf32>, tensor<i32>, tensor<i32>) -> tensor<4x200xf32>
  %h = stablehlo.dot_general %x, %kernel, contracting_dims = [1] x [0] : (tensor<4x200xf32>, tensor<200x200xf32>) -> tensor<4x200xf32>
  %square = stablehlo.multiply %scale, %scale : tensor<200xf32>
  %factor = stablehlo.add %square, %scale : tensor<200xf32>
  %factors = stablehlo.broadcast_in_dim %factor, dims = [1] : (tensor<200xf32>) -> tensor<4x200xf32>
  %scaled = stablehlo.multiply %h, %factors : tensor<4x200xf32>
  %head = stablehlo.transpose %embedding, dims = [1, 0] : (tensor<130x200xf32>) -> tensor<200x130xf32>
  %logits = stablehlo.dot_general %scaled, %head, contracting_dims = [1] x [0] : (tensor<4x200xf32>, tensor<200x130xf32>) -> tensor<4x130xf32>
  return %logits : tensor<4x130xf32>
}
"#;
const LAYER: &str = r#"
func.func @layer(%x: tensor<4x200xf32>, %kernel: tensor<200x200xf32> loc("p_dense_kernel")) -> tensor<4x200xf32> {
  %h = stablehlo.dot_general %x, %kernel, contracting_dims = [1] x [0] : (tensor<4x200xf32>, tensor<200x200xf32>) -> tensor<4x200xf32>
  return %h : tensor<4x200xf32>
}
"#;

fn bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|it| it.to_le_bytes()).collect()
}

fn random(generator: &mut fastrand::Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| generator.i8(-2..=2).into()).collect()
}

/// `left` has rows of `WIDTH`, and `right` gives an element by its depth and its column.
fn product(left: &[f32], columns: usize, right: impl Fn(usize, usize) -> f32) -> Vec<f32> {
    let sum = |row: &[f32], column| (0..WIDTH).fold(0.0, |sum, k| sum + row[k] * right(k, column));
    let rows = left.chunks(WIDTH);
    rows.flat_map(|row| (0..columns).map(move |column| sum(row, column)))
        .collect()
}

struct Weights {
    embedding: Vec<f32>,
    kernel: Vec<f32>,
    scale: Vec<f32>,
}

impl Weights {
    fn new(seed: u64) -> Self {
        let generator = &mut fastrand::Rng::with_seed(seed);
        Self {
            embedding: random(generator, WORDS * WIDTH),
            kernel: random(generator, WIDTH * WIDTH),
            scale: random(generator, WIDTH),
        }
    }

    fn file(&self, misalignment: usize) -> Vec<u8> {
        let tensors = [
            (
                "embedding",
                "F32",
                &[130, 200][..],
                &bytes(&self.embedding)[..],
            ),
            ("dense.kernel", "F32", &[200, 200], &bytes(&self.kernel)),
            ("dense.scale", "F32", &[200], &bytes(&self.scale)),
            ("unused", "I8", &[1], &[0]),
        ];
        safetensors(&tensors, misalignment)
    }

    fn layer(&self, x: &[f32]) -> Vec<f32> {
        product(x, WIDTH, |k, column| self.kernel[k * WIDTH + column])
    }

    /// What `main` gives for the first word 7.
    fn logits(&self) -> Vec<f32> {
        let mut scaled = self.layer(&self.embedding[7 * WIDTH..][..4 * WIDTH]);
        for (value, scale) in scaled.iter_mut().zip(self.scale.iter().cycle()) {
            *value *= scale * scale + scale;
        }
        product(&scaled, WORDS, |k, word| self.embedding[word * WIDTH + k])
    }

    /// `main` with the weights as constants.
    fn baked(&self) -> String {
        let constant = |name: &str, shape: &str, values: &[f32]| {
            let digits: String = bytes(values)
                .iter()
                .map(|byte| format!("{byte:02X}"))
                .collect();
            format!("%{name} = stablehlo.constant dense<\"0x{digits}\"> : tensor<{shape}xf32>\n")
        };
        let body = MODEL.split_once("// CONSTANTS").unwrap().1;
        [
            "func.func @main(%first: tensor<i32>) -> tensor<4x130xf32> {\n",
            &constant("embedding", "130x200", &self.embedding),
            &constant("kernel", "200x200", &self.kernel),
            &constant("scale", "200", &self.scale),
            body,
        ]
        .concat()
    }
}

/// It has `model.mlir`, `baked.mlir` and `w.safetensors`.
fn prepared() -> (Folder, Weights) {
    let (folder, weights) = (Folder::new(), Weights::new(1));
    folder.write("model.mlir", format!("{MODEL}{LAYER}"));
    folder.write("baked.mlir", weights.baked());
    folder.write("w.safetensors", weights.file(0));
    (folder, weights)
}

impl Folder {
    #[track_caller]
    fn assert_result(&self, run: Run, expected: &[f32]) {
        run.arg("--output=@result.bin").succeeds();
        let result = self.read("result.bin");
        let values = result
            .as_chunks()
            .0
            .iter()
            .map(|&it| f32::from_le_bytes(it));
        assert_eq!(values.collect::<Vec<_>>(), expected);
    }

    fn compiled(&self, arguments: &str) -> ModuleFile {
        self.tenon(&format!("compile {arguments} -o m.tnm"))
            .succeeds();
        ModuleFile::from_bytes(&self.read("m.tnm")).unwrap()
    }
}

const RUN: &str = "run m.tnm --input=i32=7";
const BIND_EACH: &str = "--bind=0=@w.safetensors:embedding --bind=2=@w.safetensors:dense.kernel \
                         --bind=3=@w.safetensors:dense.scale";

/// Less than a second copy of the smaller matrix.
#[track_caller]
fn assert_holds_weights_once(file: &ModuleFile) {
    let module = file.module();
    let code: usize = module
        .targets
        .iter()
        .map(|target| file.blob(target.executable).len())
        .sum();
    let data = file.bytes().len() - code;
    assert!(
        (WEIGHT_BYTES..WEIGHT_BYTES + 2 * WORDS * WIDTH).contains(&data),
        "{data}"
    );
}

#[test]
fn a_tied_embedding_is_stored_once_and_a_plain_weight_is_stored_packed() {
    let (folder, weights) = prepared();
    folder.write("main.mlir", MODEL);
    for arguments in [
        "model.mlir --parameters=w.safetensors",
        "baked.mlir",
        &format!("main.mlir {BIND_EACH}"),
    ] {
        let file = folder.compiled(arguments);
        assert_holds_weights_once(&file);
        assert_eq!(
            file.module().targets[0].initializers.len(),
            1,
            "{arguments}"
        );
        folder.assert_result(folder.tenon(RUN), &weights.logits());
        assert!(folder.compiled(arguments).bytes() == file.bytes());
    }
}

#[test]
fn an_external_module_takes_any_weights_of_its_types() {
    let (folder, _) = prepared();
    let other = Weights::new(2);
    folder.write("other.safetensors", other.file(3));
    for (level, initializers) in [("O3", 3), ("O0", 0)] {
        let file = folder.compiled(&format!(
            "model.mlir --parameters=w.safetensors --external-parameters --iree-opt-level={level}"
        ));
        let module = file.module();
        assert!(
            module.parameters.len() == 3 && module.parameters.iter().all(|it| it.blob.is_none())
        );
        assert_eq!(module.targets[0].initializers.len(), initializers);
        let run = folder.tenon(RUN).arg("--parameters=other.safetensors");
        folder.assert_result(run, &other.logits());
        let layer = "run m.tnm --function=layer --input=4x200xf32=1 --parameters=other.safetensors";
        folder.assert_result(folder.tenon(layer), &other.layer(&[1.0; 4 * WIDTH]));
    }
    let source = "run model.mlir --input=i32=7 --parameters=other.safetensors";
    folder.assert_result(folder.tenon(source), &other.logits());
}

#[test]
fn all_targets_share_one_copy() {
    let (folder, weights) = prepared();
    let targets =
        ["local", "vulkan", "cuda"].map(|name| format!("--iree-hal-target-device={name}"));
    for (external, at_load) in [
        ("", ""),
        ("--external-parameters", "--parameters=w.safetensors"),
    ] {
        let file = folder.compiled(&format!(
            "model.mlir --parameters=w.safetensors {external} {}",
            targets.join(" ")
        ));
        if external.is_empty() {
            assert_holds_weights_once(&file);
        }
        let on = |device: &str| format!("{RUN} {at_load} --device={device}");
        for run in [
            folder.tenon(&on("local-task")),
            folder.on_lavapipe(&on("vulkan")),
            folder.on_stand_in("", &on("cuda")),
        ] {
            folder.assert_result(run, &weights.logits());
        }
    }
}

#[test]
fn several_sources_and_processors_share_one_copy() {
    let (folder, weights) = prepared();
    folder.write("main.mlir", MODEL).write("layer.mlir", LAYER);
    let file = folder.compiled("main=main.mlir layer=layer.mlir --parameters=w.safetensors");
    assert_holds_weights_once(&file);
    let layer = folder.tenon("run m.tnm --function=layer --input=4x200xf32=1");
    folder.assert_result(layer, &weights.layer(&[1.0; 4 * WIDTH]));

    let processors = "--iree-llvmcpu-target-cpu=host,generic";
    let file = folder.compiled(&format!("main=baked.mlir again=baked.mlir {processors}"));
    assert_holds_weights_once(&file);
    for function in ["main", "again"] {
        let run = folder.tenon(&format!("{RUN} --function={function}"));
        folder.assert_result(run, &weights.logits());
    }
}

#[test]
fn a_compilation_resumes_after_any_phase() {
    let (folder, weights) = prepared();
    folder.write("main.mlir", MODEL);
    let files = "--parameters=w.safetensors";
    for (start, resumed, at_load) in [
        (format!("main.mlir {files}"), files, ""),
        (
            format!("main.mlir {files} --external-parameters"),
            "",
            files,
        ),
        (format!("main.mlir {BIND_EACH}"), "", ""),
        ("baked.mlir".into(), "", ""),
    ] {
        for phase in [
            "input",
            "global-optimization",
            "dispatch-creation",
            "stream",
        ] {
            folder
                .tenon(&format!("compile {start} --compile-to={phase} -o cut.mlir"))
                .succeeds();
            let holds_elements = folder.read("cut.mlir").len() > WEIGHT_BYTES;
            assert_eq!(holds_elements, !start.contains(files), "{start}");
            let file = folder.compiled(&format!("cut.mlir --compile-from={phase} {resumed}"));
            if at_load.is_empty() {
                assert_holds_weights_once(&file);
            }
            folder.assert_result(folder.tenon(&format!("{RUN} {at_load}")), &weights.logits());
        }
    }
}

/// The program needs half the columns of `whole`, and the other half of `twin`, which equals it.
#[test]
fn parts_are_stored_packed_and_equal_tensors_once() {
    let folder = Folder::new();
    let whole = random(&mut fastrand::Rng::with_seed(3), WIDTH * 256);
    let stored = bytes(&whole);
    let tensors = ["whole", "twin"].map(|name| (name, "F32", &[200, 256][..], &stored[..]));
    folder.write("w.safetensors", safetensors(&tensors, 0));
    folder.write(
        "model.mlir",
        r#"func.func @main(%x: tensor<4x200xf32>, %whole: tensor<200x256xf32> loc("whole"), %twin: tensor<200x256xf32> loc("twin")) -> tensor<4x128xf32> {
          %a = stablehlo.dot_general %x, %whole, contracting_dims = [1] x [0] : (tensor<4x200xf32>, tensor<200x256xf32>) -> tensor<4x256xf32>
          %b = stablehlo.dot_general %x, %twin, contracting_dims = [1] x [0] : (tensor<4x200xf32>, tensor<200x256xf32>) -> tensor<4x256xf32>
          %left = stablehlo.slice %a [0:4, 0:128] : (tensor<4x256xf32>) -> tensor<4x128xf32>
          %right = stablehlo.slice %b [0:4, 128:256] : (tensor<4x256xf32>) -> tensor<4x128xf32>
          %y = stablehlo.subtract %left, %right : tensor<4x128xf32>
          return %y : tensor<4x128xf32>
        }"#,
    );
    let expected = product(&[1.0; 4 * WIDTH], 128, |k, column| {
        whole[k * 256 + column] - whole[k * 256 + 128 + column]
    });

    let file = folder.compiled("model.mlir --parameters=w.safetensors");
    let module = file.module();
    assert!(module.targets[0].initializers.is_empty());
    let names: Vec<_> = module.parameters.iter().map(|it| &it.name).collect();
    assert_eq!(names, ["whole (rearranged)"; 2]);
    folder.assert_result(folder.tenon("run m.tnm --input=4x200xf32=1"), &expected);
    let external = "run model.mlir --input=4x200xf32=1 --parameters=w.safetensors";
    folder.assert_result(folder.tenon(external), &expected);
}

#[test]
fn a_parameter_is_converted_and_never_written() {
    const LEN: usize = 20_000;
    let folder = Folder::new();
    let wide: Vec<_> = (0..LEN)
        .flat_map(|at| (at as f64 + 0.1).to_le_bytes())
        .collect();
    let unsigned: Vec<_> = (0..LEN).map(|at| at as u8).collect();
    let tensors = [
        ("w", "F64", &[LEN as u64][..], &wide[..]),
        ("u", "U8", &[LEN as u64], &unsigned),
        ("mask", "BOOL", &[LEN as u64], &unsigned),
    ];
    folder.write("w.safetensors", safetensors(&tensors, 4));
    folder.write(
        "model.mlir",
        r#"func.func @main(%w: tensor<20000xf64> loc("w"), %u: tensor<20000xui8> loc("u"), %mask: tensor<20000xi1> loc("mask"), %at: tensor<i32>) -> tensor<20000xf32> {
          %one = stablehlo.constant dense<255> : tensor<1xui8>
          %updated = "stablehlo.case"(%at) ({
            stablehlo.return %u : tensor<20000xui8>
          }, {
            %new = stablehlo.dynamic_update_slice %u, %one, %at : (tensor<20000xui8>, tensor<1xui8>, tensor<i32>) -> tensor<20000xui8>
            stablehlo.return %new : tensor<20000xui8>
          }) : (tensor<i32>) -> tensor<20000xui8>
          %a = stablehlo.convert %updated : (tensor<20000xui8>) -> tensor<20000xf32>
          %b = stablehlo.convert %w : (tensor<20000xf64>) -> tensor<20000xf32>
          %sum = stablehlo.add %a, %b : tensor<20000xf32>
          %y = stablehlo.select %mask, %sum, %a : tensor<20000xi1>, tensor<20000xf32>
          return %y : tensor<20000xf32>
        }"#,
    );
    let element = |at: usize| match (at, unsigned[at]) {
        (_, 0) => 0.0,
        (5, _) => 255.0 + 5.1,
        (_, byte) => f32::from(byte) + (at as f64 + 0.1) as f32,
    };
    let expected: Vec<_> = (0..LEN).map(element).collect();
    for (external, at_load) in [
        ("", ""),
        ("--external-parameters", "--parameters=w.safetensors"),
    ] {
        folder.compiled(&format!(
            "model.mlir --parameters=w.safetensors --iree-input-demote-f64-to-f32 {external}"
        ));
        let run = folder.tenon(&format!("run m.tnm --input=i32=5 {at_load}"));
        folder.assert_result(run, &expected);
    }
}

#[test]
fn what_is_left_unbound_is_said() {
    let (folder, _) = prepared();
    let said = folder
        .tenon("compile model.mlir --parameters=w.safetensors")
        .succeeds()
        .err;
    assert_has(
        &said,
        &[
            "--parameters binds 3 of the 4 arguments of @main, which leaves first",
            "--parameters binds 1 of the 2 arguments of @layer, which leaves argument 0",
        ],
    );
}

#[test]
fn bad_parameters_are_named_and_nothing_is_written() {
    let (folder, _) = prepared();
    let file = |name: &str, tensors: &[(&str, &str, &[u64], &[u8])]| {
        folder.write(&format!("{name}.safetensors"), safetensors(tensors, 0));
    };
    file("other", &[("bias", "F32", &[1], &[0; 4])]);
    file("type", &[("dense.scale", "F16", &[200], &[0; 400])]);
    file("shape", &[("embedding", "F32", &[1], &[0; 4])]);
    file("twice", &[("params.embedding", "F32", &[1], &[0; 4])]);
    file("wide", &[("w", "I64", &[20_000], &[1; 160_000])]);
    let identity = |arguments: &str| {
        format!(
            "func.func @main({arguments}) -> tensor<20000xi64> {{
               %y = stablehlo.negate %w : tensor<20000xi64>
               return %y : tensor<20000xi64> }}"
        )
    };
    folder.write("wide.mlir", identity(r#"%w: tensor<20000xi64> loc("w")"#));
    folder.write(
        "two.mlir",
        identity(
            r#"%w: tensor<20000xi64> loc("params['w']"), %g: tensor<20000xi64> loc("grads['w']")"#,
        ),
    );
    folder
        .tenon("compile model.mlir --parameters=w.safetensors --compile-to=input -o cut.mlir")
        .succeeds();
    folder.write("lone.mlir", LAYER.replace("p_dense_kernel", "embedding"));

    let mut transcript = String::new();
    for arguments in [
        "model.mlir --external-parameters",
        "model.mlir --parameters=absent.safetensors",
        "model.mlir --parameters=other.safetensors",
        "core.mlir --parameters=other.safetensors",
        "model.mlir --parameters=type.safetensors",
        "lone.mlir --parameters=w.safetensors",
        "model.mlir --parameters=w.safetensors --parameters=twice.safetensors",
        "two.mlir --parameters=wide.safetensors",
        "wide.mlir --parameters=wide.safetensors --iree-input-demote-i64-to-i32",
        "wide.mlir --parameters=wide.safetensors --iree-input-demote-i64-to-i32 --external-parameters",
        "cut.mlir --compile-from=input",
        "cut.mlir --compile-from=input --parameters=shape.safetensors",
    ] {
        let said = folder
            .tenon(&format!("compile {arguments} -o m.tnm"))
            .refuses();
        transcript += &format!("$ {arguments}\n{said}");
        assert!(!folder.path("m.tnm").exists());
    }
    assert_snapshot!(transcript);
}
