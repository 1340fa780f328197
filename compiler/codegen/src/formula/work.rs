//! The kinds of kernel, each read from the op that makes its results.

use super::read::{Parts, Reader};
use super::{Access, Combiner, Rewrite, Serial, Store, Term};
use tenon_index::{Index, Space, Var, flatten, unflatten};
use tenon_ir::Generic;
use tenon_mlir::{Error, Op, Result, Value};

/// What a kernel does with its terms. Each kind has its own schedules.
pub enum Work {
    Map(Nest),
    Scatter(Scatter),
    Scan(Scan),
    Sort(Sort),
    TopK(TopK),
    Serial(Serial),
}

/// Stores at every value of some counters, in any order.
///
/// One without a reduction may overwrite what it loads, as a donated `w - g` does. So its schedule
/// must store at each point only once, and after all loads of that point.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Nest {
    pub counters: Vec<Var>,
    pub stores: Vec<Store>,
}

/// Windows that are combined into their destination one after another.
#[derive(Clone)]
pub struct Scatter {
    /// Counts the windows, if there is more than one.
    pub row: Option<Var>,
    pub window: Nest,
    /// The window's counters along which no two windows can meet, unless at the same value of the
    /// counter.
    pub apart: Vec<Var>,
    /// What the loads of old elements come after. It stands for the start of each window.
    pub fence: Term,
}

/// Independent lines, along each of which the combination of the elements so far is stored.
pub struct Scan {
    pub lines: Vec<Var>,
    pub step: Var,
    pub combiner: Combiner,
    /// The elements at `step`.
    pub elements: Vec<Term>,
    /// They have the combiner's left slots for the result at `step`.
    pub stores: Vec<Store>,
}

/// Independent lines, each of which is sorted.
pub struct Sort {
    pub lines: Vec<Var>,
    pub position: Var,
    /// Each stores the unsorted element at `position` where the sorted one goes.
    pub stores: Vec<Store>,
    /// The slots of two elements, and whether the first goes before the second.
    pub first: Vec<Term>,
    pub second: Vec<Term>,
    pub before: Term,
}

/// Independent lines, of each of which the largest elements are found.
pub struct TopK {
    pub lines: Vec<Var>,
    pub position: Var,
    pub element: Term,
    pub unsigned: bool,
    /// Counts the k results of a line.
    pub rank: Var,
    /// They store the element at `position`, and that position, as the results of `rank`.
    pub stores: Vec<Store>,
}

impl Reader {
    /// `outputs` are the kernel's results, each with its buffer.
    pub(super) fn work(&mut self, outputs: &[(Value, usize)]) -> Result<Work> {
        let root = outputs[0].0.producer();
        Ok(match root.map(|op| (op.name(), op)) {
            Some(("tensor.insert_slice", op)) => Work::Map(self.insert(op, outputs[0].1)?),
            Some(("tenon.scatter", op)) => Work::Scatter(self.scatter(op, outputs)?),
            Some(("tenon.scan", op)) => Work::Scan(self.scan(op, outputs)?),
            Some(("tenon.sort", op)) => Work::Sort(self.sort(op, outputs)?),
            Some(("tenon.top_k", op)) => Work::TopK(self.top_k(op, outputs)?),
            Some(("scf.while", op)) => Work::Serial(self.serial(op, outputs)?),
            _ => Work::Map(self.map(outputs)?),
        })
    }

    /// The first output gives the loops. Its op's other results follow their maps, and any other
    /// output has as many elements and is written in the same order.
    fn map(&mut self, outputs: &[(Value, usize)]) -> Result<Nest> {
        let first = outputs[0].0;
        let sizes = self.f.space.sizes(first);
        let (point, counters) = self.f.space.point(&sizes);
        let generic = first.producer().and_then(Generic::read);
        let mut stores = Vec::new();
        for &(output, buffer) in outputs {
            let output_sizes = self.f.space.sizes(output);
            let index = match &generic {
                Some(generic) if output.producer() == first.producer() => {
                    let loops = Space::loops_at(generic, first.position(), &point);
                    Space::apply(&generic.outputs[output.position()].1, &loops)
                }
                _ if output_sizes == sizes => point.clone(),
                _ => unflatten(&flatten(&point, &sizes), &output_sizes),
            };
            let parts = self.element(output, &index, Term::TRUE)?;
            stores.extend(stores_of(
                Access::new(buffer, flatten(&index, &output_sizes)),
                parts,
            ));
        }
        Ok(Nest { counters, stores })
    }

    fn insert(&mut self, op: Op, buffer: usize) -> Result<Nest> {
        let sizes = self.f.space.sizes(op.operand(0));
        let (point, counters) = self.f.space.point(&sizes);
        let place = self.f.space.in_whole(op, &point);
        let to = Access::new(buffer, flatten(&place, &self.f.space.sizes(op.result(0))));
        Ok(Nest {
            counters,
            stores: stores_of(to, self.element(op.operand(0), &point, Term::TRUE)?),
        })
    }

    fn scatter(&mut self, op: Op, outputs: &[(Value, usize)]) -> Result<Scatter> {
        let scatter = tenon_ir::Scatter::read(op);
        let (sizes, whole) = (
            self.f.space.sizes(scatter.updates[0]),
            self.f.space.sizes(op.result(0)),
        );
        let (row, mut rows) = self.f.space.point(&sizes[..1]);
        let (window, counters) = self.f.space.point(&sizes[1..]);

        let (place, guard) = self.scattered(&scatter, &row[0], &window)?;
        let fence = self.f.slot(self.f.ctx.index());
        let to = |buffer| Access {
            buffer,
            address: flatten(&place, &whole),
            guard,
            after: Some(fence),
        };
        let mut args: Vec<_> = outputs
            .iter()
            .map(|&(output, buffer)| self.load(to(buffer), output.ty()))
            .collect();
        for &update in &scatter.updates {
            args.push(self.element(update, &[&row[..], &window].concat(), Term::TRUE)?);
        }
        let combined = self.body(op.body(0), args, &[], Term::TRUE)?;
        let stores = outputs
            .iter()
            .zip(combined)
            .flat_map(|(&(_, buffer), parts)| stores_of(to(buffer), parts))
            .collect();

        let moves = |counter: &Var| scatter.dims.iter().any(|&dim| window[dim].uses(counter));
        let apart = counters
            .iter()
            .filter(|counter| rows.is_empty() || !moves(counter))
            .cloned()
            .collect();
        Ok(Scatter {
            row: rows.pop(),
            window: Nest { counters, stores },
            apart,
            fence,
        })
    }

    /// Where an element of a scatter's window goes, and whether that is inside the destination.
    pub(super) fn scattered(
        &mut self,
        scatter: &tenon_ir::Scatter,
        row: &Index,
        window: &[Index],
    ) -> Result<(Vec<Index>, Term)> {
        let (mut place, mut guard) = (window.to_vec(), Term::TRUE);
        for (column, &dim) in scatter.dims.iter().enumerate() {
            let start = self.element(
                scatter.indices,
                &[row.clone(), (column as i64).into()],
                Term::TRUE,
            )?[0];
            let start = self.f.apply(
                "arith.index_cast",
                [].into(),
                vec![start],
                self.f.ctx.index(),
            );
            place[dim] = self.f.index(start) + &window[dim];
        }
        for (at, size) in place
            .iter()
            .zip(self.f.space.sizes(scatter.destinations[0]))
        {
            let inside = self.f.within(at.clone(), size);
            guard = self.f.and(guard, inside);
        }
        Ok((place, guard))
    }

    fn scan(&mut self, op: Op, outputs: &[(Value, usize)]) -> Result<Scan> {
        let scan = tenon_ir::Scan::read(op);
        let Lines {
            lines,
            along: step,
            places,
            elements,
        } = self.lines(op, outputs, scan.dim, scan.reverse)?;
        let [accumulators, others]: [Vec<_>; 2] = [(); 2].map(|()| {
            scan.operands
                .iter()
                .map(|operand| self.slots(operand.ty().element()))
                .collect()
        });
        let combined = self.body(
            op.body(0),
            [&accumulators[..], &others].concat(),
            &[],
            Term::TRUE,
        )?;
        let stores = places
            .into_iter()
            .zip(&accumulators)
            .flat_map(|(to, parts)| stores_of(to, parts.clone()))
            .collect();
        let [left, right, combined, elements] =
            [accumulators, others, combined, elements].map(|parts| parts.concat());
        let combiner = Combiner {
            left,
            right,
            combined,
            commutes: false,
        };
        Ok(self.with_wide_accumulators(Scan {
            lines,
            step,
            combiner,
            elements,
            stores,
        }))
    }

    /// The same scan, with [wide accumulators](Self::accumulator_type) that are rounded only to be
    /// stored.
    fn with_wide_accumulators(&mut self, scan: Scan) -> Scan {
        // A tree keeps a scan that adds accurate.
        let multiplies = |term| self.f.arguments(term, "arith.mulf").is_some();
        let is_chain = self
            .f
            .walk(&scan.combiner.combined, |_| true)
            .into_iter()
            .any(multiplies);
        let wide = self.accumulator_type(is_chain, &scan.step.extent());
        let (f, narrow) = (&mut self.f, &scan.combiner);
        let Some((mut left, combined)) = f.widen_steps(
            &[&narrow.left[..], &narrow.right].concat(),
            &narrow.combined,
            wide,
        ) else {
            return scan;
        };
        let right = left.split_off(narrow.left.len());
        let rounded: Vec<_> = left
            .iter()
            .zip(&narrow.left)
            .map(|(&wide, &slot)| f.convert_float(wide, f.ty(slot)))
            .collect();
        Scan {
            stores: Rewrite::default()
                .replacing(&narrow.left, &rounded)
                .stores(f, &scan.stores),
            elements: scan
                .elements
                .iter()
                .map(|&element| f.widen(element, wide))
                .collect(),
            combiner: Combiner {
                left,
                right,
                combined,
                commutes: false,
            },
            ..scan
        }
    }

    fn sort(&mut self, op: Op, outputs: &[(Value, usize)]) -> Result<Sort> {
        let Lines {
            lines,
            along,
            places,
            elements,
        } = self.lines(op, outputs, tenon_ir::Sort::read(op).dim, false)?;
        let args: Vec<_> = op
            .body(0)
            .args()
            .into_iter()
            .map(|arg| self.slots(arg.ty()))
            .collect();
        let side = |side| {
            args.iter()
                .skip(side)
                .step_by(2)
                .flatten()
                .copied()
                .collect()
        };
        let (first, second) = (side(0), side(1));
        let before = self.body(op.body(0), args, &[], Term::TRUE)?[0][0];
        let stores = places
            .into_iter()
            .zip(elements)
            .flat_map(|(to, parts)| stores_of(to, parts))
            .collect();
        Ok(Sort {
            lines,
            position: along,
            stores,
            first,
            second,
            before,
        })
    }

    fn top_k(&mut self, op: Op, outputs: &[(Value, usize)]) -> Result<TopK> {
        let tenon_ir::TopK {
            operand,
            k,
            unsigned,
        } = tenon_ir::TopK::read(op);
        let (mut sizes, results) = (
            self.f.space.sizes(operand),
            self.f.space.sizes(op.result(0)),
        );
        let len = sizes.pop().unwrap_or_default();
        let (line, lines) = self.f.space.point(&sizes);
        let (position, rank) = (self.f.space.counter(len), self.f.space.counter(k));
        let element = self.element(
            operand,
            &[&line[..], &[position.index()]].concat(),
            Term::TRUE,
        )?[0];
        let at = self.f.integer(position.index());
        let values = [
            element,
            self.f
                .apply("arith.index_cast", [].into(), vec![at], self.f.ctx.int(32)),
        ];
        let address = flatten(&[line, vec![rank.index()]].concat(), &results);
        let store = |&(output, buffer): &(Value, usize)| Store {
            to: Access::new(buffer, address.clone()),
            value: values[output.position()],
        };
        Ok(TopK {
            lines,
            position,
            element,
            unsigned,
            rank,
            stores: outputs.iter().map(store).collect(),
        })
    }

    /// The operands and results of `op` as lines along `dim`.
    fn lines(
        &mut self,
        op: Op,
        outputs: &[(Value, usize)],
        dim: usize,
        reverse: bool,
    ) -> Result<Lines> {
        if outputs.iter().map(|&(output, _)| output).ne(op.results()) {
            return Err(Error::invalid(
                op,
                format!(
                    "a kernel returns all results of its {}, in order",
                    op.name()
                ),
            ));
        }
        let sizes = self.f.space.sizes(op.result(0));
        let mut others = sizes.clone();
        others[dim] = 1.into();
        let (mut point, lines) = self.f.space.point(&others);
        let along = self.f.space.counter(&sizes[dim]);
        point[dim] = if reverse {
            &sizes[dim] - 1 - &along
        } else {
            along.index()
        };
        let places = outputs
            .iter()
            .map(|&(_, buffer)| Access::new(buffer, flatten(&point, &sizes)))
            .collect();
        let elements = op
            .operands()
            .into_iter()
            .map(|operand| self.element(operand, &point, Term::TRUE));
        Ok(Lines {
            lines,
            along,
            places,
            elements: elements.collect::<Result<_>>()?,
        })
    }
}

struct Lines {
    lines: Vec<Var>,
    along: Var,
    places: Vec<Access>,
    elements: Vec<Parts>,
}

/// The accesses to the parts of an element, whose address in whole elements `element` has.
pub(super) fn parts_at(element: Access, parts: usize) -> impl Iterator<Item = Access> {
    let address: Index = &element.address * parts as i64;
    (0..parts as i64).map(move |part| Access {
        address: &address + part,
        ..element.clone()
    })
}

pub(super) fn stores_of(to: Access, parts: Parts) -> Vec<Store> {
    parts_at(to, parts.len())
        .zip(parts)
        .map(|(to, value)| Store { to, value })
        .collect()
}
