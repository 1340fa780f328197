//! A loop over small tensors, with its state in registers.
//!
//! Each element of the state is a value that an `scf.while` carries, so a step costs its arithmetic
//! and no launch of a kernel.

use crate::emit::Emitter;
use crate::formula::{Rewrite, Serial};
use tenon_ir::Kernel;
use tenon_mlir::Value;

/// Builds all of it, for one thread.
pub fn serial(e: &mut Emitter, work: Serial) {
    let at = |e: &mut Emitter, state: &[Value]| {
        let known: Vec<_> = state.iter().map(|&value| e.term_for(value)).collect();
        Rewrite::default()
            .replacing(&work.state, &known)
            .replacing(&[work.fence], &[e.fence()])
    };
    let (b, inits): (_, Vec<_>) = (e.b, work.inits.iter().map(|&init| e.value(init)).collect());
    let e = std::cell::RefCell::new(e);
    let last = b.while_loop(
        &inits,
        |state| {
            e.borrow_mut().inside(|e| {
                let condition = at(e, state).term(&mut e.f, work.condition);
                e.value(condition)
            })
        },
        |state| {
            e.borrow_mut().inside(|e| {
                let mut rewrite = at(e, state);
                let next = rewrite
                    .terms(&mut e.f, &work.next)
                    .into_iter()
                    .map(|term| e.value(term))
                    .collect();
                let stores = rewrite.stores(&mut e.f, &work.stores);
                e.store_all(&stores);
                next
            })
        },
    );
    if let Some(op) = last.first().and_then(|value| value.producer()) {
        op.set_attr(Kernel::UNBOUNDED, b.unit_attr());
    }
    let e = e.into_inner();
    let results = at(e, &last).stores(&mut e.f, &work.results);
    e.store_all(&results);
}
