//! Rules for ops that move elements to places known only at run time. Indices are often out of range.

use super::{Generator, I32, array, others, sizes};
use crate::program::types;
use crate::tensor::{Element, Range, Tensor};

pub fn dynamic_slice(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (shape, starts) = g.window_of(x);
    let operands: Vec<_> = [x].into_iter().chain(&starts).collect();
    Some(g.op("dynamic_slice", &operands, &format!("{{{}}}", array("slice_sizes", &shape)), &shape, x.range))
}

/// The update is sometimes computed from another window of the operand, which an update in place must not spoil.
pub fn update_slice(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let read = if g.rng.bool() { dynamic_slice(g, x) } else { None };
    let (shape, mut starts) = g.window_of(x);
    let mut update = g.operand(read.as_ref().map_or(&shape, |read| &read.shape), x.element);
    if let Some(read) = read {
        update = if g.one_in(3) { read } else { g.combine(&read, &update) };
        starts.rotate_left(x.rank().min(1));
    }
    let operands: Vec<_> = [x, &update].into_iter().chain(&starts).collect();
    Some(g.op("dynamic_update_slice", &operands, "", &x.shape, x.range.or(update.range)))
}

pub fn gather(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let windows = Windows::of(g, x)?;
    let Windows { indices, indexed, collapsed, offsets, .. } = &windows;
    let numbers = format!(
        "dimension_numbers = #stablehlo.gather<offset_dims = {offsets:?}, collapsed_slice_dims = {collapsed:?}, \
         start_index_map = {indexed:?}, index_vector_dim = 1>"
    );
    let attributes = format!("{{{numbers}, {}}}", array("slice_sizes", &windows.sizes));
    Some(g.op("gather", &[x, indices], &attributes, &windows.shape, x.range))
}

pub fn scatter(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let Windows { indices, indexed, collapsed, offsets, shape, .. } = Windows::of(g, x)?;
    let updates = g.operand(&shape, x.element);
    let (name, count) = (g.combiner(x.element), indices.shape[0]);
    let range = x.range.or(updates.range);
    let range = if name == "add" { range.summed(x.element, count + 1) } else { range };
    let region =
        if g.one_in(3) { g.region(&[x.element; 2], |_, args| args[1..].to_vec()) } else { g.body(name, x.element) };
    let rest = format!(
        "({region}) {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {offsets:?}, \
         inserted_window_dims = {collapsed:?}, scatter_dims_to_operand_dims = {indexed:?}, index_vector_dim = 1>}}"
    );
    Some(g.op("scatter", &[x, &indices, &updates], &rest, &x.shape, range))
}

/// Sorts a key alone, or with a payload, which shows whether the sort is stable.
pub fn sort(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dim = g.dimension(x).filter(|_| x.range.is_exact())?;
    let (element, direction) = (g.element(), g.pick(&["LT", "GT"]));
    let payload = g.operand(&x.shape, element);
    let operands = &[x, &payload][..=g.below(2)];
    let elements: Vec<_> = operands.iter().flat_map(|operand| [operand.element; 2]).collect();
    let region = g.region(&elements, |g, args| vec![g.compare(direction, &args[0], &args[1])]);
    let mut results: Vec<_> = operands.iter().map(|like| g.tensor(&x.shape, like.element, like.range)).collect();
    let rest = format!("({region}) {{dimension = {dim}, is_stable = true}}");
    g.generic("sort", operands, &rest, &results.iter().collect::<Vec<_>>());
    g.pool.push(results[0].clone());
    results.pop()
}

pub fn top_k(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let mut shape = x.shape.clone();
    let k = shape.last_mut().filter(|size| **size > 0 && x.range.is_exact() && x.element != Element::Bool)?;
    *k = 1 + g.below((*k).min(20));
    let k = *k;
    Some(g.together(|g| {
        // A reordered sum may change the sign of a zero, which total order would show.
        let zero = g.splat(&x.shape, x.element, 0);
        let x = g.map("add", &[x, &zero], x.range);
        let results = [g.tensor(&shape, x.element, x.range), g.tensor(&shape, I32, Range::default())];
        g.define(&results.each_ref(), format!("chlo.top_k({x}, k = {k}) : {} -> ({})", x.ty(), types(&results)));
        g.pick(&results)
    }))
}

/// Windows of an operand at rows of indices, as gather and scatter both describe them.
struct Windows {
    indices: Tensor,
    indexed: Vec<usize>,
    sizes: Vec<usize>,
    collapsed: Vec<usize>,
    /// The shape of all the windows together, and which of its dimensions are within a window.
    shape: Vec<usize>,
    offsets: Vec<usize>,
}

impl Windows {
    fn of(g: &mut Generator, x: &Tensor) -> Option<Self> {
        let mut indexed = g.permutation(x.rank());
        indexed.truncate(g.pick(&[1, 1, 2]));
        if indexed.is_empty() || x.count() == 0 {
            return None;
        }
        let (mut window, mut collapsed) = (x.shape.clone(), Vec::new());
        for &dim in &indexed {
            window[dim] = if g.one_in(4) { 1 + g.below(window[dim]) } else { 1 };
            collapsed.extend((window[dim] == 1 && !g.one_in(4)).then_some(dim));
        }
        collapsed.sort_unstable();
        let mut shape = sizes(&window, &others(x.rank(), &collapsed));
        let (rows, at) = (g.size_beside(shape.iter().product()), g.below(shape.len() + 1));
        shape.insert(at, rows);
        let element = g.index_element();
        let indices = g.operand(&[rows, indexed.len()], element);
        Some(Self { indices, indexed, sizes: window, collapsed, offsets: others(shape.len(), &[at]), shape })
    }
}

impl Generator {
    /// The sizes of a window in `x`, and where it starts.
    fn window_of(&mut self, x: &Tensor) -> (Vec<usize>, Vec<Tensor>) {
        let mut shape = x.shape.clone();
        let element = if self.rng.bool() { I32 } else { self.index_element() };
        let mut starts = vec![self.splat(&[], element, 0); x.rank()];
        for dim in self.dimensions(x) {
            shape[dim] = shape[dim].min(if self.rng.bool() { 1 } else { 1 + self.below(shape[dim]) });
            starts[dim] = self.operand(&[], element);
        }
        (shape, starts)
    }
}
