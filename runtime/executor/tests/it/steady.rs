//! A steady call allocates only its list of results, and keeps nothing.

use crate::{calls::doubling, load};
use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};
use tenon_runtime::{ModuleFile, Runtime, TensorView};

thread_local! {
    /// Allocations and releases.
    static COUNTS: Cell<[u64; 2]> = const { Cell::new([0; 2]) };
}

struct Counting;

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNTS.set([COUNTS.get()[0] + 1, COUNTS.get()[1]]);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        COUNTS.set([COUNTS.get()[0], COUNTS.get()[1] + 1]);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_steady_call_reuses_all_its_memory() {
    let program = load(&doubling()).unwrap();
    let function = program.default_function().unwrap();
    let arguments = [
        TensorView::from_slice(&[64], &[1; 64]).unwrap(),
        TensorView::from_slice(&[1], &[3]).unwrap(),
    ];
    let address = || {
        function.call(&arguments).unwrap()[0]
            .view()
            .bytes()
            .as_ptr()
    };
    let first = address();
    COUNTS.set([0; 2]);
    assert!((0..10_000).all(|_| address() == first));
    assert_eq!(COUNTS.get(), [10_000; 2]);
}

#[test]
fn a_million_calls_and_a_thousand_loads_leak_nothing() {
    let (file, values) = (doubling().bytes(), [1; 40]);
    let device = Runtime::new().open("local-sync").unwrap();
    COUNTS.set([0; 2]);
    for _ in 0..1000 {
        let program = device.load(ModuleFile::from_bytes(&file).unwrap()).unwrap();
        let function = program.default_function().unwrap();
        for call in 0..1000 {
            // Every tenth fails, in the program or for lack of an argument.
            let (shape, count) = ([call % 40], [if call % 20 == 0 { -1 } else { 1 }]);
            let x = TensorView::from_slice(&shape, &values[..shape[0] as usize]).unwrap();
            let arguments = [x, TensorView::from_slice(&[1], &count).unwrap()];
            assert_eq!(
                function
                    .call(&arguments[..if call % 20 == 10 { 1 } else { 2 }])
                    .is_err(),
                call % 10 == 0
            );
        }
    }
    let [allocations, releases] = COUNTS.get();
    assert!(
        allocations > 1_000_000 && allocations == releases,
        "{allocations} {releases}"
    );
}
