//! Rules for the `tensor` ops that read and write parts of a tensor. Their offsets are computed,
//! and always inside.

use crate::element::I32;
use crate::generate::{Generator, references};
use crate::program::list;
use crate::reference::{Array, Stop};
use crate::tensor::Tensor;

pub fn extract(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let result = (!x.is_scalar).then(|| g.scalar(x.element))?;
    let offsets = Offsets::draw(g, x, vec![1; x.rank()], &result);
    let text = format!(
        "{}{result} = tensor.extract {x}[{}] : {}",
        offsets.lines,
        offsets.names,
        x.ty()
    );
    Some(g.define_decided(
        result,
        &[vec![x], references(&offsets.seeds)].concat(),
        text,
        move |operands, _| {
            let index = starts(&operands[1..], &operands[0].shape, &offsets.sizes)?;
            Ok(Array::filled(
                &[],
                operands[0].element,
                operands[0].at(|dim| index[dim]),
            ))
        },
    ))
}

/// Writes `x` into a tensor if it is a scalar, or else a scalar into `x`.
pub fn insert(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (scalar, tensor) = match x.is_scalar {
        true => (
            x.clone(),
            g.earlier_where(|value| !value.is_scalar && value.element == x.element)?,
        ),
        false => (g.scalar_operand(x.element), x.clone()),
    };
    let result = g.like(&tensor);
    let offsets = Offsets::draw(g, &tensor, vec![1; tensor.rank()], &result);
    let text = format!(
        "{}{result} = tensor.insert {scalar} into {tensor}[{}] : {}",
        offsets.lines,
        offsets.names,
        tensor.ty()
    );
    Some(g.write_window(result, [&tensor, &scalar], offsets, text))
}

/// Reads a window of a tensor like `x`, and writes it elsewhere into `x`.
pub fn copy_window(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let source = (x.rank() > 0).then(|| g.tensor_operand(&x.shape, x.element))?;
    let sizes: Vec<_> = x
        .shape
        .iter()
        .map(|&size| {
            if g.rng.bool() {
                size
            } else {
                1 + g.below(size)
            }
        })
        .collect();
    let (window, extents) = (
        g.tensor(&sizes, x.element),
        format!("{sizes:?} {:?}", vec![1; x.rank()]),
    );
    let (window_type, whole_type) = (window.ty(), x.ty());
    let from = Offsets::draw(g, x, sizes.clone(), &window);
    let text = format!(
        "{}{window} = tensor.extract_slice {source}[{}] {extents} : {whole_type} to {window_type}",
        from.lines, from.names
    );
    let window = g.define_decided(
        window,
        &[vec![&source], references(&from.seeds)].concat(),
        text,
        move |operands, _| {
            Ok(operands[0].slice(
                &starts(&operands[1..], &operands[0].shape, &from.sizes)?,
                &from.sizes,
            ))
        },
    );
    g.pool.push(window.clone());
    let result = g.like(x);
    let to = Offsets::draw(g, x, sizes, &result);
    let text = format!(
        "{}{result} = tensor.insert_slice {window} into {x}[{}] {extents} : {window_type} into {whole_type}",
        to.lines, to.names
    );
    Some(g.write_window(result, [x, &window], to, text))
}

/// Where a window starts: along each dimension, an unsigned `i32` modulo the number of places at
/// which it fits.
struct Offsets {
    seeds: Vec<Tensor>,
    sizes: Vec<usize>,
    /// The lines that compute the offsets, and the list of their names.
    lines: String,
    names: String,
}

impl Offsets {
    /// The names are made from that of `user`.
    fn draw(g: &mut Generator, whole: &Tensor, sizes: Vec<usize>, user: &Tensor) -> Self {
        let seeds: Vec<_> = sizes.iter().map(|_| g.scalar_operand(I32)).collect();
        let mut lines = String::new();
        for (dim, seed) in seeds.iter().enumerate() {
            lines += &format!(
                "{user}_places{dim} = arith.constant {} : i32\n",
                whole.shape[dim] - sizes[dim] + 1
            );
            lines += &format!("{user}_place{dim} = arith.remui {seed}, {user}_places{dim} : i32\n");
            lines +=
                &format!("{user}_at{dim} = arith.index_cast {user}_place{dim} : i32 to index\n");
        }
        let names = list((0..seeds.len()).map(|dim| format!("{user}_at{dim}")));
        Self {
            seeds,
            sizes,
            lines,
            names,
        }
    }
}

fn starts(seeds: &[Array], shape: &[usize], sizes: &[usize]) -> Result<Vec<usize>, Stop> {
    let start = |(dim, seed): (usize, &Array)| {
        Ok(seed.decision()? as u32 as usize % (shape[dim] - sizes[dim] + 1))
    };
    seeds.iter().enumerate().map(start).collect()
}

impl Generator {
    fn write_window(
        &mut self,
        result: Tensor,
        whole_and_window: [&Tensor; 2],
        offsets: Offsets,
        text: String,
    ) -> Tensor {
        let operands = [whole_and_window.to_vec(), references(&offsets.seeds)].concat();
        self.define_decided(result, &operands, text, move |operands, _| {
            let starts = starts(&operands[2..], &operands[0].shape, &offsets.sizes)?;
            Ok(operands[0].updated(&starts, &operands[1].reshaped(&offsets.sizes)))
        })
    }
}
