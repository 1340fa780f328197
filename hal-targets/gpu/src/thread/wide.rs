//! Loads and stores of up to 16 bytes.
//!
//! A schedule gives a thread several copies of its work. Where their accesses turn out to be
//! neighbours, and aligned, they are joined here. All arithmetic stays on scalars.

use std::collections::BTreeMap;
use tenon_codegen::emit::{Emitter, storage_type};
use tenon_codegen::formula::{Access, Formula, Node, Store, Term};
use tenon_index::Index;
use tenon_mlir::{Scalar, Type};

/// The most elements of a type that one access takes.
pub fn most(element: Type) -> i64 {
    (16 / element.bytes() as i64).min(8)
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
    for (first, terms) in runs(&e.f, loads) {
        if terms.len() == 1 {
            e.value(terms[0]);
            continue;
        }
        e.supply(&terms, |e| {
            let (b, ty) = (e.b, e.f.ty(terms[0]));
            let mut address = b.scalar(e.index(&first.address));
            if first.guard != Term::TRUE {
                address = b.scalar(e.value(first.guard)).select(address, 0);
            }
            let operands = [e.bindings[first.buffer], address.value];
            let vector = b.apply(
                "vector.load",
                &operands,
                storage_type(ty).vector(terms.len()),
            );
            (0..terms.len() as i64)
                .map(|lane| from_bits(b.scalar(e.extract(vector, lane)), ty).value)
                .collect()
        });
    }
    roots.iter().for_each(|&root| _ = e.value(root));
}

/// Builds every value, and then every store, under one branch for each guard.
pub fn store(e: &mut Emitter, stores: &[Store]) {
    let mut pending: Vec<_> = stores
        .iter()
        .filter(|store| store.to.guard != Term::FALSE)
        .collect();
    build(
        e,
        &e.f.roots(&pending.iter().copied().cloned().collect::<Vec<_>>()),
    );
    while let Some(guard) = pending.first().map(|store| store.to.guard) {
        let own = pending.extract_if(.., |store| store.to.guard == guard);
        let own = own
            .map(|store| {
                (
                    Access::new(store.to.buffer, store.to.address.clone()),
                    store.value,
                )
            })
            .collect();
        let runs = runs(&e.f, own);
        e.when(guard, |e| {
            runs.into_iter()
                .for_each(|(to, values)| store_run(e, to, &values))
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

/// Accesses, each with a term, as aligned runs: the first access of each, and the terms.
fn runs(f: &Formula, accesses: Vec<(Access, Term)>) -> Vec<(Access, Vec<Term>)> {
    let (mut groups, mut positions) = (
        Vec::<(Access, BTreeMap<i64, Term>)>::new(),
        tenon_mlir::Map::default(),
    );
    for (access, term) in accesses {
        let offset = access.address.constant();
        let base = Access {
            address: &access.address - offset,
            ..access
        };
        let at = *positions.entry(base.clone()).or_insert(groups.len());
        groups.extend((at == groups.len()).then(|| (base, BTreeMap::new())));
        groups[at].1.insert(offset, term);
    }
    let mut runs = Vec::new();
    for (base, mut terms) in groups {
        let element = f.buffers[base.buffer].element;
        let aligned = if element.is_index() || terms.len() == 1 {
            1
        } else {
            dividing(&base.address, most(element))
        };
        while let Some(&first) = terms.keys().next() {
            let is_whole = |&len: &i64| {
                first % len == 0 && (first..first + len).all(|at| terms.contains_key(&at))
            };
            let len = [8, 4, 2]
                .into_iter()
                .filter(|&len| len <= aligned)
                .find(is_whole)
                .unwrap_or(1);
            let own = (first..first + len)
                .filter_map(|at| terms.remove(&at))
                .collect();
            runs.push((
                Access {
                    address: &base.address + first,
                    ..base.clone()
                },
                own,
            ));
        }
    }
    runs
}

/// A number in the low bits of an integer of type `ty`, unless it has that type.
pub fn to_bits(number: Scalar, ty: Type) -> Scalar {
    match number.ty() {
        own if own == ty => number,
        own if own.is_float() => number
            .bitcast(number.b.int(number.bits()))
            .unsigned()
            .to(ty),
        _ => number.unsigned().to(ty),
    }
}

/// The reverse of [`to_bits`].
pub fn from_bits(bits: Scalar, ty: Type) -> Scalar {
    if ty.is_float() && bits.ty() != ty {
        bits.to(bits.b.int(ty.bits().unwrap_or(8))).bitcast(ty)
    } else {
        bits.to(ty)
    }
}
