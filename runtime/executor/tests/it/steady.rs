//! A steady call allocates only its list of results, and keeps nothing.

use crate::{calls::doubling, load};
use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};
use tenon_runtime::TensorView;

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
    let arguments = [TensorView::from_slice(&[64], &[1; 64]).unwrap(), TensorView::from_slice(&[1], &[3]).unwrap()];
    let address = || function.call(&arguments).unwrap()[0].view().bytes().as_ptr();
    let first = address();
    COUNTS.set([0; 2]);
    assert!((0..10_000).all(|_| address() == first));
    assert_eq!(COUNTS.get(), [10_000; 2]);
}
