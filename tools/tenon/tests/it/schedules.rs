//! Every schedule of the code generator, at sizes that reach its edges, against plain loops in Rust.
//!
//! The data are small integers, so every order of accumulation gives the same floats. Each program is also built with
//! the vectors and tiles of AVX-512 and of NEON, as code for this machine.

use crate::harness::Folder;
use std::fmt::Write;

/// Loops as letters, as in `einsum`. An index may be a sum such as `(2h+r)`, and a capital letter has a dynamic size.
/// `!` marks the second operand as a constant.
const REDUCTIONS: &[(&str, &[usize])] = &[
    ("mk,kn->mn", &[1, 1, 1]),
    ("mk,kn->mn", &[7, 5, 3]),
    ("mk,kn->mn", &[61, 67, 83]),
    ("mk,kn->mn", &[96, 64, 160]),
    ("mk,kn->mn", &[25, 2111, 131]),
    ("mk,kn->mn", &[11, 300, 401]),
    ("mk,kn->mn", &[1, 512, 1031]),
    ("mk,kn->mn", &[3, 257, 200]),
    ("mk,kn->nm", &[33, 40, 50]),
    ("mk,nk->mn", &[37, 43, 41]),
    ("mk,nk->mn", &[1, 1003, 77]),
    ("km,kn->mn", &[70, 97, 65]),
    ("km,kn->mn", &[4096, 27, 16]),
    ("km,nk->mn", &[35, 80, 48]),
    ("bmk,bkn->bmn", &[3, 19, 33, 35]),
    ("mhd,nhd->hmn", &[30, 3, 32, 50]),
    ("mk,nk!->mn", &[50, 70, 45]),
    ("mk,kn!->mn", &[1, 70, 150]),
    ("mk,kn!->mn", &[13, 1500, 96]),
    ("Mk,kn!->Mn", &[5, 24, 40]),
    ("MK,KN->MN", &[31, 700, 37]),
    ("MK,KN->MN", &[2, 0, 3]),
    ("BMk,BNk->BMN", &[2, 19, 32, 19]),
    ("b(h+r)(w+s)c,rsco->bhwo", &[2, 7, 3, 9, 3, 5, 24]),
    ("c(2h+r)(2w+s),ocrs!->ohw", &[6, 7, 3, 5, 3, 40]),
    ("(h+r)(w+s)c,rsc->hwc", &[9, 3, 10, 3, 35]),
    ("(h+r)(w+s)c,hwo->rsco", &[32, 3, 32, 3, 3, 16]),
    ("mn,n->m", &[9, 4099]),
    ("mn,mn->", &[300, 1001]),
];

#[test]
fn reductions_of_two_operands() {
    let mut program = Program::default();
    for (formula, sizes) in REDUCTIONS {
        add_reduction(&mut program, formula, sizes);
    }
    program.check();
}

#[test]
fn transposes() {
    let mut program = Program::default();
    for [rows, columns] in [[8, 8], [19, 45], [128, 192], [3, 100]] {
        let (x, data) = program.argument(&[rows, columns], &[]);
        let ty = tensor(&[columns, rows], &[]);
        let y =
            program.op(format!("stablehlo.transpose {x}, dims = [1, 0] : ({}) -> {ty}", tensor(&[rows, columns], &[])));
        program.result(y, ty, (0..rows * columns).map(|at| data[at % rows * columns + at / rows]).collect());
    }
    program.check();
}

#[test]
fn sorts_are_stable_and_top_k_takes_the_earlier() {
    let mut program = Program::default();
    for (len, order, kind) in
        [(700, "LT", "TOTALORDER"), (700, "GT", "TOTALORDER"), (700, "GT", "FLOAT"), (37, "LT", "FLOAT")]
    {
        let ((keys, data), ty) = (program.argument(&[2, len], &[]), tensor(&[2, len], &[]));
        let places = program.op(format!("stablehlo.iota dim = 1 : {ty}"));
        let sorted = program.ops(
            2,
            format!(
                r#""stablehlo.sort"({keys}, {places}) <{{dimension = 1 : i64, is_stable = true}}> ({{
            ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>, %d: tensor<f32>):
              %before = stablehlo.compare {order}, %a, %b, {kind} : (tensor<f32>, tensor<f32>) -> tensor<i1>
              stablehlo.return %before : tensor<i1>
            }}) : ({ty}, {ty}) -> ({ty}, {ty})"#
            ),
        );
        let sign = if order == "LT" { 1.0 } else { -1.0 };
        let ranked = |line: &[f32]| {
            let mut places: Vec<_> = (0..len).collect();
            places.sort_by_key(|&at| (sign * line[at]) as i32);
            places.into_iter().map(|at| at as f32).collect::<Vec<_>>()
        };
        program.result(format!("{sorted}#1"), ty.clone(), data.chunks(len).flat_map(ranked).collect());
        if order == "GT" {
            let top =
                program.ops(2, format!("chlo.top_k({keys}, k = 120) : {ty} -> (tensor<2x120xf32>, tensor<2x120xi32>)"));
            let places = program.op(format!("stablehlo.convert {top}#1 : (tensor<2x120xi32>) -> tensor<2x120xf32>"));
            program.result(
                places,
                tensor(&[2, 120], &[]),
                data.chunks(len).flat_map(|line| ranked(line)[..120].to_vec()).collect(),
            );
        }
    }
    program.check();
}

/// `2 * (init + the sum of products) + init`, with the loops' sizes in order of their letters' first use.
fn add_reduction(program: &mut Program, formula: &str, sizes: &[usize]) {
    let mut letters: Vec<_> = Vec::new();
    formula
        .chars()
        .filter(char::is_ascii_alphabetic)
        .for_each(|c| letters.extend((!letters.contains(&c)).then_some(c)));
    let operands: Vec<_> =
        formula.replace("->", ",").replace('!', "").split(',').map(|text| indices(text, &letters)).collect();
    let shape = |indices: &[Index]| -> Vec<usize> {
        let size = |index: &Index| {
            index.iter().map(|&(at, step)| step * sizes[at] + 1 - step).sum::<usize>() + 1 - index.len()
        };
        indices.iter().map(size).collect()
    };
    let dynamic =
        |indices: &[Index]| indices.iter().map(|index| letters[index[0].0].is_uppercase()).collect::<Vec<_>>();
    let [a, b, c] = [0, 1, 2].map(|at| (shape(&operands[at]), dynamic(&operands[at])));
    let (left, right, init) = (
        program.argument(&a.0, &a.1),
        if formula.contains('!') { program.constant(&b.0) } else { program.argument(&b.0, &b.1) },
        program.argument(&c.0, &c.1),
    );

    let mut sums = init.1.clone();
    let strides = [&a, &b, &c].into_iter().zip(&operands).map(|((shape, _), indices)| {
        let mut strides = vec![0; sizes.len()];
        for (dim, index) in indices.iter().enumerate() {
            index.iter().for_each(|&(at, step)| strides[at] += step * shape[dim + 1..].iter().product::<usize>());
        }
        strides
    });
    let strides: Vec<_> = strides.collect();
    each_point(sizes, [&strides[0], &strides[1], &strides[2]], [0; 3], &mut |[i, j, k]| {
        sums[k] += left.1[i] * right.1[j]
    });

    let map = |indices: &[Index], loops: usize| {
        let sum =
            |index: &Index| index.iter().map(|(at, step)| format!("d{at} * {step}")).collect::<Vec<_>>().join(" + ");
        let dims: Vec<_> = (0..loops).map(|at| format!("d{at}")).collect();
        format!("affine_map<({}) -> ({})>", dims.join(", "), indices.iter().map(sum).collect::<Vec<_>>().join(", "))
    };
    let kind = |at| if operands[2].iter().any(|index| index[0].0 == at) { "parallel" } else { "reduction" };
    let (kinds, ty): (Vec<_>, _) = ((0..sizes.len()).map(kind).collect(), tensor(&c.0, &c.1));
    let maps: Vec<_> = operands.iter().map(|indices| map(indices, sizes.len())).collect();
    let sum =
        program.op(format!(
        "linalg.generic {{indexing_maps = [{}], iterator_types = {kinds:?}}} ins({}, {} : {}, {}) outs({} : {ty}) {{
         ^bb0(%a: f32, %b: f32, %c: f32):
           %product = arith.mulf %a, %b : f32
           %sum = arith.addf %c, %product : f32
           linalg.yield %sum : f32
         }} -> {ty}",
        maps.join(", "), left.0, right.0, tensor(&a.0, &a.1), tensor(&b.0, &b.1), init.0
    ));
    let twice = program.op(format!("arith.addf {sum}, {sum} : {ty}"));
    let result = program.op(format!("arith.addf {twice}, {} : {ty}", init.0));
    program.result(result, ty, sums.iter().zip(&init.1).map(|(sum, init)| 2.0 * sum + init).collect());
}

/// A sum of loops, each with its step.
type Index = Vec<(usize, usize)>;

fn indices(text: &str, letters: &[char]) -> Vec<Index> {
    let (mut indices, mut in_sum, mut step) = (Vec::<Index>::new(), false, 1);
    for c in text.chars() {
        if c == '(' || (!in_sum && c.is_ascii_alphabetic()) {
            indices.push(Vec::new());
        }
        match (c, letters.iter().position(|&letter| letter == c)) {
            (_, Some(at)) => indices.last_mut().unwrap().push((at, std::mem::replace(&mut step, 1))),
            ('(' | ')', _) => in_sum = c == '(',
            _ => step = c.to_digit(10).unwrap_or(1) as usize,
        }
    }
    indices
}

fn each_point(sizes: &[usize], strides: [&[usize]; 3], at: [usize; 3], visit: &mut impl FnMut([usize; 3])) {
    for step in 0..sizes[0] {
        let at = [at[0] + step * strides[0][0], at[1] + step * strides[1][0], at[2] + step * strides[2][0]];
        if sizes.len() == 1 { visit(at) } else { each_point(&sizes[1..], strides.map(|own| &own[1..]), at, visit) }
    }
}

fn tensor(shape: &[usize], dynamic: &[bool]) -> String {
    let size = |(dim, size)| if dynamic.get(dim) == Some(&true) { "?x".into() } else { format!("{size}x") };
    format!("tensor<{}f32>", shape.iter().enumerate().map(size).collect::<String>())
}

/// One function that holds many cases, so that it is compiled once for each target.
#[derive(Default)]
struct Program {
    arguments: Vec<(String, Vec<usize>, Vec<f32>)>,
    body: String,
    results: Vec<(String, String, Vec<f32>)>,
    seed: u32,
}

impl Program {
    fn data(&mut self, shape: &[usize]) -> Vec<f32> {
        let mut next = || {
            self.seed = self.seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            ((self.seed >> 16) % 9) as f32 - 4.0
        };
        (0..shape.iter().product()).map(|_: usize| next()).collect()
    }

    fn argument(&mut self, shape: &[usize], dynamic: &[bool]) -> (String, Vec<f32>) {
        let (name, data) = (format!("%x{}", self.arguments.len()), self.data(shape));
        self.arguments.push((format!("{name}: {}", tensor(shape, dynamic)), shape.to_vec(), data.clone()));
        (name, data)
    }

    fn constant(&mut self, shape: &[usize]) -> (String, Vec<f32>) {
        let data = self.data(shape);
        let hex: String = bytes(&data).iter().map(|byte| format!("{byte:02X}")).collect();
        (self.op(format!("arith.constant dense<\"0x{hex}\"> : {}", tensor(shape, &[]))), data)
    }

    fn op(&mut self, text: String) -> String {
        self.ops(1, text)
    }

    fn ops(&mut self, results: usize, text: String) -> String {
        let name = format!("%v{}", self.body.len());
        writeln!(self.body, "{name}:{results} = {text}").unwrap();
        name
    }

    fn result(&mut self, name: String, ty: String, expected: Vec<f32>) {
        self.results.push((name, ty, expected));
    }

    fn check(&self) {
        let folder = Folder::new();
        let list = |items: Vec<&str>| items.join(", ");
        let (names, types): (Vec<_>, Vec<_>) =
            self.results.iter().map(|(name, ty, _)| (name.as_str(), ty.as_str())).unzip();
        let (arguments, types) = (list(self.arguments.iter().map(|own| own.0.as_str()).collect()), list(types));
        let text =
            format!("func.func @main({arguments}) -> ({types}) {{\n{}return {} : {types}\n}}", self.body, list(names));
        folder.write("model.mlir", text);
        let mut run = String::from("run model.tnm");
        for (at, (_, shape, data)) in self.arguments.iter().enumerate() {
            folder.write(&format!("{at}.bin"), bytes(data));
            write!(run, " --input={}f32=@{at}.bin", shape.iter().map(|size| format!("{size}x")).collect::<String>())
                .unwrap();
        }
        (0..self.results.len()).for_each(|at| write!(run, " --output=@result{at}.bin").unwrap());

        let kernels = |flags: &str| {
            folder.tenon(&format!("compile model.mlir --compile-to=stream -o kernels.mlir {flags}")).succeeds();
            String::from_utf8(folder.read("kernels.mlir")).unwrap()
        };
        let host = kernels("");
        let others = [
            "--iree-llvmcpu-target-triple=x86_64 --iree-llvmcpu-target-cpu=x86-64-v4",
            "--iree-llvmcpu-target-triple=x86_64 --iree-llvmcpu-target-cpu=x86-64-v3",
            "--iree-llvmcpu-target-triple=aarch64 --iree-llvmcpu-target-cpu=generic",
            "--iree-opt-level=O0",
        ];
        for flags in others {
            let for_host = |text: String, name| text.replacen(entry(&text, name), entry(&host, name), 1);
            folder.write(
                "kernels.mlir",
                ["cpu", "enabled", "features", "triple"].into_iter().fold(kernels(flags), for_host),
            );
            folder.tenon("compile kernels.mlir --compile-from=stream -o model.tnm").succeeds();
            folder.tenon(&run).succeeds();
            for (at, (_, ty, expected)) in self.results.iter().enumerate() {
                let got = folder.read(&format!("result{at}.bin"));
                let got: Vec<_> = got.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
                assert!(got == *expected, "result {at}, a {ty}, is wrong with {flags}");
            }
        }
    }
}

/// The text of an entry of the target's description.
fn entry<'a>(module: &'a str, name: &str) -> &'a str {
    let key = format!(" {name} = \"");
    let from = &module[module.find(&key).unwrap()..];
    &from[..key.len() + from[key.len()..].find('"').unwrap() + 1]
}

fn bytes(data: &[f32]) -> Vec<u8> {
    data.iter().flat_map(|value| value.to_le_bytes()).collect()
}
