//! Terms as people would write them, for `--explain` and for logs.
//!
//! ```text
//! for i0 < 64, i1 < 32:
//!   t0 = reduce(i2 < 128; x3 = 0.0): x3 + b0[128*i0 + i2] * b1[i1 + 32*i2]
//!   b3[32*i0 + i1] = maximumf(t0 + b2[i1], 0.0)
//! ```
//!
//! `b0` is a buffer, `i0` a counter, `n0` a dynamic size, and `x3` an accumulator or a number that
//! is data. A term that is used twice, or is long, gets a line and a name of its own.

use super::{Access, Formula, Nest, Node, Store, Term};
use tenon_index::{Index, Var};
use tenon_mlir::{FloatPredicate, IntPredicate, Map, Predicate, Set};

/// A longer expression gets a line of its own.
const LONGEST_EXPRESSION: usize = 56;

impl Formula {
    /// The lines that show a nest.
    pub fn show(&self, nest: &Nest) -> Vec<String> {
        let mut printer = Printer::new(self, &self.roots(&nest.stores));
        for store in &nest.stores {
            let line = printer.store(store);
            printer.lines.push(line);
        }
        if nest.counters.is_empty() {
            return printer.lines;
        }
        let body = printer.lines.iter().map(|line| format!("  {line}"));
        [format!("for {}:", ranges(&nest.counters))]
            .into_iter()
            .chain(body)
            .collect()
    }
}

/// `i0 < 64, i1 < n2`.
pub fn ranges(counters: &[Var]) -> String {
    let each: Vec<_> = counters
        .iter()
        .map(|counter| format!("{counter} < {}", counter.extent()))
        .collect();
    each.join(", ")
}

struct Printer<'a> {
    f: &'a Formula,
    uses: Map<Term, usize>,
    names: Map<Term, String>,
    /// The variables of data that have their line.
    defined: Set<u32>,
    lines: Vec<String>,
}

/// An expression, and how tightly it binds: 0 for a sum, 1 for a product, and 2 for anything that
/// needs no parentheses.
type Text = (String, u8);
const TIGHT: u8 = 2;

impl<'a> Printer<'a> {
    fn new(f: &'a Formula, roots: &[Term]) -> Self {
        let mut uses = Map::default();
        let used = f
            .walk(roots, |_| true)
            .into_iter()
            .flat_map(|term| f.children(term));
        for term in used.chain(roots.iter().copied()) {
            *uses.entry(term).or_default() += 1;
        }
        Self {
            f,
            uses,
            names: Map::default(),
            defined: Set::default(),
            lines: Vec::new(),
        }
    }

    fn store(&mut self, Store { to, value }: &Store) -> String {
        let value = self.term(*value).0;
        format!("{} = {value}", self.access(to))
    }

    fn term(&mut self, term: Term) -> Text {
        if let Some(name) = self.names.get(&term) {
            return (name.clone(), TIGHT);
        }
        let (node, (text, binding)) = (self.f.node(term), self.expression(term));
        let is_leaf = matches!(
            node,
            Node::Constant(_) | Node::Integer(_) | Node::Slot(..) | Node::Part(..)
        );
        let is_shared = self.uses.get(&term) > Some(&1);
        if is_leaf || !(is_shared || node.is_loop() || text.len() > LONGEST_EXPRESSION) {
            return (text, binding);
        }
        let name = format!("t{}", self.names.len());
        self.lines.push(format!("{name} = {text}"));
        self.names.insert(term, name.clone());
        (name, TIGHT)
    }

    fn list(&mut self, terms: &[Term]) -> String {
        terms
            .iter()
            .map(|&term| self.term(term).0)
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn expression(&mut self, term: Term) -> Text {
        let f = self.f;
        let text = match f.node(term) {
            Node::Constant(value) => match value.as_float() {
                Some(number) if value.ty().bytes() <= 4 => format!("{:?}", number as f32),
                Some(number) => format!("{number:?}"),
                None => value.to_string(),
            },
            Node::Integer(index) if index.as_constant().is_none() && index.as_atom().is_none() => {
                return (self.index(index), 0);
            }
            Node::Integer(index) => self.index(index),
            Node::Within(index, size) => {
                format!("(0 <= {} < {})", self.index(index), self.index(size))
            }
            Node::Apply { name, attrs, args } => {
                let word = name.rsplit('.').next().unwrap_or(name);
                if let Some((symbol, binding)) = infix(word) {
                    // Floats do not associate, so the right operand keeps its parentheses at the
                    // same binding too.
                    let (left, right) = (
                        self.operand(args[0], binding),
                        self.operand(args[1], binding + 1),
                    );
                    return (format!("{left} {symbol} {right}"), binding);
                }
                let word = match word {
                    "cmpi" => IntPredicate::among(attrs).map(|predicate| format!("{predicate:?}")),
                    "cmpf" => {
                        FloatPredicate::among(attrs).map(|predicate| format!("{predicate:?}"))
                    }
                    // A conversion is written as its type.
                    _ => (args.len() == 1 && f.ty(args[0]) != f.ty(term))
                        .then(|| f.ty(term).to_string()),
                }
                .map_or_else(|| word.into(), |word| word.to_lowercase());
                format!("{word}({})", self.list(args))
            }
            Node::Dot {
                instruction,
                words,
                sum,
            } => {
                format!(
                    "{}({}, {})",
                    f.instructions[*instruction].name,
                    self.list(words),
                    self.term(*sum).0
                )
            }
            Node::Load(access) => self.access(access),
            Node::Slot(var, _) => var.to_string(),
            Node::Reduce(reduction) => {
                let (accumulators, inits) = (
                    self.list(&reduction.accumulators),
                    self.list(&reduction.inits),
                );
                let next = self.list(&reduction.next);
                format!(
                    "reduce({}; {accumulators} = {inits}): {next}",
                    ranges(&reduction.counters)
                )
            }
            Node::Fill(nest) => {
                let stores: Vec<_> = nest.stores.iter().map(|store| self.store(store)).collect();
                format!("fill({}): {}", ranges(&nest.counters), stores.join("; "))
            }
            Node::Opaque(op, inputs) => format!("{}({})", op.name(), self.list(inputs)),
            Node::Part(whole, part) => match f.node(*whole) {
                Node::Reduce(reduction) if reduction.next.len() == 1 => self.term(*whole).0,
                _ => format!("{}.{part}", self.term(*whole).0),
            },
        };
        (text, TIGHT)
    }

    /// A term, in parentheses unless it binds at least so tightly.
    fn operand(&mut self, term: Term, least: u8) -> String {
        let (text, binding) = self.term(term);
        if binding < least {
            format!("({text})")
        } else {
            text
        }
    }

    fn access(&mut self, access: &Access) -> String {
        // The fill that it reads comes first.
        access
            .after
            .into_iter()
            .for_each(|after| _ = self.term(after));
        let address = self.index(&access.address);
        match access.guard {
            Term::TRUE => format!("b{}[{address}]", access.buffer),
            guard => format!("b{}[{address} if {}]", access.buffer, self.term(guard).0),
        }
    }

    fn index(&mut self, index: &Index) -> String {
        let mut data = Vec::new();
        index.visit_vars(&mut |var| data.extend(self.f.data(var).map(|term| (var.clone(), term))));
        for (var, term) in data {
            if self.defined.insert(var.id) {
                let value = self.term(term).0;
                self.lines.push(format!("{var} = {value}"));
            }
        }
        index.to_string()
    }
}

fn infix(op: &str) -> Option<(&'static str, u8)> {
    Some(match op {
        "addf" | "addi" => ("+", 0),
        "subf" | "subi" => ("-", 0),
        "mulf" | "muli" => ("*", 1),
        "divf" => ("/", 1),
        _ => return None,
    })
}
