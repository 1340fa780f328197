//! Fuses a product with the one addition that uses it.
//!
//! A fused product is not rounded, so its sum may differ from the plain one by half a unit of the
//! *product*. That is harmless only if all uses see the same value. In `softmax(x * s)`, the
//! maximum of the rounded products is subtracted from each: were that one fused, the largest
//! element would not give 0, and at 1e10 its exponential would overflow.
//!
//! So the choice is made here, once, while each op of the program exists once. Later a cheap op may
//! be copied into several kernels, none of which could tell that it has other uses.
//!
//! A product that is added to the accumulator of a reduction stays as it is, since other passes and
//! the schedules look for that sum. The code generator fuses it unless it has the mark
//! [`SHARED_PRODUCT`], which is put on here.

use super::{MAX_VIEWS, rewrite, splat_value};
use crate::{functions, outer_ops};
use tenon_ir::{Generic, SHARED_PRODUCT, Target};
use tenon_mlir::{Attr, Builder, Map, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-fuse-multiply-add",
    "Fuse each product with the one addition that uses it",
    |module, _| {
        if Target::around(module).fused_multiply_add == 0 {
            return Ok(());
        }
        // An initializer stands for folding, which rounds each op.
        let mut functions = functions(module);
        functions.retain(|&function| !crate::parameters::is_initializer(function));
        for &function in &functions {
            mark_twins(function);
            rewrite(function, take_in_product)?;
        }
        for op in functions
            .into_iter()
            .flat_map(outer_ops)
            .filter(|op| !crate::is_control_flow(*op))
        {
            op.nested().into_iter().for_each(fuse);
            for product in op
                .nested()
                .into_iter()
                .filter(|inner| inner.is("arith.mulf") && is_shared(inner.result(0)))
            {
                mark_shared(product);
            }
        }
        Ok(())
    },
);

/// Marks the products that a program spells twice, as `x * s` and `s * x` or with a transpose. It
/// may rely on their being equal, so each counts as another use of the other.
fn mark_twins(function: Op) {
    let mut first_with_factors = Map::<_, Op>::default();
    for op in outer_ops(function) {
        let Some(Generic { inputs, .. }) = elementwise_product(op) else {
            continue;
        };
        let ([product], [(x, _), (y, _)]) = (&op.body(0).inner_ops()[..], &inputs[..]) else {
            continue;
        };
        let [x, y] = [*x, *y].map(Factor::of);
        if let Some(twin) = first_with_factors
            .get(&[x, y])
            .or_else(|| first_with_factors.get(&[y, x]))
        {
            [twin, product]
                .iter()
                .for_each(|product| mark_shared(**product));
        }
        first_with_factors.entry([x, y]).or_insert(*product);
    }
}

/// What a factor is, whatever its shape.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Factor {
    Constant(Attr),
    Tensor(Value),
}

impl Factor {
    fn of(mut tensor: Value) -> Self {
        if let Some(number) = splat_value(tensor) {
            return Self::Constant(number);
        }
        for _ in 0..MAX_VIEWS {
            let Some(view) = tensor.producer().filter(|&op| only_rearranges(op)) else {
                break;
            };
            tensor = view.operand(0);
        }
        Self::Tensor(tensor)
    }
}

/// Whether an op is a reshape, a transpose or a broadcast of its first operand.
fn only_rearranges(op: Op) -> bool {
    op.is("tenon.reshape")
        || (op.is("linalg.generic") && op.body(0).yielded() == [op.body(0).arg(0)])
}

fn mark_shared(product: Op) {
    product.set_attr(SHARED_PRODUCT, product.ctx().unit_attr());
}

/// The op that computes a scalar, if that is a product which may be fused with its one use.
fn private_product(scalar: Value) -> Option<Op> {
    scalar
        .produced_by("arith.mulf")
        .filter(|product| scalar.only_use().is_some() && product.attr(SHARED_PRODUCT).is_none())
}

/// An elementwise op that adds a product from another op, as one op that does both.
fn take_in_product(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let mut sum = Generic::read(op).filter(|generic| !generic.reduces())?;
    let (position, producer, product) = (0..sum.inputs.len()).find_map(|position| {
        let ((tensor, map), element) = (&sum.inputs[position], op.body(0).arg(position));
        let producer = tensor
            .producer()
            .filter(|producer| producer.block() == op.block())?;
        // A product that is repeated along a loop is cheaper to compute once.
        let is_used_once = tensor.only_use().is_some() && (0..map.dims).all(|dim| map.uses(dim));
        let is_added = element
            .only_use()
            .is_some_and(|user| is_fusable_sum(user.op));
        Some((
            position,
            producer,
            elementwise_product(producer).filter(|_| is_used_once && is_added)?,
        ))
    })?;

    let (_, map) = sum.inputs.remove(position);
    let kept = sum.inputs.len();
    sum.inputs.extend(
        product
            .inputs
            .iter()
            .map(|(factor, factor_map)| (*factor, factor_map.after(&map))),
    );
    // Each loop must still have a tensor that gives its size.
    let is_bounded = |dim| {
        sum.operands()
            .any(|(_, map)| map.results.iter().any(|index| index.as_dim() == Some(dim)))
    };
    if !(0..map.dims).all(is_bounded) {
        return None;
    }
    Some(sum.build(b, |inputs, outputs| {
        let (others, factors) = inputs.split_at(kept);
        // The product does not use its output's element, so anything stands for that.
        let product = b.inline(producer.body(0), &[factors, &outputs[..1]].concat());
        b.inline(
            op.body(0),
            &[&others[..position], &product, &others[position..], outputs].concat(),
        )
    }))
}

/// The parts of an op whose one result is a product of floats, in the order of its loops.
fn elementwise_product(op: Op) -> Option<Generic> {
    let generic = Generic::read(op).filter(|generic| !generic.reduces())?;
    let [(_, map)] = &generic.outputs[..] else {
        return None;
    };
    let body = op.body(0);
    let result = op.body(0).yielded()[0];
    let is_product = private_product(result).is_some();
    let is_movable =
        op.find_all("linalg.index").is_empty() && !body.arg(generic.inputs.len()).is_used();
    (is_product && is_movable && map.is_identity()).then_some(generic)
}

/// Narrower floats are computed in `f32`, and rounded after each op.
fn is_fusable_sum(op: Op) -> bool {
    (op.is("arith.addf") || op.is("arith.subf")) && op.result(0).ty().bytes() >= 4
}

/// Makes a `math.fma` of a sum or a difference, if it is the only use of a product.
fn fuse(op: Op) {
    if !is_fusable_sum(op) || op.operands().into_iter().any(is_accumulator) {
        return;
    }
    let product_at = |position: usize| {
        private_product(op.operand(position))
            .filter(|product| product.block() == op.block())
            .map(|op| (position, op))
    };
    let Some((position, product)) = product_at(0).or_else(|| product_at(1)) else {
        return;
    };
    let b = Builder::before(op);
    let [x, y, addend] = [
        product.operand(0),
        product.operand(1),
        op.operand(1 - position),
    ]
    .map(|value| b.scalar(value));
    let fused = match (op.is("arith.subf"), position) {
        (false, _) => x.fma(y, addend),
        (true, 0) => x.fma(y, -addend),
        (true, _) => (-x).fma(y, addend),
    };
    op.replace(&[fused.value]);
    product.erase();
}

/// Whether a scalar is what a reduction, a scan or a scatter has so far.
fn is_accumulator(scalar: Value) -> bool {
    let Some(op) = scalar
        .block()
        .parent()
        .filter(|_| scalar.producer().is_none())
    else {
        return false;
    };
    match Generic::read(op) {
        Some(generic) => generic.reduces() && scalar.position() >= generic.inputs.len(),
        None => op.is("tenon.scan") || op.is("tenon.scatter"),
    }
}

/// Whether a scalar has several uses, or becomes a tensor that has.
fn is_shared(scalar: Value) -> bool {
    let Some(user) = scalar.only_use() else {
        return true;
    };
    let generic = user.op.parent().filter(|_| user.op.is("linalg.yield"));
    generic.is_some_and(|generic| is_shared_tensor(generic.result(user.position)))
}

/// Whether a tensor has several uses, directly or behind the views that are its only one.
fn is_shared_tensor(mut tensor: Value) -> bool {
    for _ in 0..MAX_VIEWS {
        let Some(user) = tensor.only_use() else {
            return true;
        };
        if !only_rearranges(user.op) && !user.op.is("tensor.extract_slice") {
            return false;
        }
        tensor = user.op.result(0);
    }
    true
}
