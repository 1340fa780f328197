//! A lowered GPU kernel, as a backend reads it.

use tenon_ir::Kernel;
use tenon_mlir::{Attr, Error, Op, Result, TypeKind, Value};

/// The attribute of a kernel that gives the threads of a workgroup.
pub(crate) const THREADS: &str = "tenon.threads";

/// A kernel's function and its arguments, which are in the order of these fields.
#[derive(Clone, Debug)]
pub struct GpuKernel {
    pub function: Op,
    pub bindings: Vec<Binding>,
    /// Each is an `i64`.
    pub scalars: Vec<Value>,
    /// The workgroup's number in the flat grid, an `i32`.
    pub workgroup: Value,
    /// The thread's number in its workgroup, an `i32`.
    pub thread: Value,
    /// The threads of a workgroup.
    pub threads: i64,
    /// The results of its `memref.alloc`s.
    pub shared: Vec<Value>,
}

/// A buffer that a kernel is given.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    pub buffer: Value,
    pub is_written: bool,
}

impl GpuKernel {
    /// Reads a kernel that still has its `func.func`.
    pub fn read(kernel: Kernel) -> Result<Self> {
        let refusal = || {
            Error::invalid(
                kernel.0,
                "this kernel was not lowered by the plugin hal_target_gpu",
            )
        };
        let (function, threads) = kernel
            .function()
            .zip(Self::threads(kernel))
            .ok_or_else(refusal)?;
        let (buffers, numbers): (Vec<_>, Vec<_>) = function
            .body(0)
            .args()
            .into_iter()
            .partition(|arg| arg.ty().kind() == TypeKind::MemRef);
        let &[ref scalars @ .., workgroup, thread] = &numbers[..] else {
            return Err(refusal());
        };
        Ok(Self {
            function,
            bindings: buffers
                .into_iter()
                .map(|buffer| Binding {
                    buffer,
                    is_written: is_written(buffer),
                })
                .collect(),
            scalars: scalars.to_vec(),
            workgroup,
            thread,
            threads,
            shared: function
                .find_all("memref.alloc")
                .into_iter()
                .map(|op| op.result(0))
                .collect(),
        })
    }

    /// The threads of a kernel's workgroups. It stays known after a backend has replaced the
    /// function.
    pub fn threads(kernel: Kernel) -> Option<i64> {
        kernel.0.attr(THREADS).and_then(Attr::as_int)
    }

    /// The workgroup memory that it takes, with each array aligned to 16 bytes.
    pub fn shared_bytes(&self) -> u64 {
        let bytes = |array: &Value| {
            array.ty().element_count().unwrap_or(0) as u64 * array.ty().element().bytes() as u64
        };
        self.shared
            .iter()
            .map(|array| bytes(array).next_multiple_of(16))
            .sum()
    }
}

pub(crate) fn is_written(buffer: Value) -> bool {
    buffer
        .uses()
        .any(|user| user.op.is("memref.store") || user.op.is("vector.store"))
}
