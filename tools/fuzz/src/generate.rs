//! Random valid programs. Each step takes a value, usually the newest, and applies one rule to it.

mod attention;
mod control;
mod elementwise;
mod indexing;
mod layout;
mod product;
mod reduction;

use crate::program::{HIDDEN, Program, Statement, list, types};
use crate::tensor::{Element, Range, Tensor};
use fastrand::Rng;
use std::collections::HashSet;

/// A rule gives nothing where the value does not suit it.
type Rule = fn(&mut Generator, &Tensor) -> Option<Tensor>;

/// The rules, and how often each is tried.
const RULES: &[(Rule, usize)] = &[
    (elementwise::unary, 3),
    (elementwise::function, 2),
    (elementwise::binary, 10),
    (elementwise::select, 3),
    (elementwise::convert, 2),
    (layout::transpose, 4),
    (layout::reshape, 4),
    (layout::broadcast, 2),
    (layout::slice, 3),
    (layout::corner, 4),
    (layout::pad, 3),
    (layout::concatenate, 3),
    (layout::reverse, 1),
    (indexing::dynamic_slice, 2),
    (indexing::update_slice, 3),
    (indexing::gather, 2),
    (indexing::scatter, 2),
    (indexing::sort, 1),
    (indexing::top_k, 1),
    (reduction::reduce, 4),
    (reduction::reduce_and_combine, 3),
    (reduction::arg_max, 1),
    (reduction::window, 2),
    (reduction::running, 1),
    (reduction::softmax, 1),
    (product::dot, 6),
    (product::convolution, 4),
    (product::transposed_convolution, 2),
    (product::quantized, 1),
    (attention::attention, 2),
    (control::repeat, 3),
    (control::rounds, 1),
    (control::stencil, 1),
    (control::recurrence, 1),
    (control::branch, 1),
];

/// Small sizes, primes, and sizes at and beside the widths of vectors and tiles.
const SIZES: &[usize] =
    &[1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 24, 31, 32, 33, 64, 65, 97, 128, 257, 600];

const I32: Element = Element::Signed(32);

/// The program of a seed. With a `cap` on the sizes that it draws, it keeps much of its structure.
pub fn program(seed: u64, cap: usize) -> Program {
    let mut rng = Rng::with_seed(seed);
    let limit = [500, 8_000, 8_000, 150_000][rng.usize(..4)];
    let (hidden, ids, depth, arguments, statements, pool) = Default::default();
    let mut g = Generator { rng, cap, limit, hidden, ids, depth, arguments, statements, pool };
    let (rank, element) = ([0, 1, 2, 2, 2, 3, 3, 4, 4][g.rng.usize(..9)], g.element());
    let mut shape = Vec::new();
    for _ in 0..rank {
        shape.insert(0, g.size_beside(shape.iter().product()));
    }
    if rank > 0 && g.one_in(4) {
        let dim = g.below(rank);
        shape[dim] *= usize::from(!g.one_in(8));
        g.hidden = Some(shape[dim]).filter(|&size| size != 1);
    }
    let (first, steps) = (g.argument(&shape, element), g.rng.usize(1..=20));
    let mut results = vec![g.steps(first, steps)];
    for _ in 0..g.rng.usize(..3) {
        results.push(g.earlier());
    }
    // A step that went back to an earlier value left the newest unused.
    let used: HashSet<_> = g.statements.iter().flat_map(Statement::operands).collect();
    let ends = g.pool.iter().filter(|value| !used.contains(&value.id) && value.id != results[0].id);
    results.extend(ends.take(3).cloned().collect::<Vec<_>>());
    Program { hidden: g.hidden, arguments: g.arguments, statements: g.statements, results }.pruned()
}

pub struct Generator {
    rng: Rng,
    cap: usize,
    /// About how many elements a value may have.
    limit: usize,
    /// The size that types leave dynamic.
    hidden: Option<usize>,
    ids: usize,
    /// How many regions are around the statements.
    depth: usize,
    arguments: Vec<Tensor>,
    statements: Vec<Statement>,
    /// The values that later steps may use.
    pool: Vec<Tensor>,
}

/// Choices.
impl Generator {
    fn steps(&mut self, mut newest: Tensor, count: usize) -> Tensor {
        for _ in 0..count {
            let x = if self.one_in(5) { self.earlier() } else { newest };
            // No rule multiplies a magnitude by enough to overflow from here.
            let limit = if x.element == Element::F16 { 4.0 } else { 300.0 };
            let x = if x.range.bound > limit { self.tame(&x, limit as usize) } else { x };
            let rules: Vec<_> = RULES.iter().flat_map(|&(rule, weight)| vec![rule; weight]).collect();
            newest = loop {
                let rule = self.pick(&rules);
                if let Some(result) = rule(self, &x).filter(|result| result.count() <= 2 * self.limit.max(x.count())) {
                    break result;
                }
            };
            self.pool.push(newest.clone());
        }
        newest
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    /// A number below `count`, or zero. It uses the same randomness whatever the count.
    fn below(&mut self, count: usize) -> usize {
        (self.rng.f64() * count as f64) as usize
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn earlier(&mut self) -> Tensor {
        let at = self.below(self.pool.len());
        self.pool[at].clone()
    }

    fn permutation(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..count).collect();
        self.rng.shuffle(&mut order);
        order
    }

    /// Some of the dimensions of `x`, in order.
    fn dimensions(&mut self, x: &Tensor) -> Vec<usize> {
        (0..x.rank()).filter(|_| self.rng.bool()).collect()
    }

    /// A dimension of `x`, if it has one, and most often the last.
    fn dimension(&mut self, x: &Tensor) -> Option<usize> {
        Some(self.below(x.rank() + 1).min(x.rank().checked_sub(1)?))
    }

    /// A size for one more dimension of a value that has `count` elements without it.
    fn size_beside(&mut self, count: usize) -> usize {
        let fitting = SIZES.partition_point(|size| size * count.max(1) <= self.limit).max(1);
        match self.hidden.filter(|&size| size <= SIZES[fitting - 1]) {
            Some(hidden) if self.one_in(5) => hidden,
            _ if self.one_in(80) => 0,
            _ => self.one_size_of(&SIZES[..fitting]),
        }
    }

    fn one_size_of(&mut self, sizes: &[usize]) -> usize {
        self.pick(sizes).min(self.cap)
    }

    /// The type of an index.
    fn index_element(&mut self) -> Element {
        let (bits, is_signed) = (self.pick(&[8, 16, 32, 32, 32, 64]), !self.one_in(3));
        if is_signed { Element::Signed(bits) } else { Element::Unsigned(bits) }
    }

    fn element(&mut self) -> Element {
        use Element::*;
        let rare = [Bool, Signed(8), Signed(16), Signed(64), Unsigned(8), Unsigned(32), BF16, BF16, F16, F64];
        if self.one_in(3) { self.pick(&rare) } else { self.pick(&[F32, F32, F32, F32, I32]) }
    }
}

/// Values.
impl Generator {
    /// A name for a value that nothing defines yet.
    fn tensor(&mut self, shape: &[usize], element: Element, range: Range) -> Tensor {
        self.ids += 1;
        Tensor { id: self.ids, shape: shape.to_vec(), element, range: range.rounded(element, 0), hidden: self.hidden }
    }

    fn argument(&mut self, shape: &[usize], element: Element) -> Tensor {
        let argument = self.tensor(shape, element, Range::exact(3));
        self.arguments.push(argument.clone());
        self.pool.push(argument.clone());
        argument
    }

    fn constant(&mut self, shape: &[usize], element: Element, literal: &str, bound: usize) -> Tensor {
        let result = self.tensor(shape, element, Range::exact(bound));
        if result.is_dynamic() {
            let scalar = self.constant(&[], element, literal, bound);
            return self.broadcast(&scalar, shape, &[]);
        }
        self.define(&[&result], format!("stablehlo.constant dense<{literal}> : {}", result.ty()));
        result
    }

    fn splat(&mut self, shape: &[usize], element: Element, value: i64) -> Tensor {
        self.constant(shape, element, &element.literal(value), value.unsigned_abs() as usize)
    }

    /// An argument, or a constant such as a weight.
    fn input(&mut self, shape: &[usize], element: Element) -> Tensor {
        let weight = self.tensor(shape, element, Range::exact(3));
        if self.rng.bool() || element == Element::Bool || weight.count() == 0 || weight.is_dynamic() {
            return self.argument(shape, element);
        }
        let digits: String = weight.data().iter().map(|byte| format!("{byte:02X}")).collect();
        self.constant(shape, element, &format!("\"0x{digits}\""), 3)
    }

    /// A second operand: an earlier value where one fits, a broadcast, an iota, a splat or an input.
    fn operand(&mut self, shape: &[usize], element: Element) -> Tensor {
        let count = shape.iter().product::<usize>();
        let fits = |value: &&Tensor| value.element == element && value.count() == count;
        let fitting: Vec<_> = self.pool.iter().filter(fits).cloned().collect();
        match self.below(10) {
            0..5 if !fitting.is_empty() => {
                let value = self.pick(&fitting);
                let value = if value.range.bound > 8.0 { self.tame(&value, 8) } else { value };
                if value.shape == shape { value } else { self.reshape(&value, shape) }
            }
            5 | 6 => {
                let kept: Vec<_> = (0..shape.len()).filter(|_| self.rng.bool()).collect();
                let small = self.input(&kept.iter().map(|&dim| shape[dim]).collect::<Vec<_>>(), element);
                self.broadcast(&small, shape, &kept)
            }
            7 if !shape.is_empty() => {
                let dim = self.below(shape.len());
                let iota = self.iota(shape, dim);
                self.convert(&iota, element)
            }
            8 => {
                let value = self.rng.i64(-2..=3);
                self.splat(shape, element, value)
            }
            _ => self.input(shape, element),
        }
    }

    /// A value that depends on `x`, with a magnitude of at most `bound`.
    fn tame(&mut self, x: &Tensor, bound: usize) -> Tensor {
        let (high, range) = (self.splat(&x.shape, x.element, bound as i64), Range { bound: bound as f64, ..x.range });
        if x.range.is_exact() {
            return self.map("remainder", &[x, &high], range);
        }
        let low = self.splat(&x.shape, x.element, -(bound as i64));
        self.map("clamp", &[&low, x, &high], range)
    }
}

/// Ops.
impl Generator {
    fn define(&mut self, results: &[&Tensor], op: String) {
        let text = format!("{} = {op}", list(results));
        self.statements.push(Statement { results: results.iter().map(|&result| result.clone()).collect(), text });
    }

    /// An op of StableHLO in generic syntax. `rest` holds its regions and its attributes.
    fn generic(&mut self, name: &str, operands: &[&Tensor], rest: &str, results: &[&Tensor]) {
        let signature = format!("({}) -> ({})", types(operands.iter().copied()), types(results.iter().copied()));
        let rest = if rest.is_empty() { String::new() } else { format!(" {rest}") };
        self.define(results, format!("\"stablehlo.{name}\"({}){rest} : {signature}", list(operands)));
    }

    /// An op that needs to be told the sizes of its result. Where one is hidden, it is the op's dynamic twin.
    fn sized(&mut self, name: &str, operands: &[&Tensor], rest: &str, result: Tensor) -> Tensor {
        if !result.is_dynamic() {
            self.generic(name, operands, rest, &[&result]);
            return result;
        }
        self.together(|g| {
            let vector = |g: &mut Self, len| Tensor { hidden: None, ..g.tensor(&[len], I32, Range::default()) };
            let parts: Vec<_> = result.shape.iter().map(|_| vector(g, 1)).collect();
            for (part, &size) in parts.iter().zip(&result.shape) {
                match Some(size) == g.hidden {
                    true => g.define(&[part], format!("stablehlo.reshape {HIDDEN} : (tensor<i32>) -> {}", part.ty())),
                    false => g.define(&[part], format!("stablehlo.constant dense<{size}> : {}", part.ty())),
                }
            }
            let shape = vector(g, parts.len());
            g.generic("concatenate", &parts.iter().collect::<Vec<_>>(), "{dimension = 0}", &[&shape]);
            g.generic(&format!("dynamic_{name}"), &[operands, &[&shape]].concat(), rest, &[&result]);
            result
        })
    }

    /// An op with one result, which has the element type of the first operand.
    fn op(&mut self, name: &str, operands: &[&Tensor], rest: &str, shape: &[usize], range: Range) -> Tensor {
        let result = self.tensor(shape, operands[0].element, range);
        self.generic(name, operands, rest, &[&result]);
        result
    }

    /// An elementwise op, whose result has the type of the last operand.
    fn map(&mut self, name: &str, operands: &[&Tensor], range: Range) -> Tensor {
        let like = operands[operands.len() - 1];
        let result = self.tensor(&like.shape, like.element, range);
        self.generic(name, operands, "", &[&result]);
        result
    }

    /// Makes one statement of all that `build` adds, so that shrinking cannot break what one op promises the next.
    fn together(&mut self, build: impl FnOnce(&mut Self) -> Tensor) -> Tensor {
        let (start, pool) = (self.statements.len(), self.pool.len());
        let result = build(self);
        let lines: Vec<_> = self.statements.drain(start..).map(|statement| statement.text).collect();
        self.statements.push(Statement { results: vec![result.clone()], text: lines.join("\n") });
        self.pool.truncate(pool);
        result
    }
}

/// `name = array<i64: ...>`
fn array<T: ToString>(name: &str, values: &[T]) -> String {
    let colon = if values.is_empty() { "" } else { ": " };
    format!("{name} = array<i64{colon}{}>", list(values.iter().map(T::to_string)))
}

/// The sizes of these dimensions.
fn sizes(shape: &[usize], dims: &[usize]) -> Vec<usize> {
    dims.iter().map(|&dim| shape[dim]).collect()
}

/// The dimensions below `rank` that are not among `dims`.
fn others(rank: usize, dims: &[usize]) -> Vec<usize> {
    (0..rank).filter(|dim| !dims.contains(dim)).collect()
}
