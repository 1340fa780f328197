//! Short ways to build the common ops on tensors.

use crate::{Generic, Loop, Pad, SerialLoop, Size, Slice, dims_of, dynamic_sizes};
use tenon_mlir::{Affine, AffineMap, Builder, Op, Scalar, Type, Value};

/// The most ops that [`Tensors::with_near_sizes`] lets a size come through.
const FARTHEST_SIZE: usize = 32;

/// Tensor ops on a [`Builder`].
pub trait Tensors {
    /// The size of a dimension, taken from the op that made the tensor where that says it.
    fn size(&self, tensor: Value, dim: usize) -> Size;

    /// The size of every dimension.
    fn sizes(&self, tensor: Value) -> Vec<Size> {
        (0..tensor.ty().rank())
            .map(|dim| self.size(tensor, dim))
            .collect()
    }

    /// `tensor`, behind a reshape that states its dynamic sizes if they come through many ops.
    /// Where each op of a chain is given this, [`Self::size`] never has far to look.
    fn with_near_sizes(&self, tensor: Value) -> Value;

    /// A tensor whose elements are undefined.
    fn empty(&self, element: Type, sizes: &[Size]) -> Value;

    /// A tensor that repeats a scalar.
    fn splat(&self, scalar: Value, sizes: &[Size]) -> Value;

    /// A tensor of scalars in row-major order.
    fn gather_scalars(&self, element: Type, scalars: &[Value], shape: &[i64]) -> Value;

    /// One element. The indices have type `index`.
    fn extract(&self, tensor: Value, indices: &[Value]) -> Scalar<'_>;

    /// The counter of a loop, inside the body of a [`Generic`].
    fn loop_index(&self, at: usize) -> Scalar<'_>;

    /// The same elements with other sizes. It also makes a static size dynamic, or the reverse.
    fn reshape(&self, tensor: Value, sizes: &[Size]) -> Value;

    /// Tensors joined along `dim`.
    fn concat(&self, tensors: &[Value], dim: usize) -> Value;

    /// Tensors of `sizes` with the `elements` types, computed element by element. `body` gets one
    /// element of each input, at the place that its map gives.
    fn compute(
        &self,
        inputs: Vec<(Value, AffineMap)>,
        sizes: &[Size],
        elements: &[Type],
        body: impl FnOnce(&[Value]) -> Vec<Value>,
    ) -> Vec<Value>;

    /// An elementwise op. Inputs of rank 0 stand for every place.
    fn map(&self, inputs: &[Value], element: Type, body: impl FnOnce(&[Value]) -> Value) -> Value {
        let widest = inputs
            .iter()
            .rev()
            .max_by_key(|input| input.ty().rank())
            .expect("a map has an input");
        let sizes = self.sizes(*widest);
        let inputs = inputs
            .iter()
            .map(|&input| (input, AffineMap::select(sizes.len(), 0..input.ty().rank())));
        self.compute(inputs.collect(), &sizes, &[element], |elements| {
            vec![body(elements)]
        })[0]
    }

    /// A tensor whose elements `body` computes from their indices.
    fn generate(
        &self,
        element: Type,
        sizes: &[Size],
        body: impl FnOnce(&[Value]) -> Value,
    ) -> Value {
        self.compute(Vec::new(), sizes, &[element], |_| {
            vec![body(
                &(0..sizes.len())
                    .map(|at| self.loop_index(at).value)
                    .collect::<Vec<_>>(),
            )]
        })[0]
    }

    /// The tensor of `sizes` whose element at `i` is that of `tensor` at `map(i)`.
    fn rearrange(&self, tensor: Value, map: AffineMap, sizes: &[Size]) -> Value {
        if map.is_identity() && self.sizes(tensor) == sizes {
            return tensor;
        }
        self.compute(
            vec![(tensor, map)],
            sizes,
            &[tensor.ty().element()],
            <[Value]>::to_vec,
        )[0]
    }

    /// Dimension `i` of `tensor` becomes dimension `dims[i]` of the result, and is repeated if its
    /// static size is 1.
    fn broadcast(&self, tensor: Value, dims: &[usize], sizes: &[Size]) -> Value {
        let indices = tensor
            .ty()
            .shape()
            .into_iter()
            .zip(dims)
            .map(|(size, &dim)| {
                if size == Some(1) && sizes[dim] != Size::Static(1) {
                    Affine::Constant(0)
                } else {
                    Affine::Dim(dim)
                }
            });
        self.rearrange(tensor, AffineMap::new(sizes.len(), indices), sizes)
    }

    /// Dimension `i` of the result is dimension `order[i]` of `tensor`.
    fn transpose(&self, tensor: Value, order: &[usize]) -> Value {
        let sizes: Vec<_> = order.iter().map(|&dim| self.size(tensor, dim)).collect();
        let place = |dim| {
            order
                .iter()
                .position(|&source| source == dim)
                .expect("the order is a permutation")
        };
        self.rearrange(
            tensor,
            AffineMap::select(order.len(), (0..order.len()).map(place)),
            &sizes,
        )
    }
}

impl Tensors for Builder {
    fn size(&self, tensor: Value, dim: usize) -> Size {
        let mut tensor = tensor;
        // A loop and not recursion, since chains of elementwise ops are as long as programs are.
        loop {
            if let Some(size) = tensor.ty().shape()[dim] {
                return size.into();
            }
            let Some(op) = tensor.producer() else { break };
            let Some(source) = sized_like(op, tensor) else {
                if let Some(size) = stated_size(self, op, tensor, dim) {
                    return size;
                }
                break;
            };
            tensor = source;
        }
        Size::Dynamic(self.apply(
            "tensor.dim",
            &[tensor, self.idx(dim as i64).value],
            self.index(),
        ))
    }

    fn with_near_sizes(&self, tensor: Value) -> Value {
        let mut pending = vec![tensor];
        for _ in 0..FARTHEST_SIZE {
            let Some(earlier) = pending.pop() else {
                return tensor;
            };
            match earlier
                .producer()
                .filter(|_| earlier.ty().static_shape().is_none())
            {
                Some(op) if op.is("tensor.concat") => pending.extend(op.operands()),
                Some(op) if op.is("tensor.pad") => pending.push(op.operand(0)),
                op => pending.extend(op.and_then(|op| sized_like(op, earlier))),
            }
        }
        let sizes = self
            .sizes(tensor)
            .into_iter()
            .zip(tensor.ty().shape())
            .filter(|(_, stated)| stated.is_none());
        let sizes: Vec<_> = sizes.map(|(size, _)| size.scalar(self).value).collect();
        self.op("tenon.reshape")
            .operands(&[tensor])
            .operands(&sizes)
            .value(tensor.ty())
    }

    fn empty(&self, element: Type, sizes: &[Size]) -> Value {
        self.apply(
            "tensor.empty",
            &dynamic_sizes(sizes),
            element.tensor(&dims_of(sizes)),
        )
    }

    fn splat(&self, scalar: Value, sizes: &[Size]) -> Value {
        self.compute(Vec::new(), sizes, &[scalar.ty()], |_| vec![scalar])[0]
    }

    fn gather_scalars(&self, element: Type, scalars: &[Value], shape: &[i64]) -> Value {
        self.apply(
            "tensor.from_elements",
            scalars,
            element.static_tensor(shape),
        )
    }

    fn extract(&self, tensor: Value, indices: &[Value]) -> Scalar<'_> {
        self.scalar(
            self.op("tensor.extract")
                .operands(&[tensor])
                .operands(indices)
                .value(tensor.ty().element()),
        )
    }

    fn loop_index(&self, at: usize) -> Scalar<'_> {
        self.scalar(
            self.op("linalg.index")
                .attr("dim", self.i64_attr(at as i64))
                .value(self.index()),
        )
    }

    fn reshape(&self, tensor: Value, sizes: &[Size]) -> Value {
        let ty = tensor.ty().element().tensor(&dims_of(sizes));
        // With one dynamic size, the number of elements settles it, unless there are none.
        let is_settled =
            dynamic_sizes(sizes).len() <= usize::from(!sizes.contains(&Size::Static(0)));
        if ty == tensor.ty() && (is_settled || self.sizes(tensor) == sizes) {
            return tensor;
        }
        self.op("tenon.reshape")
            .operands(&[tensor])
            .operands(&dynamic_sizes(sizes))
            .value(ty)
    }

    fn concat(&self, tensors: &[Value], dim: usize) -> Value {
        if let [only] = tensors {
            return *only;
        }
        let shapes: Vec<_> = tensors.iter().map(|tensor| tensor.ty().shape()).collect();
        let sizes = |at: usize| shapes.iter().map(move |shape| shape[at]);
        let size = |at| {
            if at == dim {
                sizes(at).sum()
            } else {
                sizes(at).flatten().next()
            }
        };
        let ty = tensors[0]
            .ty()
            .element()
            .tensor(&(0..shapes[0].len()).map(size).collect::<Vec<_>>());
        self.op("tensor.concat")
            .operands(tensors)
            .attr("dim", self.i64_attr(dim as i64))
            .value(ty)
    }

    fn compute(
        &self,
        inputs: Vec<(Value, AffineMap)>,
        sizes: &[Size],
        elements: &[Type],
        body: impl FnOnce(&[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let outputs = elements
            .iter()
            .map(|&ty| (self.empty(ty, sizes), AffineMap::identity(sizes.len())))
            .collect();
        Generic {
            loops: vec![Loop::Parallel; sizes.len()],
            inputs,
            outputs,
        }
        .build(self, |inputs, _| body(inputs))
    }
}

/// The operand from which `result` has its dynamic sizes, if it has those of one.
fn sized_like(op: Op, result: Value) -> Option<Value> {
    Some(op.operand(match op.name() {
        "linalg.generic" => op.operand_count() - op.result_count() + result.position(),
        "tenon.sort" | "tenon.scan" | "tenon.scatter" => result.position(),
        "scf.while" if SerialLoop::read(op).is_some() => result.position(),
        "tensor.insert_slice" | "tensor.insert" => 1,
        "tensor.cast" | "tensor.bitcast" | "tenon.top_k" => 0,
        _ => return None,
    }))
}

/// A dynamic size of `result`, if it follows from the operands of its `op`.
fn stated_size(b: &Builder, op: Op, result: Value, dim: usize) -> Option<Size> {
    let dynamic_in = |ty: &Type| ty.shape().iter().filter(|size| size.is_none()).count();
    Some(match op.name() {
        // These end with the dynamic sizes of all their results.
        "tensor.empty" | "tensor.splat" | "tensor.generate" | "tenon.reshape"
        | "tenon.external" | "tenon.effect" | "tenon.dispatch" => {
            let from_here: usize = op.result_types()[result.position()..]
                .iter()
                .map(dynamic_in)
                .sum();
            Size::of_type(
                result.ty(),
                &op.operands()[op.operand_count() - from_here..],
            )[dim]
        }
        "tensor.extract_slice" if result.ty().rank() == op.operand(0).ty().rank() => {
            Slice::read(op).sizes[dim]
        }
        "tensor.pad" => {
            let pad = Pad::read(op);
            b.size(pad.source, dim)
                .plus(b, pad.low[dim])
                .plus(b, pad.high[dim])
        }
        "tensor.concat" if op.attr("dim")?.as_int()? == dim as i64 => op
            .operands()
            .into_iter()
            .fold(Size::Static(0), |sum, part| sum.plus(b, b.size(part, dim))),
        "tensor.concat" => b.size(op.operand(0), dim),
        _ => return None,
    })
}
