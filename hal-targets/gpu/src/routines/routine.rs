//! Reading a call as one of the routines that a GPU has, and building its kernel.

use super::number::Tensor;
use super::roots::Roots;
use super::{cholesky, fourier, triangular};
use crate::Gpu;
use crate::stages::Stages;
use tenon_codegen::formula::{Buffer, Formula};
use tenon_index::{Index, product};
use tenon_ir::Kernel;
use tenon_mlir::{Builder, Dense, Result, Type};

/// Two sizes that must be equal, each as a tensor's position and a dimension.
pub type Agreement = [(usize, usize); 2];

pub enum Routine {
    Fourier(fourier::Transform),
    Cholesky { is_lower: bool },
    Solve(triangular::Solve),
}

impl Routine {
    /// Also gives the sizes that must agree. There is none if the types do not fit.
    pub fn read(
        name: &str,
        parameters: &[i64],
        arguments: &[Type],
        results: &[Type],
    ) -> Option<(Self, Vec<Agreement>)> {
        let types = [arguments, results].concat();
        let first = *arguments.first()?;
        let (element, rank, ctx) = (first.element(), first.rank(), first.ctx());
        // Two tensors agree in their first `dims` sizes.
        let same = |x: usize, y: usize, dims: usize| (0..dims).map(move |dim| [(x, dim), (y, dim)]);
        let is_like_first = |ty: &Type| ty.element() == element && ty.rank() == rank;
        let square = || [(0, rank - 2), (0, rank - 1)];
        let (routine, agreements): (_, Vec<_>) = match (name, parameters, arguments, results) {
            ("cholesky", &[lower @ 0..=1], [_], [factor, info])
                if rank >= 2
                    && is_like_first(factor)
                    && info.element() == ctx.int(32)
                    && info.rank() == rank - 2 =>
            {
                (
                    Self::Cholesky {
                        is_lower: lower == 1,
                    },
                    same(0, 1, rank)
                        .chain(same(0, 2, rank - 2))
                        .chain([square()])
                        .collect(),
                )
            }
            (
                "triangular_solve",
                &[left @ 0..=1, lower @ 0..=1, transpose @ 0..=2, unit @ 0..=1],
                [_, _],
                [_],
            ) if rank >= 2 && types.iter().all(is_like_first) => {
                let solve = triangular::Solve {
                    is_left: left == 1,
                    is_lower: lower == 1,
                    is_transposed: transpose > 0,
                    is_conjugated: transpose == 2,
                    is_unit: unit == 1,
                };
                let shared = [(0, rank - 1), (1, rank - 1 - left as usize)];
                (
                    Self::Solve(solve),
                    same(0, 1, rank - 2)
                        .chain(same(1, 2, rank))
                        .chain([square(), shared])
                        .collect(),
                )
            }
            (_, &[dims], &[from], &[to]) => {
                let transform = fourier::Transform::read(name, dims, from, to)?;
                (Self::Fourier(transform), same(0, 1, rank - 1).collect())
            }
            _ => return None,
        };
        let agrees = |pair: &Agreement| match pair.map(|(tensor, dim)| types[tensor].shape()[dim]) {
            [Some(x), Some(y)] => x == y,
            _ => true,
        };
        ([ctx.f32(), ctx.f64()].contains(&element.real()) && agreements.iter().all(agrees))
            .then_some((routine, agreements))
    }

    /// Builds the kernel. Its scalars are the tensors' dynamic sizes. It gives the table that the
    /// kernel needs.
    pub fn build(
        &self,
        b: &Builder,
        gpu: Gpu,
        name: &str,
        types: &[Type],
        agreements: &[Agreement],
    ) -> Result<Option<Dense>> {
        let mut f = Formula::new(b.ctx());
        let mut scalars = Vec::new();
        let mut size = |size: Option<i64>| {
            size.map(Index::from).unwrap_or_else(|| {
                scalars.push(f.space.size());
                scalars[scalars.len() - 1].index()
            })
        };
        let mut sizes: Vec<Vec<_>> = types
            .iter()
            .map(|ty| ty.shape().into_iter().map(&mut size).collect())
            .collect();
        // Sizes that must agree become one, which is the static one if there is any.
        for pair in agreements {
            let [x, y] = pair.map(|(tensor, dim)| sizes[tensor][dim].clone());
            let (kept, dropped) = if y.as_constant().is_some() {
                (y, x)
            } else {
                (x, y)
            };
            sizes
                .iter_mut()
                .flatten()
                .filter(|size| **size == dropped)
                .for_each(|size| *size = kept.clone());
        }
        let tensor = |(buffer, (ty, sizes)): (usize, (&Type, Vec<Index>))| {
            let tensor = Tensor {
                buffer,
                parts: 1 + usize::from(ty.element().is_complex()),
                sizes,
            };
            let len = product(&tensor.sizes) * tensor.parts as i64;
            f.buffers.push(Buffer {
                element: ty.element().real(),
                len,
                offset: None,
            });
            tensor
        };
        let tensors: Vec<_> = types.iter().zip(sizes).enumerate().map(tensor).collect();
        let mut roots =
            matches!(self, Self::Fourier(_)).then(|| Roots::new(&mut f, types[0].element().real()));

        let region = b.region(&[], |_| _ = b.func(name, &[], |_| Vec::new()));
        let kernel = Kernel(
            b.op("builtin.module")
                .attr("sym_name", b.string_attr(name))
                .region(region)
                .build(),
        );
        let anchor = kernel.function().expect("it was just made");
        let mut s = Stages::new(kernel, anchor, gpu, f, scalars);
        match (self, &mut roots) {
            (Self::Fourier(transform), Some(roots)) => {
                transform.build(&mut s, roots, &tensors[0], &tensors[1])
            }
            (Self::Solve(solve), _) => solve.build(&mut s, &tensors[0], &tensors[1], &tensors[2]),
            (Self::Cholesky { is_lower }, _) => {
                cholesky::build(&mut s, *is_lower, &tensors[0], &tensors[1], &tensors[2])
            }
            (Self::Fourier(_), None) => unreachable!("a transform has roots"),
        }
        s.record()?;
        anchor.erase();
        Ok(roots.map(Roots::table))
    }
}
