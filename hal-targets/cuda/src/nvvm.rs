//! Gives a lowered GPU kernel the `cuda` device's ABI, and NVVM's ops for its threads.
//!
//! The kernel takes a pointer for each binding and then its scalars. Its shared memory is one
//! dynamic block.

use crate::{memory, tensor_core};
use tenon_gpu::GpuKernel;
use tenon_plugin::ir::Kernel;
use tenon_plugin::mlir::{Builder, Error, Op, Pass, Result, Value};

pub const PASS: Pass = Pass::new(
    "cuda-convert-to-nvvm",
    "Give each kernel pointers and NVVM's ops",
    |module, _| Kernel::all(module).into_iter().try_for_each(convert),
);

/// Apart, since NVVM allows the mark only on a function that has become LLVM's.
pub const MARK_PASS: Pass = Pass::new(
    "cuda-mark-entry-points",
    "Mark each kernel's function as one",
    |module, _| {
        for function in Kernel::all(module).into_iter().filter_map(entry_point) {
            function.set_attr("nvvm.kernel", module.ctx().unit_attr());
        }
        Ok(())
    },
);

/// A kernel's function, once it is in the `llvm` dialect.
pub fn entry_point(kernel: Kernel) -> Option<Op> {
    kernel
        .0
        .body(0)
        .ops()
        .into_iter()
        .find(|op| op.is("llvm.func") && op.symbol() == Some(kernel.name()))
}

/// The attribute of a converted kernel that gives its shared memory.
pub const SHARED_BYTES: &str = "tenon.shared_bytes";
const SHARED_SYMBOL: &str = "shared";
/// A kernel's parameters may take 4 KiB, and each of these takes 8 bytes.
const MOST_PARAMETERS: usize = 512;

fn convert(kernel: Kernel) -> Result<()> {
    let read = GpuKernel::read(kernel)?;
    let count = read.bindings.len() + read.scalars.len();
    if count > MOST_PARAMETERS {
        let name = kernel.name();
        let message = format!(
            "the kernel {name} takes {count} tensors and sizes, and CUDA allows {MOST_PARAMETERS}"
        );
        return Err(Error::unsupported(read.function, message));
    }
    let (function, body) = (read.function, read.function.body(0));
    let b = Builder::at_start(body, function.loc());
    kernel
        .0
        .set_attr(SHARED_BYTES, b.i64_attr(read.shared_bytes() as i64));

    let is_cached: Vec<_> = read
        .bindings
        .iter()
        .map(|binding| !binding.is_written && !is_prefetched(binding.buffer))
        .collect();
    let is_tiled = read.bindings.iter().any(|it| is_prefetched(it.buffer));
    if is_tiled || !function.find_all("tensor_core.multiply").is_empty() {
        // Without this the assembler saves registers, by loading each fragment only just before its
        // product, or by spilling. A tile was chosen for the registers that it takes.
        function.set_attr("nvvm.minctasm", b.int(32).int_attr(1));
    }

    // Types change first, and each access knows its element from its own value.
    read.bindings
        .iter()
        .for_each(|binding| binding.buffer.set_type(memory::global_pointer(&b)));
    place_shared(&b, &read);
    for (argument, register) in [
        (read.thread, "nvvm.read.ptx.sreg.tid.x"),
        (read.workgroup, "nvvm.read.ptx.sreg.ctaid.x"),
    ] {
        argument.replace_uses(b.apply(register, &[], b.int(32)));
        body.erase_arg(argument.position());
    }
    read.shared
        .iter()
        .filter_map(|array| array.producer())
        .for_each(Op::erase);
    function.nested().into_iter().try_for_each(rewrite)?;

    // No buffer that a kernel writes overlaps another. A `readonly` one is loaded through the
    // read-only cache.
    let buffers = is_cached.into_iter().map(|is_cached| {
        let mut attrs = vec![
            ("llvm.noalias", b.unit_attr()),
            ("llvm.align", b.i64_attr(16)),
        ];
        attrs.extend(is_cached.then(|| ("llvm.readonly", b.unit_attr())));
        b.dictionary_attr(&attrs)
    });
    let arguments: Vec<_> = buffers
        .chain(read.scalars.iter().map(|_| b.dictionary_attr(&[])))
        .collect();
    let types: Vec<_> = body.args().into_iter().map(Value::ty).collect();
    function.set_attr("function_type", b.function(&types, &[]).attr());
    function.set_attr("arg_attrs", b.array_attr(&arguments));
    function.set_attr("nvvm.reqntid", b.i32s_attr(&[read.threads as i32, 1, 1]));
    Ok(())
}

/// Whether a loop with a barrier loads from it, and so does that well ahead of the use. The
/// assembler would move a read-only load down to that use, across the barrier, and the thread would
/// then wait for it.
fn is_prefetched(buffer: Value) -> bool {
    let has_barrier =
        |op: Op| op.is("scf.for") && op.body(0).ops().iter().any(|inner| inner.is("gpu.barrier"));
    buffer
        .uses()
        .any(|user| user.op.ancestors().any(has_barrier))
}

/// Puts the arrays one after another in the block, which may be larger than static shared memory
/// can be.
fn place_shared(b: &Builder, kernel: &GpuKernel) {
    if kernel.shared.is_empty() {
        return;
    }
    let outside = Builder::before(kernel.function);
    let global = outside.op("llvm.mlir.global").attrs(&[
        ("sym_name", b.string_attr(SHARED_SYMBOL)),
        ("global_type", b.spelled_attr("!llvm.array<0 x i8>")),
        ("linkage", b.spelled_attr("#llvm.linkage<external>")),
        ("addr_space", b.int(32).int_attr(3)),
        ("alignment", b.i64_attr(16)),
    ]);
    global
        .region(tenon_plugin::mlir::Region::detached())
        .build();
    let block = b
        .op("llvm.mlir.addressof")
        .attr("global_name", b.symbol_attr(SHARED_SYMBOL));
    let (block, mut offset) = (block.value(memory::shared_pointer(b)), 0);
    for &array in &kernel.shared {
        let bytes = array.ty().element_count().unwrap_or(0) as usize * array.ty().element().bytes();
        array.replace_uses(memory::advance(
            b,
            block,
            b.int(8),
            b.int_of(b.int(32), offset as i64).value,
        ));
        offset += bytes.next_multiple_of(16);
    }
}

fn rewrite(op: Op) -> Result<()> {
    let b = Builder::before(op);
    let int = |value| b.int_of(b.int(32), value).value;
    let results = match op.name() {
        "memref.load" | "vector.load" => vec![memory::load(&b, op)],
        "memref.store" | "vector.store" => memory::store(&b, op).results(),
        "gpu.barrier" => b.effect("nvvm.barrier0", &[]).results(),
        "gpu.shuffle" => {
            // All 32 lanes take part, as one segment.
            let shuffle =
                b.op("nvvm.shfl.sync")
                    .operands(&[int(-1), op.operand(0), op.operand(1), int(31)]);
            let value = shuffle
                .attr("kind", b.spelled_attr("#nvvm<shfl_kind bfly>"))
                .value(op.result(0).ty());
            vec![value, b.constant(b.bool_attr(true))]
        }
        // MLIR's own conversion allows contraction, which a sum that LLVM derives from it would
        // pass on to the assembler.
        "math.fma" => vec![b.apply("llvm.intr.fma", &op.operands(), op.result(0).ty())],
        _ if op.dialect() == "tensor_core" => tensor_core::convert(&b, op),
        name if op.dialect() == "math" && !INSTRUCTIONS.contains(&&name["math.".len()..]) => {
            return Err(Error::unsupported(
                op,
                format!("the cuda backend has no {name} on {}", op.operand(0).ty()),
            ));
        }
        _ => return Ok(()),
    };
    op.replace(&results);
    Ok(())
}

/// The ops of `math` that LLVM compiles exactly. It would approximate others, or call a library.
const INSTRUCTIONS: &[&str] = &[
    "absf",
    "absi",
    "ceil",
    "copysign",
    "ctlz",
    "ctpop",
    "cttz",
    "floor",
    "roundeven",
    "sqrt",
    "trunc",
];
