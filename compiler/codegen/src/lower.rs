//! The pass that replaces each kernel's function on tensors with one on buffers.

use crate::emit::{Emitter, storage_type};
use crate::formula::Reader;
use crate::schedule::{self, INNER_LOOPS};
use tenon_index::{Index, Var};
use tenon_ir::{Kernel, Launch, MatrixInstruction, Target};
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
    let (mut formula, work, scalars) = Reader::read(source, kernel.updates())?;
    formula.instructions = MatrixInstruction::around(source)?;

    // The new function takes the bindings, the scratch bytes, the scalars and the number of a tile.
    let b = Builder::before(source);
    let bindings = formula
        .buffers
        .iter()
        .take_while(|buffer| buffer.offset.is_none());
    let elements = bindings
        .map(|buffer| storage_type(buffer.element))
        .chain([b.int(8)]);
    let mut parameters: Vec<_> = elements.map(|element| element.buffer()).collect();
    parameters.extend(vec![b.index(); scalars.len() + 1]);

    let (mut tiles, mut scratch_bytes) = (Index::default(), Index::default());
    b.func(kernel.name(), &parameters, |args| {
        let mut e = Emitter::new(
            &b,
            formula,
            Target::around(source),
            args,
            &scalars,
            INNER_LOOPS,
        );
        e.explained = Some(kernel).filter(|kernel| kernel.is_explained());
        tiles = schedule::kernel(&mut e, work);
        scratch_bytes = e.f.scratch_bytes.clone();
        Vec::new()
    });
    tracing::debug!(kernel = kernel.name(), %tiles, %scratch_bytes, "lowered");

    // The host computes both from the kernel's scalars.
    let for_host = |index: &Index| {
        let symbol = |var: &Var| {
            scalars
                .iter()
                .position(|scalar| scalar == var)
                .map(Affine::Symbol)
        };
        index
            .to_affine(&symbol)
            .ok_or_else(|| Error::bug(source, "the kernel's sizes are not among its scalars"))
    };
    let grid = [for_host(&tiles)?, 1.into(), 1.into()];
    kernel.set_launch(
        scalars.len(),
        Launch {
            grid,
            scratch_bytes: for_host(&scratch_bytes)?,
        },
    );
    source.erase();
    Ok(())
}
