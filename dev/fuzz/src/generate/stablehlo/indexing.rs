//! Rules for ops that move elements to places known only at run time. Indices are often out of
//! range.

use super::attributes;
use crate::element::{Element, I32};
use crate::generate::{Generator, references};
use crate::program::{array_attribute, generic_op, types};
use crate::reference::{
    Array, Binary, Comparison, Fold, Latitude, Stop, Value, for_each_index, others, select,
    sorted_by,
};
use crate::tensor::Tensor;
use std::collections::HashMap;

/// A scatter may add its updates one after another, unless they far outnumber the places. Only the
/// rule for histograms makes more rows than this, and it is held to the bound of a sum.
const MAX_UPDATES_IN_ORDER: usize = 2_000;

pub fn dynamic_slice(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (shape, starts) = g.window_of(x);
    Some(g.dynamic_slice(x, &references(&starts), &shape))
}

/// The update is sometimes computed from another window of the operand, which an update in place
/// must not spoil.
pub fn update_slice(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let read = if g.rng.bool() {
        dynamic_slice(g, x)
    } else {
        None
    };
    let (shape, mut starts) = g.window_of(x);
    let mut update = g.operand(read.as_ref().map_or(&shape, |read| &read.shape), x.element);
    if let Some(read) = read {
        update = if g.one_in(3) {
            read
        } else {
            g.combine(&read, &update)
        };
        starts.rotate_left(x.rank().min(1));
    }
    Some(g.update_slice(x, &update, &references(&starts)))
}

pub fn gather(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (windows, indices) = Windows::draw(g, x)?;
    let Windows {
        indexed, collapsed, ..
    } = &windows;
    let numbers = format!(
        "dimension_numbers = #stablehlo.gather<offset_dims = {:?}, collapsed_slice_dims = {collapsed:?}, \
         start_index_map = {indexed:?}, index_vector_dim = 1>",
        windows.offsets()
    );
    let (rest, shape) = (
        attributes([numbers, array_attribute("slice_sizes", &windows.sizes)]),
        windows.shape(),
    );
    Some(g.hlo(
        "gather",
        &[x, &indices],
        &rest,
        &shape,
        move |operands, _| windows.gather(&operands[0], &operands[1]),
    ))
}

pub fn scatter(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (windows, indices) = Windows::draw(g, x)?;
    let updates = g.operand(&windows.shape(), x.element);
    let combiner = Some(g.combiner(x.element)).filter(|_| !g.one_in(3));
    Some(g.scatter(x, &indices, &updates, windows, combiner))
}

/// Sorts a key alone, or with a payload, which shows whether the sort is stable.
pub fn sort(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dim = g.dimension(x)?;
    let (element, is_descending) = (g.element(), g.rng.bool());
    let payload = g.operand(&x.shape, element);
    let operands = &[x.clone(), payload][..=g.below(2)];
    let elements: Vec<_> = operands
        .iter()
        .flat_map(|operand| [operand.element; 2])
        .collect();
    let comparison = if is_descending {
        Comparison::Greater
    } else {
        Comparison::Less
    };
    let region = g.scalar_region(&elements, |g, pair| {
        vec![g.compare(comparison, &pair[0], &pair[1])]
    });
    let (results, rest) = (
        g.all_like(operands),
        format!("({region}) {{dimension = {dim}, is_stable = true}}"),
    );
    let text = generic_op(
        "stablehlo.sort",
        &references(operands),
        &rest,
        &references(&results),
    );
    let mut results = g.define_all(
        results,
        &references(operands),
        text,
        Vec::new(),
        move |_, operands, _| {
            let sorted = |carried: &Array| {
                let arrays = [operands[0].clone(), carried.clone()];
                Array::map_lines(&arrays, dim, carried.shape[dim], carried.element, |lines| {
                    sorted_by(&lines[0], &lines[1], is_descending)
                })
            };
            Ok(operands.iter().map(sorted).collect())
        },
    );
    g.pool.push(results[0].clone());
    results.pop()
}

pub fn top_k(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (mut shape, element, wants_positions) = (x.shape.clone(), x.element, g.rng.bool());
    let last = x
        .rank()
        .checked_sub(1)
        .filter(|&last| x.shape[last] > 0 && element != Element::Bool)?;
    let k = 1 + g.below(x.shape[last].min(20));
    shape[last] = k;
    // Adding zero removes -0, which total order would tell from +0.
    let (addition, sum) = g.text_of(|g| {
        let zero = g.splat(&x.shape, element, 0.0);
        g.binary(Binary::Add, x, &zero)
    });
    let results = [g.tensor(&shape, element), g.tensor(&shape, I32)];
    let [values, positions] = &results;
    let text = format!(
        "{addition}\n{values}, {positions} = chlo.top_k({sum}, k = {k}) : {} -> ({})",
        x.ty(),
        types(&results)
    );
    Some(g.define(
        results[usize::from(wants_positions)].clone(),
        &[x],
        text,
        move |operands, _| {
            Array::map_lines(
                operands,
                last,
                k,
                if wants_positions { I32 } else { element },
                |lines| {
                    let keys: Vec<_> = lines[0]
                        .iter()
                        .map(|&key| Binary::Add.apply(element, key, element.nearest(0.0)))
                        .collect();
                    let positions: Vec<_> = (0..keys.len() as i128).map(Value::Integer).collect();
                    sorted_by(
                        &keys,
                        if wants_positions { &positions } else { &keys },
                        true,
                    )[..k]
                        .to_vec()
                },
            )
        },
    ))
}

/// Windows of an operand at rows of indices, as gather and scatter both describe them.
pub struct Windows {
    /// The operand's dimension that each column of the indices is for.
    pub indexed: Vec<usize>,
    /// A window's size along each of the operand's dimensions.
    pub sizes: Vec<usize>,
    /// The dimensions of size one that the tensor of all windows leaves out.
    pub collapsed: Vec<usize>,
    /// How many windows there are, and which dimension of that tensor counts them.
    pub rows: usize,
    pub row_dim: usize,
}

impl Windows {
    /// Also gives the indices.
    fn draw(g: &mut Generator, x: &Tensor) -> Option<(Self, Tensor)> {
        let mut indexed = g.permutation(x.rank());
        indexed.truncate(g.pick(&[1, 1, 2]));
        if indexed.is_empty() || x.count() == 0 {
            return None;
        }
        let (mut sizes, mut collapsed) = (x.shape.clone(), Vec::new());
        for &dim in &indexed {
            sizes[dim] = if g.one_in(3) {
                1 + g.below(sizes[dim])
            } else {
                1
            };
            collapsed.extend((sizes[dim] == 1 && !g.one_in(4)).then_some(dim));
        }
        collapsed.sort_unstable();
        let (rows, row_dim) = (
            g.size_beside(sizes.iter().product()),
            g.below(x.rank() - collapsed.len() + 1),
        );
        let (shape, element) = ([rows, indexed.len()], g.index_element());
        let indices = if g.rng.bool() {
            g.operand(&shape, element)
        } else {
            // Mostly inside, and sometimes just outside.
            let [low, high] =
                [-2, x.shape[indexed[0]] as i128 + 2].map(|end| element.saturate(end));
            let data = g.data_between(&shape, element, low, high);
            g.input_of(data)
        };
        Some((
            Self {
                indexed,
                sizes,
                collapsed,
                rows,
                row_dim,
            },
            indices,
        ))
    }

    /// The operand's dimensions that the tensor of all windows has.
    fn kept(&self) -> Vec<usize> {
        others(self.sizes.len(), &self.collapsed)
    }

    /// Of the tensor of all windows.
    pub fn shape(&self) -> Vec<usize> {
        let mut shape = select(&self.sizes, &self.kept());
        shape.insert(self.row_dim, self.rows);
        shape
    }

    /// That tensor's dimensions that run within a window.
    fn offsets(&self) -> Vec<usize> {
        others(self.kept().len() + 1, &[self.row_dim])
    }

    /// Where a window starts along each of the operand's dimensions.
    fn starts(&self, indices: &Array, row: usize) -> Vec<Value> {
        let column = |dim| self.indexed.iter().position(|&indexed| indexed == dim);
        let start = |dim| {
            column(dim).map_or(Value::Integer(0), |column| {
                indices.at(|dim| [row, column][dim])
            })
        };
        (0..self.sizes.len()).map(start).collect()
    }

    /// A window that would leave the operand is moved back inside.
    fn gather(&self, operand: &Array, indices: &Array) -> Array {
        let mut values = Vec::new();
        for row in 0..self.rows {
            match clamped(self.starts(indices, row), &operand.shape, &self.sizes) {
                Ok(starts) => values.extend(operand.slice(&starts, &self.sizes).values.iter()),
                Err(_) => values.extend(vec![
                    Value::any(operand.element);
                    self.sizes.iter().product()
                ]),
            }
        }
        let by_rows = Array::new(
            &[vec![self.rows], select(&self.sizes, &self.kept())].concat(),
            operand.element,
            values,
        );
        let mut order: Vec<_> = (1..by_rows.rank()).collect();
        order.insert(self.row_dim, 0);
        by_rows.transposed(&order)
    }

    /// A window that would leave the operand is dropped whole. With no combiner, the last update of
    /// a place wins.
    fn scatter(
        &self,
        operands: &[Array],
        combiner: Option<Binary>,
        latitude: Latitude,
    ) -> Result<Array, Stop> {
        let [operand, indices, updates] = operands else {
            unreachable!("a scatter has three operands")
        };
        let by_rows = updates.transposed(&[vec![self.row_dim], self.offsets()].concat());
        let (mut values, mut folds) = (operand.values.to_vec(), HashMap::new());
        let window_count: usize = self.sizes.iter().product();
        for row in 0..self.rows {
            let wanted = self.starts(indices, row);
            let starts = clamped(wanted.clone(), &operand.shape, &self.sizes)?;
            if wanted
                .iter()
                .zip(&starts)
                .any(|(wanted, &start)| wanted.integer() != Some(start as i128))
            {
                continue;
            }
            let mut next = row * window_count;
            for_each_index(&self.sizes, |index| {
                let (place, update) = (
                    operand.offset(|dim| starts[dim] + index[dim]),
                    by_rows.values[next],
                );
                next += 1;
                let Some(op) = combiner else {
                    return values[place] = update;
                };
                let start_fold = || {
                    let mut fold = Fold::new(op, operand.element, latitude);
                    fold.push(values[place]);
                    fold
                };
                folds.entry(place).or_insert_with(start_fold).push(update);
            });
        }
        for (place, fold) in folds {
            values[place] = fold.result();
        }
        Ok(Array::new(&operand.shape, operand.element, values))
    }
}

/// The nearest starts at which a window of `sizes` is inside `shape`.
fn clamped(
    starts: impl IntoIterator<Item = Value>,
    shape: &[usize],
    sizes: &[usize],
) -> Result<Vec<usize>, Stop> {
    let inside = |(dim, start): (usize, Value)| match (start.integer(), shape[dim] - sizes[dim]) {
        (_, 0) => Ok(0),
        (Some(start), room) => Ok(start.clamp(0, room as i128) as usize),
        (None, _) => Err(Stop::Undecided),
    };
    starts.into_iter().enumerate().map(inside).collect()
}

impl Generator {
    pub(super) fn dynamic_slice(
        &mut self,
        x: &Tensor,
        starts: &[&Tensor],
        shape: &[usize],
    ) -> Tensor {
        let (result, operands, shape) = (
            self.tensor(shape, x.element),
            [&[x], starts].concat(),
            shape.to_vec(),
        );
        let rest = attributes([array_attribute("slice_sizes", &shape)]);
        let text = generic_op("stablehlo.dynamic_slice", &operands, &rest, &[&result]);
        self.define_decided(result, &operands, text, move |operands, _| {
            let starts = clamped(
                operands[1..].iter().map(Array::first),
                &operands[0].shape,
                &shape,
            )?;
            Ok(operands[0].slice(&starts, &shape))
        })
    }

    pub(super) fn update_slice(
        &mut self,
        x: &Tensor,
        update: &Tensor,
        starts: &[&Tensor],
    ) -> Tensor {
        let (result, operands) = (self.like(x), [&[x, update], starts].concat());
        let text = generic_op("stablehlo.dynamic_update_slice", &operands, "", &[&result]);
        self.define_decided(result, &operands, text, |operands, _| {
            let starts = clamped(
                operands[2..].iter().map(Array::first),
                &operands[0].shape,
                &operands[1].shape,
            )?;
            Ok(operands[0].updated(&starts, &operands[1]))
        })
    }

    pub(super) fn scatter(
        &mut self,
        x: &Tensor,
        indices: &Tensor,
        updates: &Tensor,
        windows: Windows,
        combiner: Option<Binary>,
    ) -> Tensor {
        let region = match combiner {
            Some(op) => self.body(op, x.element),
            None => self.scalar_region(&[x.element; 2], |_, old_and_new| old_and_new[1..].to_vec()),
        };
        let (
            offsets,
            Windows {
                indexed, collapsed, ..
            },
        ) = (windows.offsets(), &windows);
        let rest = format!(
            "({region}) {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {offsets:?}, \
             inserted_window_dims = {collapsed:?}, scatter_dims_to_operand_dims = {indexed:?}, index_vector_dim = 1>}}"
        );
        let (result, operands) = (self.like(x), [x, indices, updates]);
        let text = generic_op("stablehlo.scatter", &operands, &rest, &[&result]);
        self.define_decided(result, &operands, text, move |operands, latitude| {
            let running_sums = latitude.scatters_in_order || windows.rows <= MAX_UPDATES_IN_ORDER;
            windows.scatter(
                operands,
                combiner,
                Latitude {
                    running_sums,
                    ..latitude
                },
            )
        })
    }

    /// The type of an index.
    fn index_element(&mut self) -> Element {
        let (bits, is_signed) = (self.pick(&[8, 16, 32, 32, 64, 64]), !self.one_in(3));
        if is_signed {
            Element::Signed(bits)
        } else {
            Element::Unsigned(bits)
        }
    }

    /// The sizes of a window in `x`, and where it starts.
    fn window_of(&mut self, x: &Tensor) -> (Vec<usize>, Vec<Tensor>) {
        let mut shape = x.shape.clone();
        let element = if self.rng.bool() {
            I32
        } else {
            self.index_element()
        };
        let mut starts = vec![self.number(element, 0.0); x.rank()];
        for dim in self.dimensions(x) {
            shape[dim] = shape[dim].min(if self.rng.bool() {
                1
            } else {
                1 + self.below(shape[dim])
            });
            starts[dim] = self.operand(&[], element);
        }
        (shape, starts)
    }
}
