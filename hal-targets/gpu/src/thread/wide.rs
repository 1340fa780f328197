//! Loads and stores of up to 16 bytes.
//!
//! A schedule gives a thread several copies of its work. Where their accesses turn out to be
//! neighbours, and aligned, they are joined here. All arithmetic stays on scalars.
//!
//! So loads at `4 * t`, `4 * t + 1`, `4 * t + 2` and `4 * t + 3` become one. Those at `3 * t` and
//! `3 * t + 1` stay apart, since for an odd `t` the pair would not be aligned.

use std::collections::BTreeMap;
use tenon_codegen::emit::{Emitter, from_storage, storage_type};
use tenon_codegen::formula::{Access, Formula, Node, Store, Term};
use tenon_index::Index;
use tenon_mlir::{Map, Scalar, Type, Value};

/// The bytes of a GPU's widest access.
const MAX_BYTES: i64 = 16;
/// The numbers of elements that backends take in one access, the widest first.
pub const WIDTHS: [i64; 3] = [8, 4, 2];

/// Neighbouring elements that one access takes.
struct Run {
    first: Access,
    /// The loads, or the values to store.
    terms: Vec<Term>,
}

/// The most elements of a type that one access takes.
pub fn max_width(element: Type) -> i64 {
    (MAX_BYTES / element.bytes() as i64).min(WIDTHS[0])
}

/// The longest run of up to `most` elements, a power of two, that divides `extent`.
pub fn dividing(extent: &Index, most: i64) -> i64 {
    (0..=most.max(1).ilog2())
        .rev()
        .map(|log| 1 << log)
        .find(|&width| extent.is_multiple_of(width))
        .unwrap_or(1)
}

/// Builds terms, with all their loads first so that those are in flight together.
pub fn build(e: &mut Emitter, roots: &[Term]) {
    let mut pending =
        e.f.walk(roots, |term| !e.is_built(term) && !e.f.node(term).is_loop());
    // An index that is loaded is older than the load that it addresses.
    pending.sort_unstable();
    let load = |term| {
        if let Node::Load(access) = e.f.node(term) {
            Some((access.clone(), term))
        } else {
            None
        }
    };
    let loads = pending
        .into_iter()
        .filter(|&term| !e.is_built(term))
        .filter_map(load)
        .collect();
    for Run { first, terms } in runs(&e.f, loads) {
        if terms.len() == 1 {
            e.value(terms[0]);
            continue;
        }
        e.supply(&terms, |e| {
            let (b, ty) = (e.b, e.f.ty(terms[0]));
            let operands = [e.bindings[first.buffer], safe_address(e, &first)];
            let vector = b.apply(
                "vector.load",
                &operands,
                storage_type(ty).vector(terms.len()),
            );
            (0..terms.len() as i64)
                .map(|lane| from_storage(b.scalar(e.extract(vector, lane)), ty).value)
                .collect()
        });
    }
    roots.iter().for_each(|&root| _ = e.value(root));
}

/// The address of a load, or 0 where its guard is false. Every buffer's first 16 bytes can be read.
pub fn safe_address(e: &mut Emitter, load: &Access) -> Value {
    let address = e.b.scalar(e.index(&load.address));
    if load.guard == Term::TRUE {
        return address.value;
    }
    e.b.scalar(e.value(load.guard)).select(address, 0).value
}

/// Builds every value, and then every store, under one branch for each guard.
pub fn store(e: &mut Emitter, stores: &[Store]) {
    let mut pending = stores.to_vec();
    pending.retain(|store| store.to.guard != Term::FALSE);
    build(e, &e.f.roots(&pending));
    while let Some(guard) = pending.first().map(|store| store.to.guard) {
        let unguarded = pending
            .extract_if(.., |store| store.to.guard == guard)
            .map(|Store { to, value }| (Access::new(to.buffer, to.address), value))
            .collect();
        let runs = runs(&e.f, unguarded);
        e.when(guard, |e| {
            for run in runs {
                store_run(e, run.first, &run.terms);
            }
        });
    }
}

fn store_run(e: &mut Emitter, to: Access, values: &[Term]) {
    if let &[value] = values {
        return e.store_all(&[Store { to, value }]);
    }
    let (b, ty) = (e.b, storage_type(e.f.buffers[to.buffer].element));
    let elements: Vec<_> = values
        .iter()
        .map(|&value| to_bits(b.scalar(e.value(value)), ty).value)
        .collect();
    let vector = b.apply("vector.from_elements", &elements, ty.vector(values.len()));
    b.effect(
        "vector.store",
        &[vector, e.bindings[to.buffer], e.index(&to.address)],
    );
}

/// `stores`, each only where `guard` holds too.
pub fn only_if(f: &mut Formula, guard: Term, mut stores: Vec<Store>) -> Vec<Store> {
    stores
        .iter_mut()
        .for_each(|store| store.to.guard = f.and(guard, store.to.guard));
    stores
}

/// Accesses, each with a term, as aligned runs.
fn runs(f: &Formula, accesses: Vec<(Access, Term)>) -> Vec<Run> {
    // Those that differ only by a constant offset form a group, in the order of their first.
    let mut groups: Vec<(Access, BTreeMap<i64, Term>)> = Vec::new();
    let mut group_numbers = Map::default();
    for (access, term) in accesses {
        let offset = access.address.constant();
        let base = Access {
            address: &access.address - offset,
            ..access
        };
        let number = *group_numbers.entry(base.clone()).or_insert_with(|| {
            groups.push((base, BTreeMap::new()));
            groups.len() - 1
        });
        groups[number].1.insert(offset, term);
    }

    let mut runs = Vec::new();
    for (base, mut by_offset) in groups {
        let element = f.buffers[base.buffer].element;
        let alignment = if element.is_index() || by_offset.len() == 1 {
            1
        } else {
            dividing(&base.address, max_width(element))
        };
        while let Some(&start) = by_offset.keys().next() {
            let is_whole_run = |&len: &i64| {
                len <= alignment
                    && start % len == 0
                    && (start..start + len).all(|offset| by_offset.contains_key(&offset))
            };
            let len = WIDTHS.into_iter().find(is_whole_run).unwrap_or(1);
            runs.push(Run {
                first: Access {
                    address: &base.address + start,
                    ..base.clone()
                },
                terms: (start..start + len)
                    .filter_map(|offset| by_offset.remove(&offset))
                    .collect(),
            });
        }
    }
    runs
}

/// A number in the low bits of an integer of type `ty`, unless it has that type. [`from_storage`]
/// is the reverse.
pub fn to_bits(number: Scalar, ty: Type) -> Scalar {
    match number.ty() {
        from if from == ty => number,
        from if from.is_float() => number
            .bitcast(number.b.int(number.bits()))
            .unsigned()
            .to(ty),
        _ => number.unsigned().to(ty),
    }
}
