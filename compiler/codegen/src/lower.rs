//! The pass that replaces each kernel's function with one on buffers.

use crate::emit::{Emitter, storage_type};
use crate::formula::Reader;
use crate::schedule;
use tenon_index::{Index, Var};
use tenon_ir::{Kernel, Launch, Target};
use tenon_mlir::{Affine, Builder, Error, Pass, Result};

pub const PASS: Pass = Pass::new(
    "tenon-lower-kernels",
    "Lower kernels on tensors to loops and vectors on flat buffers",
    |module, _| Kernel::all(module).into_iter().try_for_each(lower),
);

fn lower(kernel: Kernel) -> Result<()> {
    let source = kernel
        .function()
        .ok_or_else(|| Error::invalid(kernel.0, "a kernel has a function of its name"))?;
    let (formula, work, scalars) = Reader::read(source, kernel.updates())?;
    let mut target = Target::around(source);
    if formula.has_opaque_terms() {
        target.vector_bytes = 0;
    }

    let b = Builder::before(source);
    let bindings = formula
        .buffers
        .iter()
        .take_while(|buffer| buffer.offset.is_none());
    let buffers = bindings
        .map(|buffer| storage_type(buffer.element))
        .chain([b.int(8)]);
    let types: Vec<_> = buffers
        .map(|ty| ty.buffer())
        .chain(vec![b.index(); scalars.len() + 1])
        .collect();
    let mut needs = Default::default();
    b.func(kernel.name(), &types, |args| {
        let mut emitter = Emitter::new(&b, formula, target, args, &scalars);
        needs = (
            schedule::kernel(&mut emitter, work),
            emitter.f.scratch_bytes.clone(),
        );
        Vec::new()
    });

    let affine = |index: &Index| {
        let symbol = |var: &Var| {
            scalars
                .iter()
                .position(|own| own == var)
                .map(Affine::Symbol)
        };
        index
            .to_affine(&symbol)
            .ok_or_else(|| Error::bug(source, "the kernel's sizes are not among its scalars"))
    };
    let grid = [affine(&needs.0)?, 1.into(), 1.into()];
    kernel.set_launch(
        scalars.len(),
        Launch {
            grid,
            scratch_bytes: affine(&needs.1)?,
        },
    );
    source.erase();
    Ok(())
}
