//! Reductions, and the bodies that they share with windows and scans.

use super::other_dims;
use crate::dialect::OpAttrs;
use crate::lower::lowering::Lowering;
use crate::lower::scalar::convert;
use crate::lower::values::{Lowered, dense_of, stored, typed};
use tenon_ir::{Generic, Loop, Scan, Size, Slice, Tensors};
use tenon_mlir::{AffineMap, Block, Builder, Dense, Op, Result, Type, Value};

pub fn reduce(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let reducer = Reducer::new(l, op, op.body(0));
    let inputs = l.tensors(&reducer.inputs);
    let sizes = l.common_sizes(op, &inputs)?;
    let reduced = op.dims("dimensions")?;
    let (rank, kept) = (sizes.len(), other_dims(sizes.len(), &[&reduced]));
    let initial = reducer.initial(&kept.iter().map(|&dim| sizes[dim]).collect::<Vec<_>>());
    if sizes.contains(&0.into()) {
        return Ok(reducer.finish(initial));
    }
    if reducer.is_log_sum_exp() {
        return Ok(vec![last_of_scan(l, &reducer, inputs[0], &kept, &reduced)]);
    }
    let generic = Generic {
        loops: (0..rank)
            .map(|dim| {
                if reduced.contains(&dim) {
                    Loop::Reduction
                } else {
                    Loop::Parallel
                }
            })
            .collect(),
        inputs: inputs
            .into_iter()
            .map(|input| (input, AffineMap::identity(rank)))
            .collect(),
        outputs: initial
            .into_iter()
            .map(|output| (output, AffineMap::select(rank, kept.clone())))
            .collect(),
    };
    Ok(reducer.finish(generic.build(l.b, |elements, sums| {
        reducer.combine(sums, &reducer.promote(elements))
    })))
}

/// A reduction as the last result of a scan. The core takes the steps of a reduction in order
/// unless it knows the op, and loses as much by that as one running sum does. It takes any scan to
/// be associative, and combines a long one as a tree.
fn last_of_scan(
    l: &Lowering,
    reducer: &Reducer,
    input: Value,
    kept: &[usize],
    reduced: &[usize],
) -> Value {
    let (b, sizes) = (l.b, l.b.sizes(input));
    let [results, line] =
        [kept, reduced].map(|dims| dims.iter().map(|&dim| sizes[dim]).collect::<Vec<_>>());
    let (len, with) = (Size::product(b, &line), |last: Size| {
        [&results[..], &[last]].concat()
    });
    let lines = b.reshape(b.transpose(input, &[kept, reduced].concat()), &with(len));
    // The initial value comes first, so that no line is empty.
    let lines = b.concat(&[reducer.initial(&with(1.into()))[0], lines], kept.len());
    let scan = Scan {
        operands: vec![lines],
        dim: kept.len(),
        reverse: false,
    };
    let running = scan.build(b, |sums, next| reducer.combine(sums, next))[0];
    let last = Slice::new(
        [vec![0.into(); kept.len()], vec![len]].concat(),
        with(1.into()),
    );
    b.reshape(last.extract(b, running), &results)
}

/// A reduction whose first loops are the dimensions of `initial`, and whose others are reduced.
pub fn accumulate(
    b: &Builder,
    inputs: Vec<(Value, AffineMap)>,
    initial: Vec<Value>,
    body: impl FnOnce(&[Value], &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let (count, kept) = (inputs[0].1.dims, initial[0].ty().rank());
    if inputs
        .iter()
        .map(|(input, _)| input)
        .chain(&initial)
        .any(|tensor| tensor.ty().shape().contains(&Some(0)))
    {
        return initial;
    }
    let loops = (0..count)
        .map(|at| {
            if at < kept {
                Loop::Parallel
            } else {
                Loop::Reduction
            }
        })
        .collect();
    let outputs = initial
        .into_iter()
        .map(|output| (output, AffineMap::select(count, 0..kept)))
        .collect();
    Generic {
        loops,
        inputs,
        outputs,
    }
    .build(b, body)
}

/// The body of an op whose operands start with one input for each result and then as many initial
/// values.
pub struct Reducer<'l> {
    l: &'l Lowering<'l>,
    body: Block,
    /// The source's.
    pub inputs: Vec<Value>,
    /// The source's.
    pub inits: Vec<Value>,
    /// The source's element types of the results.
    results: Vec<Type>,
    /// Whether this is a sum of narrow floats, which is kept in `f32` until its end.
    is_widened: bool,
}

impl<'l> Reducer<'l> {
    pub fn new(l: &'l Lowering, op: Op, body: Block) -> Self {
        let (operands, count) = (op.operands(), op.result_count());
        let results: Vec<_> = op.result_types().into_iter().map(Type::element).collect();
        let is_narrow = results[0].is_float() && results[0].bits() < Some(32);
        let is_widened = is_narrow && only_op(body).is_some_and(|op| op.is("stablehlo.add"));
        let (inputs, inits) = (
            operands[..count].to_vec(),
            operands[count..2 * count].to_vec(),
        );
        Self {
            l,
            body,
            inputs,
            inits,
            results,
            is_widened,
        }
    }

    /// The source's type of the accumulator at `position`.
    pub fn accumulator(&self, position: usize) -> Type {
        if self.is_widened {
            self.l.b.f32()
        } else {
            self.results[position]
        }
    }

    pub fn initial(&self, sizes: &[Size]) -> Vec<Value> {
        self.inits
            .iter()
            .enumerate()
            .map(|(at, &init)| self.l.fill(init, self.accumulator(at), sizes))
            .collect()
    }

    /// One element of each input, in the types of the accumulators.
    pub fn promote(&self, elements: &[Value]) -> Vec<Value> {
        let promote = |(at, &input)| {
            convert(typed(self.l.b, elements[at], input), self.accumulator(at)).value
        };
        self.inputs.iter().enumerate().map(promote).collect()
    }

    pub fn combine(&self, left: &[Value], right: &[Value]) -> Vec<Value> {
        if self.is_widened {
            return vec![(self.l.b.scalar(left[0]) + right[0]).value];
        }
        self.l.body(self.body, &[left, right].concat())
    }

    /// The results, from the accumulators.
    pub fn finish(&self, sums: Vec<Value>) -> Vec<Value> {
        let (b, result) = (self.l.b, stored(self.results[0]));
        if self.is_widened {
            vec![b.map(&sums, result, |sum| b.scalar(sum[0]).to(result).value)]
        } else {
            sums
        }
    }

    /// Whether it is a sum in the domain of logarithms, which starts at -inf. The specification
    /// lets a reduction take any body to be associative, with its initial value as the identity.
    /// For other bodies, taking the steps in order gives what their authors expect even if they are
    /// not.
    pub fn is_log_sum_exp(&self) -> bool {
        let starts_lowest =
            |init| self.l.constant(init).and_then(|value| value.as_float()) == Some(-f64::INFINITY);
        matches!(self.inits[..], [init] if starts_lowest(init) && init.ty().element() == self.results[0])
            && self
                .body
                .inner_ops()
                .iter()
                .any(|op| op.is("stablehlo.log_plus_one"))
    }

    /// Whether combining with the initial value surely changes nothing.
    pub fn starts_at_identity(&self) -> bool {
        let ([init], ty) = (&self.inits[..], self.results[0]) else {
            return false;
        };
        let Some(op) = only_op(self.body).filter(|_| init.ty().element() == ty) else {
            return false;
        };
        let name = op.name().strip_prefix("stablehlo.").unwrap_or_default();
        if ty.is_complex() {
            let is_zero = |dense: Dense| dense.bytes().iter().all(|&byte| byte == 0);
            return name == "add"
                && matches!(self.l.get(*init), Lowered::Whole(tensor) if dense_of(tensor).is_some_and(is_zero));
        }
        let Some(value) = self.l.constant(*init) else {
            return false;
        };
        if let Some(number) = value.as_float() {
            let identities = [
                ("add", 0.0),
                ("multiply", 1.0),
                ("maximum", -f64::INFINITY),
                ("minimum", f64::INFINITY),
            ];
            return identities.contains(&(name, number));
        }
        let smallest = if ty.is_unsigned() || ty.is_bool() {
            0
        } else {
            i64::MIN >> (64 - ty.bits().unwrap_or(64))
        };
        let identity = match name {
            "add" | "or" | "xor" => 0,
            "multiply" => 1,
            "and" => -1,
            "maximum" => smallest,
            "minimum" => !smallest,
            _ => return false,
        };
        value == stored(ty).int_attr(identity)
    }
}

/// The op of a body that only applies it to its two arguments.
pub fn only_op(body: Block) -> Option<Op> {
    let (&[op], &[x, y]) = (&body.inner_ops()[..], &body.args()[..]) else {
        return None;
    };
    (body.yielded() == op.results() && (op.operands() == [x, y] || op.operands() == [y, x]))
        .then_some(op)
}
