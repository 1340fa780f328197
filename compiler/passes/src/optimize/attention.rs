//! Recognises attention, however its tensors are transposed, reshaped and converted on the way.
//!
//! One element of a result is followed back symbolically. With `e = exp(s - max(s))`, it must be
//! `Σ e / Σ e * v` or `(Σ e * v) / Σ e`, where both sums and the maximum run over one key, and the
//! scores `s` come from a product.

use super::{MOST_VIEWS, rewrite, splat_value};
use crate::LONGEST_INDEX;
use tenon_index::{Index, Space, Var};
use tenon_ir::{Attention, Combiner, Generic, Loop, Target, Tensors};
use tenon_mlir::{Affine, AffineMap, Builder, Op, Pass, Set, Type, Value};

pub const PASS: Pass = Pass::new(
    "tenon-recognize-attention",
    "Make one reduction of a softmax and the sum it weights",
    |module, _| {
        let fewest_queries = Target::around(module).attention_queries;
        rewrite(module, |b, op| {
            let ty = *op
                .result_types()
                .first()
                .filter(|_| fewest_queries > 0 && op.is("linalg.generic"))?;
            let found =
                is_usual_float(ty.element()).then(|| recognize(b, op, fewest_queries))??;
            Some(vec![found.build(b, ty.element())])
        })
    },
);

/// With fewer keys or features the scores are small, and with more features a block of sums
/// outgrows the caches.
const FEWEST_KEYS: i64 = 8;
const FEATURES: std::ops::RangeInclusive<i64> = 4..=512;
/// How many ops before the softmax the product is looked for.
const MOST_STEPS: usize = 24;

#[derive(Clone, PartialEq)]
struct Element {
    tensor: Value,
    index: Vec<Index>,
}

#[derive(Default)]
struct Tracer {
    space: Space,
    key: Option<Var>,
    /// The ops that the new reduction stands for.
    passed: Set<Op>,
}

fn recognize(b: &Builder, op: Op, fewest_queries: i64) -> Option<Attention> {
    let last = op.body(0).yielded()[0].producer()?;
    if op.result_count() != 1
        || !(last.is("arith.divf") || (last.is("arith.addf") && Generic::read(op)?.reduces()))
    {
        return None;
    }
    let mut tracer = Tracer::default();
    let sizes = tracer.space.sizes(op.result(0));
    let mut loops: Vec<_> = sizes
        .iter()
        .map(|size| tracer.space.counter(size))
        .collect();
    let index = loops
        .iter()
        .map(|own| {
            if own.extent().is(1) {
                0.into()
            } else {
                own.index()
            }
        })
        .collect();
    let (scores, values) = tracer.attention(&Element {
        tensor: op.result(0),
        index,
    })?;

    // What is needed elsewhere, as by a gradient, would be computed twice.
    let is_private = |&own: &Op| {
        own == op
            || own
                .result(0)
                .uses()
                .all(|user| tracer.passed.contains(&user.op))
    };
    let uses =
        |element: &Element, counter: &Var| element.index.iter().any(|index| index.uses(counter));
    let mut queries = loops
        .iter()
        .filter(|own| uses(&scores, own) && !uses(&values, own))
        .map(Var::extent);
    let mut features = loops
        .iter()
        .filter(|own| !uses(&scores, own))
        .map(|own| own.extent().as_constant());
    let key = tracer.key.clone()?;
    let is_worthwhile = queries.any(|count| {
        count
            .as_constant()
            .is_none_or(|count| count >= fewest_queries)
    }) && FEATURES
        .contains(&features.try_fold(1i64, |count, own| count.checked_mul(own?))?)
        && key
            .extent()
            .as_constant()
            .is_none_or(|count| count >= FEWEST_KEYS)
        && follows_product(scores.tensor);
    // The key's loop takes its size from a dimension that is the key alone.
    let along = |own: &Element| {
        Some((
            own.tensor,
            own.index.iter().position(|at| *at == key.index())?,
        ))
    };
    let (keyed, dim) = along(&values).or(along(&scores))?;
    if !tracer.passed.iter().all(is_private) || !is_worthwhile {
        return None;
    }
    let may_be_empty = last.is("arith.addf") && key.extent().as_constant().is_none();
    let is_empty = may_be_empty.then(|| b.size(keyed, dim).scalar(b).eq(0).value);

    loops.push(key);
    let operand = |Element { tensor, index }| {
        let dim = |var: &Var| loops.iter().position(|own| own == var).map(Affine::Dim);
        let results: Vec<_> = index
            .iter()
            .map(|at: &Index| at.to_affine(&dim))
            .collect::<Option<_>>()?;
        Some((tensor, AffineMap::new(loops.len(), results)))
    };
    Some(Attention {
        scores: operand(scores)?,
        values: operand(values)?,
        sizes: b.sizes(op.result(0)),
        is_empty,
    })
}

impl Tracer {
    /// The scores and the values.
    fn attention(&mut self, result: &Element) -> Option<(Element, Element)> {
        let (sum, divisor) = match self.operation(result, "arith.divf") {
            Some([sum, divisor]) => (sum, Some(divisor)),
            None => (result.clone(), None),
        };
        let (inputs, term) = self.reduction(&sum, "arith.addf", 0.0)?;
        let factors: [_; 2] = arguments(term.produced_by("arith.mulf")?, &inputs)?;
        [0, 1].into_iter().find_map(|at| {
            let before = self.passed.clone();
            let scores = match &divisor {
                Some(divisor) => self.softmax(&factors[at], divisor),
                None => self
                    .operation(&factors[at], "arith.divf")
                    .and_then(|[top, total]| self.softmax(&top, &total)),
            };
            if scores.is_none() {
                self.passed = before;
            }
            Some((scores?, factors[1 - at].clone()))
        })
    }

    /// The scores whose softmax is `exponential / total`.
    fn softmax(&mut self, exponential: &Element, total: &Element) -> Option<Element> {
        let [shifted] = self.operation(exponential, "math.exp")?;
        let [scores, maximum] = self.operation(&shifted, "arith.subf")?;
        let scores = self.source(&scores);
        (self.reduced(total, "arith.addf", 0.0)? == self.source(exponential)
            && self.reduced(&maximum, "arith.maximumf", f64::NEG_INFINITY)? == scores)
            .then_some(scores)
    }

    /// The element that `element` is a copy of, perhaps as another type of float.
    fn source(&mut self, element: &Element) -> Element {
        let mut element = element.clone();
        for _ in 0..MOST_VIEWS {
            let op = element.tensor.producer().filter(|_| {
                element
                    .index
                    .iter()
                    .all(|at| at.occurrences() <= LONGEST_INDEX)
            });
            let Some((op, earlier)) = op.and_then(|op| Some((op, self.copied(op, &element)?)))
            else {
                break;
            };
            self.passed.insert(op);
            element = earlier;
        }
        element
    }

    fn copied(&mut self, op: Op, element: &Element) -> Option<Element> {
        if op.is("tenon.reshape") {
            return self
                .space
                .reads(op, &element.index)?
                .pop()
                .map(|read| Element {
                    tensor: read.tensor,
                    index: read.index,
                });
        }
        let inputs = inputs_at(&Generic::read(op).filter(is_elementwise)?, element, &[]);
        let yielded = op.body(0).yielded()[0];
        let Some(maximum) = yielded.produced_by("arith.maximumf") else {
            return argument(yielded, op, &inputs);
        };
        let [first, second] = arguments(maximum, &inputs)?;
        [(&first, &second), (&second, &first)]
            .into_iter()
            .find_map(|(floor, other)| {
                (splat(floor.tensor) == Some(f64::NEG_INFINITY)).then(|| other.clone())
            })
    }

    /// The operands of the elementwise op `name` that gives `element`.
    fn operation<const N: usize>(&mut self, element: &Element, name: &str) -> Option<[Element; N]> {
        let element = self.source(element);
        let op = element.tensor.producer()?;
        let inputs = inputs_at(&Generic::read(op).filter(is_elementwise)?, &element, &[]);
        let operands = arguments(
            unconverted(op.body(0).yielded()[0]).produced_by(name)?,
            &inputs,
        )?;
        self.passed.insert(op);
        Some(operands)
    }

    /// What is combined by `name` over all keys, from `identity`, to give `element`.
    fn reduced(&mut self, element: &Element, name: &str, identity: f64) -> Option<Element> {
        let (inputs, term) = self.reduction(element, name, identity)?;
        Some(self.source(&argument(term, term.block().parent()?, &inputs)?))
    }

    /// The inputs of such a reduction at one key, and the scalar in its body that is combined.
    fn reduction(
        &mut self,
        element: &Element,
        name: &str,
        identity: f64,
    ) -> Option<(Vec<Element>, Value)> {
        let element = self.source(element);
        let op = element.tensor.producer()?;
        let generic = Generic::read(op).filter(
            |own| matches!(own.outputs[..], [(init, _)] if splat(init) == Some(identity)),
        )?;
        let combiner = Combiner::read_all(op.body(0))?
            .pop()
            .filter(|combiner| combiner.op.is(name))?;
        let extents = generic.extents();
        let loops: Vec<_> = generic
            .loops_of(Loop::Reduction)
            .into_iter()
            .filter(|&at| extents[at] != Some(1))
            .collect();
        let [at] = loops[..] else { return None };
        let (tensor, dim) = generic.bound(at);
        let count = self.space.sizes(tensor)[dim].clone();
        let key = self
            .key
            .get_or_insert_with(|| self.space.counter(&count))
            .clone();
        // Dynamic counts need no comparison: the reductions are of one tensor along one dimension.
        if key.extent().as_constant() != count.as_constant() {
            return None;
        }
        self.passed.insert(op);
        Some((
            inputs_at(&generic, &element, &[(at, key.index())]),
            combiner.contribution,
        ))
    }
}

/// The inputs that a generic reads for an element of its result, with the given values of reduction
/// loops.
fn inputs_at(generic: &Generic, result: &Element, reduced: &[(usize, Index)]) -> Vec<Element> {
    let mut loops = Space::loops_at(generic, 0, &result.index);
    reduced
        .iter()
        .for_each(|(at, index)| loops[*at] = index.clone());
    generic
        .inputs
        .iter()
        .map(|(tensor, map)| Element {
            tensor: *tensor,
            index: Space::apply(map, &loops),
        })
        .collect()
}

/// The input that a scalar in the body of `generic` is.
fn argument(scalar: Value, generic: Op, inputs: &[Element]) -> Option<Element> {
    let scalar = unconverted(scalar);
    let is_argument = generic.body(0).args().contains(&scalar) && is_usual_float(scalar.ty());
    inputs
        .get(scalar.position())
        .filter(|_| is_argument)
        .cloned()
}

/// The inputs that the operands of an op in a body are.
fn arguments<const N: usize>(op: Op, inputs: &[Element]) -> Option<[Element; N]> {
    let each = op
        .operands()
        .into_iter()
        .map(|operand| argument(operand, op.parent()?, inputs));
    each.collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// A float before its conversions. Leaving those out keeps it wider; one to eight bits is there to
/// lose precision.
fn unconverted(scalar: Value) -> Value {
    let converts = |op: &Op| matches!(op.name(), "arith.extf" | "arith.truncf");
    let source = scalar.producer().filter(converts).map(|op| op.operand(0));
    source
        .filter(|source| is_usual_float(source.ty()) && is_usual_float(scalar.ty()))
        .map_or(scalar, unconverted)
}

fn is_usual_float(ty: Type) -> bool {
    ty.is_float() && matches!(ty.bits(), Some(16 | 32 | 64))
}

fn is_elementwise(generic: &Generic) -> bool {
    !generic.reduces() && generic.outputs.len() == 1
}

/// The float that fills a tensor.
fn splat(tensor: Value) -> Option<f64> {
    splat_value(tensor)?.as_float()
}

/// Whether a reduction of two tensors lies shortly before `scores`.
fn follows_product(scores: Value) -> bool {
    let mut pending = std::collections::VecDeque::from([scores]);
    for _ in 0..MOST_STEPS {
        let Some(tensor) = pending.pop_front() else {
            break;
        };
        match tensor.producer().map(|op| (op, Generic::read(op))) {
            Some((_, Some(generic))) if generic.reduces() && generic.inputs.len() == 2 => {
                return true;
            }
            Some((_, Some(generic))) if !generic.reduces() => {
                let is_full =
                    |input: &Value| input.constant().is_none() && input.ty().element().is_float();
                pending.extend(
                    generic
                        .inputs
                        .iter()
                        .map(|(input, _)| *input)
                        .filter(is_full),
                );
            }
            Some((op, None)) if op.is("tenon.reshape") => pending.push_back(op.operand(0)),
            _ => {}
        }
    }
    false
}
