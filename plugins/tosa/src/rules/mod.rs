//! The table of rules: for each op, the elements that it takes and how it becomes core IR.
//!
//! An op with no row is refused by name.

mod control;
mod convolution;
mod elementwise;
mod fourier;
mod indexing;
mod layout;
mod pool;
mod product;
mod quantized;
mod reduce;
mod resize;
mod window;

use crate::lowering::Lowering;
use crate::scalar::Extreme;
use tenon_plugin::mlir::{Op, Result, Scalar, Type, Value};

pub struct Rule {
    elements: Elements,
    action: Action,
}

/// What the first operand may hold.
#[derive(Clone, Copy)]
enum Elements {
    Any,
    Booleans,
    /// Of any width, booleans included.
    Integers,
    Floats,
    /// Integers or floats.
    Numbers,
}

enum Action {
    /// An elementwise op, by what it does to one element.
    Unary(for<'b> fn(Scalar<'b>) -> Scalar<'b>),
    /// The same with two operands, which broadcast.
    Binary(for<'b> fn(Scalar<'b>, Scalar<'b>) -> Scalar<'b>),
    /// Builds the op's only result.
    Tensor(fn(&Lowering) -> Result<Value>),
    /// Builds all its results.
    Tensors(fn(&Lowering) -> Result<Vec<Value>>),
}

/// Whether a TOSA op has a rule, or is read by the rules of others.
pub fn is_supported(op: Op) -> bool {
    rule_for(op).is_some() || matches!(op.name(), "tosa.const_shape" | "tosa.yield")
}

pub fn rule_for(op: Op) -> Option<Rule> {
    use {Action::*, Elements::*};
    let (elements, action) = match op.name() {
        "tosa.abs" => (Numbers, Unary(|x| x.abs())),
        "tosa.bitwise_not" => (Integers, Unary(|x| !x)),
        "tosa.ceil" => (Floats, Unary(|x| x.ceil())),
        "tosa.clz" => (Integers, Unary(|x| x.leading_zeros())),
        "tosa.cos" => (Floats, Unary(|x| x.cos())),
        "tosa.erf" => (Floats, Unary(|x| x.erf())),
        "tosa.exp" => (Floats, Unary(|x| x.exp())),
        "tosa.floor" => (Floats, Unary(|x| x.floor())),
        "tosa.log" => (Floats, Unary(|x| x.log())),
        "tosa.logical_not" => (Booleans, Unary(|x| !x)),
        "tosa.reciprocal" => (Floats, Unary(|x| 1.0 / x)),
        "tosa.rsqrt" => (Floats, Unary(|x| x.rsqrt())),
        "tosa.sigmoid" => (Floats, Unary(elementwise::sigmoid)),
        "tosa.sin" => (Floats, Unary(|x| x.sin())),
        "tosa.tanh" => (Floats, Unary(|x| x.tanh())),

        "tosa.add" => (Numbers, Binary(|x, y| x + y)),
        "tosa.bitwise_and" => (Integers, Binary(|x, y| x & y)),
        "tosa.bitwise_or" => (Integers, Binary(|x, y| x | y)),
        "tosa.bitwise_xor" => (Integers, Binary(|x, y| x ^ y)),
        "tosa.equal" => (Numbers, Binary(|x, y| x.eq(y))),
        "tosa.greater" => (Numbers, Binary(|x, y| x.gt(y))),
        "tosa.greater_equal" => (Numbers, Binary(|x, y| x.ge(y))),
        "tosa.intdiv" => (Integers, Binary(|x, y| x / y)),
        "tosa.logical_and" => (Booleans, Binary(|x, y| x & y)),
        "tosa.logical_left_shift" => (Integers, Binary(|x, y| x << y)),
        "tosa.logical_or" => (Booleans, Binary(|x, y| x | y)),
        "tosa.logical_right_shift" => (Integers, Binary(|x, y| x.unsigned() >> y)),
        "tosa.logical_xor" => (Booleans, Binary(|x, y| x ^ y)),
        "tosa.pow" => (Floats, Binary(|x, y| x.pow(y))),
        "tosa.sub" => (Numbers, Binary(|x, y| x - y)),

        "tosa.arithmetic_right_shift" => (Integers, Tensor(elementwise::arithmetic_right_shift)),
        "tosa.cast" => (Any, Tensor(elementwise::cast)),
        "tosa.clamp" => (Numbers, Tensor(elementwise::clamp)),
        "tosa.maximum" => (
            Numbers,
            Tensor(|l| elementwise::extreme(l, Extreme::maximum(l))),
        ),
        "tosa.minimum" => (
            Numbers,
            Tensor(|l| elementwise::extreme(l, Extreme::minimum(l))),
        ),
        "tosa.select" => (Booleans, Tensor(elementwise::select)),

        "tosa.apply_scale" => (Integers, Tensor(quantized::scale)),
        "tosa.mul" => (Numbers, Tensor(quantized::multiply)),
        "tosa.negate" => (Numbers, Tensor(quantized::negate)),
        "tosa.rescale" => (Integers, Tensor(quantized::rescale)),
        "tosa.table" => (Integers, Tensor(quantized::table)),

        "tosa.argmax" => (Numbers, Tensor(reduce::argmax)),
        "tosa.reduce_all" => (Booleans, Tensor(|l| reduce::fold(l, 1, |all, x| all & x))),
        "tosa.reduce_any" => (Booleans, Tensor(|l| reduce::fold(l, 0, |any, x| any | x))),
        "tosa.reduce_max" => (Numbers, Tensor(|l| reduce::extreme(l, Extreme::maximum(l)))),
        "tosa.reduce_min" => (Numbers, Tensor(|l| reduce::extreme(l, Extreme::minimum(l)))),
        "tosa.reduce_product" => (
            Numbers,
            Tensor(|l| reduce::fold(l, 1, |product, x| product * x)),
        ),
        "tosa.reduce_sum" => (Numbers, Tensor(|l| reduce::fold(l, 0, |sum, x| sum + x))),

        "tosa.avg_pool2d" => (Numbers, Tensor(pool::average)),
        "tosa.conv2d" => (Numbers, Tensor(|l| convolution::dense(l, 2))),
        "tosa.conv3d" => (Numbers, Tensor(|l| convolution::dense(l, 3))),
        "tosa.depthwise_conv2d" => (Numbers, Tensor(convolution::depthwise)),
        "tosa.fft2d" => (Floats, Tensors(fourier::complex)),
        "tosa.matmul" => (Numbers, Tensor(product::matmul)),
        "tosa.max_pool2d" => (Numbers, Tensor(pool::maximum)),
        "tosa.resize" => (Numbers, Tensor(resize::resize)),
        "tosa.rfft2d" => (Floats, Tensors(fourier::real)),
        "tosa.transpose_conv2d" => (Numbers, Tensor(convolution::transposed)),

        "tosa.concat" => (Any, Tensor(layout::concat)),
        "tosa.const" => (Any, Tensor(layout::constant)),
        "tosa.gather" => (Any, Tensor(indexing::gather)),
        "tosa.identity" => (Any, Tensor(layout::identity)),
        "tosa.pad" => (Any, Tensor(layout::pad)),
        "tosa.reshape" => (Any, Tensor(layout::reshape)),
        "tosa.reverse" => (Any, Tensor(layout::reverse)),
        "tosa.scatter" => (Any, Tensor(indexing::scatter)),
        "tosa.slice" => (Any, Tensor(layout::slice)),
        "tosa.tile" => (Any, Tensor(layout::tile)),
        "tosa.transpose" => (Any, Tensor(layout::transpose)),

        "tosa.cond_if" => (Booleans, Tensors(control::branch)),
        "tosa.while_loop" => (Any, Tensors(control::repeat)),

        // Exporters put these between TOSA ops. They change only a type, and inferred shapes pass
        // through them.
        "tensor.cast" | "quant.scast" if op.operand(0).ty().is_tensor() => {
            (Any, Tensor(layout::identity))
        }
        _ => return None,
    };
    Some(Rule { elements, action })
}

impl Rule {
    /// Builds the values that stand for the op's results.
    pub fn apply(&self, l: &Lowering) -> Result<Vec<Value>> {
        let operands = l.op.operands();
        if operands
            .iter()
            .any(|operand| operand.ty().is_unranked_tensor())
        {
            return Err(l.unsupported("on a tensor whose rank is not known"));
        }
        if let Some(element) = operands.first().map(|first| first.ty().element())
            && !self.elements.include(element)
        {
            return Err(l.unsupported(format!("on {element}")));
        }
        Ok(match self.action {
            Action::Unary(formula) => vec![elementwise::map(l, &operands, |x| formula(x[0]))?],
            Action::Binary(formula) => {
                vec![elementwise::map(l, &operands, |x| formula(x[0], x[1]))?]
            }
            Action::Tensor(lower) => vec![lower(l)?],
            Action::Tensors(lower) => lower(l)?,
        })
    }
}

impl Elements {
    fn include(self, element: Type) -> bool {
        match self {
            Self::Any => true,
            Self::Booleans => element.is_bool(),
            Self::Integers => element.is_integer(),
            Self::Floats => element.is_float(),
            Self::Numbers => Self::Integers.include(element) || Self::Floats.include(element),
        }
    }
}
