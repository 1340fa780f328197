//! What a plugin is, activation, input types, and plugins that are linked in.

use crate::harness::*;
use insta::assert_snapshot;
use tenon_module::ModuleFile;

const BENCH: &str = "--iree-hal-target-device=bench";

#[test]
fn rule_01_hooks_run_in_order() {
    let folder = Folder::new();
    let log = |flags: &str| {
        let log = folder
            .probe(&format!("opt core.mlir {flags}"))
            .env("PROBE_LOG", "1")
            .succeeds()
            .err;
        log.replace("probe: ", "")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    let once = "initialize passes flags global_dialects dialects";
    assert_eq!(
        log(""),
        format!("{once} activate device_backends backend backend drop")
    );
    assert_eq!(log("--iree-plugin=-probe"), once);
}

#[test]
fn rule_01_activation_may_fail_with_a_message() {
    let error = Folder::new()
        .probe("opt core.mlir")
        .env("PROBE_FAIL", "activate")
        .refuses();
    assert_snapshot!(error, @"[IREE plugins error]: refused on request (plugin 'probe', in activate)");
}

#[test]
fn rule_01_passes_and_global_dialects_outlast_activation() {
    let run = Folder::new();
    let ir = run
        .probe("opt --iree-plugin=-probe --probe-mark")
        .input("everywhere.marker : () -> ()")
        .succeeds()
        .out;
    assert_has(&ir, &["everywhere.marker", "plain"]);
}

#[test]
fn rule_02_passes_go_before_and_after_every_phase() {
    let folder = Folder::new();
    let flags = format!("compile probed.mlir {BENCH} --probe-everywhere --probe-tag=conversion");
    let ir = folder
        .probe(&format!("{flags} --compile-to=executable-targets"))
        .succeeds()
        .out;
    let mut expected = [
        "before input",
        "conversion",
        "after input",
        "before preprocessing",
        "preprocessing",
    ]
    .join(",");
    expected += ",after preprocessing";
    for phase in [
        "global-optimization",
        "dispatch-creation",
        "stream",
        "executable-targets",
    ] {
        expected += &format!(",before {phase},after {phase}");
    }
    assert_eq!(tags(&ir).join(","), expected);

    let module = folder.probe(&format!("{flags} -o -")).succeeds().out;
    assert_has(&module, &["\"before end\"]"]);
}

#[test]
fn rule_03_a_dialect_has_its_own_syntax_and_verifier() {
    let folder = Folder::new();
    let opt = |body: &str| {
        let text = format!(
            "func.func @f(%x: tensor<4xf32>, %n: tensor<4xi32>) {{\n  {body}\n  return\n}}"
        );
        folder
            .tenon(&format!("opt {} --iree-plugin=example", load_example()))
            .input(text)
    };
    let generic =
        r#"%y = "example.scale"(%x) <{factor = 2.5}> {note} : (tensor<4xf32>) -> tensor<4xf32>"#;
    let custom = opt(generic).succeeds().out;
    assert_has(
        &custom,
        &["example.scale %arg0 by 2.500000e+00 {note} : tensor<4xf32>"],
    );
    let again = opt("%y = example.scale %x by 2.5 {note} : tensor<4xf32>")
        .arg("--mlir-print-op-generic")
        .succeeds()
        .out;
    assert_has(
        &again,
        &[r#""example.scale"(%arg0) <{factor = 2.500000e+00 : f64}> {note}"#],
    );
    assert!(
        !opt(generic).arg("--cse").succeeds().out.contains("example"),
        "an unused pure op is dropped"
    );

    assert_snapshot!(opt("%y = example.scale %x times 2.5 : tensor<4xf32>").refuses(), @r"
    <stdin>:2:25: error: custom op 'example.scale' expected 'by'
        %y = example.scale %x times 2.5 : tensor<4xf32>
                              ^
    ");
    assert_snapshot!(opt("%y = example.scale %n by 2.5 : tensor<4xi32>").refuses(), @r"
    <stdin>:2:8: error: 'example.scale' needs a tensor of floats, and gives the same type (plugin 'example', in the verifier of 'example.scale')
        %y = example.scale %n by 2.5 : tensor<4xi32>
             ^
    ");
    assert_has(
        &opt(&generic.replace("factor", "fact")).refuses(),
        &["it has no attribute \"fact\""],
    );
}

#[test]
fn rule_03_attributes_and_types_are_kept_as_normal_text() {
    let folder = Folder::new();
    let text = "func.func private @f(!probe.handle) attributes {a = #probe<Kind FAST>, b = #probe.Pair<1, 2>}";
    let bytecode = folder
        .probe("opt --emit-bytecode")
        .input(text)
        .succeeds()
        .bytes;
    let ir = folder.probe("opt").input(bytecode).succeeds().out;
    assert_has(
        &ir,
        &["@f(!probe.handle) attributes {a = #probe<kind fast>, b = #probe.pair<1, 2>}"],
    );
}

#[test]
fn rule_03_a_custom_call_goes_to_the_plugin_that_claims_it() {
    let folder = Folder::new();
    let compile = |target: &str, flags: &str| {
        let call = format!(
            r#"%y = "tenon.custom_call"(%x) {{target = "{target}"}} : (tensor<4xf32>) -> tensor<4xf32>"#
        );
        let text = format!(
            "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{\n{call}\nreturn %y : tensor<4xf32>\n}}"
        );
        folder
            .tenon(&format!(
                "compile - --compile-to=input {} {flags}",
                load_example()
            ))
            .input(text)
    };
    assert_has(
        &compile("example.square", "--iree-plugin=example")
            .succeeds()
            .out,
        &["arith.mulf"],
    );
    assert_has(
        &compile("example.square", "").refuses(),
        &["<stdin>:2:6", "pass --iree-plugin=example"],
    );
    assert_has(
        &compile("nobody", "").refuses(),
        &["<stdin>:2:6", "'nobody' is not supported"],
    );
}

#[test]
fn rule_04_a_device_names_its_driver_and_a_backend_makes_the_executable() {
    let folder = Folder::new();
    let targets = |flags: &str| {
        let file = ModuleFile::from_bytes(
            &folder
                .probe(&format!("compile core.mlir -o - {flags}"))
                .succeeds()
                .bytes,
        )
        .unwrap();
        let describe = |target: &tenon_module::Target| {
            format!(
                "{} {}: {}",
                target.device,
                target.backend,
                String::from_utf8_lossy(file.blob(target.executable))
            )
        };
        file.module()
            .targets
            .iter()
            .map(describe)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        targets(BENCH),
        [r#"bench-driver text: text O3 [["kernel"]]"#]
    );
    assert_eq!(
        targets("--iree-hal-target-backends=other,text,other --iree-opt-level=O1"),
        [
            r#"bench-driver other: other O1 [["kernel"]]"#,
            r#"bench-driver text: text O1 [["kernel"]]"#
        ]
    );
}

#[test]
fn rule_04_a_device_accepts_only_its_own_backends() {
    let folder = Folder::new();
    let compile = |flags: &str| {
        folder
            .tenon(&format!("compile core.mlir {} {flags}", load_probe()))
            .refuses()
    };
    assert_snapshot!(compile("--iree-hal-local-target-device-backends=text"), @"error: the backend 'text' is for the device 'bench', not for 'local'");
    assert_has(
        &compile("--iree-hal-target-device=local --iree-hal-target-backends=text"),
        &["not for 'local'"],
    );
}

#[test]
fn rule_04_a_name_given_twice_names_both_plugins() {
    let folder = Folder::new();
    assert_snapshot!(folder.probe("opt core.mlir --iree-plugin=twin").refuses(), @"[IREE plugins error]: both plugin 'probe' and plugin 'twin' provide the target device 'bench'");
    assert_snapshot!(folder.probe("opt core.mlir --iree-plugin=twin").env("TWIN_BACKEND", "1").refuses(), @"[IREE plugins error]: both plugin 'probe' and plugin 'twin' provide the target backend 'text'");
    folder
        .probe("opt core.mlir --iree-plugin=twin,-probe")
        .succeeds();
}

#[test]
fn rule_05_defaults_start_first_and_each_plugin_once() {
    let folder = Folder::new();
    let flags = "--iree-plugin=quiet,probe --iree-plugin quiet --iree-print-plugin-info";
    let log = folder
        .probe(&format!("opt core.mlir {flags}"))
        .env("PROBE_LOG", "1")
        .succeeds()
        .err;
    let started: Vec<_> = log
        .lines()
        .filter_map(|line| line.split_once("Initializing "))
        .map(|parts| parts.1)
        .collect();
    assert_eq!(started, ["default 'probe'", "plugin 'quiet'"]);
    assert_eq!(log.matches("probe: activate").count(), 1);
}

#[test]
fn rule_05_what_an_inactive_plugin_provides_names_it() {
    let folder = Folder::new();
    assert_snapshot!(folder.probe("opt").input("quiet.marker : () -> ()").refuses(), @r"
    <stdin>:1:1: error: unknown op 'quiet.marker': the dialect 'quiet' belongs to the plugin 'quiet', which is not active: pass --iree-plugin=quiet
        quiet.marker : () -> ()
        ^
    ");
    assert_has(
        &folder
            .probe("opt")
            .input(r#""quiet.marker"() : () -> ()"#)
            .refuses(),
        &["pass --iree-plugin=quiet"],
    );
    assert_has(
        &folder
            .probe("compile core.mlir --iree-input-type=quiet")
            .refuses(),
        &["pass --iree-plugin=quiet"],
    );
    for flag in [BENCH, "--iree-hal-target-backends=other"] {
        let error = folder
            .probe(&format!("compile core.mlir --iree-plugin=-probe {flag}"))
            .refuses();
        assert_has(
            &error,
            &["the plugin 'probe', which is not active: remove --iree-plugin=-probe"],
        );
    }
    let upstream =
        "func.func @f(%x: tensor<f32>) { %y = tosa.abs %x : (tensor<f32>) -> tensor<f32>\nreturn }";
    assert_has(
        &folder
            .tenon("opt --iree-plugin=-input_tosa")
            .input(upstream)
            .refuses(),
        &["the plugin 'input_tosa'"],
    );
}

#[test]
fn rule_06_an_unknown_id_lists_the_available_ones() {
    let folder = Folder::new();
    assert_snapshot!(folder.probe("opt core.mlir --iree-plugin=quite").refuses(), @"[IREE plugins error]: could not activate the plugin 'quite', which is not registered (available plugins: probe, quiet, twin); did you mean 'quiet'?");
    assert_has(
        &folder
            .probe("opt core.mlir --iree-plugin=-nobody")
            .refuses(),
        &["[IREE plugins error]:", "'nobody'"],
    );
}

#[test]
fn rule_07_plugin_info_has_irees_form() {
    let flags = "--iree-print-plugin-info --iree-plugin=quiet,-hal_target_local";
    let folder = Folder::new();
    let log = folder
        .tenon(&format!("opt core.mlir {} {flags}", load_probe()))
        .succeeds()
        .err;
    assert!(log.lines().all(|line| line.starts_with("[IREE plugins]: ")));
    assert_has(&log, &["]: Skipping disabled default 'hal_target_local'\n"]);
    assert_snapshot!(folder.probe("opt core.mlir --iree-print-plugin-info --iree-plugin=quiet").succeeds().err, @r"
    [IREE plugins]: Available plugins: probe, quiet, twin
    [IREE plugins]: Initializing default 'probe'
    [IREE plugins]: Initializing plugin 'quiet'
    ");
}

#[test]
fn rule_08_auto_uses_the_one_type_that_is_found() {
    let folder = Folder::new();
    let compile =
        |arguments: &str| folder.probe(&format!("compile --compile-to=input {arguments}"));
    assert!(tags(&compile("core.mlir").succeeds().out).is_empty());
    assert_eq!(tags(&compile("probed.mlir").succeeds().out), ["default"]);
    assert_eq!(
        tags(&compile("core.mlir --iree-input-type=probe").succeeds().out),
        ["default"]
    );
    assert_snapshot!(compile("probed.mlir --iree-plugin=quiet").refuses(), @r"
    probed.mlir:1:1: error: the module mixes several input types (probe, quiet); choose one with --iree-input-type
        func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
        ^
    ");
    assert_snapshot!(compile("core.mlir --iree-input-type=prob").refuses(), @"error: unknown input type 'prob' (known: auto, none, probe); did you mean 'probe'?");
}

const TUPLES: &str = "!A = tensor<2xf32>
func.func @main(%t: tuple<!A, tuple<tensor<i32>, tensor<3xf16>>>) -> tuple<!A, !A> {
  %a = stablehlo.get_tuple_element %t[0] : (tuple<!A, tuple<tensor<i32>, tensor<3xf16>>>) -> !A
  %pair = stablehlo.tuple %a, %a : tuple<!A, !A>
  return %pair : tuple<!A, !A>
}";

#[test]
fn rule_09_stablehlo_is_detected_with_and_without_tuples() {
    let folder = Folder::new();
    // A second type is always found too, so the error says what the frontend found.
    let detected = |text: &str| {
        let run = folder.tenon(&format!(
            "compile - --compile-to=input {} --iree-plugin=quiet",
            load_probe()
        ));
        run.input(text)
            .refuses()
            .split(['(', ')'])
            .nth(1)
            .unwrap()
            .to_owned()
    };
    let function = |extra: &str, op: &str| {
        format!(
            "func.func @main(%x: tensor<f32>{extra}) -> tensor<f32> {{\n%y = {op}\nreturn %y : tensor<f32>\n}}"
        )
    };
    assert_eq!(
        detected(&function("", "stablehlo.abs %x : tensor<f32>")),
        "quiet, stablehlo"
    );
    assert_eq!(
        detected(&function("", "chlo.erf %x : tensor<f32> -> tensor<f32>")),
        "quiet, stablehlo"
    );
    assert_eq!(
        detected(&function(
            ", %t: tuple<tensor<f32>>",
            "stablehlo.abs %x : tensor<f32>"
        )),
        "quiet, stablehlo_xla"
    );
    assert_eq!(detected(TUPLES), "quiet, stablehlo_xla");
    folder
        .tenon(&format!(
            "compile core.mlir --compile-to=input {} --iree-plugin=quiet",
            load_probe()
        ))
        .succeeds();
}

#[test]
fn rule_10_tuples_are_flattened_depth_first_or_refused() {
    let folder = Folder::new();
    let compile = |ty: &str| {
        folder
            .tenon(&format!(
                "compile - --compile-to=input --iree-input-type={ty}"
            ))
            .input(TUPLES)
    };
    let signature = "(%arg0: tensor<2xf32>, %arg1: tensor<i32>, %arg2: tensor<3xf16>) -> (tensor<2xf32>, tensor<2xf32>)";
    assert_has(&compile("stablehlo_xla").succeeds().out, &[signature]);
    assert_has(&compile("stablehlo").refuses(), &["tuple", "stablehlo_xla"]);
}

#[test]
fn rule_11_a_library_registers_once_and_none_is_needed() {
    let folder = Folder::new();
    let log = folder
        .probe("opt core.mlir")
        .env("PROBE_LINK", "2")
        .env("PROBE_LOG", "1")
        .succeeds()
        .err;
    assert_eq!(log.matches("probe: initialize").count(), 1);

    assert_snapshot!(folder.bare("plugins").succeeds().out, @"No plugins are built in or loaded.");
    assert_has(
        &folder
            .bare("compile core.mlir --compile-to=preprocessing")
            .succeeds()
            .out,
        &["arith.addf"],
    );
    assert_snapshot!(folder.bare("compile core.mlir").refuses(), @"error: unknown target device 'local' (no active plugin has one)");
}

#[test]
fn rule_12_a_panic_skips_the_plugin_and_a_failure_stops_the_compiler() {
    let folder = Folder::new();
    for hook in [
        "initialize",
        "passes",
        "flags",
        "global_dialects",
        "dialects",
    ] {
        let run = folder.probe("plugins").env("PROBE_PANIC", hook).succeeds();
        assert_has(
            &run.err,
            &[
                "warning: plugin 'probe' panicked in",
                hook.trim_end_matches("dialects"),
                "it is skipped",
            ],
        );
        assert_eq!(run.err.lines().count(), 1);
        assert!(
            !run.out.contains("probe") && run.out.contains("quiet") && run.out.contains("twin")
        );
    }
    let error = folder
        .probe("opt core.mlir --probe-mark")
        .env("PROBE_PANIC", "dialects")
        .exits(2)
        .err;
    assert_has(&error, &["unexpected argument '--probe-mark'"]);
    assert_snapshot!(folder.probe("opt core.mlir").env("PROBE_FAIL", "initialize").refuses(), @"[IREE plugins error]: refused on request (plugin 'probe', in initialize)");
}

#[test]
fn a_bug_says_so_names_the_pass_and_exits_101() {
    let folder = Folder::new();
    let compile = |flags: &str| folder.probe(&format!("compile probed.mlir {BENCH} {flags}"));
    let panic = compile("").env("PROBE_PANIC", "pass").exits(101).err;
    assert_has(
        &panic,
        &[
            "panicked in the pass 'probe-mark': on request (",
            "probe.rs:",
            "this is a bug in Tenon",
        ],
    );
    assert_snapshot!(compile("--probe-preprocess=probe-abort").exits(101).err, @r"
    error: the compiler aborted in the pass 'probe-abort'
    note: this is a bug in Tenon or in a plugin, not in your program; please report it
    ");
    let invalid = compile("--probe-preprocess=probe-spoil").exits(101).err;
    assert_has(&invalid, &["plugin 'probe'", "IR that is not valid"]);
    assert_eq!(folder.list(""), ["core.mlir", "probed.mlir"]);
}
