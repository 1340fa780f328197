//! Products and convolutions on tensor cores, in each layout and at sizes that reach the edges,
//! against plain loops. Matrix instructions that no hardware has are run through their expansion.
//!
//! The data are small integers, so every order of accumulation gives the same floats.

use crate::harness::{Folder, Run, assert_has};
use crate::vulkan::has_recent_mesa;
use std::fmt::Write;

/// The dimensions of both operands as letters, the sizes of b, m, k and n, and whether the operands
/// can be copied as they lie. A capital has a dynamic size, `!` marks a constant, and `-` an
/// operand that is negated on the way.
const PRODUCTS: &[(&str, &str, [usize; 4], bool)] = &[
    ("mk", "kn", [1, 16, 16, 8], true),
    ("mk", "kn", [1, 70, 200, 136], true),
    ("mk", "nk", [1, 33, 328, 21], true),
    ("km", "kn", [1, 40, 77, 48], true),
    ("km", "nk", [1, 8, 2056, 9], true),
    ("mk", "kn", [1, 37, 43, 41], false),
    ("km", "nk", [1, 18, 1100, 12], false),
    ("-mk", "kn", [1, 24, 96, 40], true),
    ("mk", "nk!", [1, 9, 72, 150], true),
    ("bmk", "bkn", [66, 128, 72, 128], true),
    ("mbk", "nbk", [3, 30, 32, 50], true),
    ("Mk", "kn", [1, 5, 24, 40], true),
    ("Mk", "kn", [1, 100, 264, 24], true),
    ("MK", "KN", [1, 31, 70, 37], false),
    ("Km", "Kn", [1, 8, 0, 16], true),
];

#[test]
fn bf16_with_asynchronous_copies() {
    check("bf16", "sm_90");
}

#[test]
fn f16_with_asynchronous_copies() {
    check("f16", "sm_80");
}

#[test]
fn f16_through_registers() {
    check("f16", "sm_75");
}

#[test]
fn bytes() {
    check("i8", "sm_80");
}

#[test]
fn tf32() {
    check("f32", "sm_90");
}

/// Lavapipe's matrices are 8 by 8 by 8, and those of real GPUs can only be validated.
#[test]
fn cooperative_matrices() {
    for element in ["f16", "i8"] {
        let mut program = Program::new(element);
        program.product(["km", "nk"], [1, 37, 13, 19], false);
        if element == "f16" {
            // It is planned for a dynamic depth, whose sums are added up in runs.
            program.product(["mK", "Kn"], [1, 8, 2100, 16], true);
        }
        let folder = program.folder();
        for target in ["ampere", "llvmpipe"] {
            let remarks = folder.compile_cooperative(target);
            assert_eq!(
                remarks.matches("contraction on cooperative").count(),
                program.cases.len()
            );
        }
        if has_recent_mesa() {
            program.run(&folder, |folder, run| folder.on_recent_lavapipe(run));
        }
    }
}

#[test]
fn a_device_without_the_matrices_runs_the_other_kernels_or_says_what_it_lacks() {
    let mut program = Program::new("f16");
    program.product(["mk", "kn"], [1, 20, 40, 24], true);
    let folder = program.folder();
    let compile = "compile model.mlir --iree-hal-target-device=vulkan";
    folder
        .tenon(&format!("{compile} --iree-vulkan-target=rdna3"))
        .succeeds();
    program.run(&folder, Folder::on_lavapipe);

    folder.compile_cooperative("rdna3");
    let run = "run model.tnm --input=20x40xf16 --input=40x24xf16";
    assert_has(
        &folder.on_lavapipe(run).refuses(),
        &["lacks cooperativeMatrix:16x16x16:f16:32"],
    );
    let always =
        format!("{compile} --iree-vulkan-target=rdna2 --vulkan-cooperative-matrices=always");
    assert_has(&folder.tenon(&always).refuses(), &["and not 'rdna2'"]);
}

/// Rows of a target's description that name no op. The first has the layout of NVIDIA's `mma`.
pub const LIKE_MMA: &str = r#"{name = "expanded", shape = array<i64: 16, 8, 16>, types = [f16, f16, f32], lanes = 32,
  fragments = [
    affine_map<(l, p) -> (l floordiv 4 + p floordiv 2 mod 2 * 8, l mod 4 * 2 + p mod 2 + p floordiv 4 * 8)>,
    affine_map<(l, p) -> (l mod 4 * 2 + p mod 2 + p floordiv 2 * 8, l floordiv 4)>,
    affine_map<(l, p) -> (l floordiv 4 + p floordiv 2 * 8, l mod 4 * 2 + p mod 2)>]}"#;
/// No hardware has this one: its left operand is skewed, its right one reversed, and a lane's sums
/// go backwards down columns.
pub const INVENTED: &str = r#"{name = "expanded", shape = array<i64: 8, 16, 8>, types = [bf16, bf16, f32], lanes = 16,
  fragments = [
    affine_map<(l, p) -> (l mod 8, (l floordiv 8 * 4 + p + l mod 8) mod 8)>,
    affine_map<(l, p) -> (7 - p, 15 - l)>,
    affine_map<(l, p) -> (l mod 2 * 2 + 5 - p mod 2 - p floordiv 2 mod 2 * 4, l floordiv 2 + p floordiv 4 * 8)>]}"#;
/// A dot product of four bytes in each thread.
const BYTE_DOT: &str = r#"{name = "expanded", shape = array<i64: 1, 1, 4>, types = [i8, i8, i32], lanes = 1,
  fragments = [affine_map<(l, p) -> (0, p)>, affine_map<(l, p) -> (p, 0)>, affine_map<(l, p) -> (0, 0)>]}"#;

#[test]
fn the_expansion_takes_the_words_that_ldmatrix_gives() {
    let folder = check_expansion("f16", "cuda", LIKE_MMA, |folder, run| {
        folder.on_stand_in("capability=80", run)
    });
    let dumped = folder
        .list("dump")
        .into_iter()
        .map(|name| folder.read(&format!("dump/{name}")));
    let text = String::from_utf8_lossy(&dumped.collect::<Vec<_>>().concat()).into_owned();
    assert!(text.contains("ldmatrix") && !text.contains("mma.sync"));
}

#[test]
fn an_invented_instruction_on_cuda() {
    check_expansion("bf16", "cuda", INVENTED, |folder, run| {
        folder.on_stand_in("capability=80", run)
    });
}

#[test]
fn an_invented_instruction_on_vulkan() {
    check_expansion("bf16", "vulkan", INVENTED, Folder::on_lavapipe);
}

#[test]
fn an_instruction_on_integers() {
    check_expansion("i8", "cuda", BYTE_DOT, |folder, run| {
        folder.on_stand_in("capability=80", run)
    });
}

/// Compiles `model.mlir` for a device whose only matrix instruction is `row`, and gives the
/// remarks.
pub fn compile_with_row(folder: &Folder, device: &str, row: &str) -> String {
    let device = format!("--iree-hal-target-device={device}");
    let ir = folder
        .tenon(&format!("compile model.mlir {device} --compile-to=stream"))
        .succeeds()
        .out;
    let described = format!("tenon.target = {{matrix_instructions = [{row}], ");
    folder.write(
        "edited.mlir",
        ir.replace("matrix_instructions", "ignored")
            .replace("tenon.target = {", &described),
    );
    let flags = "--compile-from=stream --explain --iree-hal-dump-executable-files-to=dump";
    folder
        .tenon(&format!("compile edited.mlir {flags} -o model.tnm"))
        .succeeds()
        .err
}

/// Compiles a few cases for a device whose only matrix instruction is `row`, and runs them.
fn check_expansion(
    element: &'static str,
    device: &str,
    row: &str,
    command: impl Fn(&Folder, &str) -> Run,
) -> Folder {
    let mut program = Program::new(element);
    program.product(["mk", "kn"], [1, 20, 40, 24], true);
    program.product(["km", "nk"], [1, 37, 43, 19], false);
    program.convolution(3, 2);
    let folder = program.folder();
    let remarks = compile_with_row(&folder, device, row);
    assert_eq!(
        remarks.matches("contraction on expanded").count(),
        program.cases.len(),
        "{remarks}"
    );
    program.run(&folder, command);
    folder
}

fn check(element: &'static str, target: &str) {
    let mut program = Program::new(element);
    // The large case is there for the largest tiles, and once is enough.
    for &(left, right, sizes, is_copied) in PRODUCTS
        .iter()
        .filter(|case| case.2[0] < 50 || element == "bf16")
    {
        program.product([left, right], sizes, is_copied);
    }
    program.convolution(16, 1);
    program.convolution(3, 2);

    let folder = program.folder();
    let flags = format!(
        "--iree-hal-target-device=cuda --iree-cuda-target={target} --iree-hal-dump-executable-files-to=ptx \
         --gpu-round-operands=tf32"
    );
    folder
        .tenon(&format!("compile model.mlir {flags}"))
        .succeeds();
    // Of a product with several versions, only the first is counted.
    let kernels = folder
        .list("ptx")
        .into_iter()
        .filter(|name| name.ends_with(".ptx") && !name.contains("_again"));
    let kernels: Vec<_> = kernels
        .map(|name| String::from_utf8(folder.read(&format!("ptx/{name}"))).unwrap())
        .collect();
    let with = |instruction| {
        kernels
            .iter()
            .filter(|text| text.contains(instruction))
            .count()
    };
    assert_eq!(with("mma.sync"), program.cases.len());
    let copied = program.cases.iter().filter(|case| case.is_copied).count();
    match (element, target) {
        (_, "sm_75") => assert_eq!(with("cp.async"), 0),
        // Their runs have other lengths, so other sizes are aligned.
        ("i8" | "f32", _) => assert!(with("cp.async") > 0),
        _ => assert_eq!(with("cp.async"), copied),
    }

    let settings = format!("capability={}", &target[3..]);
    program.run(&folder, |folder, run| folder.on_stand_in(&settings, run));
}

pub struct Program {
    element: &'static str,
    random: fastrand::Rng,
    cases: Vec<Case>,
}

struct Case {
    function: String,
    inputs: Vec<(String, Vec<u8>)>,
    expected: Vec<f32>,
    /// Whether either operand can be copied as it lies.
    is_copied: bool,
}

impl Program {
    pub fn new(element: &'static str) -> Self {
        Self {
            element,
            random: fastrand::Rng::with_seed(6),
            cases: Vec::new(),
        }
    }

    /// The type of the sums.
    fn sum(&self) -> &'static str {
        if self.element == "i8" { "i32" } else { "f32" }
    }

    /// A folder with it as `model.mlir`.
    pub fn folder(&self) -> Folder {
        let folder = Folder::new();
        let functions = self.cases.iter().map(|case| &*case.function);
        folder.write("model.mlir", functions.collect::<String>());
        folder
    }

    /// Runs each case of the folder's `model.tnm`, and checks its results.
    pub fn run(&self, folder: &Folder, command: impl Fn(&Folder, &str) -> Run) {
        for (at, case) in self.cases.iter().enumerate() {
            let mut run = format!("run model.tnm --function=case{at} --output=@result.bin");
            for (at, (ty, bytes)) in case.inputs.iter().enumerate() {
                folder.write(&format!("{at}.bin"), bytes);
                write!(run, " --input={ty}=@{at}.bin").unwrap();
            }
            let printed = command(folder, &run).succeeds().out;
            assert!(!printed.contains("Validation"), "{printed}");
            let number = |&bytes| match self.sum() {
                "i32" => i32::from_le_bytes(bytes) as f32,
                _ => f32::from_le_bytes(bytes),
            };
            let got: Vec<_> = folder
                .read("result.bin")
                .as_chunks()
                .0
                .iter()
                .map(number)
                .collect();
            assert!(
                got == case.expected,
                "this is wrong:\n{:.600}",
                case.function
            );
        }
    }

    /// Values, and the argument that holds them.
    fn data(&mut self, shape: &[usize]) -> (Vec<f32>, (String, Vec<u8>)) {
        let values: Vec<_> = (0..shape.iter().product())
            .map(|_: usize| f32::from(self.random.i8(-7..8)))
            .collect();
        let narrow = |value: &f32| match value.to_bits() {
            bits if self.element == "bf16" || bits == 0 => (bits >> 16) as u16,
            bits => {
                (((bits >> 16) & 0x8000) | ((value.abs().to_bits() >> 13) - ((127 - 15) << 10)))
                    as u16
            }
        };
        let bytes = match self.element {
            "f32" => values
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect(),
            "i8" => values.iter().map(|&value| value as i8 as u8).collect(),
            _ => values
                .iter()
                .map(narrow)
                .flat_map(u16::to_le_bytes)
                .collect(),
        };
        let sizes: String = shape.iter().map(|size| format!("{size}x")).collect();
        (values, (sizes + self.element, bytes))
    }

    pub fn product(&mut self, spellings: [&str; 2], sizes: [usize; 4], is_copied: bool) {
        let size = |letter: char| sizes["bmkn".find(letter.to_ascii_lowercase()).unwrap()];
        let [left, right] = spellings.map(|spelling| spelling.trim_matches(['-', '!']));
        let tensor = |letters: &str, element| {
            let spelled = |letter: char| {
                if letter.is_uppercase() {
                    "?x".into()
                } else {
                    format!("{}x", size(letter))
                }
            };
            format!(
                "tensor<{}{element}>",
                letters.chars().map(spelled).collect::<String>()
            )
        };
        let both = format!("{left}{right}");
        let kept: String = ["bB", "mM", "nN"]
            .iter()
            .filter_map(|spelling| both.chars().find(|&c| spelling.contains(c)))
            .collect();
        let (x_type, y_type, sum_type) = (
            tensor(left, self.element),
            tensor(right, self.element),
            tensor(&kept, self.sum()),
        );
        let [(x, x_input), (y, y_input)] = [left, right]
            .map(|spelling| self.data(&spelling.chars().map(size).collect::<Vec<_>>()));

        let (mut inputs, mut arguments, mut body) =
            (vec![x_input], format!("%x: {x_type}"), String::new());
        if spellings[1].ends_with('!') {
            let hex: String = y_input.1.iter().map(|byte| format!("{byte:02X}")).collect();
            writeln!(
                body,
                "%y = stablehlo.constant dense<\"0x{hex}\"> : {y_type}"
            )
            .unwrap();
        } else {
            inputs.push(y_input);
            write!(arguments, ", %y: {y_type}").unwrap();
        }
        let (factor, sign) = if spellings[0].starts_with('-') {
            ("%negated", -1.0)
        } else {
            ("%x", 1.0)
        };
        let dims = |letter| {
            [left, right].map(|spelling| Vec::from_iter(spelling.to_lowercase().find(letter)))
        };
        let ([x_batch, y_batch], [x_depth, y_depth]) = (dims('b'), dims('k'));
        let function = format!(
            "func.func @case{}({arguments}) -> {sum_type} {{
               {body}%negated = stablehlo.negate %x : {x_type}
               %sum = stablehlo.dot_general {factor}, %y, batching_dims = {x_batch:?} x {y_batch:?},
                 contracting_dims = {x_depth:?} x {y_depth:?} : ({x_type}, {y_type}) -> {sum_type}
               %twice = stablehlo.add %sum, %sum : {sum_type}
               return %twice : {sum_type}
             }}\n",
            self.cases.len()
        );

        let strides = [left, right].map(|spelling| {
            let after = |at: usize| spelling[at + 1..].chars().map(size).product::<usize>();
            ['b', 'm', 'k', 'n'].map(|letter| spelling.to_lowercase().find(letter).map_or(0, after))
        });
        let ([xb, xm, xk, _], [yb, _, yk, yn], [batch, rows, depth, columns]) =
            (strides[0], strides[1], sizes);
        let mut expected = Vec::with_capacity(batch * rows * columns);
        for at in 0..batch * rows * columns {
            let (b, m, n) = (at / columns / rows, at / columns % rows, at % columns);
            let sum: f32 = (0..depth)
                .map(|k| x[b * xb + m * xm + k * xk] * y[b * yb + k * yk + n * yn])
                .sum();
            expected.push(2.0 * sign * sum);
        }
        self.cases.push(Case {
            function,
            inputs,
            expected,
            is_copied,
        });
    }

    /// 3 by 3, from an image of 9 by 11 with a border of zeros, to 24 channels.
    fn convolution(&mut self, channels: usize, stride: usize) {
        let ((image, image_input), (kernel, kernel_input)) = (
            self.data(&[1, 9, 11, channels]),
            self.data(&[3, 3, channels, 24]),
        );
        let (height, width) = (8 / stride + 1, 10 / stride + 1);
        let (x, y, sum) = (
            &image_input.0,
            &kernel_input.0,
            format!("tensor<1x{height}x{width}x24x{}>", self.sum()),
        );
        let function = format!(
            "func.func @case{}(%x: tensor<{x}>, %y: tensor<{y}>) -> {sum} {{
               %sum = stablehlo.convolution(%x, %y) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
                 window = {{stride = [{stride}, {stride}], pad = [[1, 1], [1, 1]]}}
                 {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}} : (tensor<{x}>, tensor<{y}>) -> {sum}
               return %sum : {sum}
             }}\n",
            self.cases.len()
        );
        let result = |at: usize| {
            let product = |step: usize| {
                let (tap, channel) = (step / channels, step % channels);
                let row = (at / 24 / width * stride + tap / 3)
                    .checked_sub(1)
                    .filter(|&row| row < 9)?;
                let column = (at / 24 % width * stride + tap % 3)
                    .checked_sub(1)
                    .filter(|&column| column < 11)?;
                Some(image[(row * 11 + column) * channels + channel] * kernel[step * 24 + at % 24])
            };
            (0..9 * channels).filter_map(product).sum()
        };
        let expected = (0..height * width * 24).map(result).collect();
        self.cases.push(Case {
            function,
            inputs: vec![image_input, kernel_input],
            expected,
            is_copied: true,
        });
    }
}
