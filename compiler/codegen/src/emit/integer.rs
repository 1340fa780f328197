//! Building indices, with each partial sum in the outermost loop that it can be in.
//!
//! `64*i + j + 8` is built as `(64*i + j) + 8`, with `64*i` outside the loop over `j`. Unrolled
//! copies differ only in the constant, so they share the rest, and the processor adds the constant
//! as part of the address.

use super::Emitter;
use tenon_index::{Atom, Index, Var};
use tenon_mlir::{Dense, Scalar, Type, Value};

impl<'b> Emitter<'b> {
    /// The value of an index, of type `index`, or a vector of those if it depends on a lane.
    pub fn index(&mut self, index: &Index) -> Value {
        if !self.indices.contains_key(index) {
            let value = self.at_level(self.level(&self.f.index_needs(index)), |e| {
                e.build_index(index)
            });
            self.indices.insert(index.clone(), value);
        }
        self.indices[index]
    }

    /// An index as an integer of type `ty`. Offsets between lanes are added in that type, which is
    /// often narrower.
    pub(super) fn integer(&mut self, index: &Index, ty: Type) -> Value {
        if let Some(constant) = index.as_constant() {
            return self.b.int_of(ty, constant).value;
        }
        if let Some(lane) = self.f.lane_in(&self.f.index_needs(index)) {
            let (varying, uniform) =
                index.partition(|term| self.f.index_needs(term).contains(&lane.id));
            if let Some(offsets) = self.lane_offsets(&varying, &lane, ty) {
                let uniform = self.integer(&uniform, ty);
                return (self.b.scalar(offsets)
                    + self.broadcast(uniform, lane.extent().constant()))
                .value;
            }
        }
        let value = self.index(index);
        self.b.scalar(value).to(ty).value
    }

    pub(super) fn within(&mut self, index: &Index, size: &Index) -> Value {
        let fits = |index: &Index| {
            i32::try_from(index.bounds().0)
                .and(i32::try_from(index.bounds().1))
                .is_ok()
        };
        let has_lanes = self.f.lane_in(&self.f.index_needs(index)).is_some();
        let ty = if has_lanes && fits(index) && fits(size) {
            self.b.int(32)
        } else {
            self.b.index()
        };
        let (index, size) = (self.integer(index, ty), self.integer(size, ty));
        let (index, size) = self.alike(index, size);
        // A negative index is a huge unsigned one.
        index.unsigned().lt(size).value
    }

    /// The constant vector that `index` is, if it depends on `lane` alone.
    fn lane_offsets(&self, index: &Index, lane: &Var, ty: Type) -> Option<Value> {
        let at = |at: i64| index.with(lane, &at.into()).as_constant();
        let offsets: Vec<_> = (0..lane.extent().constant())
            .map(at)
            .collect::<Option<_>>()?;
        Some(
            self.b
                .constant(Dense::from_ints(ty.vector(offsets.len()), &offsets).attr()),
        )
    }

    fn build_index(&mut self, index: &Index) -> Value {
        let term = |(atoms, coefficient): &(Vec<Atom>, i64)| {
            atoms
                .iter()
                .fold(Index::from(*coefficient), |product, atom| {
                    product * atom.clone()
                })
        };
        // The constant comes last, where it folds into an address.
        let (name, last, rest) = match (index.terms(), index.constant()) {
            ([], constant) => return self.b.idx(constant).value,
            ([(atoms, 1)], 0) if atoms.len() == 1 => return self.atom(&atoms[0]),
            ([(atoms, 1)], 0) => (
                "arith.muli",
                atoms[0].clone().into(),
                term(&(atoms[1..].to_vec(), 1)),
            ),
            ([(atoms, coefficient)], 0) => (
                "arith.muli",
                Index::from(*coefficient),
                term(&(atoms.clone(), 1)),
            ),
            (terms, 0) => {
                let innermost = terms
                    .iter()
                    .map(term)
                    .max_by_key(|product| self.level(&self.f.index_needs(product)));
                let innermost = innermost.expect("there are several terms");
                ("arith.addi", innermost.clone(), index - innermost)
            }
            (_, constant) => ("arith.addi", constant.into(), index - constant),
        };
        let (rest, last) = (self.index(&rest), self.index(&last));
        let (rest, last) = self.alike(rest, last);
        rest.call(name, &[last.value]).value
    }

    fn atom(&mut self, atom: &Atom) -> Value {
        let (dividend, divisor) = match atom {
            Atom::Var(var) => {
                return match (self.bound.get(&var.id), self.f.data(var)) {
                    (Some(&(_, value)), _) => value,
                    (_, Some(term)) => self.value(term),
                    _ => self
                        .lane_offsets(&var.index(), var, self.b.index())
                        .expect("an unbound variable is a lane"),
                };
            }
            Atom::Quotient(dividend, divisor) | Atom::Remainder(dividend, divisor) => {
                (dividend, divisor)
            }
        };
        let (x, by) = (self.index(dividend), self.index(divisor));
        let (x, by) = self.alike(x, by);
        // A size of zero belongs to loops that never run, but this may have been hoisted out of
        // them.
        let by = if divisor.bounds().0 > 0 {
            by
        } else {
            by.max(1)
        };
        let quotient = if dividend.bounds().0 >= 0 {
            x.unsigned() / by
        } else {
            // floor(x / d) = ~(~x / d) for a negative x.
            let sign = x >> 63;
            ((x ^ sign).unsigned() / by) ^ sign
        };
        if matches!(atom, Atom::Quotient(..)) {
            quotient
        } else {
            x - quotient * by
        }
        .value
    }

    /// Two values, both vectors if either is one.
    fn alike(&self, first: Value, second: Value) -> (Scalar<'b>, Scalar<'b>) {
        let width = first.ty().lanes().or(second.ty().lanes()).unwrap_or(1) as i64;
        (
            self.b.scalar(self.broadcast(first, width)),
            self.b.scalar(self.broadcast(second, width)),
        )
    }
}
