//! The limits of `docs/using/limits.md`: what is under one works, and what is over one is refused
//! by name. The commands run on a small stack, and under caps on memory and time that only a
//! runaway reaches.

use crate::embedding::session;
use crate::harness::*;
use std::thread;
use tenon_driver::{ErrorKind, Source};

fn capped(folder: &Folder, arguments: &str) -> Run {
    // Each thread reserves addresses for a stack and a heap.
    let kilobytes = (1536 + 256 * thread::available_parallelism().unwrap().get()) << 10;
    folder.tenon_after(
        &format!("ulimit -v {kilobytes}; ulimit -s 512; ulimit -t 60"),
        arguments,
    )
}

/// Compiles `text`, and checks what it makes of `[1, 2]`.
#[track_caller]
fn assert_gives(text: &str, expected: &str) {
    let folder = Folder::new();
    capped(folder.write("model.mlir", text), "compile model.mlir").succeeds();
    let run = folder.tenon("run model.tnm --input=2xf32=1,2").succeeds();
    assert_has(&run.out, &[&format!("2xf32={expected}\n")]);
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, cause: &str) {
    let folder = Folder::new();
    let error = capped(folder.write("model.mlir", bytes), "compile model.mlir").refuses();
    assert!(
        error.starts_with("model.mlir:") && error.len() < 2000,
        "{error:.2000}"
    );
    assert_has(&error, &[cause]);
}

/// A program around a `body` that makes `%y` of `%x`, after some `aliases`.
fn program(aliases: &str, body: &str) -> String {
    format!(
        "!t = tensor<2xf32>\n{aliases}\nfunc.func @main(%x: !t) -> !t {{\n{body}\nreturn %y : !t\n}}\n"
    )
}

/// A program of two kernels, so that several threads see the attribute and the location. It gives
/// `7 6`.
fn decorated(aliases: &str, attribute: &str, location: &str) -> String {
    let tail = format!("{{test.value = {attribute}}} : !t loc({location})");
    let sum =
        "stablehlo.dot_general %a, %a, contracting_dims = [0] x [0] : (!t, !t) -> tensor<f32>";
    let sort = r#""stablehlo.sort"(%c) ({ ^bb0(%p: tensor<f32>, %q: tensor<f32>):
        %less = stablehlo.compare GT, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %less : tensor<i1> }) : (!t) -> !t"#;
    let spread = "stablehlo.broadcast_in_dim %sum, dims = [] : (tensor<f32>) -> !t";
    let body = format!(
        "%a = stablehlo.negate %x {tail}\n%sum = {sum}\n%b = {spread}\n%c = stablehlo.add %b, %x {tail}\n%y = {sort}"
    );
    program(aliases, &body)
}

fn nest(open: &str, inner: &str, close: &str, depth: usize) -> String {
    open.repeat(depth) + inner + &close.repeat(depth)
}

/// Defines `NAME0` as `first`, and each next up to `NAMElength` as `link`, with the one before in
/// place of `@`.
fn chain(name: &str, first: &str, link: &str, length: usize) -> String {
    let links = (1..=length).map(|at| {
        format!(
            "{name}{at} = {}\n",
            link.replace('@', &format!("{name}{}", at - 1))
        )
    });
    format!("{name}0 = {first}\n{}", links.collect::<String>())
}

/// Programs in which one thing nests `depth` deep.
fn nestings(depth: usize) -> Vec<String> {
    let attribute = |attribute: String| decorated("", &attribute, "unknown");
    vec![
        attribute(nest("[", "1", "]", depth)),
        attribute(nest("{a = ", "1", "}", depth)),
        attribute(nest("tuple<", "f32", ">", depth)),
        attribute(nest("(", "f32", ") -> f32", depth)),
        attribute(format!(
            "affine_map<(d0) -> ({})>",
            nest("(", "d0", ")", depth)
        )),
        attribute(format!("affine_map<(d0) -> ({}d0)>", "- ".repeat(depth))),
        attribute(format!(
            "affine_map<(d0)[s0] -> (d0{})>",
            " floordiv s0".repeat(depth)
        )),
        decorated("", "1", &nest("\"frame\"(", "\"a.py\":1:1", ")", depth)),
        decorated(
            &chain("#a", "1", "[@]", depth),
            &format!("#a{depth}"),
            "unknown",
        ),
        decorated(
            &chain("!u", "f32", "tuple<@>", depth),
            &format!("!u{depth}"),
            "unknown",
        ),
        decorated(&traceback(depth / 2), "1", &format!("#l{}", depth / 2)),
    ]
}

/// As JAX writes one.
fn traceback(frames: usize) -> String {
    chain("#l", "loc(\"a.py\":1:1)", "loc(callsite(#l0 at @))", frames)
}

#[test]
fn deep_nesting_works_as_a_library_on_a_small_stack() {
    let (compiling, printing) = (
        session(&[]),
        session(&["--compile-to=start", "--mlir-print-debuginfo"]),
    );
    let work = move || {
        for text in nestings(4000).into_iter().chain([branches(254)]) {
            let source = Source::from_bytes("model.mlir", text);
            assert!(
                printing
                    .compile(&source)
                    .unwrap()
                    .to_bytes()
                    .unwrap()
                    .ends_with(b"\n")
            );
            assert!(compiling.compile(&source).unwrap().is_module());
        }
        for text in nestings(4200).into_iter().chain([branches(255)]) {
            let error = compiling
                .compile(&Source::from_bytes("model.mlir", text))
                .unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OverLimit, "{error}");
        }
    };
    thread::Builder::new()
        .stack_size(64 << 10)
        .spawn(work)
        .unwrap()
        .join()
        .unwrap();
}

#[test]
fn a_long_traceback_works() {
    assert_gives(&decorated(&traceback(2000), "1", "#l2000"), "7 6");
}

#[test]
fn nesting_that_would_overflow_any_stack_is_refused() {
    for open in ["[", "tuple<", "loc(\"a\"(", "dense<["] {
        assert_refused(
            decorated("", &open.repeat(1 << 20), "unknown"),
            "nested deeper than the limit of 4096 levels",
        );
    }
    assert_refused(
        "module {".repeat(1 << 20),
        "nested deeper than the limit of 4096 levels",
    );
    let sum = format!("affine_map<(d0) -> (d0{})>", "+d0".repeat(1 << 20));
    assert_refused(
        decorated("", &sum, "unknown"),
        "more than the limit of 4096 operators",
    );
    assert_refused(
        program("", "%y = stablehlo.abs %z#4000000000 : !t"),
        "over the limit of 1048576",
    );
}

#[test]
fn aliases_that_double_are_refused() {
    let types = chain("!u", "f32", "tuple<@, @>", 60);
    assert_refused(
        program(&types, "%y = stablehlo.abs %x : !u60"),
        "more than the limit of 4194304 parts",
    );
    let places = chain("#l", "loc(unknown)", "loc(callsite(@ at @))", 60);
    assert_refused(
        decorated(&places, "1", "#l60"),
        "more than the limit of 4194304 parts",
    );
}

#[test]
fn bytecode_has_the_same_limits() {
    let bytecode = |aliases: &str, attribute: &str, location: &str| {
        let text = format!(
            "{aliases}\nfunc.func @main() {{ return {{test.value = {attribute}}} loc({location}) }}"
        );
        let mut writer = Folder::new()
            .program("sh", "-c")
            .arg("ulimit -s 65536; exec $0 --emit-bytecode");
        writer.command.current_dir(root());
        writer
            .arg(llvm_tool("mlir-opt"))
            .input(text)
            .succeeds()
            .bytes
    };
    let deep = |depth: usize| {
        bytecode(
            &traceback(depth),
            &nest("[", "1", "]", depth),
            &format!("#l{depth}"),
        )
    };
    capped(&Folder::new(), "compile -")
        .input(deep(4000))
        .succeeds();
    assert_refused(
        deep(5000),
        "the location of a 'func.return': this is nested deeper than the limit of 4096",
    );
    assert_refused(
        bytecode("", &nest("tuple<", "f32", ">", 5000), "unknown"),
        "nested deeper than the limit of 4096",
    );
    assert_refused(
        bytecode(&chain("#a", "1", "[@, @]", 23), "#a23", "unknown"),
        "the limit of 4194304 parts",
    );
    assert_refused(
        bytecode("", &format!("tensor<{}f32>", "1x".repeat(65)), "unknown"),
        "a rank of 65",
    );
    let map = format!(
        "affine_map<(d0)[s0] -> (d0{})>",
        " floordiv s0".repeat(5000)
    );
    assert_refused(bytecode("", &map, "unknown"), "the limit of 4096");
}

/// Negates `%x` inside so many branches, which depend on the data.
fn branches(depth: usize) -> String {
    let open = (0..depth).map(|at| format!("%v{at} = \"stablehlo.if\"(%is) ({{\n"));
    let close = (0..depth).rev().map(|at| {
        format!(
            "stablehlo.return %v{} : !t }}, {{ stablehlo.return %x : !t }}) : (tensor<i1>) -> !t\n",
            at + 1
        )
    });
    let (open, close): (String, String) = (open.collect(), close.collect());
    let condition = "%first = stablehlo.slice %x [0:1] : (!t) -> tensor<1xf32>
        %scalar = stablehlo.reshape %first : (tensor<1xf32>) -> tensor<f32>
        %is = stablehlo.convert %scalar : (tensor<f32>) -> tensor<i1>";
    let body = format!("{condition}\n{open}%v{depth} = stablehlo.negate %x : !t\n{close}");
    program("", &(body + "%y = stablehlo.add %v0, %v0 : !t"))
}

#[test]
fn regions() {
    assert_gives(&branches(254), "-2 -4");
    assert_refused(
        branches(255),
        "regions are nested deeper than the limit of 256",
    );
}

/// `main` calls `@fcount`, each `@fN` has `body` with a call of the one before in place of `CALL`,
/// and `@f0` negates.
fn callers(count: usize, body: &str) -> String {
    let function = |at, body: &str| {
        format!("func.func private @f{at}(%x: !t) -> !t {{\n{body}\nreturn %y : !t\n}}\n")
    };
    let call = |at: usize, body: &str| {
        body.replace("CALL", &format!("func.call @f{at}"))
            .replace("TYPE", ": (!t) -> !t")
    };
    let functions: String = (1..=count)
        .map(|at| function(at, &call(at - 1, body)))
        .collect();
    program("", &call(count, "%y = CALL(%x) TYPE"))
        + &function(0, "%y = stablehlo.negate %x : !t")
        + &functions
}

/// The same in core IR, which MLIR inlines and not a frontend.
fn in_core_ir(text: &str) -> String {
    text.replace("stablehlo.negate", "arith.negf")
}

#[test]
fn calls() {
    let (once, twice) = (
        "%y = CALL(%x) TYPE",
        "%a = CALL(%x) TYPE\n%y = CALL(%a) TYPE",
    );
    let recursive = callers(2, once).replace("func.call @f0", "func.call @f2");
    for language in [str::to_owned, in_core_ir] {
        assert_gives(&language(&callers(254, once)), "-1 -2");
        assert_gives(&language(&callers(6, twice)), "1 2");
        assert_refused(
            language(&callers(255, once)),
            "calls are nested deeper than the limit of 256",
        );
        assert_refused(
            language(&callers(60, twice)),
            "grows by more than the limit of 1048576 ops",
        );
        assert_refused(
            language(&recursive),
            "'f2' calls itself, and recursion is not supported",
        );
    }
    let inside = "%is = arith.constant true
        %y = scf.if %is -> !t { %a = scf.if %is -> !t { %b = CALL(%x) TYPE scf.yield %b : !t } else { scf.yield %x : !t }
        scf.yield %a : !t } else { scf.yield %x : !t }";
    assert_gives(&in_core_ir(&callers(127, inside)), "-1 -2");
    assert_refused(
        in_core_ir(&callers(128, inside)),
        "has regions nested deeper than the limit of 256",
    );
}

#[test]
fn rank() {
    let reversed = |rank: usize| {
        let (ones, dims): (_, Vec<_>) = ("1x".repeat(rank - 1), (0..rank).rev().collect());
        let body = format!(
            "%a = stablehlo.reshape %x : (!t) -> !tall
            %b = stablehlo.transpose %a, dims = {dims:?} : (!tall) -> !wide
            %c = stablehlo.reverse %b, dims = {dims:?} : !wide
            %y = stablehlo.reshape %c : (!wide) -> !t"
        );
        program(
            &format!("!tall = tensor<2x{ones}f32>\n!wide = tensor<{ones}2xf32>"),
            &body,
        )
    };
    assert_gives(&reversed(64), "2 1");
    assert_refused(reversed(65), "a rank of 65 is over the limit of 64");
    assert_refused(
        format!("!t = tensor<{}f32>", "1x".repeat(1 << 20)),
        "a rank of 1048576 is over the limit",
    );
    assert_refused(
        decorated("", &format!("tensor<{}f32>", "1 x ".repeat(65)), "unknown"),
        "a rank of 65",
    );
}

#[test]
fn sizes() {
    let identity = |shape: &str| {
        format!("!t = tensor<{shape}>\nfunc.func @main(%x: !t) -> !t {{ return %x : !t }}")
    };
    capped(&Folder::new(), "compile -")
        .input(identity("70368744177664xf32"))
        .succeeds();
    let shapes = [
        "70368744177665xf32",
        "4294967296x4294967296xi1",
        "0x4294967296x4294967296xi8",
        "?x281474976710657xi8",
    ];
    for shape in shapes {
        assert_refused(identity(shape), "is larger than the limit of 2^48 bytes");
    }
    let splat = "dense<1.0> : tensor<4611686018427387904x4xf32>";
    assert_refused(
        decorated("", splat, "unknown"),
        "is larger than the limit of 2^48 bytes",
    );
}

#[test]
fn sizes_that_ops_make() {
    let (most, big) = (i64::MAX, 1i64 << 62);
    let pad = |amounts: String| {
        format!("%r = stablehlo.pad %x, %zero, {amounts} : (!t, tensor<f32>) -> !open")
    };
    let window = |attributes: String| {
        let body = "^bb0(%a: tensor<f32>, %b: tensor<f32>): stablehlo.return %b : tensor<f32>";
        format!(
            "%r = \"stablehlo.reduce_window\"(%x, %zero) ({{ {body} }}) {{{attributes}}} : (!t, tensor<f32>) -> !open"
        )
    };
    let double = |at| {
        format!(
            "%c{at} = stablehlo.concatenate %c{0}, %c{0}, dim = 0 : (!open, !open) -> !open\n",
            at - 1
        )
    };
    let doubled: String = (1..70).map(double).collect();
    let bodies = [
        pad(format!("low = [{most}], high = [-{most}], interior = [0]")),
        pad(format!("low = [0], high = [0], interior = [{big}]")),
        window(format!("window_dimensions = array<i64: 2>, window_strides = array<i64: {most}>")),
        window(format!("window_dimensions = array<i64: 5>, window_dilations = array<i64: {big}>")),
        window(format!("window_dimensions = array<i64: {}>, window_dilations = array<i64: 4>", big + 1)),
        window(format!("window_dimensions = array<i64: 1>, base_dilations = array<i64: {big}>")),
        format!("%c0 = stablehlo.convert %x : (!t) -> !open\n{doubled}%r = stablehlo.abs %c69 : !open"),
        "%shape = stablehlo.constant dense<4294967296> : tensor<2xi64>
         %wide = stablehlo.dynamic_broadcast_in_dim %zero, %shape, dims = [] : (tensor<f32>, tensor<2xi64>) -> tensor<?x?xf32>
         %r = stablehlo.reduce(%wide init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<?x?xf32>, tensor<f32>) -> !open".into(),
    ];
    for body in bodies {
        let zero = "%zero = stablehlo.constant dense<0.0> : tensor<f32>";
        let function =
            format!("func.func @main(%x: !t) -> !open {{\n{zero}\n{body}\nreturn %r : !open\n}}");
        assert_refused(
            format!("!t = tensor<2xf32>\n!open = tensor<?xf32>\n{function}"),
            "the limit of",
        );
    }
}
