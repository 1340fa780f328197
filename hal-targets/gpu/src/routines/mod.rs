//! The pass that replaces calls of the runtime's FFTs, Cholesky factorisation and triangular solve
//! with kernels, so that their tensors stay on the device. `docs/extending/external-routines.md`
//! says what they compute.
//!
//! A call that cannot be built here stays as it is. The runtime serves it, or says what is wrong
//! with it.

mod cholesky;
mod fft;
mod fourier;
mod number;
mod panels;
mod triangular;

use crate::Gpu;
use crate::stages::Stages;
use number::Tensor;
use std::collections::hash_map::Entry;
use tenon_codegen::formula::{Buffer, Formula};
use tenon_index::{Index, product};
use tenon_ir::{Assert, External, Kernel, Size, Target};
use tenon_mlir::{Attr, Builder, Dense, Map, Op, Pass, Result, Set, Type, Value};

pub const PASS: Pass = Pass::new(
    "tenon-gpu-lower-routines",
    "Make kernels of FFTs, Cholesky factorisations and triangular solves",
    |module, _| {
        Gpu::around(module)
            .filter(|_| Target::around(module).vector_bytes > 0)
            .map_or(Ok(()), |gpu| run(module, gpu))
    },
);

/// Two sizes that must be equal, each as a tensor's position and a dimension.
type Agreement = [(usize, usize); 2];

/// The kernel of a call.
#[derive(Clone)]
struct Built {
    name: String,
    /// Its last binding, if it has roots of unity.
    table: Option<Dense>,
    agreements: Vec<Agreement>,
}

enum Routine {
    Fourier(fourier::Transform),
    Cholesky { is_lower: bool },
    Solve(triangular::Solve),
}

fn run(module: Op, gpu: Gpu) -> Result<()> {
    let mut names: Set<String> = module
        .body(0)
        .ops()
        .into_iter()
        .filter_map(Op::symbol)
        .map(String::from)
        .collect();
    let mut kernels = Map::default();
    let functions = module
        .body(0)
        .ops()
        .into_iter()
        .filter(|op| op.is("func.func"));
    for call in functions.flat_map(|function| function.find_all("tenon.invoke")) {
        let Some((arguments, results)) = call
            .attr("types")
            .and_then(|types| types.as_type()?.as_function())
        else {
            continue;
        };
        let (types, key) = (
            [&arguments[..], &results].concat(),
            ["name", "parameters", "types"].map(|name| call.attr(name)),
        );
        if let Entry::Vacant(entry) = kernels.entry(key) {
            let External {
                name, parameters, ..
            } = External::read(call);
            let built = Routine::read(name, &parameters, &arguments, &results).map(
                |(routine, agreements)| {
                    let mut numbered = (0..).map(|number| format!("{name}_{number}"));
                    let name = numbered
                        .find(|name| names.insert(name.clone()))
                        .unwrap_or_default();
                    let table = routine.build(
                        &Builder::at_end(module.body(0), call.loc()),
                        gpu,
                        &name,
                        &types,
                        &agreements,
                    )?;
                    Ok(Built {
                        name,
                        table,
                        agreements,
                    })
                },
            );
            entry.insert(built.transpose()?);
        }
        if let Some(built) = &kernels[&key] {
            built.launch(call, &types, arguments.len());
            call.erase();
        }
    }
    Ok(())
}

impl Routine {
    /// Also gives the sizes that must agree. There is none if the types do not fit.
    fn read(
        name: &str,
        parameters: &[i64],
        arguments: &[Type],
        results: &[Type],
    ) -> Option<(Self, Vec<Agreement>)> {
        let (types, first) = ([arguments, results].concat(), *arguments.first()?);
        let (element, rank, ctx) = (first.element(), first.rank(), first.ctx());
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
                    transpose,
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
    fn build(
        &self,
        b: &Builder,
        gpu: Gpu,
        name: &str,
        types: &[Type],
        agreements: &[Agreement],
    ) -> Result<Option<Dense>> {
        let (mut f, mut scalars) = (Formula::new(b.ctx()), Vec::new());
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
                .filter(|own| **own == dropped)
                .for_each(|own| *own = kept.clone());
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
        let mut roots = matches!(self, Self::Fourier(_))
            .then(|| fft::Roots::new(&mut f, types[0].element().real()));

        let region = b.region(&[], |_| _ = b.func(name, &[], |_| Vec::new()));
        let kernel = Kernel(
            b.op("builtin.module")
                .attr("sym_name", b.string_attr(name))
                .region(region)
                .build(),
        );
        let anchor = kernel.function().expect("it was just made");
        let mut s = Stages::new(anchor, gpu, f, scalars);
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
        s.record(kernel)?;
        anchor.erase();
        Ok(roots.map(fft::Roots::table))
    }
}

impl Built {
    fn launch(&self, call: Op, types: &[Type], arguments: usize) {
        let (b, mut buffers) = (Builder::before(call), call.operands());
        let scalars = buffers.split_off(types.len());
        let mut rest = &scalars[..];
        let dynamic = |ty: &Type| ty.shape().iter().filter(|size| size.is_none()).count();
        let sizes: Vec<_> = types
            .iter()
            .map(|ty| Size::of_type(*ty, rest.split_off(..dynamic(ty)).unwrap_or_default()))
            .collect();
        let message = format!(
            "the tensors of {} do not fit: the sizes {{0}} and {{1}} must be equal",
            External::read(call).name
        );
        for [x, y] in self
            .agreements
            .iter()
            .map(|pair| pair.map(|(tensor, dim)| sizes[tensor][dim]))
        {
            if x != y {
                let [x, y] = [x, y].map(|size| size.scalar(&b));
                Assert {
                    condition: x.eq(y).value,
                    message: &message,
                    arguments: vec![x.value, y.value],
                }
                .build(&b);
            }
        }

        let bytes = |(ty, sizes): (&Type, &Vec<Size>)| {
            Size::product(&b, sizes).times(&b, ty.element().bytes() as i64)
        };
        let mut bytes: Vec<_> = types.iter().zip(&sizes).map(bytes).collect();
        if let Some(table) = self.table {
            buffers.push(
                b.op("tenon.constant")
                    .attr("value", table.attr())
                    .value(b.int(8).buffer()),
            );
            bytes.push(((table.len() * table.ty().element().bytes()) as i64).into());
        }
        let bytes: Vec<Value> = bytes
            .into_iter()
            .map(|bytes| bytes.scalar(&b).value)
            .collect();
        let writes: Vec<_> = (0..buffers.len())
            .map(|at| (arguments..types.len()).contains(&at))
            .collect();
        let kernel: Attr = b.symbol_attr(&self.name);
        let op = b
            .op("tenon.launch")
            .operands(&buffers)
            .operands(&bytes)
            .operands(&scalars);
        op.attr("kernel", kernel)
            .attr("writes", b.bools_attr(&writes))
            .build();
    }
}
