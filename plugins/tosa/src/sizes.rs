//! Sizes, and what the specification demands of them.
//!
//! A demand on static sizes is decided here, and refuses the program. One on dynamic sizes is
//! asserted in the call, unless the sizes are equal by the way that they were computed.

use crate::lowering::Lowering;
use std::cell::RefCell;
use tenon_plugin::ir::{
    Assert, MOST_ELEMENTS, Size, Tensors, dims_of, dynamic_sizes, static_sizes,
};
use tenon_plugin::mlir::{Affine, AffineMap, Attr, Error, Map, Op, Result, Scalar, Type, Value};

/// Value numbering: two sizes that the same ops compute from the same tensors have one
/// representative.
#[derive(Default)]
pub struct SizeNumbering {
    representatives: RefCell<Map<Value, Value>>,
    expressions: RefCell<Map<Expression, Value>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Expression {
    name: &'static str,
    attributes: Vec<(&'static str, Attr)>,
    operands: Vec<Value>,
    ty: Type,
}

impl SizeNumbering {
    /// Whether two sizes are equal in every call.
    pub fn same(&self, left: Size, right: Size) -> bool {
        match (left, right) {
            (Size::Dynamic(left), Size::Dynamic(right)) => {
                self.representative(left) == self.representative(right)
            }
            _ => left == right,
        }
    }

    fn representative(&self, value: Value) -> Value {
        let is_arithmetic = |op: &Op| op.dialect() == "arith" && op.result_count() == 1;
        let Some(op) = value
            .producer()
            .filter(|op| op.is("tensor.dim") || is_arithmetic(op))
        else {
            return value;
        };
        if let Some(&known) = self.representatives.borrow().get(&value) {
            return known;
        }
        let operands = op
            .operands()
            .into_iter()
            .map(|operand| self.representative(operand))
            .collect();
        let expression = Expression {
            name: op.name(),
            attributes: op.attrs(),
            operands,
            ty: value.ty(),
        };
        let representative = *self
            .expressions
            .borrow_mut()
            .entry(expression)
            .or_insert(value);
        self.representatives
            .borrow_mut()
            .insert(value, representative);
        representative
    }
}

impl Lowering<'_> {
    /// The one size that `left` and `right` must be.
    pub fn agree(&self, left: Size, right: Size) -> Result<Size> {
        if !self.numbering.same(left, right) {
            let message = "sizes {0} and {1} must be equal";
            match (left, right) {
                (Size::Static(left), Size::Static(right)) => {
                    return Err(self.violated(message, [left, right]));
                }
                _ => self.assert(
                    left.scalar(self.b).eq(right.scalar(self.b)),
                    message,
                    [left, right],
                ),
            }
        }
        Ok(if right.as_static().is_some() {
            right
        } else {
            left
        })
    }

    /// Demands `small <= large`. In `message` they are `{0}` and `{1}`.
    pub fn at_most(&self, small: Size, large: Size, message: &str) -> Result<()> {
        match (small, large) {
            (Size::Static(small), Size::Static(large)) if small > large => {
                return Err(self.violated(message, [small, large]));
            }
            (Size::Static(_), Size::Static(_)) => {}
            _ => self.assert(
                small.scalar(self.b).le(large.scalar(self.b)),
                message,
                [small, large],
            ),
        }
        Ok(())
    }

    /// Refuses static sizes whose product is so large that arithmetic on it could wrap around. The
    /// core limits dynamic ones.
    pub fn check_limit(&self, sizes: &[Size]) -> Result<()> {
        let known: Vec<_> = sizes.iter().filter_map(|size| size.as_static()).collect();
        if known
            .iter()
            .fold(1, |count: i64, &size| count.saturating_mul(size.max(1)))
            <= MOST_ELEMENTS
        {
            return Ok(());
        }
        let product = known
            .iter()
            .map(i64::to_string)
            .collect::<Vec<_>>()
            .join(" x ");
        let message = format!(
            "in '{}': {product} is over the limit of 2^48 elements",
            self.op.name()
        );
        Err(Error::over_limit(self.op, message))
    }

    /// `size * factor`, within the limit.
    pub fn scaled(&self, size: Size, factor: i64) -> Result<Size> {
        self.check_limit(&[size, factor.into()])?;
        Ok(size.times(self.b, factor))
    }

    /// A size that is not negative, divided and rounded down.
    pub fn quotient(&self, size: Size, divisor: i64) -> Size {
        match size {
            _ if divisor == 1 => size,
            Size::Static(size) => (size / divisor).into(),
            Size::Dynamic(size) => (self.b.scalar(size) / divisor).into(),
        }
    }

    /// `tensor`, which must fit the `stated` type, with the static sizes of both.
    pub fn refine(&self, tensor: Value, stated: Type) -> Result<Value> {
        let computed = tensor.ty();
        if computed.is_unranked_tensor() {
            return Err(self.unsupported("on a tensor whose rank is not known"));
        }
        if computed.element() != stated.element()
            || (stated.is_tensor() && computed.rank() != stated.rank())
        {
            return Err(self.invalid(format!("a {computed} does not fit the type {stated}")));
        }
        self.check_limit(&static_sizes(
            &computed.shape().into_iter().flatten().collect::<Vec<_>>(),
        ))?;
        if computed == stated || !stated.is_tensor() {
            return Ok(self.b.with_near_sizes(tensor));
        }
        let mut sizes = self.b.sizes(tensor);
        for (size, stated_size) in sizes.iter_mut().zip(stated.shape()) {
            if let Some(stated_size) = stated_size {
                *size = self.agree(*size, stated_size.into())?;
            }
        }
        Ok(self.b.with_near_sizes(self.with_sizes(tensor, &sizes)))
    }

    /// `tensor`, whose sizes are known to be `sizes`, with the static ones of those in its type.
    pub fn with_sizes(&self, tensor: Value, sizes: &[Size]) -> Value {
        if dims_of(sizes) == tensor.ty().shape() {
            tensor
        } else {
            self.b.reshape(tensor, sizes)
        }
    }

    /// The sizes to which tensors broadcast. They line up at their last dimensions.
    pub fn broadcast_sizes(&self, tensors: &[Value]) -> Result<Vec<Size>> {
        let rank = tensors
            .iter()
            .map(|tensor| tensor.ty().rank())
            .max()
            .unwrap_or(0);
        let mut sizes = vec![Size::Static(1); rank];
        for &tensor in tensors {
            for (size, operand_size) in sizes
                .iter_mut()
                .rev()
                .zip(self.b.sizes(tensor).into_iter().rev())
            {
                *size = self.broadcast_size(*size, operand_size)?;
            }
        }
        Ok(sizes)
    }

    fn broadcast_size(&self, left: Size, right: Size) -> Result<Size> {
        let (b, message) = (self.b, "sizes {0} and {1} must be equal, or one of them 1");
        match (left, right) {
            (Size::Static(1), size) | (size, Size::Static(1)) => Ok(size),
            _ if self.numbering.same(left, right) => Ok(left),
            (Size::Static(left), Size::Static(right)) => Err(self.violated(message, [left, right])),
            _ => {
                let (x, y) = (left.scalar(b), right.scalar(b));
                self.assert(x.eq(y) | x.eq(1) | y.eq(1), message, [left, right]);
                let known = left.as_static().or(right.as_static());
                Ok(known.map_or_else(|| x.eq(1).select(y, x).into(), Size::Static))
            }
        }
    }

    /// `tensor` as the input of an elementwise op whose `sizes` it broadcasts to.
    pub fn broadcast_input(&self, mut tensor: Value, sizes: &[Size]) -> (Value, AffineMap) {
        let first_dim = sizes.len() - tensor.ty().rank();
        let mut indices = Vec::new();
        for (dim, size) in self.b.sizes(tensor).into_iter().enumerate() {
            let result_size = sizes[first_dim + dim];
            let is_same = self.numbering.same(size, result_size);
            if size.as_static().is_none() && !is_same {
                tensor = self.stretch(tensor, dim, result_size);
            }
            let is_repeated = size == 1.into() && !is_same;
            indices.push(if is_repeated {
                Affine::Constant(0)
            } else {
                Affine::Dim(first_dim + dim)
            });
        }
        (tensor, AffineMap::new(sizes.len(), indices))
    }

    /// `tensor` with `size` along `dim`, where only the call tells whether it has that already or
    /// has size 1. A branch on the host keeps that doubt out of the kernels, in which it would turn
    /// vector loads into gathers.
    fn stretch(&self, tensor: Value, dim: usize, size: Size) -> Value {
        let (b, mut sizes) = (self.b, self.b.sizes(tensor));
        let fits = sizes[dim].scalar(b).eq(size.scalar(b));
        sizes[dim] = size;
        let mut repeating = AffineMap::identity(sizes.len());
        repeating.results[dim] = Affine::Constant(0);
        let stretched = b.if_else(
            fits.value,
            || vec![self.with_sizes(tensor, &sizes)],
            || vec![b.rearrange(tensor, repeating, &sizes)],
        );
        // This reshape only says which values the sizes are, which cannot be seen through the
        // branch.
        b.op("tenon.reshape")
            .operands(&stretched)
            .operands(&dynamic_sizes(&sizes))
            .value(stretched[0].ty())
    }

    /// A tensor with one element for each channel, or one for all, as an input beside a tensor of
    /// `sizes`.
    pub fn channel_input(&self, tensor: Value, sizes: &[Size]) -> Result<(Value, AffineMap)> {
        let (b, channels) = (self.b, *sizes.last().expect("there are channels"));
        let (size, message) = (b.size(tensor, 0), "{0} values do not fit {1} channels");
        match (size, channels) {
            _ if size == 1.into() || self.numbering.same(size, channels) => {}
            (Size::Static(size), Size::Static(channels)) => {
                return Err(self.violated(message, [size, channels]));
            }
            _ => self.assert(
                size.scalar(b).eq(1) | size.scalar(b).eq(channels.scalar(b)),
                message,
                [size, channels],
            ),
        }
        Ok(self.broadcast_input(tensor, sizes))
    }

    fn assert(&self, condition: Scalar, message: &str, sizes: [Size; 2]) {
        let message = format!("{}: {message}", Assert::within(self.op));
        let arguments = sizes.iter().map(|size| size.scalar(self.b).value).collect();
        Assert {
            condition: condition.value,
            message: &message,
            arguments,
        }
        .build(self.b);
    }

    fn violated(&self, message: &str, [first, second]: [i64; 2]) -> Error {
        self.invalid(
            message
                .replace("{0}", &first.to_string())
                .replace("{1}", &second.to_string()),
        )
    }
}
