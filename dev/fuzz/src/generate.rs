//! Random valid programs. Each step takes a value, usually the newest, and applies one of its
//! dialect's rules to it.
//!
//! A rule writes an op's text and gives its meaning to the reference. It never looks at data: the
//! reference finds out what is left open by an overflow or a division by zero, so every rule suits
//! any values.

mod core_ir;
mod data;
mod stablehlo;
mod tosa;

use crate::element::Element;
use crate::program::{Program, Region, Statement, declarations, generic_op, prune};
use crate::reference::{Array, Latitude, Machine, Stop, Value};
use crate::tensor::Tensor;
use data::Palette;
use fastrand::Rng;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

/// A rule gives nothing where the value does not suit it.
type Rule = fn(&mut Generator, &Tensor) -> Option<Tensor>;

/// Rules, and how often each is tried.
type Rules = &'static [(Rule, usize)];

/// Small sizes, primes, and sizes at and beside the widths of vectors and tiles.
const SIZES: &[usize] = &[
    1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 24, 31, 32, 33, 64, 65, 97, 128, 257,
    600,
];

/// Lengths of a long axis. The shorter ones are those at which a compiler may not yet bother to
/// split a sum.
const LONG_SIZES: &[usize] = &[
    4_099,
    20_000,
    160_000,
    1_000_000,
    1_000_003,
    1_000_003,
    1 << 20,
];

/// About how many elements a value with a long axis may have. The reference takes 32 bytes for
/// each.
const LONG_LIMIT: usize = 4_200_000;

/// The most elements of a constant. A larger one would make the program's text slow to read.
const MAX_CONSTANT: usize = 150_000;

/// How deep loops and branches nest.
const MAX_DEPTH: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Kind {
    Stablehlo,
    Tosa,
    /// The core IR: scf, arith, linalg and tensor
    Core,
    /// A few ops of any dialect along an axis of up to a million elements
    Long,
}

impl Kind {
    pub fn of(seed: u64) -> Self {
        Self::draw(&mut Rng::with_seed(seed))
    }

    /// A long program takes several times as long as another, so it is the rarest.
    fn draw(rng: &mut Rng) -> Self {
        match rng.u32(..100) {
            0..48 => Self::Stablehlo,
            48..70 => Self::Tosa,
            70..92 => Self::Core,
            _ => Self::Long,
        }
    }
}

/// What differs between the languages of programs.
struct Dialect {
    rules: Rules,
    /// For a value that has the long axis.
    long_rules: Rules,
    /// Types, and how often each is drawn.
    elements: &'static [(Element, usize)],
    /// About how many elements a value may have. One of these is drawn for a program.
    limits: &'static [usize],
    ranks: &'static [usize],
    /// How many values that nothing uses become results too. More show more faults, but leave less
    /// to fuse and to drop.
    max_loose_ends: usize,
    /// Whether sizes may be dynamic, or zero.
    has_any_size: bool,
    /// The op that makes a constant tensor, and the name of its attribute.
    constant: [&'static str; 2],
}

/// The program of a seed. With a `cap` on the sizes that it draws, it keeps much of its structure.
pub fn program(seed: u64, cap: usize) -> Program {
    let mut g = Generator::new(seed, cap);
    let (shape, element) = (g.first_shape(), g.element());
    let first = g.argument(&shape, element);
    let steps = g.rng.usize(1..=if g.long.is_some() { 3 } else { 20 });
    let mut results = vec![g.steps(first, steps)];
    for _ in 0..g.rng.usize(..3) {
        results.push(g.earlier());
    }
    // A step that went back to an earlier value left the newest unused.
    let used: HashSet<_> = g.statements.iter().flat_map(Statement::uses).collect();
    let is_argument = |value: &Tensor| {
        g.arguments
            .iter()
            .any(|(argument, _)| argument.id == value.id)
    };
    let ends = g
        .pool
        .iter()
        .filter(|value| !used.contains(&value.id) && !is_argument(value));
    for end in ends.take(g.dialect.max_loose_ends) {
        if results.iter().all(|result| result.id != end.id) {
            results.push(end.clone());
        }
    }
    let Generator {
        hidden,
        arguments,
        statements,
        functions,
        ..
    } = g;
    Program {
        hidden,
        arguments,
        statements,
        results,
        functions,
    }
    .pruned()
}

struct Generator {
    rng: Rng,
    dialect: &'static Dialect,
    palette: Palette,
    cap: usize,
    /// About how many elements a value may have.
    limit: usize,
    /// The size that types leave dynamic.
    hidden: Option<usize>,
    /// The length of the long axis.
    long: Option<usize>,
    last_id: usize,
    /// How many regions are around the statements.
    depth: usize,
    /// Whether the statements are in a region that may use nothing from outside.
    is_isolated: bool,
    /// Whether the statements are in the body of a `linalg` op, where all values are scalars.
    is_in_body: bool,
    arguments: Vec<(Tensor, Array)>,
    statements: Vec<Statement>,
    functions: BTreeMap<String, String>,
    /// The values that later steps may use.
    pool: Vec<Tensor>,
}

/// Choices.
impl Generator {
    fn new(seed: u64, cap: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        let kind = Kind::draw(&mut rng);
        let (dialect, long) = match (kind, rng.u32(..10)) {
            (Kind::Tosa, _) | (Kind::Long, 0) => (&tosa::DIALECT, kind == Kind::Long),
            (Kind::Core, _) | (Kind::Long, 1) => (&core_ir::DIALECT, kind == Kind::Long),
            _ => (&stablehlo::DIALECT, kind == Kind::Long),
        };
        Self {
            palette: Palette::draw(&mut rng, long),
            limit: if long {
                LONG_LIMIT
            } else {
                dialect.limits[rng.usize(..dialect.limits.len())]
            },
            long: long.then(|| LONG_SIZES[rng.usize(..LONG_SIZES.len())].min(cap)),
            rng,
            dialect,
            cap,
            hidden: None,
            last_id: 0,
            depth: 0,
            is_isolated: false,
            is_in_body: false,
            arguments: Vec::new(),
            statements: Vec::new(),
            functions: BTreeMap::new(),
            pool: Vec::new(),
        }
    }

    /// The shape of the first argument. It also settles which size is hidden.
    fn first_shape(&mut self) -> Vec<usize> {
        if let Some(long) = self.long {
            self.hidden = Some(long).filter(|_| self.dialect.has_any_size && self.one_in(3));
            let mut shape = self
                .pick(&[&[][..], &[1], &[2], &[3], &[4], &[4], &[2, 2]])
                .to_vec();
            let at = self.below(shape.len() + 1);
            shape.insert(at, long);
            return shape;
        }
        let mut shape = Vec::new();
        for _ in 0..self.pick(self.dialect.ranks) {
            shape.insert(0, self.size_beside(shape.iter().product()));
        }
        if self.dialect.has_any_size && !shape.is_empty() && self.one_in(4) {
            let dim = self.below(shape.len());
            shape[dim] *= usize::from(!self.one_in(8));
            self.hidden = Some(shape[dim]).filter(|&size| size != 1);
        }
        shape
    }

    fn steps(&mut self, mut newest: Tensor, count: usize) -> Tensor {
        for _ in 0..count {
            let x = if self.one_in(5) {
                self.earlier()
            } else {
                newest
            };
            let rules = if self.long_dimension(&x).is_some() {
                self.dialect.long_rules
            } else {
                self.dialect.rules
            };
            newest = loop {
                let rule = self.pick_weighted(rules);
                if let Some(result) =
                    rule(self, &x).filter(|result| result.count() <= 2 * self.limit.max(x.count()))
                {
                    break result;
                }
            };
            self.pool.push(newest.clone());
            // What is left of a long axis goes on as an ordinary small value.
            if self.long.is_some() && self.long_dimension(&newest).is_none() {
                self.limit = self.dialect.limits[0];
            }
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

    fn pick_weighted<T: Copy>(&mut self, choices: &[(T, usize)]) -> T {
        self.pick(
            &choices
                .iter()
                .flat_map(|&(choice, weight)| vec![choice; weight])
                .collect::<Vec<_>>(),
        )
    }

    fn earlier(&mut self) -> Tensor {
        let at = self.below(self.pool.len());
        self.pool[at].clone()
    }

    /// An earlier value that suits, if there is one. Half of the time it is one of the newest,
    /// which in a region are its own.
    fn earlier_where(&mut self, suits: impl Fn(&Tensor) -> bool) -> Option<Tensor> {
        let count = self.pick(&[4, usize::MAX]);
        let suitable: Vec<_> = self
            .pool
            .iter()
            .rev()
            .filter(|value| suits(value))
            .take(count)
            .cloned()
            .collect();
        suitable.get(self.below(suitable.len())).cloned()
    }

    fn permutation(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..count).collect();
        self.rng.shuffle(&mut order);
        order
    }

    /// Some of the dimensions of `x`, in order. The long one is always among them.
    fn dimensions(&mut self, x: &Tensor) -> Vec<usize> {
        (0..x.rank())
            .filter(|&dim| self.rng.bool() || self.long == Some(x.shape[dim]))
            .collect()
    }

    /// A dimension of `x`, if it has one: the long one, or else most often the last.
    fn dimension(&mut self, x: &Tensor) -> Option<usize> {
        let any = self.below(x.rank() + 1).min(x.rank().checked_sub(1)?);
        self.long_dimension(x).or(Some(any))
    }

    fn long_dimension(&self, x: &Tensor) -> Option<usize> {
        x.shape.iter().position(|&size| Some(size) == self.long)
    }

    /// A size for one more dimension of a value that has `count` elements without it.
    fn size_beside(&mut self, count: usize) -> usize {
        let fitting = SIZES
            .partition_point(|size| size * count.max(1) <= self.limit)
            .max(1);
        match self.hidden.filter(|&size| size <= SIZES[fitting - 1]) {
            Some(hidden) if self.one_in(5) => hidden,
            _ if self.dialect.has_any_size && self.one_in(80) => 0,
            _ => self.one_size_of(&SIZES[..fitting]),
        }
    }

    fn one_size_of(&mut self, sizes: &[usize]) -> usize {
        self.pick(sizes).min(self.cap)
    }

    fn element(&mut self) -> Element {
        self.pick_weighted(self.dialect.elements)
    }

    /// The most multiplications or taps in one op. The reference does them one by one, on each trip
    /// of a loop.
    fn max_work(&self) -> usize {
        20_000_000 >> (3 * self.depth)
    }
}

/// Values.
impl Generator {
    /// A name for a tensor that nothing defines yet.
    fn tensor(&mut self, shape: &[usize], element: Element) -> Tensor {
        self.last_id += 1;
        Tensor {
            id: self.last_id,
            shape: shape.to_vec(),
            element,
            hidden: self.hidden,
            is_scalar: false,
        }
    }

    /// A new name with the type of `model`.
    fn like(&mut self, model: &Tensor) -> Tensor {
        Tensor {
            id: self.tensor(&[], model.element).id,
            ..model.clone()
        }
    }

    fn all_like(&mut self, models: &[Tensor]) -> Vec<Tensor> {
        models.iter().map(|model| self.like(model)).collect()
    }

    /// Values from the program's palette. They use the same randomness whatever their count.
    fn data(&mut self, shape: &[usize], element: Element) -> Array {
        data::draw(&mut self.rng.fork(), self.palette, shape, element)
    }

    /// Integers from `low` up to but not including `high`.
    fn data_between(&mut self, shape: &[usize], element: Element, low: i128, high: i128) -> Array {
        let mut rng = self.rng.fork();
        Array::tabulate(shape, element, |_| Value::Integer(rng.i128(low..high)))
    }

    fn argument(&mut self, shape: &[usize], element: Element) -> Tensor {
        let data = self.data(shape, element);
        self.argument_of(data)
    }

    fn argument_of(&mut self, data: Array) -> Tensor {
        let argument = self.tensor(&data.shape, data.element);
        self.arguments.push((argument.clone(), data));
        self.pool.push(argument.clone());
        argument
    }

    /// The line that defines `name` as a constant of these values, or of this one value throughout.
    fn constant_text(&self, name: &Tensor, data: &Array) -> String {
        let [op, attribute] = self.dialect.constant;
        generic_op(
            op,
            &[],
            &format!(
                "{{{attribute} = dense<{}> : {}}}",
                data::literal(data),
                name.ty()
            ),
            &[name],
        )
    }

    /// A constant of static shape. `data` has that shape, or is a scalar for all of it.
    fn constant(&mut self, shape: &[usize], data: Array) -> Tensor {
        let (result, shape) = (self.tensor(shape, data.element), shape.to_vec());
        let text = self.constant_text(&result, &data);
        self.define(result, &[], text, move |_, _| match data.rank() {
            0 => Array::filled(&shape, data.element, data.first()),
            _ => data.clone(),
        })
    }

    /// A constant of rank 0.
    fn number(&mut self, element: Element, number: f64) -> Tensor {
        self.constant(&[], Array::filled(&[], element, element.nearest(number)))
    }

    /// An argument, or a constant such as a weight.
    fn input(&mut self, shape: &[usize], element: Element) -> Tensor {
        let data = self.data(shape, element);
        self.input_of(data)
    }

    fn input_of(&mut self, data: Array) -> Tensor {
        let is_static = self.hidden.is_none_or(|size| !data.shape.contains(&size));
        let may_be_constant = is_static && (1..=MAX_CONSTANT).contains(&data.values.len());
        if (self.rng.bool() && may_be_constant) || self.is_isolated {
            return self.constant(&data.shape.clone(), data);
        }
        self.argument_of(data)
    }
}

/// Statements.
impl Generator {
    /// Adds a statement with one result and no regions.
    fn define(
        &mut self,
        result: Tensor,
        operands: &[&Tensor],
        text: String,
        meaning: impl Fn(&[Array], Latitude) -> Array + 'static,
    ) -> Tensor {
        self.define_decided(result, operands, text, move |operands, latitude| {
            Ok(meaning(operands, latitude))
        })
    }

    /// The same for a statement whose whole result is open if one of its indices is.
    fn define_decided(
        &mut self,
        result: Tensor,
        operands: &[&Tensor],
        text: String,
        meaning: impl Fn(&[Array], Latitude) -> Result<Array, Stop> + 'static,
    ) -> Tensor {
        self.define_all(
            vec![result.clone()],
            operands,
            text,
            Vec::new(),
            move |machine, operands, _| Ok(vec![meaning(operands, machine.latitude)?]),
        );
        result
    }

    fn define_all(
        &mut self,
        results: Vec<Tensor>,
        operands: &[&Tensor],
        text: String,
        regions: Vec<Region>,
        meaning: impl Fn(&mut Machine, &[Array], &[Region]) -> Result<Vec<Array>, Stop> + 'static,
    ) -> Vec<Tensor> {
        let operands = operands.iter().copied().cloned().collect();
        self.statements.push(Statement {
            results: results.clone(),
            operands,
            text,
            regions,
            meaning: Rc::new(meaning),
        });
        results
    }

    /// Adds one op in generic syntax. `rest` holds its attributes, and any regions that are only
    /// text.
    fn op(
        &mut self,
        name: &str,
        operands: &[&Tensor],
        rest: &str,
        result: Tensor,
        meaning: impl Fn(&[Array], Latitude) -> Array + 'static,
    ) -> Tensor {
        let text = generic_op(name, operands, rest, &[&result]);
        self.define(result, operands, text, meaning)
    }

    /// The text of the statements that `build` adds, which are taken out again, and what it
    /// returns.
    fn text_of<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> (String, T) {
        let (start, pool) = (self.statements.len(), self.pool.len());
        let built = build(self);
        self.pool.truncate(pool);
        let lines: Vec<_> = self
            .statements
            .drain(start..)
            .map(|statement| statement.to_string())
            .collect();
        (lines.join("\n"), built)
    }

    /// Makes one statement of all that `build` adds, with a meaning of its own. Shrinking keeps it
    /// whole.
    fn as_one(
        &mut self,
        operands: &[&Tensor],
        build: impl FnOnce(&mut Self) -> Tensor,
        meaning: impl Fn(&[Array], Latitude) -> Array + 'static,
    ) -> Tensor {
        let (text, result) = self.text_of(build);
        self.define(result, operands, text, meaning)
    }

    /// A region of the statements that `build` adds. It yields what `build` returns.
    fn region(
        &mut self,
        arguments: &[Tensor],
        terminator: &'static str,
        build: impl FnOnce(&mut Self) -> Vec<Tensor>,
    ) -> Region {
        let (outer_statements, outer_pool) =
            (std::mem::take(&mut self.statements), self.pool.clone());
        self.pool.extend_from_slice(arguments);
        self.depth += 1;
        let yielded = build(self);
        self.depth -= 1;
        self.pool = outer_pool;
        let mut statements = std::mem::replace(&mut self.statements, outer_statements);
        prune(&mut statements, &yielded);
        let header = format!("^bb0({}):", declarations(arguments));
        Region {
            header,
            arguments: arguments.to_vec(),
            statements,
            terminator,
            yielded,
        }
    }
}

fn references(values: &[Tensor]) -> Vec<&Tensor> {
    values.iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reference;

    /// Whether a result outside 1% of the true one, or of 1 if that is larger, would be noticed.
    fn is_tight(value: &Value) -> bool {
        let Value::Real(real) = *value else {
            return value.integer().is_some();
        };
        let is_narrow = real.is_finite() && real.high - real.low <= 0.01 * real.low.abs().max(1.0);
        is_narrow || real.must_be_nan() || real.point().is_some()
    }

    /// A reference that allowed anything would raise no false alarm either.
    #[test]
    fn the_reference_pins_down_most_results() {
        for kind in [Kind::Stablehlo, Kind::Tosa, Kind::Core, Kind::Long] {
            let mut shares = Vec::new();
            for seed in (0..).filter(|&seed| Kind::of(seed) == kind).take(100) {
                let program = program(seed, if kind == Kind::Long { 1_025 } else { 17 });
                let results =
                    reference::evaluate(&program, &program.results, Latitude::default()).unwrap();
                for result in results.iter().filter(|result| !result.values.is_empty()) {
                    shares.push(
                        result.values.iter().filter(|value| is_tight(value)).count() as f64
                            / result.values.len() as f64,
                    );
                }
            }
            let mean = shares.iter().sum::<f64>() / shares.len() as f64;
            println!("{kind:?}: {mean:.3}");
            assert!(
                mean > 0.8,
                "only {mean} of the results of {kind:?} programs are pinned down"
            );
        }
    }
}
