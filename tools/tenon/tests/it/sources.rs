//! Modules of several sources.

use crate::embedding::session;
use crate::harness::{CORE, Folder, assert_has};
use tenon_driver::Source;
use tenon_module::ModuleFile;

/// Applies `op` to its argument and 1, 2, 3, 4, in a private function of the given name.
fn stablehlo(op: &str, helper: &str) -> String {
    format!(
        "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
  %y = func.call @{helper}(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}}
func.func private @{helper}(%x: tensor<4xf32>) -> tensor<4xf32> {{
  %w = stablehlo.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %y = stablehlo.{op} %x, %w : tensor<4xf32>
  return %y : tensor<4xf32>
}}"
    )
}

/// The same in core IR, whose calls are still there when the sources are joined.
fn core(op: &str, helper: &str) -> String {
    stablehlo("OP", helper)
        .replace("stablehlo.constant", "arith.constant")
        .replace("stablehlo.OP", op)
}

const TOSA: &str = "func.func @net(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = tosa.abs %x : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}";

#[test]
fn each_source_has_its_own_frontend_and_its_own_private_names() {
    let folder = Folder::new();
    let sources = [
        ("plus", stablehlo("add", "helper"), "-7 -6 -5 -4"),
        ("helper", core("arith.mulf", "helper"), "-8 -16 -24 -32"),
        ("minus", core("arith.subf", "helper"), "-9 -10 -11 -12"),
        ("main", TOSA.into(), "8 8 8 8"),
    ];
    let mut compile = String::from("compile -o all.tnm --donate=minus:0:0");
    for (name, text, _) in &sources {
        folder.write(&format!("{name}.mlir"), text);
        compile += &format!(" {name}={name}.mlir");
    }
    folder.tenon(&compile).succeeds();
    let file = ModuleFile::from_bytes(&folder.read("all.tnm")).unwrap();
    let signatures = file.module().signatures.iter();
    let found: Vec<_> = signatures.map(|it| (&*it.name, it.donates(0))).collect();
    assert_eq!(
        found,
        [
            ("plus", false),
            ("helper", false),
            ("minus", true),
            ("main", false)
        ]
    );
    for (name, _, expected) in sources {
        let run = folder.tenon(&format!("run all.tnm --function={name} --input=4xf32=-8"));
        assert_has(&run.succeeds().out, &[&format!("4xf32={expected}")]);
    }
}

#[test]
fn equal_kernels_and_weights_are_stored_once() {
    let weights: String = (0..40_000u32).map(|it| format!("{it:08X}")).collect();
    let text = format!(
        "func.func @main(%x: tensor<40000xi32>) -> tensor<40000xi32> {{
          %w = stablehlo.constant dense<\"0x{weights}\"> : tensor<40000xi32>
          %y = stablehlo.add %x, %w : tensor<40000xi32>
          return %y : tensor<40000xi32>
        }}"
    );
    let [a, b] = ["a.mlir", "b.mlir"].map(|name| Source::from_bytes(name, text.clone()));
    let compiled = session(&[]).compile_all(&[("a", &a), ("b", &b)]).unwrap();
    let bytes = compiled.to_bytes().unwrap();
    let file = ModuleFile::from_bytes(&bytes).unwrap();
    assert_eq!(file.module().signatures.len(), 2);
    assert_eq!(file.module().targets[0].kernels.len(), 1);
    assert!((160_000..240_000).contains(&bytes.len()), "{}", bytes.len());
}

#[test]
fn a_frontend_vouches_only_for_its_own_source() {
    let folder = Folder::new();
    folder.write("safe.mlir", stablehlo("add", "helper")).write(
        "unsafe.mlir",
        "func.func @main(%x: tensor<4xf32>, %i: tensor<i32>) -> tensor<2xf32> {
          %n = tensor.extract %i[] : tensor<i32>
          %at = arith.index_cast %n : i32 to index
          %y = tensor.extract_slice %x[%at] [2] [1] : tensor<4xf32> to tensor<2xf32>
          return %y : tensor<2xf32>
        }",
    );
    for sources in ["a=safe.mlir b=unsafe.mlir", "b=unsafe.mlir a=safe.mlir"] {
        folder
            .tenon(&format!("compile {sources} -o m.tnm"))
            .succeeds();
        let run = folder.tenon("run m.tnm --function=b --input=4xf32=1 --input=i32=3");
        assert_has(&run.refuses(), &["unsafe.mlir:4"]);
    }
}

#[test]
fn an_error_names_its_own_source() {
    let folder = Folder::new();
    // The first is refused as it is read, and the second once the sources are joined.
    folder
        .write("typo.mlir", stablehlo("subtrct", "helper"))
        .write(
            "late.mlir",
            CORE.replace(
                "  return",
                "  %m = memref.alloc() : memref<4xf32>\n  return",
            ),
        );
    folder
        .tenon("opt late.mlir --emit-bytecode -o late.mlirbc")
        .succeeds();
    for (file, expected) in [
        (
            "typo.mlir",
            &["typo.mlir:7:8: error: unknown op", "%y = stablehlo.subtrct"][..],
        ),
        (
            "late.mlir",
            &["late.mlir:4:8: error: memref.alloc", "%m = memref.alloc()"],
        ),
        ("late.mlirbc", &["late.mlirbc: error: memref.alloc"]),
        ("missing.mlir", &["cannot read missing.mlir"]),
    ] {
        for sources in [
            format!("a=core.mlir b={file}"),
            format!("b={file} a=core.mlir"),
        ] {
            assert_has(
                &folder
                    .tenon(&format!("compile {sources} -o m.tnm"))
                    .refuses(),
                expected,
            );
        }
    }
    assert!(!folder.path("m.tnm").exists());
}

#[test]
fn wrong_lists_of_sources_are_refused() {
    let folder = Folder::new();
    folder.write(
        "two.mlir",
        CORE.replace("main", "f") + &CORE.replace("main", "g"),
    );
    for (arguments, status, expected) in [
        ("a=core.mlir b=core.mlir", 2, "give one with -o"),
        ("a=core.mlir two.mlir -o m.tnm", 2, "as in decode=two.mlir"),
        (
            "a=core.mlir a=two.mlir -o m.tnm",
            1,
            "'a' is given to both core.mlir and two.mlir",
        ),
        (
            "a=core.mlir =two.mlir -o m.tnm",
            1,
            "two.mlir: its function needs a name",
        ),
        (
            "a=core.mlir b=two.mlir -o m.tnm",
            1,
            "two.mlir: to be the function 'b', it needs one public function",
        ),
        (
            "a=core.mlir b=two.mlir -o two.mlir",
            1,
            "would replace its own source",
        ),
        (
            "a=core.mlir --compile-from=input",
            1,
            "joined in the phase input",
        ),
        (
            "a=core.mlir b=core.mlir -o m.tnm --donate=0:0",
            1,
            "as in --donate=FUNCTION:0:0",
        ),
    ] {
        assert_has(
            &folder
                .tenon(&format!("compile {arguments}"))
                .exits(status)
                .err,
            &[expected],
        );
    }
    assert_has(
        &session(&[]).compile_all(&[]).unwrap_err().to_string(),
        &["no source"],
    );
}

#[test]
fn a_path_may_hold_an_equals_sign() {
    let folder = Folder::new();
    folder.write("lr=core.mlir", TOSA);
    for (arguments, module, function) in [
        ("lr=core.mlir", "lr=core.tnm", "@net("),
        ("step=core.mlir", "core.tnm", "@step("),
        ("step=lr=core.mlir", "lr=core.tnm", "@step("),
    ] {
        folder.tenon(&format!("compile {arguments}")).succeeds();
        assert_has(
            &folder.tenon(&format!("inspect {module}")).succeeds().out,
            &[function],
        );
    }
    assert_has(
        &folder.tenon("compile lr=0.1.mlir").refuses(),
        &["cannot read lr=0.1.mlir"],
    );
}
