//! Products and convolutions: reductions in which each operand's element is used by a whole row or
//! a whole column of results.
//!
//! A workgroup computes a *tile* of the results. It goes along the depth in steps, and at each step
//! copies a *slab* of both operands to workgroup memory, where all its threads reuse them:
//!
//! ```text
//!                      right ┌──┬────┬──┐
//!                            │  │slab│  │ ↓ depth
//!                            └──┴────┴──┘
//!   left ┌──┬────┬──┐        ┌──┬────┬──┐
//!        │  │slab│  │        │  │tile│  │ results
//!        └──┴────┴──┘        └──┴────┴──┘
//!          → depth
//! ```
//!
//! A tile of 128 by 128 so loads 256 elements for every 16,384 multiplications. A convolution is
//! the same product with other addresses: pixels are rows, and the window is depth.
//!
//! [`schedule`] decides in this order:
//!
//! 1. `operands` reads the reduction as a product. One that is none, or is too thin, is left to
//!    the schedule for reductions.
//! 2. `tensor_cores` takes it if one of the target's matrix instructions fits its types.
//! 3. Otherwise `search` chooses a `tiling` for plain arithmetic, which `registers` and `slices`
//!    build.
//!
//! Both make a `choice` of tile by measurements or an `estimate` of cycles, and finish with the
//! same `epilogue`. A product with a dynamic number of rows or columns has several `versions`.

mod choice;
pub mod epilogue;
mod estimate;
mod operands;
pub mod registers;
mod search;
mod slices;
mod tensor_cores;
pub mod tiling;
mod versions;

pub use operands::{Contraction, Operand};

use super::fold::{Parts, Reducing};
use crate::stages::Stages;
use versions::Versions;

/// With fewer rows, columns or steps of depth, a slab is hardly reused. Teams of threads that
/// stream the larger operand are then faster.
const MIN_SIZE: i64 = 5;
/// The most depth that one workgroup takes, which keeps it far from any watchdog.
const MAX_PART_DEPTH: i64 = 1 << 15;

/// Builds the job if it is a product that is worth tiling, and says whether it did.
pub fn schedule(s: &mut Stages, job: &Reducing) -> bool {
    if s.is_plain {
        return false;
    }
    let Some(product) = operands::find_product(&s.f, job) else {
        return false;
    };
    let built = build(s, job, product);
    if let Err(reason) = &built {
        s.explain("fallback", || {
            format!("this product is not tiled: {reason}")
        });
    }
    built.is_ok()
}

fn build(
    s: &mut Stages,
    job: &Reducing,
    product: tenon_codegen::formula::Product,
) -> Result<(), String> {
    if !job.inner.is_empty() {
        return Err("its sums are broadcast within the kernel".into());
    }
    let is_thin = [&product.rows, &product.columns, &product.depth]
        .into_iter()
        .filter_map(|counters| tenon_index::extent_of(counters).as_constant())
        .any(|size| size < MIN_SIZE);
    if is_thin {
        return Err(format!(
            "it has under {MIN_SIZE} rows, columns or steps of depth, so streaming it is faster"
        ));
    }
    let contraction = Contraction::new(&mut s.f, &job.folds[0], product, job.stores.clone())?;
    if tensor_cores::schedule(s, job, &contraction) {
        return Ok(());
    }
    let choose = |problem| search::choose(s, &contraction, problem);
    let versions = Versions::choose(s, &contraction, choose)
        .ok_or("no tile fits the registers and workgroup memory")?;
    s.explain("schedule", || {
        format!("contraction on plain arithmetic: {contraction}")
    });
    versions.build(s, job, &contraction, |s, part, tiling| {
        registers::build(s, part, &tiling)
    });
    Ok(())
}

/// Lets `build` make the stage of a contraction. With several `parts` of the depth, or a depth that
/// may be very long, it gets one that has the parts in its batch, and a later stage adds them up.
fn in_parts(
    s: &mut Stages,
    job: &Reducing,
    whole: &Contraction,
    parts: i64,
    build: impl FnOnce(&mut Stages, &Contraction),
) {
    let parts = Parts::count(&whole.fold.len, parts, MAX_PART_DEPTH);
    if parts.is(1) || whole.fold.monoid.is_none() {
        return build(s, whole);
    }
    let (partial_sums, join) = job.split(s, &parts);
    // Within a part an operand may be the same at every step, and then there is no product.
    let part = operands::find_product(&s.f, &partial_sums).and_then(|product| {
        let (fold, stores) = (&partial_sums.folds[0], partial_sums.stores.clone());
        Contraction::new(&mut s.f, fold, product, stores).ok()
    });
    match part {
        Some(part) => build(s, &part),
        None => {
            s.explain("fallback", || {
                "its parts are no products, and are not tiled".into()
            });
            super::reduce::schedule(s, partial_sums).expect("a part has one sum, for each result");
        }
    }
    super::nest(s, join);
}
