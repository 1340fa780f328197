//! Reductions that only compare and choose, such as an arg-max, and the proof that they may be cut
//! into pieces. A sort's comparator is proved to be an order in the same way.
//!
//! Such a body cannot tell numbers apart but by their order. So a law that it obeys on all triples
//! drawn from three ranks and a NaN, it obeys on any numbers.
//!
//! An arg-max carries a float and an integer. The float has four ranks, with the NaN, and the
//! integer three, which makes 12 tuples. The body is evaluated on all 144 pairs of those, and the
//! laws are then checked in that table.

use tenon_codegen::formula::Combiner;
use tenon_codegen::formula::{Formula, Node, Reduction, Rewrite, Term};
use tenon_mlir::{Attr, FloatPredicate, IntPredicate, Map, Predicate, Set};

/// The table of the operation has up to `4^(2n)` entries for `n` accumulators.
const MOST_ACCUMULATORS: usize = 3;
/// Four keys that are integers, or three that are floats.
const MOST_TUPLES_OF_KEYS: usize = 81;
/// Three operands can be ordered in every way with this many ranks.
const RANKS: usize = 3;
/// The rank that stands for a NaN.
const NAN: usize = RANKS;

/// The operation of a reduction, if it is associative and `x y x = x y`. The second law lets each
/// piece start from the reduction's initial value.
pub fn read(
    f: &mut Formula,
    Reduction {
        accumulators: left,
        next,
        ..
    }: &Reduction,
) -> Option<Combiner> {
    let carried: Vec<_> = left
        .iter()
        .flat_map(|&slot| f.needs(slot).to_vec())
        .collect();
    let elements: Vec<_> = next
        .iter()
        .map(|&next| element(f, next, &carried))
        .collect::<Option<_>>()?;
    if left.len() > MOST_ACCUMULATORS
        || (0..elements.len()).any(|at| elements[..at].contains(&elements[at]))
    {
        return None;
    }
    let right: Vec<_> = left.iter().map(|&slot| f.slot(f.ty(slot))).collect();
    let combined = Rewrite::default()
        .replacing(&elements, &right)
        .terms(f, next);
    let combiner = Combiner {
        left: left.clone(),
        right,
        combined,
        commutes: false,
    };

    let table = table(f, &combiner)?;
    let all = || 0..table.len();
    let obeys = |x: usize, y: usize| {
        let both = table[x][y];
        table[both][x] == both && all().all(|z| table[both][z] == table[x][table[y][z]])
    };
    all()
        .all(|x| all().all(|y| obeys(x, y)))
        .then_some(combiner)
}

/// What an accumulator may become, other than an accumulator: the first such term among the last
/// two operands of `next`, and of theirs.
fn element(f: &Formula, next: Term, carried: &[u32]) -> Option<Term> {
    let (mut pending, mut seen) = (vec![next], Set::default());
    while let Some(term) = pending.pop() {
        match f.node(term) {
            _ if !f.needs(term).iter().any(|id| carried.contains(id)) => return Some(term),
            Node::Apply { args, .. } if seen.insert(term) => {
                pending.extend(&args[args.len().saturating_sub(2)..])
            }
            _ => {}
        }
    }
    None
}

/// Whether `before` is sure to be a strict weak order on tuples of keys, for which `first` and
/// `second` are slots.
pub fn is_order(f: &Formula, first: &[Term], second: &[Term], before: Term) -> bool {
    let count = first.iter().fold(1, |count: usize, &slot| {
        count.saturating_mul(ranks(f, slot))
    });
    if count > MOST_TUPLES_OF_KEYS {
        return false;
    }
    let tuples = tuples(f, first);
    let mut order = Order::new(f);
    let mut holds = |x: &Vec<Known>, y: &Vec<Known>| {
        order.known = first
            .iter()
            .chain(second)
            .copied()
            .zip(x.iter().chain(y).copied())
            .collect();
        if let Known::Truth(holds) = order.evaluate(before)? {
            Some(holds)
        } else {
            None
        }
    };
    let table: Option<Vec<Vec<_>>> = tuples
        .iter()
        .map(|x| tuples.iter().map(|y| holds(x, y)).collect())
        .collect();
    // It is one exactly if it compares some number of each tuple, and then how many tuples it
    // precedes is such a number.
    table.is_some_and(|table| {
        let precedes: Vec<_> = table
            .iter()
            .map(|row| row.iter().filter(|&&holds| holds).count())
            .collect();
        (0..count).all(|x| (0..count).all(|y| table[x][y] == (precedes[x] > precedes[y])))
    })
}

fn ranks(f: &Formula, slot: Term) -> usize {
    RANKS + usize::from(f.ty(slot).is_float())
}

/// Every way to give each slot a rank.
fn tuples(f: &Formula, slots: &[Term]) -> Vec<Vec<Known>> {
    let mut tuples = vec![Vec::new()];
    for (column, &slot) in slots.iter().enumerate() {
        let longer = |tuple: Vec<Known>| {
            (0..ranks(f, slot))
                .map(move |rank| [&tuple[..], &[Known::Number(column, rank)]].concat())
        };
        tuples = tuples.into_iter().flat_map(longer).collect();
    }
    tuples
}

/// The result for each pair of tuples, which are numbered by their ranks.
fn table(f: &Formula, combiner: &Combiner) -> Option<Vec<Vec<usize>>> {
    let tuples = tuples(f, &combiner.left);
    let mut order = Order::new(f);
    let mut apply = |x: &Vec<Known>, y: &Vec<Known>| {
        let slots = combiner.left.iter().chain(&combiner.right);
        order.known = slots.copied().zip(x.iter().chain(y).copied()).collect();
        let result: Vec<_> = combiner
            .combined
            .iter()
            .map(|&term| order.evaluate(term))
            .collect::<Option<_>>()?;
        tuples.iter().position(|tuple| *tuple == result)
    };
    tuples
        .iter()
        .map(|x| tuples.iter().map(|y| apply(x, y)).collect())
        .collect()
}

/// What is known of a value.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Truth(bool),
    /// The accumulator that it belongs to, and its rank.
    Number(usize, usize),
}

/// Evaluates terms on ranks in place of numbers.
struct Order<'a> {
    f: &'a Formula,
    known: Map<Term, Known>,
    /// How each accumulator has been compared. Two orders on one would need more ranks.
    is_unsigned: Map<usize, bool>,
}

impl<'a> Order<'a> {
    fn new(f: &'a Formula) -> Self {
        Self {
            f,
            known: Map::default(),
            is_unsigned: Map::default(),
        }
    }

    /// There is no answer if the term does more than compare and choose.
    fn evaluate(&mut self, term: Term) -> Option<Known> {
        use Known::{Number, Truth};
        if let Some(&known) = self.known.get(&term) {
            return Some(known);
        }
        let Node::Apply { name, attrs, args } = self.f.node(term) else {
            return [Term::FALSE, Term::TRUE]
                .contains(&term)
                .then_some(Truth(term == Term::TRUE));
        };
        let args: Vec<_> = args
            .iter()
            .map(|&arg| self.evaluate(arg))
            .collect::<Option<_>>()?;
        let known = match (name.strip_prefix("arith.")?, &args[..]) {
            ("select", &[Truth(condition), then, otherwise]) => {
                if condition {
                    then
                } else {
                    otherwise
                }
            }
            ("andi", &[Truth(x), Truth(y)]) => Truth(x & y),
            ("ori", &[Truth(x), Truth(y)]) => Truth(x | y),
            ("xori", &[Truth(x), Truth(y)]) => Truth(x ^ y),
            (name, &[Number(column, x), Number(other, y)]) if column == other => {
                self.on_numbers(name, attrs, column, [x, y])?
            }
            _ => return None,
        };
        self.known.insert(term, known);
        Some(known)
    }

    fn on_numbers(
        &mut self,
        name: &str,
        attrs: &[(&str, Attr)],
        column: usize,
        [x, y]: [usize; 2],
    ) -> Option<Known> {
        let is_unordered = x == NAN || y == NAN;
        let mut ordered_as = |is_unsigned| {
            (*self.is_unsigned.entry(column).or_insert(is_unsigned) == is_unsigned).then_some(())
        };
        Some(match name {
            "cmpf" => Known::Truth(
                FloatPredicate::among(attrs)?.holds((!is_unordered).then(|| x.cmp(&y))),
            ),
            "cmpi" => {
                let predicate = IntPredicate::among(attrs)?;
                if predicate.is_signed() || predicate.is_unsigned() {
                    ordered_as(predicate.is_unsigned())?;
                }
                Known::Truth(predicate.holds(x.cmp(&y)))
            }
            "maximumf" | "minimumf" if is_unordered => Known::Number(column, NAN),
            "maximumf" | "minimumf" | "maxsi" | "minsi" | "maxui" | "minui" => {
                ordered_as(name.ends_with("ui"))?;
                Known::Number(
                    column,
                    if name.starts_with("max") {
                        x.max(y)
                    } else {
                        x.min(y)
                    },
                )
            }
            _ => return None,
        })
    }
}
