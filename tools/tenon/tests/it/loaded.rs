//! Plugins that are loaded: Tenon's own, in Rust and in C, and MLIR's.

use crate::harness::*;
use insta::assert_snapshot;
use std::fs;
use tenon_plugin::abi::TENON_ABI_HASH;

/// The ids in the output of `tenon plugins`.
fn ids(run: Run) -> Vec<String> {
    let out = run.succeeds().out;
    out.lines()
        .filter(|line| line.contains("; on "))
        .map(|line| line.split(' ').next().unwrap().into())
        .collect()
}

#[test]
fn rule_13_the_flag_is_found_before_the_command_line_is_parsed() {
    let folder = Folder::new();
    folder
        .faulty("a", "")
        .write("flags", "'--iree-load-plugin' \"a.so\"\n")
        .write("outer", "@flags");
    let spellings = [
        "--iree-load-plugin=a.so",
        "-iree-load-plugin=./a.so",
        "--iree-load-plugin a.so",
        "-iree-load-plugin a.so",
    ];
    for spelling in spellings
        .into_iter()
        .chain(["@flags", "--flagfile=flags", "@outer"])
    {
        folder
            .bare(&format!("opt core.mlir --faulty-flag {spelling}"))
            .succeeds();
    }
    assert_has(
        &folder
            .bare("opt --iree-load-plugin=a.so --help")
            .succeeds()
            .out,
        &["--faulty-flag", "--faulty-pass"],
    );

    // Here it is the name of a file, the value of a flag, or another flag.
    assert_has(
        &folder.bare("opt -- --iree-load-plugin=none.so").refuses(),
        &["cannot read --iree-load-plugin=none.so"],
    );
    folder
        .bare("opt core.mlir -o --iree-load-plugin=none.so")
        .succeeds();
    assert_has(
        &folder.bare("opt --iree-load-plugins=none.so").exits(2).err,
        &["unexpected argument"],
    );
    assert_snapshot!(folder.bare("opt core.mlir --iree-load-plugin=").refuses(), @"[IREE Dynamic Plugin ERROR]: --iree-load-plugin has an empty path");
}

#[test]
fn rule_13_the_environment_adds_a_list() {
    let folder = Folder::new();
    folder
        .faulty("a", "ID=\"a\"")
        .faulty("b", "ID=\"b\"")
        .faulty("c", "ID=\"c\"");
    let run = folder
        .bare("plugins --iree-load-plugin=c.so")
        .env("IREE_LOAD_PLUGINS", ",a.so,,b.so,");
    assert_eq!(ids(run), ["a", "b", "c"]);
    assert!(ids(folder.bare("plugins").env("IREE_LOAD_PLUGINS", "")).is_empty());
}

#[test]
fn rule_14_a_file_loads_once_with_all_its_symbols_and_is_not_activated() {
    let folder = Folder::new();
    folder.faulty("a", "ANNOUNCE").faulty("lazy", "UNDEFINED");
    std::os::unix::fs::symlink("a.so", folder.path("link.so")).unwrap();
    let twice =
        "plugins --iree-load-plugin=a.so --iree-load-plugin=./a.so --iree-load-plugin=link.so";
    assert_eq!(
        folder
            .bare(twice)
            .env("IREE_LOAD_PLUGINS", "a.so")
            .succeeds()
            .err,
        "faulty registers\n"
    );
    assert_has(
        &folder.bare("plugins --iree-load-plugin=lazy.so").refuses(),
        &["undefined symbol: defined_nowhere"],
    );

    let info = folder
        .bare(&format!(
            "opt core.mlir --iree-print-plugin-info {}",
            load_example()
        ))
        .succeeds()
        .err;
    assert_eq!(info, "[IREE plugins]: Available plugins: example\n");
}

#[test]
fn rule_15_nothing_is_read_until_the_hash_matches() {
    let folder = Folder::new();
    let error = folder
        .faulty("a", "WRONG_HASH")
        .bare("plugins --iree-load-plugin=a.so")
        .refuses();
    assert_has(
        &error,
        &[
            "a.so",
            "0x0000000000abcdef",
            &format!("{TENON_ABI_HASH:#018x}"),
            "rebuild",
        ],
    );
}

#[test]
fn rule_16_every_error_is_reported_and_names_its_file() {
    let folder = Folder::new();
    let faults = [
        "NO_ENTRY",
        "NULL_INFO",
        "NULL_ID",
        "NULL_REGISTER",
        "NULL_VERSION",
        "NULL_RUN",
        "TAKEN_PASS",
        "SILENT",
        "HALF",
    ];
    for fault in faults {
        folder.faulty(&fault.to_lowercase(), fault);
    }
    folder
        .faulty("first", "ID=\"same\"")
        .faulty("again", "ID=\"same\"")
        .faulty("linked", "ID=\"probe\"");
    folder
        .write("text.so", CORE)
        .write("short.so", &folder.read("first.so")[..2000]);
    let names = ["missing", "text", "short", "first", "again", "linked"]
        .into_iter()
        .chain(faults);
    let run = names.fold(folder.probe("opt core.mlir"), |run, name| {
        run.arg(format!("--iree-load-plugin=./{}.so", name.to_lowercase()))
    });
    assert_snapshot!(run.refuses(), @r"
    [IREE Dynamic Plugin ERROR]: ./missing.so: cannot be loaded: cannot open shared object file: No such file or directory
    [IREE Dynamic Plugin ERROR]: ./text.so: cannot be loaded: invalid ELF header
    [IREE Dynamic Plugin ERROR]: ./short.so: cannot be loaded: the file is cut short
    [IREE Dynamic Plugin ERROR]: ./again.so: the id 'same' belongs to a plugin of ./first.so already
    [IREE Dynamic Plugin ERROR]: ./linked.so: the id 'probe' belongs to a built-in plugin already
    [IREE Dynamic Plugin ERROR]: ./no_entry.so: it has no entry point tenon_get_plugin_info
    [IREE Dynamic Plugin ERROR]: ./null_info.so: tenon_get_plugin_info returned null
    [IREE Dynamic Plugin ERROR]: ./null_id.so: TenonPluginInfo.id is null
    [IREE Dynamic Plugin ERROR]: ./null_register.so: TenonPluginInfo.register_plugins is null
    [IREE Dynamic Plugin ERROR]: ./null_version.so: TenonPlugin.version is null (plugin 'faulty', in register_plugins)
    [IREE Dynamic Plugin ERROR]: ./null_run.so: TenonPass.run is null (plugin 'faulty', in declare_passes)
    [IREE Dynamic Plugin ERROR]: ./taken_pass.so: plugin 'faulty' declares a pass or a flag 'cse', which the compiler has already
    [IREE Dynamic Plugin ERROR]: ./silent.so: plugin 'faulty' failed in register_plugins, and did not say why
    [IREE Dynamic Plugin ERROR]: ./half.so: no licence (plugin 'second', in declare_session)
    ");

    let panic = folder
        .bare(&format!("plugins {}", load_probe()))
        .env("PROBE_PANIC", "flags")
        .refuses();
    assert!(panic.starts_with("[IREE Dynamic Plugin ERROR]: ") && panic.lines().count() == 1);
    assert_has(
        &panic,
        &["libprobe.so: plugin 'probe' panicked in declare_flags: on request"],
    );
}

#[test]
fn a_loaded_plugin_that_fails_in_any_hook_is_named_with_the_hook() {
    let hooks = [
        ("activate", "activate", true),
        ("device_backends", "device_backends", false),
        ("backend", "create of the backend 'text'", true),
        ("target", "target of the backend 'text'", true),
        ("attribute", "the attribute hook of 'probe'", true),
        ("parse", "the parser of 'probe.copy'", false),
        ("verify", "the verifier of 'probe.copy'", true),
        ("extend", "extend_pipeline", false),
        ("detect_input_types", "detect_input_types", false),
        ("input_pipeline", "input_pipeline", false),
        ("pass", "the pass 'probe-mark'", true),
        ("custom_call", "the lowering of 'probe.copy'", true),
        ("pipeline", "pipeline of the backend 'text'", false),
        ("serialize", "serialize of the backend 'text'", true),
        ("drop", "deactivate", false),
    ];
    let folder = Folder::new();
    let compile = || {
        folder.bare(&format!(
            "compile probed.mlir --iree-hal-target-device=bench {}",
            load_probe()
        ))
    };
    for (hook, name, can_fail) in hooks {
        assert_has(
            &compile().env("PROBE_PANIC", hook).refuses(),
            &[&format!("plugin 'probe' panicked in {name}: on request")],
        );
        if can_fail {
            assert_has(
                &compile().env("PROBE_FAIL", hook).refuses(),
                &[&format!("refused on request (plugin 'probe', in {name})")],
            );
        }
    }
    let print = folder
        .bare(&format!("opt probed.mlir -o out.mlir {}", load_probe()))
        .env("PROBE_PANIC", "print");
    assert_has(
        &print.refuses(),
        &["plugin 'probe' panicked in the printer of 'probe.copy'"],
    );
    assert_has(
        &compile().arg("--probe-preprocess=nothing").refuses(),
        &["unknown pass 'nothing' (plugin 'probe', in extend"],
    );
    assert_eq!(folder.list(""), ["core.mlir", "probed.mlir"]);
}

#[test]
fn rule_19_a_plugin_shares_the_hosts_mlir() {
    let folder = Folder::new();
    for file in [built("deps/libtenon_example.so"), tenon_path().into()] {
        let needed = folder
            .program(llvm_tool("llvm-readelf"), "--needed-libs")
            .arg(&file)
            .succeeds()
            .out;
        assert_has(&needed, &["libMLIR.so"]);
        let symbols = folder
            .program(llvm_tool("llvm-nm"), "--defined-only")
            .arg(&file)
            .succeeds()
            .out;
        assert!(
            !symbols.contains("_ZN4mlir9Operation6create"),
            "{} has its own MLIR",
            file.display()
        );
    }
}

#[test]
fn rule_20_a_table_may_be_shorter_or_longer_than_the_hosts() {
    let folder = Folder::new();
    for age in ["OLDER", "NEWER"] {
        folder
            .faulty("a", age)
            .bare("opt core.mlir --iree-load-plugin=a.so --faulty-pass")
            .succeeds();
    }
}

#[test]
fn rule_20_a_plugin_can_be_written_in_c() {
    let folder = Folder::new();
    let (flags, source) = (
        folder.tenon("plugins c-flags").succeeds().out,
        root().join("plugins/examples/plain-c/count.c"),
    );
    fs::copy(source, folder.path("count.c")).unwrap();
    folder
        .program(
            "cc",
            &format!("-Wall -Werror count.c {flags} -o libcount.so"),
        )
        .succeeds();

    let compile = |limit: &str| {
        let run = folder.tenon(&format!(
            "compile - --compile-to=input --iree-load-plugin=libcount.so --count-limit={limit}"
        ));
        run.input("func.func @main() { return }")
    };
    assert_has(&compile("3").succeeds().out, &["count.ops = 3 : i64"]);
    assert_snapshot!(compile("2").refuses(), @r"
    <stdin>:1:1: error: too many ops (plugin 'count', in the pass 'count-ops')
        func.func @main() { return }
        ^
    ");
    assert_has(
        &compile("many").refuses(),
        &["--count-limit takes a number (plugin 'count', in activate)"],
    );
}

#[test]
fn rule_21_mlirs_own_plugins_load() {
    let folder = Folder::new();
    let flags = folder.tenon("plugins c-flags").succeeds().out;
    fs::copy(
        root().join("plugins/examples/mlir-pass/stamp.cpp"),
        folder.path("stamp.cpp"),
    )
    .unwrap();
    folder
        .program(
            llvm_tool("clang++"),
            &format!("-DNDEBUG stamp.cpp {flags} -o libstamp.so"),
        )
        .succeeds();

    let opt =
        folder.tenon("opt core.mlir --stamp-module --load-pass-plugin libstamp.so --load-pass-plugin=./libstamp.so");
    assert_has(&opt.succeeds().out, &["stamp.seen"]);
    let compile = "compile core.mlir --compile-to=preprocessing --load-pass-plugin=libstamp.so";
    let compile = folder
        .tenon(compile)
        .arg("--iree-preprocessing-pass-pipeline=builtin.module(stamp-module)");
    assert_has(&compile.succeeds().out, &["stamp.seen"]);

    let op = r#""stamp.here"() : () -> ()"#;
    assert_has(
        &folder.tenon("opt").input(op).refuses(),
        &["unknown op 'stamp.here'"],
    );
    assert_has(
        &folder
            .tenon("opt --load-dialect-plugin=libstamp.so")
            .input(op)
            .succeeds()
            .out,
        &[op],
    );
}

#[test]
fn rule_21_each_fault_of_mlirs_plugins_has_its_own_error() {
    let folder = Folder::new();
    folder
        .faulty("other", "")
        .faulty("newer", "MLIR_VERSION=7")
        .faulty("empty", "MLIR_VERSION=1");
    let errors = |flag: &str| {
        let flags =
            ["missing", "other", "newer", "empty"].map(|name| format!("--{flag}=./{name}.so"));
        folder
            .tenon(&format!("opt core.mlir {}", flags.join(" ")))
            .refuses()
    };
    let errors_of_passes = errors("load-pass-plugin");
    assert_snapshot!(errors_of_passes, @r"
    error: --load-pass-plugin=./missing.so: cannot be loaded: cannot open shared object file: No such file or directory
    error: --load-pass-plugin=./other.so: it has no entry point mlirGetPassPluginInfo
    error: --load-pass-plugin=./newer.so: it has the plugin API version 7, and this MLIR has 1
    error: --load-pass-plugin=./empty.so: mlirGetPassPluginInfo returned a null callback
    ");
    assert_eq!(
        errors("load-dialect-plugin"),
        errors_of_passes
            .replace("pass", "dialect")
            .replace("Pass", "Dialect")
    );
}

#[test]
fn the_example_frontend_detects_and_lowers_its_dialect() {
    let folder = Folder::new();
    let text = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = example.scale %x by 2.5 : tensor<4xf32>
  %z = example.relu %y : (tensor<4xf32>) -> tensor<4xf32>
  %w = \"tenon.custom_call\"(%z) {target = \"example.square\"} : (tensor<4xf32>) -> tensor<4xf32>
  return %w : tensor<4xf32>
}";
    let compile = format!(
        "compile model.mlir {} --iree-plugin=example",
        load_example()
    );
    assert_eq!(
        folder
            .write("model.mlir", text)
            .tenon(&compile)
            .succeeds()
            .err,
        ""
    );
    folder
        .tenon("run model.tnm")
        .arg("--input=4xf32=-1 0 1 2")
        .arg("--expected_output=4xf32=0 0 6.25 25")
        .succeeds();
    assert_snapshot!(folder.tenon(&compile).arg("--iree-example-flag").succeeds().err, @r"
    model.mlir:2:8: warning: the example plugin lowers 'example.scale'
        %y = example.scale %x by 2.5 : tensor<4xf32>
             ^
    model.mlir:3:8: warning: the example plugin lowers 'example.relu'
        %z = example.relu %y : (tensor<4xf32>) -> tensor<4xf32>
             ^
    ");
}
