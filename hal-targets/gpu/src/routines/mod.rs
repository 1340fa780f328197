//! The pass that replaces calls of the runtime's FFTs, Cholesky factorisation and triangular solve
//! with kernels, so that their tensors stay on the device. `docs/extending/external-routines.md`
//! says what they compute.
//!
//! A call that cannot be built here stays as it is. The runtime serves it, or says what is wrong
//! with it.

mod butterfly;
mod cholesky;
mod fft;
mod fourier;
mod number;
mod panels;
mod roots;
mod routine;
mod stockham;
mod triangular;

use crate::Gpu;
use routine::{Agreement, Routine};
use std::collections::hash_map::Entry;
use tenon_ir::{Assert, External, Size, Target};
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

/// The kernel of a call.
#[derive(Clone)]
struct Built {
    name: String,
    /// Its last binding, if it has roots of unity.
    table: Option<Dense>,
    agreements: Vec<Agreement>,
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
        let types = [&arguments[..], &results].concat();
        // Calls that are alike share a kernel.
        let key = ["name", "parameters", "types"].map(|name| call.attr(name));
        if let Entry::Vacant(entry) = kernels.entry(key) {
            let external = External::read(call);
            let routine = Routine::read(external.name, &external.parameters, &arguments, &results);
            let Some((routine, agreements)) = routine else {
                tracing::debug!(routine = external.name, "stays on the host");
                entry.insert(None);
                continue;
            };
            let name = (0..)
                .map(|number| format!("{}_{number}", external.name))
                .find(|name| names.insert(name.clone()))
                .unwrap_or_default();
            let b = Builder::at_end(module.body(0), call.loc());
            let table = routine.build(&b, gpu, &name, &types, &agreements)?;
            entry.insert(Some(Built {
                name,
                table,
                agreements,
            }));
        }
        if let Some(built) = &kernels[&key] {
            built.launch(call, &types, arguments.len());
            call.erase();
        }
    }
    Ok(())
}

impl Built {
    /// Launches it before `call`, once the sizes that must agree have been checked.
    fn launch(&self, call: Op, types: &[Type], arguments: usize) {
        let b = Builder::before(call);
        let mut buffers = call.operands();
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
