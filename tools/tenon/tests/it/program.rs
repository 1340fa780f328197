//! Programs with many cases, each with the results that plain loops in Rust give.

use crate::harness::Folder;
use std::fmt::Write;

/// `2 * (init + the sum of products) + init`, with the loops' sizes in order of their letters'
/// first use.
pub fn add_reduction(program: &mut Program, formula: &str, sizes: &[usize]) {
    let mut letters: Vec<_> = Vec::new();
    formula
        .chars()
        .filter(char::is_ascii_alphabetic)
        .for_each(|c| letters.extend((!letters.contains(&c)).then_some(c)));
    let operands: Vec<_> = formula
        .replace("->", ",")
        .replace('!', "")
        .split(',')
        .map(|text| indices(text, &letters))
        .collect();
    let shape = |indices: &[Index]| -> Vec<usize> {
        let size = |index: &Index| {
            index
                .iter()
                .map(|&(at, step)| step * sizes[at] + 1 - step)
                .sum::<usize>()
                + 1
                - index.len()
        };
        indices.iter().map(size).collect()
    };
    let dynamic = |indices: &[Index]| {
        indices
            .iter()
            .map(|index| letters[index[0].0].is_uppercase())
            .collect::<Vec<_>>()
    };
    let [a, b, c] = [0, 1, 2].map(|at| (shape(&operands[at]), dynamic(&operands[at])));
    let (left, right, init) = (
        program.argument(&a.0, &a.1),
        if formula.contains('!') {
            program.constant(&b.0)
        } else {
            program.argument(&b.0, &b.1)
        },
        program.argument(&c.0, &c.1),
    );

    let mut sums = init.1.clone();
    let strides = [&a, &b, &c]
        .into_iter()
        .zip(&operands)
        .map(|((shape, _), indices)| {
            let mut strides = vec![0; sizes.len()];
            for (dim, index) in indices.iter().enumerate() {
                index.iter().for_each(|&(at, step)| {
                    strides[at] += step * shape[dim + 1..].iter().product::<usize>()
                });
            }
            strides
        });
    let strides: Vec<_> = strides.collect();
    each_point(
        sizes,
        [&strides[0], &strides[1], &strides[2]],
        [0; 3],
        &mut |[i, j, k]| sums[k] += left.1[i] * right.1[j],
    );

    let map = |indices: &[Index], loops: usize| {
        let sum = |index: &Index| {
            index
                .iter()
                .map(|(at, step)| format!("d{at} * {step}"))
                .collect::<Vec<_>>()
                .join(" + ")
        };
        let dims: Vec<_> = (0..loops).map(|at| format!("d{at}")).collect();
        format!(
            "affine_map<({}) -> ({})>",
            dims.join(", "),
            indices.iter().map(sum).collect::<Vec<_>>().join(", ")
        )
    };
    let kind = |at| {
        if operands[2].iter().any(|index| index[0].0 == at) {
            "parallel"
        } else {
            "reduction"
        }
    };
    let (kinds, ty): (Vec<_>, _) = ((0..sizes.len()).map(kind).collect(), tensor(&c.0, &c.1));
    let maps: Vec<_> = operands
        .iter()
        .map(|indices| map(indices, sizes.len()))
        .collect();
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
    program.result(
        result,
        ty,
        sums.iter()
            .zip(&init.1)
            .map(|(sum, init)| 2.0 * sum + init)
            .collect(),
    );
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
            (_, Some(at)) => indices
                .last_mut()
                .unwrap()
                .push((at, std::mem::replace(&mut step, 1))),
            ('(' | ')', _) => in_sum = c == '(',
            _ => step = c.to_digit(10).unwrap_or(1) as usize,
        }
    }
    indices
}

fn each_point(
    sizes: &[usize],
    strides: [&[usize]; 3],
    at: [usize; 3],
    visit: &mut impl FnMut([usize; 3]),
) {
    for step in 0..sizes[0] {
        let at = [
            at[0] + step * strides[0][0],
            at[1] + step * strides[1][0],
            at[2] + step * strides[2][0],
        ];
        if sizes.len() == 1 {
            visit(at)
        } else {
            each_point(&sizes[1..], strides.map(|steps| &steps[1..]), at, visit)
        }
    }
}

pub fn tensor(shape: &[usize], dynamic: &[bool]) -> String {
    let size = |(dim, size)| {
        if dynamic.get(dim) == Some(&true) {
            "?x".into()
        } else {
            format!("{size}x")
        }
    };
    format!(
        "tensor<{}f32>",
        shape.iter().enumerate().map(size).collect::<String>()
    )
}

/// One function that holds many cases, so that it is compiled once for each target.
#[derive(Default)]
pub struct Program {
    /// How far a result may be off, as a share of its largest element.
    pub tolerance: f32,
    arguments: Vec<(String, Vec<usize>, Vec<f32>)>,
    body: String,
    results: Vec<(String, String, Vec<f32>)>,
    seed: u32,
}

impl Program {
    pub fn data(&mut self, shape: &[usize]) -> Vec<f32> {
        let mut next = || {
            self.seed = self
                .seed
                .wrapping_mul(1_664_525)
                .wrapping_add(1_013_904_223);
            ((self.seed >> 16) % 9) as f32 - 4.0
        };
        (0..shape.iter().product()).map(|_: usize| next()).collect()
    }

    pub fn argument(&mut self, shape: &[usize], dynamic: &[bool]) -> (String, Vec<f32>) {
        let data = self.data(shape);
        self.argument_of(shape, dynamic, data)
    }

    pub fn argument_of(
        &mut self,
        shape: &[usize],
        dynamic: &[bool],
        data: Vec<f32>,
    ) -> (String, Vec<f32>) {
        let name = format!("%x{}", self.arguments.len());
        self.arguments.push((
            format!("{name}: {}", tensor(shape, dynamic)),
            shape.to_vec(),
            data.clone(),
        ));
        (name, data)
    }

    pub fn constant(&mut self, shape: &[usize]) -> (String, Vec<f32>) {
        let data = self.data(shape);
        let hex: String = bytes(&data)
            .iter()
            .map(|byte| format!("{byte:02X}"))
            .collect();
        (
            self.op(format!(
                "arith.constant dense<\"0x{hex}\"> : {}",
                tensor(shape, &[])
            )),
            data,
        )
    }

    pub fn op(&mut self, text: String) -> String {
        self.ops(1, text)
    }

    pub fn ops(&mut self, results: usize, text: String) -> String {
        let name = format!("%v{}", self.body.len());
        writeln!(self.body, "{name}:{results} = {text}").unwrap();
        name
    }

    pub fn result(&mut self, name: String, ty: String, expected: Vec<f32>) {
        self.results.push((name, ty, expected));
    }

    /// Writes `model.mlir` and the arguments.
    pub fn write(&self, folder: &Folder) {
        let (names, types): (Vec<_>, Vec<_>) = self
            .results
            .iter()
            .map(|(name, ty, _)| (name.as_str(), ty.as_str()))
            .unzip();
        let arguments: Vec<_> = self
            .arguments
            .iter()
            .map(|argument| argument.0.as_str())
            .collect();
        let ([arguments, names, types], body) = (
            [arguments, names, types].map(|items| items.join(", ")),
            &self.body,
        );
        folder.write(
            "model.mlir",
            format!(
                "func.func @main({arguments}) -> ({types}) {{\n{body}return {names} : {types}\n}}"
            ),
        );
        for (at, (_, _, data)) in self.arguments.iter().enumerate() {
            folder.write(&format!("{at}.bin"), bytes(data));
        }
    }

    /// Runs `model.tnm`, which was built as `how` says, and compares its results.
    pub fn run(&self, folder: &Folder, how: &str) {
        self.run_by(crate::harness::tenon_path(), folder, how);
    }

    /// The same, with another `tenon` or `tenon-run`.
    pub fn run_by(&self, runner: &std::path::Path, folder: &Folder, how: &str) {
        let mut run = String::from("run model.tnm");
        for (at, (_, shape, _)) in self.arguments.iter().enumerate() {
            write!(
                run,
                " --input={}f32=@{at}.bin",
                shape
                    .iter()
                    .map(|size| format!("{size}x"))
                    .collect::<String>()
            )
            .unwrap();
        }
        (0..self.results.len()).for_each(|at| write!(run, " --output=@result{at}.bin").unwrap());
        folder.program(runner, &run).succeeds();
        for (at, (_, ty, expected)) in self.results.iter().enumerate() {
            let got = folder.read(&format!("result{at}.bin"));
            let got: Vec<_> = got
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(f32::from_le_bytes)
                .collect();
            let room = self.tolerance
                * expected
                    .iter()
                    .fold(0.0, |most, value| value.abs().max(most));
            let agree = |(x, y): (&f32, &f32)| {
                x == y || (x - y).abs() <= room || (x.is_nan() && y.is_nan())
            };
            let wrong = got
                .iter()
                .zip(expected)
                .position(|pair| !agree(pair))
                .map(|at| (at, got[at], expected[at]));
            assert!(
                got.len() == expected.len() && wrong.is_none(),
                "result {at}, a {ty}, is wrong with {how}: {wrong:?}"
            );
        }
    }
}

fn bytes(data: &[f32]) -> Vec<u8> {
    data.iter().flat_map(|value| value.to_le_bytes()).collect()
}
