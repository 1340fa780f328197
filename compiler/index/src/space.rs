//! The variables of one analysis, and the indices that ops on tensors give their operands.

use crate::polynomial::Range;
use crate::{Index, Var};
use tenon_ir::{Generic, Loop, MOST_ELEMENTS, Pad, Size, Slice, Tensors};
use tenon_mlir::{AffineMap, Builder, Map, Op, Value};

/// A sum of more distinct scalars is a variable of its own, or the offsets in a wide concatenation
/// would take quadratic time. No kernel computes such a sum: it is passed the result.
const MAX_SUMMANDS: usize = 64;

/// Hands out variables, and knows the sizes of tensors in terms of them.
///
/// Asking for a dynamic size may leave unused scalar ops in the IR.
#[derive(Default)]
pub struct Space {
    count: u32,
    scalars: Map<Value, Index>,
    dims: Map<(Value, i64), Index>,
    symbols: Vec<(Var, Value)>,
    typical: Map<Value, i64>,
    sizes: Map<Value, Vec<Index>>,
}

/// One element that an op reads.
#[derive(Clone, Debug)]
pub struct Read {
    pub tensor: Value,
    pub index: Vec<Index>,
    /// The dimensions on which the index may be out of range. The element is then not read.
    pub checked: Vec<usize>,
}

impl Space {
    /// A variable from zero up to, and without, `extent`.
    pub fn counter(&mut self, extent: impl Into<Index>) -> Var {
        self.var(Range::Below(extent.into().into()))
    }

    /// A variable that is not negative.
    pub fn size(&mut self) -> Var {
        self.var(Range::NotNegative)
    }

    /// A variable of which nothing is known.
    pub fn unknown(&mut self) -> Var {
        self.var(Range::Any)
    }

    /// Another variable with the range of `var`.
    pub fn like(&mut self, var: &Var) -> Var {
        self.var(var.range.clone())
    }

    fn var(&mut self, range: Range) -> Var {
        self.count += 1;
        Var {
            id: self.count - 1,
            range,
        }
    }

    /// Any point of a box, and its counters. A dimension of size 1 needs none.
    pub fn point(&mut self, sizes: &[Index]) -> (Vec<Index>, Vec<Var>) {
        let counters: Vec<_> = sizes
            .iter()
            .map(|size| (!size.is(1)).then(|| self.counter(size)))
            .collect();
        let point = counters
            .iter()
            .map(|counter| counter.as_ref().map(Var::index).unwrap_or_default())
            .collect();
        (point, counters.into_iter().flatten().collect())
    }

    /// The variables that stand for sizes and offsets, each with its scalar in the IR, in order of
    /// creation.
    pub fn symbols(&self) -> &[(Var, Value)] {
        &self.symbols
    }

    /// The size of each dimension of a tensor.
    pub fn sizes(&mut self, tensor: Value) -> Vec<Index> {
        if let Some(shape) = tensor.ty().static_shape() {
            return shape.into_iter().map(Index::from).collect();
        }
        if !self.sizes.contains_key(&tensor) {
            let b = tensor.producer().map_or_else(
                || Builder::at_start(tensor.block(), tensor.loc()),
                Builder::after,
            );
            let sizes = b
                .sizes(tensor)
                .into_iter()
                .map(|size| self.amount(size, true))
                .collect();
            self.sizes.insert(tensor, sizes);
        }
        self.sizes[&tensor].clone()
    }

    /// Says what the sizes of a tensor are, where its op does not.
    pub fn set_sizes(&mut self, tensor: Value, sizes: Vec<Index>) {
        self.sizes.insert(tensor, sizes);
    }

    /// Says what a scalar that is a size is as a rule. Nothing may have asked for it yet.
    pub fn set_typical(&mut self, scalar: Value, size: i64) {
        self.typical.insert(scalar, size);
    }

    /// An offset or a stride, from outside any body.
    pub fn offset(&mut self, offset: Size) -> Index {
        self.amount(offset, false)
    }

    fn amount(&mut self, amount: Size, is_size: bool) -> Index {
        let value = match amount {
            Size::Static(constant) => return constant.into(),
            Size::Dynamic(value) => value,
        };
        if let Some(known) = self.scalars.get(&value) {
            return known.clone();
        }
        let index = match value.producer().map(|op| (op.name(), op.operands())) {
            Some(("arith.constant", _)) => value.constant_int().unwrap_or_default().into(),
            Some(("arith.addi", operands)) => {
                self.offset(operands[0].into()) + self.offset(operands[1].into())
            }
            Some(("arith.subi", operands)) => {
                self.offset(operands[0].into()) - self.offset(operands[1].into())
            }
            Some(("arith.muli", operands)) => {
                self.offset(operands[0].into()) * self.offset(operands[1].into())
            }
            Some(("tensor.dim", operands)) if operands[1].constant_int().is_some() => {
                let key = (operands[0], operands[1].constant_int().unwrap_or_default());
                let index = self
                    .dims
                    .get(&key)
                    .cloned()
                    .unwrap_or_else(|| self.symbol(value, true));
                self.dims.entry(key).or_insert(index).clone()
            }
            _ => self.symbol(value, is_size),
        };
        let summands = index.terms().iter().filter(|(atoms, _)| atoms.len() == 1);
        let index = if summands.count() > MAX_SUMMANDS {
            self.symbol(value, is_size)
        } else {
            index
        };
        self.scalars.entry(value).or_insert(index).clone()
    }

    fn symbol(&mut self, value: Value, is_size: bool) -> Index {
        let var = self.var(match self.typical.get(&value) {
            _ if !is_size => Range::Any,
            Some(&size) => Range::Typically(size),
            None => Range::NotNegative,
        });
        self.symbols.push((var.clone(), value));
        var.index()
    }

    /// The values of a generic's parallel loops at an element of one of its results. Reduction
    /// loops are 0.
    pub fn loops_at(generic: &Generic, result: usize, index: &[Index]) -> Vec<Index> {
        let mut loops = vec![Index::default(); generic.loops.len()];
        for (dim, at) in generic.outputs[result].1.results.iter().zip(index) {
            if let Some(dim) = dim.as_dim() {
                loops[dim] = at.clone();
            }
        }
        loops
    }

    /// Puts a new counter in `loops` for each of a generic's loops of one kind, and gives the
    /// counters.
    pub fn open_loops(&mut self, generic: &Generic, kind: Loop, loops: &mut [Index]) -> Vec<Var> {
        let chosen = generic.loops_of(kind);
        let sizes: Vec<_> = chosen
            .iter()
            .map(|&at| generic.bound(at))
            .map(|(t, dim)| self.sizes(t)[dim].clone())
            .collect();
        let (point, counters) = self.point(&sizes);
        chosen
            .into_iter()
            .zip(point)
            .for_each(|(at, index)| loops[at] = index);
        counters
    }

    /// The index that a map gives for these values of its loops.
    pub fn apply(map: &AffineMap, loops: &[Index]) -> Vec<Index> {
        map.results
            .iter()
            .map(|result| Index::from_affine(result, loops, &[]))
            .collect()
    }

    /// The place in the whole tensor of the element at `index` in the slice that `op` extracts or
    /// inserts.
    pub fn in_whole(&mut self, op: Op, index: &[Index]) -> Vec<Index> {
        let whole = if op.is("tensor.insert_slice") {
            op.result(0)
        } else {
            op.operand(0)
        };
        let (slice, shape) = (Slice::read(op), whole.ty().shape());
        let place = |(dim, at): (usize, &Index)| {
            let others = shape.iter().enumerate().filter(|&(other, _)| other != dim);
            let longest = others.fold(MOST_ELEMENTS, |room, (_, size)| {
                room / size.unwrap_or(1).max(1)
            });
            let stride = self.offset(slice.strides[dim]);
            let at = match stride.as_constant() {
                Some(stride) => {
                    without_long_steps(at, longest.unsigned_abs() / stride.unsigned_abs().max(1))
                }
                None => at.clone(),
            };
            at * stride + self.offset(slice.offsets[dim])
        };
        index.iter().enumerate().map(place).collect()
    }

    /// What a reshape, slice, pad or concatenation may read for the element at `index` of its
    /// result.
    pub fn reads(&mut self, op: Op, index: &[Index]) -> Option<Vec<Read>> {
        let plain = |index| {
            Some(vec![Read {
                tensor: op.operand(0),
                index,
                checked: Vec::new(),
            }])
        };
        match op.name() {
            "tenon.reshape" => plain(reshaped(
                index,
                &self.sizes(op.result(0)),
                &self.sizes(op.operand(0)),
            )),
            "tensor.extract_slice" => plain(self.in_whole(op, index)),
            "tensor.pad" => {
                let Pad {
                    source, low, high, ..
                } = Pad::read(op);
                let checked = (0..index.len())
                    .filter(|&dim| [low[dim], high[dim]] != [Size::Static(0); 2])
                    .collect();
                let index = index
                    .iter()
                    .zip(low)
                    .map(|(at, low)| at - self.offset(low))
                    .collect();
                Some(vec![Read {
                    tensor: source,
                    index,
                    checked,
                }])
            }
            "tensor.concat" => {
                let dim = op.attr("dim")?.as_int()? as usize;
                let mut index = index.to_vec();
                let read = |tensor| {
                    let read = Read {
                        tensor,
                        index: index.clone(),
                        checked: vec![dim],
                    };
                    index[dim] = &index[dim] - &self.sizes(tensor)[dim];
                    read
                };
                Some(op.operands().into_iter().map(read).collect())
            }
            _ => None,
        }
    }
}

/// An index with no coefficient above `most`, which equals `index` wherever that is in `0..=most`.
///
/// The strides of nested slices are multiplied, and a product that no tensor has room for might
/// wrap. But an index that is below a coefficient is its own remainder by that.
fn without_long_steps(index: &Index, most: u64) -> Index {
    let mut index = index.clone();
    loop {
        let coefficients = index
            .terms()
            .iter()
            .map(|(_, coefficient)| coefficient.unsigned_abs());
        match coefficients
            .max()
            .and_then(|longest| i64::try_from(longest).ok())
        {
            Some(longest) if longest.unsigned_abs() > most => index = index.div_mod(longest).1,
            _ => return index,
        }
    }
}

/// The number of elements of a box.
pub fn product(sizes: &[Index]) -> Index {
    sizes.iter().fold(1.into(), |product, size| product * size)
}

/// The number of points of some counters.
pub fn extent_of(counters: &[Var]) -> Index {
    counters
        .iter()
        .fold(1.into(), |product, counter| product * counter.extent())
}

/// Whether every counter has a constant extent.
pub fn is_static(counters: &[Var]) -> bool {
    counters
        .iter()
        .all(|counter| counter.extent().as_constant().is_some())
}

/// The row-major position of an element.
pub fn flatten(index: &[Index], sizes: &[Index]) -> Index {
    index
        .iter()
        .zip(sizes)
        .fold(Index::default(), |flat, (at, size)| flat * size + at)
        .rejoined()
}

/// The values of `counters` at a row-major position.
pub fn point_at(counters: &[Var], flat: &Index) -> Vec<(Var, Index)> {
    let extents: Vec<_> = counters.iter().map(Var::extent).collect();
    let values = unflatten(flat, &extents);
    counters.iter().cloned().zip(values).collect()
}

/// The element at a row-major position.
pub fn unflatten(flat: &Index, sizes: &[Index]) -> Vec<Index> {
    let mut index = vec![Index::default(); sizes.len()];
    let mut rest = flat.clone();
    // The outermost dimension that has several elements takes what is left.
    let Some(outermost) = sizes.iter().position(|size| !size.is(1)) else {
        return index;
    };
    for dim in (outermost + 1..sizes.len()).rev() {
        (rest, index[dim]) = rest.div_mod(&sizes[dim]);
    }
    index[outermost] = rest;
    index
}

/// The index in a tensor of sizes `to` that has the row-major position of `index` in one of sizes
/// `from`.
fn reshaped(index: &[Index], from: &[Index], to: &[Index]) -> Vec<Index> {
    // Dimensions are converted in the smallest groups of equal size, which keeps the others free of
    // divisions.
    let mut result = Vec::new();
    let (mut source, mut target) = (0, 0);
    while target < to.len() {
        let ends = (source + 1..=from.len())
            .flat_map(|end| (target + 1..=to.len()).map(move |target_end| (end, target_end)));
        let mut equal = ends.filter(|&(end, target_end)| {
            product(&from[source..end]) == product(&to[target..target_end])
        });
        let (end, target_end) = equal
            .find(|&(end, target_end)| target_end < to.len() || end == from.len())
            .unwrap_or((from.len(), to.len()));
        result.extend(unflatten(
            &flatten(&index[source..end], &from[source..end]),
            &to[target..target_end],
        ));
        (source, target) = (end, target_end);
    }
    result
}
