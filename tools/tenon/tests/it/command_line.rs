//! The flags of `compile`, `opt` and `plugins`, and where their output goes.

use crate::harness::*;
use insta::assert_snapshot;
use std::os::unix::fs::symlink;
use tenon_module::ModuleFile;

const PHASES: [&str; 6] = [
    "input",
    "preprocessing",
    "global-optimization",
    "dispatch-creation",
    "stream",
    "executable-targets",
];

#[test]
fn help() {
    let folder = Folder::new();
    assert_snapshot!("help", folder.probe("--help").succeeds().out);
    assert_snapshot!(
        "compile_help",
        folder.probe("compile --help").succeeds().out
    );
    let opt = folder.probe("opt --help").succeeds().out;
    let (flags, passes) = opt.split_once("\nPasses").unwrap();
    assert_snapshot!("opt_help", flags);
    assert_has(passes, &["--probe-mark", "--tenon-inline-resources"]);
}

#[test]
fn the_list_of_plugins() {
    assert_snapshot!(Folder::new().probe("plugins").succeeds().out, @r"
    probe 1.2 (built in; on by default)
      input types   probe
      dialects      everywhere, probe
      custom calls  probe.copy, probe.misuse
      devices       bench
      backends      text, other
      passes        probe-mark, probe-lower, probe-spoil, probe-abort, probe-misuse, probe-twice
      flags         --probe-tag, --probe-preprocess, --probe-everywhere

    quiet 1 (built in; on with --iree-plugin=quiet)
      input types   quiet
      dialects      quiet

    twin 1 (built in; on with --iree-plugin=twin)
      devices       bench
      backends      text
    ");
}

#[test]
fn wrong_usage_gets_a_suggestion() {
    let folder = Folder::new();
    assert_has(
        &folder
            .tenon("compile core.mlir --iree-imput-type=none")
            .exits(2)
            .err,
        &["'--iree-input-type'"],
    );
    assert_has(
        &folder
            .tenon("compile core.mlir --compile-to=streem")
            .exits(2)
            .err,
        &["similar value exists: 'stream'"],
    );
    assert_has(&folder.tenon("compile").exits(2).err, &["required"]);
    assert_snapshot!(folder.probe("compile core.mlir --iree-hal-target-backends=test").refuses(), @"error: unknown target backend 'test' (known: other, text); did you mean 'text'?");
    assert_snapshot!(folder.tenon("compile core.mlir --compile-from=stream --compile-to=input").refuses(), @"error: --compile-from=stream does not come before --compile-to=input");
    assert_snapshot!(folder.tenon("compile core.mlir --compile-from=stream").refuses(), @r"
    core.mlir:1:1: error: the module names no target, so it is not what --compile-to=stream writes
        func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
        ^
    ");
}

#[test]
fn a_module_goes_beside_its_source_or_to_standard_output() {
    let folder = Folder::new();
    assert_eq!(folder.tenon("compile core.mlir").succeeds().out, "");
    let module = folder.read("core.tnm");
    ModuleFile::from_bytes(&module).unwrap();
    ModuleFile::from_bytes(&folder.tenon("compile -").input(CORE).succeeds().bytes).unwrap();
    symlink(tenon_path(), folder.path("iree-compile")).unwrap();
    assert!(
        folder
            .program(folder.path("iree-compile"), "core.mlir")
            .succeeds()
            .bytes
            == module
    );
}

#[test]
fn links_act_as_irees_tools() {
    let folder = Folder::new();
    let link = |name: &str, arguments: &str| {
        symlink(tenon_path(), folder.path(name)).unwrap();
        folder.program(folder.path(name), arguments).succeeds().out
    };
    link(
        "iree-compile",
        "-iree-input-type none -iree-hal-target-backends=llvm-cpu core.mlir -o core.vmfb",
    );
    assert_has(
        &link("iree-opt", "core.mlir -linalg-generalize-named-ops"),
        &["linalg.generic"],
    );
    assert_has(
        &link(
            "iree-run-module",
            "--module=core.vmfb --function=main --input=4xf32=2",
        ),
        &["4xf32=4 4 4 4"],
    );
    assert_has(
        &link(
            "iree-benchmark-module",
            "--module=core.vmfb --benchmark_min_time=0.001s",
        ),
        &["main"],
    );
}

#[test]
fn run_compiles_a_source_first() {
    let folder = Folder::new();
    assert_has(
        &folder
            .tenon("run core.mlir --input=4xf32=2 --iree-opt-level=O0")
            .succeeds()
            .out,
        &["4xf32=4 4 4 4"],
    );
    assert_has(
        &folder
            .write("bad.mlir", "func.func")
            .tenon("run bad.mlir")
            .refuses(),
        &["bad.mlir:1:"],
    );
}

#[test]
fn a_compilation_can_be_cut_at_any_phase() {
    let folder = Folder::new();
    folder
        .tenon("compile core.mlir --dump-compilation-phases-to=phases")
        .succeeds();
    assert_eq!(folder.list("phases").len(), PHASES.len());
    for (position, phase) in PHASES.iter().enumerate() {
        let ir = folder
            .tenon(&format!("compile core.mlir --compile-to={phase}"))
            .succeeds()
            .bytes;
        assert!(
            ir == folder.read(&format!("phases/core.{}.{phase}.mlir", position + 1)),
            "{phase}"
        );
        folder
            .tenon(&format!("compile - --compile-from={phase} -o rest.tnm"))
            .input(ir)
            .succeeds();
        folder
            .tenon("run rest.tnm --input=4xf32=2 --expected_output=4xf32=4")
            .succeeds();
    }
}

#[test]
fn several_targets_survive_a_cut() {
    let folder = Folder::new();
    let named = format!("module @net {{\n{CORE}}}");
    let ir = folder
        .probe("compile - --iree-hal-target-backends=other,text --compile-to=flow")
        .input(named)
        .succeeds()
        .out;
    let module = ModuleFile::from_bytes(
        &folder
            .probe("compile - --compile-from=flow")
            .input(ir)
            .succeeds()
            .bytes,
    )
    .unwrap();
    assert_eq!(
        module
            .module()
            .targets
            .iter()
            .map(|target| &*target.backend)
            .collect::<Vec<_>>(),
        ["other", "text"]
    );
}

#[test]
fn targets_share_equal_constants() {
    let values: Vec<_> = (0..4096).map(|value| format!("{value}.5")).collect();
    let constant = format!(
        "%c = arith.constant dense<[{}]> : tensor<4xf32>\n  %empty =",
        values.join(",")
    );
    let text = CORE
        .replace("%empty =", &constant)
        .replace("%x, %x", "%x, %c")
        .replace("<4x", "<4096x");
    let size = |backends: &str| {
        let folder = Folder::new();
        folder
            .probe(&format!("compile - --iree-hal-target-backends={backends}"))
            .input(text.clone())
            .succeeds()
            .bytes
            .len()
    };
    assert!(size("text") > 4 * 4096 && size("text,other") < size("text") + 4 * 4096);
}

#[test]
fn the_backends_are_listed() {
    assert_snapshot!(Folder::new().probe("compile --iree-hal-list-target-backends").succeeds().out, @r"
    Registered target backends:
      other
      text
    ");
}

#[test]
fn opt_runs_passes_in_order_with_their_options() {
    let folder = Folder::new();
    let ir = folder
        .probe("opt --probe-mark=tag=z core.mlir")
        .arg("--probe-twice=tag='a b'")
        .arg("-probe-mark")
        .succeeds()
        .out;
    assert_eq!(tags(&ir), ["z", "a b", "a b", "plain"]);
    let ir = folder
        .probe("opt core.mlir --pass-pipeline=builtin.module(func.func(probe-mark{tag=inner}))")
        .succeeds()
        .out;
    assert_has(
        &ir,
        &["tensor<4xf32> attributes {probe.tags = [\"inner\"]}"],
    );

    assert_snapshot!(folder.probe("opt core.mlir --probe-mark=tab=1").refuses(), @"error: 'probe-mark' has no option 'tab'; did you mean 'tag'?");
    assert_snapshot!(folder.probe("opt core.mlir --pass-pipeline=probe-marc").refuses(), @"error: unknown pass 'probe-marc'; did you mean 'probe-mark'?");
    assert_eq!(
        tags(
            &folder
                .write("all", "opt core.mlir --probe-mark")
                .probe("@all")
                .succeeds()
                .out
        ),
        ["plain"]
    );
    folder
        .probe("opt core.mlir --cse --pass-pipeline=cse")
        .exits(2);
    assert_has(
        &folder.probe("opt --list-passes").succeeds().out,
        &["--canonicalize", "--probe-mark"],
    );
}

#[test]
fn opt_compares_diagnostics_part_by_part() {
    let folder = Folder::new();
    let text = "func.func private @a()\n// -----\n// expected-error @+1 {{unknown op}}\n\"no.op\"() : () -> ()\n";
    let opt = |flags: &str, text: &str| {
        folder
            .tenon(&format!("opt --split-input-file {flags}"))
            .input(text)
    };
    assert_has(
        &opt("--verify-diagnostics", text).succeeds().out,
        &["@a", "// -----"],
    );
    assert_has(
        &opt("", text).refuses(),
        &["<stdin>:4:1: error: unknown op"],
    );
    assert_has(
        &opt("--allow-unregistered-dialect", text).succeeds().out,
        &["no.op"],
    );
    let wrong = opt("--verify-diagnostics", &text.replace("unknown", "other")).refuses();
    assert_has(
        &wrong,
        &[
            "<stdin>:4:1: error: unexpected error",
            "\"other op\" was not produced",
        ],
    );
}

#[test]
fn mlirs_debugging_flags_work() {
    let folder = Folder::new();
    let compile = |flag: &str| {
        folder
            .probe(&format!("compile probed.mlir --compile-to=input {flag}"))
            .succeeds()
    };
    assert_has(
        &compile("--mlir-timing").err,
        &["Execution time report", "parse", "probe-mark"],
    );
    assert_has(
        &compile("--mlir-print-ir-after-all").err,
        &["IR Dump After probe-lower"],
    );
    assert_has(&compile("--mlir-print-op-generic").out, &["\"func.func\""]);
    assert_has(
        &compile("--mlir-print-debuginfo").out,
        &["loc(\"probed.mlir\":5:8)"],
    );
    assert_eq!(compile("--mlir-disable-threading").out, compile("").out);
    let constant = "%c = arith.constant dense<[1, 2, 3]> : tensor<3xi32>";
    assert_has(
        &folder
            .tenon("opt --mlir-elide-elementsattrs-if-larger=2")
            .input(constant)
            .succeeds()
            .out,
        &["__elided__"],
    );
}

/// They take a path of their own around MLIR's parser, so `mlir-opt` is the oracle.
#[test]
fn large_constants_are_read_as_mlir_reads_them() {
    let hex = |seed: usize| {
        (0..1 << 14)
            .map(|at| format!("{:02x}", (at * at / 7 + seed) % 256))
            .collect::<String>()
    };
    let (a, b, zeros) = (hex(1), hex(2).to_uppercase(), "00".repeat(1 << 14));
    let plain = format!(
        "#shared = dense<\"0x{a}\"> : tensor<4096xf32>
%a = arith.constant #shared
%b = arith.constant {{also = [#shared]}} dense<\"0x{b}\"> : tensor<2x4096xi16>
%splat = arith.constant dense<\"0x{zeros}\"> : tensor<16384xi8>
%bits = arith.constant dense<\"0x{a}\"> : tensor<131072xi1>
"
    );
    let commented = format!("{plain}// dense<\"0x{a}\">\n");
    let complex =
        format!("{plain}%c = arith.constant dense<\"0x{b}\"> : tensor<2048xcomplex<f32>>\n");
    let one_line = plain.replace("\n%", " %");
    let folder = Folder::new();
    for text in [&plain, &commented, &complex, &one_line] {
        let arguments = "in.mlir --mlir-print-debuginfo --mlir-print-local-scope";
        let expected = folder
            .write("in.mlir", text)
            .program(llvm_tool("mlir-opt"), arguments)
            .succeeds()
            .out;
        let printed = folder.tenon(&format!("opt {arguments}")).succeeds().out;
        // Tenon prints the booleans as a list, which `mlir-opt` must read as the same constant.
        let again = arguments.replace("in.mlir", "printed.mlir");
        let reprinted = folder
            .write("printed.mlir", printed)
            .program(llvm_tool("mlir-opt"), &again)
            .succeeds()
            .out;
        // The module that is implied around the ops starts at 1:1 here, and at 0:0 there.
        assert!(reprinted.trim_end().replace("\":1:1)", "\":0:0)") == expected.trim_end());
    }
    for (from, to, line) in [
        ("4096xi16", "4095xi16", 3),
        ("0x00", "0x0g", 4),
        ("0x00", "0x0", 4),
        ("%bits", "%a", 5),
    ] {
        let error = folder
            .write("in.mlir", plain.replace(from, to))
            .tenon("opt in.mlir")
            .refuses();
        assert!(error.starts_with(&format!("in.mlir:{line}:")), "{error}");
    }
}
