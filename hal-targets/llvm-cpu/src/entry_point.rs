//! Gives a lowered kernel the `local` device's ABI:
//! `void kernel(void **buffers, int64_t *scalars, int64_t tile, void *scratch)`.

use tenon_plugin::ir::Kernel;
use tenon_plugin::mlir::{Builder, Error, Op, Pass, Result, Type, Value};

pub const PASS: Pass = Pass::new(
    "llvmcpu-add-entry-points",
    "Wrap each kernel in the local device's ABI",
    |module, _| Kernel::all(module).into_iter().try_for_each(wrap),
);

/// MLIR passes a flat buffer as its allocation, its data, an offset, a size and a stride.
const BUFFER_FIELDS: usize = 5;

fn wrap(kernel: Kernel) -> Result<()> {
    let is_body = |op: &Op| {
        op.is("llvm.func") && op.symbol() == Some(kernel.name()) && !op.blocks().is_empty()
    };
    let body = kernel.0.body(0).ops().into_iter().find(is_body);
    let body = body.ok_or_else(|| {
        Error::invalid(
            kernel.0,
            "the kernel has not been lowered to the llvm dialect",
        )
    })?;
    let b = Builder::after(body);
    let spelled_type = |spelling| b.spelled_attr(spelling).as_type().expect("it is a type");
    let (pointer, int) = (spelled_type("!llvm.ptr"), b.int(64));
    let args = body.body(0).args();
    let buffers = args.iter().filter(|arg| arg.ty() == pointer).count() / 2;
    let scalars = args.len() - BUFFER_FIELDS * buffers - 1;

    // No buffer that a kernel writes overlaps another.
    let is_data = |at: usize| at < BUFFER_FIELDS * buffers && at % BUFFER_FIELDS == 1;
    let attrs = |at| {
        b.dictionary_attr(
            is_data(at)
                .then(|| ("llvm.noalias", b.unit_attr()))
                .as_slice(),
        )
    };
    let name = format!("{}.body", kernel.name());
    body.set_attr(
        "arg_attrs",
        b.array_attr(&(0..args.len()).map(attrs).collect::<Vec<_>>()),
    );
    body.set_attr("sym_name", b.string_attr(&name));
    body.set_attr("linkage", b.spelled_attr("#llvm.linkage<internal>"));
    body.set_attr("always_inline", b.unit_attr());

    let region = b.region(&[pointer, pointer, int, pointer], |entry| {
        let [zero, one] = [0, 1].map(|value| {
            b.op("llvm.mlir.constant")
                .attr("value", b.i64_attr(value))
                .value(int)
        });
        let bindings = (0..buffers - 1).map(|at| element(&b, entry[0], at, pointer));
        // Nothing reads a buffer's size.
        let mut operands: Vec<_> = bindings
            .chain([entry[3]])
            .flat_map(|data| [data, data, zero, zero, one])
            .collect();
        operands.extend(
            (0..scalars)
                .map(|at| element(&b, entry[1], at, int))
                .chain([entry[2]]),
        );
        let call = b
            .op("llvm.call")
            .group(&operands)
            .group(&[])
            .attr("op_bundle_sizes", b.i32s_attr(&[]));
        call.attr("callee", b.symbol_attr(&name)).build();
        b.effect("llvm.return", &[]);
    });
    let entry = b
        .op("llvm.func")
        .attr("sym_name", b.string_attr(kernel.name()))
        .attr("no_unwind", b.unit_attr());
    entry
        .attr(
            "function_type",
            b.spelled_attr("!llvm.func<void (ptr, ptr, i64, ptr)>"),
        )
        .region(region)
        .build();
    Ok(())
}

fn element(b: &Builder, array: Value, at: usize, ty: Type) -> Value {
    let place = b
        .op("llvm.getelementptr")
        .operands(&[array])
        .attr("rawConstantIndices", b.i32s_attr(&[at as i32]));
    b.apply(
        "llvm.load",
        &[place.attr("elem_type", ty.attr()).value(array.ty())],
        ty,
    )
}
