//! Triangular matrices in whole panels, as the Cholesky factorisation and the triangular solve both
//! take them.

use super::number::{Tensor, constant};
use crate::schedule::nest;
use crate::sizes::round_up;
use crate::stages::Stages;
use crate::thread::choose;
use tenon_codegen::formula::{Formula, Nest, Store, Term};
use tenon_index::{Index, Var};
use tenon_mlir::Type;

/// Adds the stages of some stores at every value of the counters.
pub fn for_each(s: &mut Stages, counters: impl Into<Vec<Var>>, stores: Vec<Store>) {
    let counters = counters.into();
    nest(s, Nest { counters, stores });
}

/// The columns of a panel: a thread holds a row of it in registers, so wider numbers get half as
/// many.
pub fn panel_width(part: Type, parts: usize, len: &Index) -> i64 {
    let most = if parts * part.bytes() == 4 { 32 } else { 16 };
    len.as_constant()
        .map_or(most, |len| round_up(len).clamp(2, most))
}

/// A new batch of matrices like `a`, in whole panels of `width`. Their lower triangles are what
/// `element` gives where its guard holds, and the rest is as in the identity.
pub fn padded_triangle(
    s: &mut Stages,
    a: &Tensor,
    width: i64,
    element: impl FnOnce(&mut Formula, Term, [Index; 3]) -> Vec<Term>,
) -> Tensor {
    let part = a.part(&s.f);
    let len = a.sizes[1].div_ceil(width) * width;
    let padded = Tensor::scratch(s, part, a.parts, vec![a.sizes[0].clone(), len.clone(), len]);
    let (f, counters) = counters_of(s, &padded);
    let place @ [_, row, column] = &counters.each_ref().map(Var::index);
    let has_row = f.within(row.clone(), a.sizes[1].clone());
    let is_lower = f.within(column.clone(), row + 1);
    let is_inside = f.and(has_row, is_lower);
    let is_diagonal = f.equal(row, column);
    let [one, zero] = [1.0, 0.0].map(|value| constant(f, part, a.parts, value));
    let given = element(f, is_inside, place.clone());
    let identity = choose(f, is_diagonal, &one, &zero);
    let stores = padded.stores(place, &choose(f, is_inside, &given, &identity));
    for_each(s, counters, stores);
    padded
}

/// Counters for the elements of a batch of matrices.
pub fn counters_of<'s>(s: &'s mut Stages, matrices: &Tensor) -> (&'s mut Formula, [Var; 3]) {
    let counters = [0, 1, 2].map(|dim| s.f.space.counter(&matrices.sizes[dim]));
    (&mut s.f, counters)
}
