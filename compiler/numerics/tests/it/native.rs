//! Turns bodies of MLIR into native loops, through a pass of this crate and then LLVM's own tools.

use libloading::Library;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use tenon_mlir::{Op, melior};

/// A body that makes `%r0`, `%r1`... from `%a0`, `%a1`... It may hold [`crate::special::call`]s.
pub struct Kernel {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub body: String,
}

impl Kernel {
    pub fn new(inputs: &[&str], outputs: &[&str], body: String) -> Self {
        let owned = |types: &[&str]| types.iter().map(|&ty| ty.into()).collect();
        Self {
            inputs: owned(inputs),
            outputs: owned(outputs),
            body,
        }
    }

    /// A function of an array of pointers to the inputs and then the outputs, and of a number of
    /// steps.
    fn function(&self, index: usize) -> String {
        let mut text = format!("func.func @k{index}(%buffers: !llvm.ptr, %n: i64) {{\n");
        text += "%zero = arith.constant 0 : i64\n%one = arith.constant 1 : i64\n";
        text += "scf.for %i = %zero to %n step %one : i64 {\n";
        for (k, ty) in self.inputs.iter().chain(&self.outputs).enumerate() {
            writeln!(
                text,
                "%slot{k} = llvm.getelementptr %buffers[{k}] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr"
            )
            .unwrap();
            writeln!(
                text,
                "%base{k} = llvm.load %slot{k} : !llvm.ptr -> !llvm.ptr"
            )
            .unwrap();
            writeln!(
                text,
                "%at{k} = llvm.getelementptr %base{k}[%i] : (!llvm.ptr, i64) -> !llvm.ptr, {ty}"
            )
            .unwrap();
        }
        for (k, ty) in self.inputs.iter().enumerate() {
            writeln!(
                text,
                "%a{k} = llvm.load %at{k} {{alignment = 1}} : !llvm.ptr -> {ty}"
            )
            .unwrap();
        }
        text += &self.body;
        for (k, ty) in self.outputs.iter().enumerate() {
            write!(
                text,
                "\nllvm.store %r{k}, %at{} {{alignment = 1}} : {ty}, !llvm.ptr",
                self.inputs.len() + k
            )
            .unwrap();
        }
        text + "\n}\nreturn\n}\n"
    }
}

pub struct Native(Library);

impl Native {
    /// Each of `passes` is a name with the options that differ from their defaults.
    pub fn new(passes: &[(&str, &[(&str, &str)])], kernels: &[Kernel]) -> Self {
        let source: String = kernels
            .iter()
            .enumerate()
            .map(|(index, kernel)| kernel.function(index))
            .collect();
        let lowering = "--convert-math-to-llvm --convert-math-to-libm --convert-scf-to-cf --convert-vector-to-llvm \
                        --convert-to-llvm --reconcile-unrealized-casts";
        Self::from_tools(
            "in.mlir",
            &transformed(&source, passes),
            &[
                ("mlir-opt", &format!("in.mlir {lowering} -o llvm.mlir")),
                ("mlir-translate", "--mlir-to-llvmir llvm.mlir -o out.ll"),
                (
                    "clang",
                    "-O1 -march=native -ffp-contract=fast -w -shared -fPIC out.ll -lm -o out.so",
                ),
            ],
        )
    }

    /// The same interface, from C that defines `k0`, `k1`...
    pub fn from_c(source: &str) -> Self {
        Self::from_tools(
            "in.c",
            source,
            &[(
                "clang",
                "-ffp-contract=off -shared -fPIC in.c -lm -o out.so",
            )],
        )
    }

    fn from_tools(name: &str, source: &str, steps: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), source).unwrap();
        for (tool, arguments) in steps {
            let mut command = Command::new(
                Path::new(env!("MLIR_SYS_220_PREFIX"))
                    .join("bin")
                    .join(tool),
            );
            let output = command
                .args(arguments.split(' '))
                .current_dir(&folder)
                .output()
                .unwrap();
            assert!(
                output.status.success(),
                "{tool}: {}",
                String::from_utf8_lossy(&output.stderr)
            );
        }
        // SAFETY: the library was just built, and has no initialisers.
        Self(unsafe { Library::new(folder.path().join("out.so")) }.unwrap())
    }

    /// The outputs of a kernel of `lanes` lanes. `I` and `O` are the elements of its inputs and of
    /// its `outputs`.
    pub fn run<I, O: Clone + Default>(
        &self,
        index: usize,
        lanes: usize,
        inputs: &[Vec<I>],
        outputs: usize,
    ) -> Vec<Vec<O>> {
        let length = inputs[0].len();
        assert!(length.is_multiple_of(lanes) && inputs.iter().all(|input| input.len() == length));
        let mut results = vec![vec![O::default(); length]; outputs];
        let mut buffers: Vec<*const ()> =
            inputs.iter().map(|input| input.as_ptr().cast()).collect();
        buffers.extend(
            results
                .iter_mut()
                .map(|result| result.as_mut_ptr().cast_const().cast()),
        );
        // SAFETY: every kernel has this signature, and touches `length` elements of each buffer.
        unsafe {
            let kernel = self
                .0
                .get::<extern "C" fn(*const *const (), i64)>(format!("k{index}").as_bytes())
                .unwrap();
            kernel(buffers.as_ptr(), (length / lanes) as i64);
        }
        results
    }
}

fn transformed(source: &str, passes: &[(&str, &[(&str, &str)])]) -> String {
    let registry = melior::dialect::DialectRegistry::new();
    melior::utility::register_all_dialects(&registry);
    let context = melior::Context::new_with_registry(&registry, false);
    for dialect in ["arith", "math", "complex", "scf", "vector"] {
        context.get_or_load_dialect(dialect);
    }
    let module = melior::ir::Module::parse(&context, source).expect("the kernels parse");
    Op::from(&module)
        .find_all("builtin.unrealized_conversion_cast")
        .into_iter()
        .for_each(crate::special::emit);
    for (name, given) in passes {
        let pass = tenon_numerics::PASSES
            .iter()
            .find(|pass| pass.name == *name)
            .unwrap();
        let options = given.iter().copied().chain(
            pass.options
                .iter()
                .map(|option| (option.name, option.default)),
        );
        (pass.run)(
            Op::from(&module),
            &options
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
        .unwrap();
        assert!(Op::from(&module).verify(), "{name} left invalid IR");
    }
    module.as_operation().to_string()
}
