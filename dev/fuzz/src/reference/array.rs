//! Arrays of values in row-major order, and the ways of walking them that all dialects share.

use super::{Stop, Value};
use crate::element::Element;
use std::rc::Rc;

#[derive(Clone)]
pub struct Array {
    pub shape: Vec<usize>,
    pub element: Element,
    pub values: Rc<Vec<Value>>,
}

/// Visits the indices of a shape in row-major order.
pub fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut index = vec![0; shape.len()];
    for _ in 0..shape.iter().product() {
        visit(&index);
        for dim in (0..shape.len()).rev() {
            index[dim] += 1;
            if index[dim] < shape[dim] {
                break;
            }
            index[dim] = 0;
        }
    }
}

/// The items at these places, such as the sizes of some dimensions.
pub fn select<T: Clone>(items: &[T], places: &[usize]) -> Vec<T> {
    places.iter().map(|&place| items[place].clone()).collect()
}

/// The dimensions below `rank` that are not among `dims`.
pub fn others(rank: usize, dims: &[usize]) -> Vec<usize> {
    (0..rank).filter(|dim| !dims.contains(dim)).collect()
}

impl Array {
    pub fn new(shape: &[usize], element: Element, values: Vec<Value>) -> Self {
        assert_eq!(values.len(), shape.iter().product());
        Self {
            shape: shape.to_vec(),
            element,
            values: Rc::new(values),
        }
    }

    pub fn filled(shape: &[usize], element: Element, value: Value) -> Self {
        Self::new(shape, element, vec![value; shape.iter().product()])
    }

    pub fn tabulate(
        shape: &[usize],
        element: Element,
        mut value_at: impl FnMut(&[usize]) -> Value,
    ) -> Self {
        let mut values = Vec::with_capacity(shape.iter().product());
        for_each_index(shape, |index| values.push(value_at(index)));
        Self::new(shape, element, values)
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Its first element, which for a scalar is the only one.
    pub fn first(&self) -> Value {
        self.values[0]
    }

    /// The number in a scalar on which control flow or an address depends.
    pub fn decision(&self) -> Result<i128, Stop> {
        self.first().integer().ok_or(Stop::Undecided)
    }

    /// Where in `values` the element is whose position along each dimension `position` gives.
    pub fn offset(&self, position: impl Fn(usize) -> usize) -> usize {
        self.shape
            .iter()
            .enumerate()
            .fold(0, |offset, (dim, size)| offset * size + position(dim))
    }

    pub fn at(&self, position: impl Fn(usize) -> usize) -> Value {
        self.values[self.offset(position)]
    }

    /// The element at an index of a result, to which dimensions of size one are broadcast.
    pub fn at_broadcast(&self, index: &[usize]) -> Value {
        self.at(|dim| if self.shape[dim] == 1 { 0 } else { index[dim] })
    }

    /// The bytes of one of the arrays that it stands for.
    pub fn bytes(&self) -> Vec<u8> {
        let bytes_of = |&value| {
            self.element
                .encode(value)
                .to_le_bytes()
                .into_iter()
                .take(self.element.bytes())
        };
        self.values.iter().flat_map(bytes_of).collect()
    }

    /// One of the arrays that it stands for.
    pub fn sample(&self) -> Self {
        self.map(self.element, |value| {
            self.element.decode(self.element.encode(value))
        })
    }

    pub fn map(&self, element: Element, function: impl Fn(Value) -> Value) -> Self {
        Self::new(
            &self.shape,
            element,
            self.values.iter().copied().map(function).collect(),
        )
    }

    /// Dimensions of size one are broadcast.
    pub fn zip(
        &self,
        other: &Self,
        element: Element,
        function: impl Fn(Value, Value) -> Value,
    ) -> Self {
        let sizes = self.shape.iter().zip(&other.shape);
        let shape: Vec<_> = sizes
            .map(|(&size, &other_size)| if size == 1 { other_size } else { size })
            .collect();
        Self::tabulate(&shape, element, |index| {
            function(self.at_broadcast(index), other.at_broadcast(index))
        })
    }

    /// Elements of `then` where this is true, and else of `otherwise`. This may be a scalar.
    pub fn choose(&self, then: &Self, otherwise: &Self) -> Self {
        Self::tabulate(&then.shape, then.element, |index| {
            self.at_broadcast(index)
                .choose(then.at_broadcast(index), otherwise.at_broadcast(index))
        })
    }

    pub fn reshaped(&self, shape: &[usize]) -> Self {
        assert_eq!(self.values.len(), shape.iter().product());
        Self {
            shape: shape.to_vec(),
            ..self.clone()
        }
    }

    /// An array of this shape, whose element at an index is the one here at `position(index, dim)`
    /// along each `dim`.
    pub fn rearranged(&self, shape: &[usize], position: impl Fn(&[usize], usize) -> usize) -> Self {
        Self::tabulate(shape, self.element, |index| {
            self.at(|dim| position(index, dim))
        })
    }

    /// Dimension `i` of the result is dimension `order[i]` of this.
    pub fn transposed(&self, order: &[usize]) -> Self {
        if order.is_sorted() {
            return self.clone();
        }
        let mut places: Vec<_> = (0..order.len()).collect();
        places.sort_by_key(|&place| order[place]);
        self.broadcast(&select(&self.shape, order), &places)
    }

    /// Dimension `i` of this is dimension `places[i]` of the result.
    pub fn broadcast(&self, shape: &[usize], places: &[usize]) -> Self {
        self.rearranged(shape, |index, dim| {
            if self.shape[dim] == 1 {
                0
            } else {
                index[places[dim]]
            }
        })
    }

    pub fn reversed(&self, dims: &[usize]) -> Self {
        let position = |index: &[usize], dim| match dims.contains(&dim) {
            true => self.shape[dim] - 1 - index[dim],
            false => index[dim],
        };
        self.rearranged(&self.shape, position)
    }

    pub fn slice(&self, starts: &[usize], shape: &[usize]) -> Self {
        self.rearranged(shape, |index, dim| starts[dim] + index[dim])
    }

    /// With `update` written over it from `starts` on.
    pub fn updated(&self, starts: &[usize], update: &Self) -> Self {
        let mut values = self.values.to_vec();
        for_each_index(&update.shape, |index| {
            values[self.offset(|dim| starts[dim] + index[dim])] = update.at(|dim| index[dim]);
        });
        Self::new(&self.shape, self.element, values)
    }

    /// Placed at `low` in an array of `filler` of this shape, with `interior` fillers between its
    /// elements.
    pub fn padded(
        &self,
        shape: &[usize],
        low: &[isize],
        interior: &[isize],
        filler: Value,
    ) -> Self {
        Self::tabulate(shape, self.element, |index| {
            let distance = |dim: usize| index[dim] as isize - low[dim];
            let position = |dim: usize| (distance(dim) / (interior[dim] + 1)) as usize;
            let is_inside = |dim: usize| distance(dim) >= 0 && position(dim) < self.shape[dim];
            let is_element = (0..self.rank())
                .all(|dim| is_inside(dim) && distance(dim) % (interior[dim] + 1) == 0);
            if is_element {
                self.at(position)
            } else {
                filler
            }
        })
    }

    pub fn concatenated(pieces: &[Self], dim: usize) -> Self {
        let mut shape = pieces[0].shape.clone();
        shape[dim] = pieces.iter().map(|piece| piece.shape[dim]).sum();
        let mut values = Vec::new();
        for outer in 0..shape[..dim].iter().product() {
            for piece in pieces {
                let run: usize = piece.shape[dim..].iter().product();
                values.extend_from_slice(&piece.values[outer * run..][..run]);
            }
        }
        Self::new(&shape, pieces[0].element, values)
    }

    /// Replaces each line along `dim` by `length` values. `function` gets that line of each of
    /// `arrays`.
    pub fn map_lines(
        arrays: &[Self],
        dim: usize,
        length: usize,
        element: Element,
        function: impl Fn(&[Vec<Value>]) -> Vec<Value>,
    ) -> Self {
        let mut shape = arrays[0].shape.clone();
        let old_length = std::mem::replace(&mut shape[dim], length);
        let stride: usize = shape[dim + 1..].iter().product();
        let mut values = vec![Value::AnyInteger; shape.iter().product()];
        for outer in 0..shape[..dim].iter().product() {
            for inner in 0..stride {
                let line = |array: &Self| -> Vec<_> {
                    (0..old_length)
                        .map(|at| array.values[(outer * old_length + at) * stride + inner])
                        .collect()
                };
                for (at, value) in function(&arrays.iter().map(line).collect::<Vec<_>>())
                    .into_iter()
                    .enumerate()
                {
                    values[(outer * length + at) * stride + inner] = value;
                }
            }
        }
        Self::new(&shape, element, values)
    }

    /// Without `dims`: `function` makes one value of the elements that differ only along them.
    pub fn reduced(
        &self,
        dims: &[usize],
        element: Element,
        function: impl Fn(&[Value]) -> Value,
    ) -> Self {
        let kept = others(self.rank(), dims);
        let grouped = self.transposed(&[&kept, dims].concat());
        let length: usize = select(&self.shape, dims).iter().product();
        let shape = select(&self.shape, &kept);
        let groups = (0..shape.iter().product())
            .map(|group: usize| &grouped.values[group * length..][..length]);
        Self::new(&shape, element, groups.map(function).collect())
    }
}
