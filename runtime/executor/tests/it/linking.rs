//! Objects from the system's C compiler, linked in memory.

use crate::{call, elements, load};
use tenon_runtime::{ErrorKind, module::Buffer::*};
use tenon_test_modules::*;

/// `main` passes its argument to the kernel `k`.
fn module(objects: &[&[u8]]) -> TestModule {
    let bindings = [(Argument(0), constant(8)), (Result(0), constant(64))];
    let body = [
        allocate(Result(0), constant(64)),
        dispatch(0, &bindings, &[], constant(1)),
        finish(&[]),
    ];
    TestModule::new(objects, &["k"]).function("main", "1xf64 -> 8xf64", &body)
}

const CALLER: &str = "
#define _GNU_SOURCE
#include <math.h>
#include <string.h>
extern const double shared[];
double helper(double);
static double (*const table[])(double) = {helper, cbrt, exp};
static int calls, start = 40;
static int pick(int n, int x) {
    switch (n) { case 0: return x + 1; case 1: return x * 3; case 2: return x * 7; case 3: return x >> 1;
                 case 4: return x ^ 5; case 5: return -x; default: return 0; }
}
KERNEL(k) {
    double x = B(double, 0)[0], *out = B(double, 1);
    int n = x;
    memset(out, 0, n * 32);
    out[0] = table[n - 2](x) + shared[n];
    out[1] = table[n - 1](x * 4);
    out[2] = fmod(7.5, x);
    out[3] = ++calls + start++;
    out[4] = pick(n, n);
    out[5] = (((__int128)n << 100) / ((__int128)(n + 2) << 90));
    out[6] = (_Float16)(float)(x + 0.0011);
    out[7] = (_Float16)(x + 0.0011) * (_Float16)x;
}";

#[test]
fn code_data_and_imports_are_resolved_however_they_were_compiled() {
    let mut settings = vec![
        &["-O0", "-g"][..],
        &["-O3", "-fno-plt"],
        &["-ffunction-sections", "-fdata-sections"],
    ];
    if cfg!(target_arch = "x86_64") {
        settings.extend([&["-mcmodel=large"][..], &["-fPIE", "-fstack-protector-all"]]);
    }
    for flags in settings {
        let helper = object(
            "const double shared[] = {0, 0, 0.5}; double helper(double x) { return x * 10; }",
            flags,
        );
        let program = load(&module(&[&object(CALLER, flags), &helper])).unwrap();
        let results = call(&program, &[&[2.0]]).unwrap();
        assert_eq!(
            elements::<f64>(&results[0]),
            [20.5, 2.0, 1.5, 41.0, 14.0, 512.0, 2.001953125, 4.00390625],
            "{flags:?}"
        );
    }
}

#[test]
fn no_page_is_both_writable_and_executable() {
    let _program = load(&TestModule::add()).unwrap();
    assert!(
        !std::fs::read_to_string("/proc/self/maps")
            .unwrap()
            .contains(" rwx")
    );
}

#[test]
fn what_cannot_be_linked_is_named() {
    let error = |objects: &[&[u8]]| load(&module(objects)).err().unwrap().to_string();
    assert_eq!(
        error(&[&object(
            "int puts(const char *); KERNEL(k) { puts(scratch); }",
            &[]
        )]),
        "object 0 of the executable: it uses 'puts', which it does not define and the runtime does not provide"
    );
    assert!(error(&[&object("__thread int n; KERNEL(k) { n++; }", &[])]).contains("thread-local"));
    assert_eq!(
        error(&[&object("int k = 1;", &[])]),
        "the executable does not define the kernel 'k'"
    );
    let empty = object("KERNEL(k) {}", &[]);
    assert_eq!(
        error(&[&empty, &empty]),
        "the executable defines the kernel 'k' twice"
    );
    assert!(error(&[&empty, b"text"]).starts_with("object 1 of the executable"));
}

#[test]
fn a_damaged_executable_loads_or_is_refused() {
    let helper = object(
        "const double shared[3]; double helper(double x) { return x; }",
        &[],
    );
    let clean = module(&[&object(CALLER, &[]), &helper]);
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..5000 {
        let mut damaged = clean.clone();
        for _ in 0..random.usize(1..6) {
            let position = random.usize(..damaged.blobs[0].len());
            damaged.blobs[0][position] = [0, 0xff, 0x80, random.u8(..)][random.usize(..4)];
        }
        if let Err(error) = load(&damaged) {
            assert!(matches!(
                error.kind(),
                ErrorKind::InvalidModule | ErrorKind::Unavailable
            ));
            refused += 1;
        }
    }
    assert!(refused > 500, "{refused}");
}
