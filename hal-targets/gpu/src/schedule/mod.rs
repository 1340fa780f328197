//! Choosing stages, workgroups and each thread's share for a kernel's terms.
//!
//! Every choice follows from shapes and the target's description, and nothing is combined in an
//! order that depends on timing, so results are the same bits on every run.

pub mod access;
mod attention;
mod contraction;
mod fold;
mod map;
mod reduce;
mod scan;
mod scatter;
mod selection;
mod sort;
mod transpose;

use crate::stages::{Grid, Stages};
use fold::Reducing;
use tenon_codegen::formula::{Attention, Nest, Node, Rewrite, Store, Term, Work};
use tenon_index::{Var, extent_of, flatten};

pub fn kernel(s: &mut Stages, work: Work) {
    match work {
        Work::Map(own) => match Attention::read(&mut s.f, &own) {
            Ok(found) if !s.is_plain && attention::attention(s, &own, &found) => {}
            _ => nest(s, own),
        },
        Work::Scatter(own) => scatter::scatter(s, own),
        Work::Scan(own) => scan::scan(s, own),
        Work::Sort(own) => sort::sort(s, own),
        Work::TopK(own) => sort::top_k(s, own),
        Work::Serial(own) => s.launch(
            Grid {
                label: "steps",
                threads: 32,
                counts: Vec::new(),
            },
            |e, w| {
                let leads = e.f.equal(&w.thread, 0);
                e.when(leads, |e| tenon_codegen::serial(e, own));
            },
        ),
    }
}

/// Stores at every value of some counters, with any reductions in them.
pub fn nest(s: &mut Stages, own: Nest) {
    if extent_of(&own.counters).is(0) {
        return;
    }
    let own = s.f.merge_nest(own);
    let wholes = reductions(s, &own);
    let rows = |whole: Term| {
        own.counters
            .iter()
            .filter(|own| s.f.uses(whole, own))
            .cloned()
            .collect::<Vec<_>>()
    };
    let Some(&outermost) = wholes.iter().min_by_key(|&&whole| rows(whole).len()) else {
        if s.is_plain || !transpose::transpose(s, &own) {
            map::map(s, own);
        }
        return;
    };

    let (shared, has_one_level) = (
        rows(outermost),
        wholes.iter().all(|&whole| rows(whole) == rows(outermost)),
    );
    if has_one_level {
        let job = Reducing::read(s, &own, &shared, &wholes);
        if contraction::contraction(s, &job) || reduce::reduce(s, job) {
            return;
        }
    }
    let stores = store_first(s, outermost, shared, &own.stores);
    nest(s, Nest { stores, ..own });
}

/// The reductions of a nest that are in no other's loop, each after those that it uses.
fn reductions(s: &Stages, nest: &Nest) -> Vec<Term> {
    let mut wholes = s.f.walk(&s.f.roots(&nest.stores), |_| true);
    wholes.retain(|&term| matches!(s.f.node(term), Node::Reduce(_)));
    let inner: Vec<_> = wholes
        .iter()
        .flat_map(|&whole| s.f.node(whole).counters().to_vec())
        .collect();
    wholes.retain(|&whole| !s.f.uses_any(whole, &inner));
    wholes.sort_unstable();
    wholes
}

/// Computes a reduction over `rows` in stages of its own, and gives `stores` that load its results.
fn store_first(s: &mut Stages, whole: Term, rows: Vec<Var>, stores: &[Store]) -> Vec<Store> {
    let results = fold::results(&mut s.f, whole);
    let (own, loads) = through_scratch(s, &rows, &results);
    nest(
        s,
        Nest {
            counters: rows,
            stores: own,
        },
    );
    Rewrite::default()
        .replacing(&results, &loads)
        .stores(&mut s.f, stores)
}

/// Stores of `values` to new scratch buffers at every value of `counters`, and their loads for a
/// later stage.
pub fn through_scratch(
    s: &mut Stages,
    counters: &[Var],
    values: &[Term],
) -> (Vec<Store>, Vec<Term>) {
    let buffers: Vec<_> = values
        .iter()
        .map(|&value| s.scratch(s.f.ty(value), extent_of(counters)))
        .collect();
    let address = flatten(
        &counters.iter().map(Var::index).collect::<Vec<_>>(),
        &crate::thread::extents(counters),
    );
    let stores = Store::each(&buffers, &address, values.to_vec());
    let loads = stores
        .iter()
        .map(|store| s.f.load(store.to.clone()))
        .collect();
    (stores, loads)
}
