//! Copying a kernel's function op by op, with integers in place of its indices. On the way, the
//! complex numbers that a program's own loops carry become pairs.

use super::WRAPPING;
use super::ranges::{Ranges, remainder};
use tenon_mlir::{Attr, Block, Builder, Map, Op, Region, Set, Type, TypeKind, Value};

struct Translator<'b> {
    b: &'b Builder,
    ranges: Ranges,
    /// The indices that get 32 bits.
    narrow: Set<Value>,
    /// Each old value as new ones: two for a complex number.
    values: Map<Value, Vec<Value>>,
    no_signed_wrap: Attr,
}

/// Builds a function of this `name` that does what `body` does. The `narrow` indices get 32 bits.
pub fn translate(b: &Builder, name: &str, body: Block, ranges: Ranges, narrow: Set<Value>) -> Op {
    let mut translator = Translator {
        b,
        ranges,
        narrow,
        values: Map::default(),
        no_signed_wrap: b.spelled_attr("#arith.overflow<nsw>"),
    };
    let parameter = |arg: Value| match arg.ty().kind() {
        TypeKind::MemRef => vec![translator.plain(arg.ty().element()).buffer()],
        _ => translator.types(arg),
    };
    let types: Vec<_> = body.args().into_iter().flat_map(parameter).collect();
    b.func(name, &types, |args| {
        translator.receive(&body.args(), args);
        for op in body.inner_ops() {
            translator.op(op);
        }
        Vec::new()
    })
}

impl Translator<'_> {
    /// The type that holds any value of an old one.
    fn plain(&self, ty: Type) -> Type {
        if ty.is_index() { self.b.int(64) } else { ty }
    }

    /// The types of the values that stand for an old one.
    fn types(&self, old: Value) -> Vec<Type> {
        match old.ty() {
            ty if ty.is_complex() => vec![ty.real(); 2],
            ty if ty.is_index() && self.narrow.contains(&old) => vec![self.b.int(32)],
            ty => vec![self.plain(ty)],
        }
    }

    fn all_types(&self, old: &[Value]) -> Vec<Type> {
        old.iter().flat_map(|&old| self.types(old)).collect()
    }

    /// Notes which new values stand for the old ones.
    fn receive(&mut self, old: &[Value], mut new: &[Value]) {
        for &old in old {
            let parts = new
                .split_off(..self.types(old).len())
                .expect("there is a value for each part");
            self.values.insert(old, parts.to_vec());
        }
    }

    /// The values for `old`, with indices as `ty`.
    fn get(&self, old: &[Value], ty: Type) -> Vec<Value> {
        let parts = |old: &Value| match (&self.values[old], old.ty().is_index()) {
            (_, true) if let Some(constant) = old.constant_int() => {
                vec![self.b.int_of(ty, constant).value]
            }
            (new, true) => vec![self.b.scalar(new[0]).to(ty).value],
            (new, false) => new.clone(),
        };
        old.iter().flat_map(parts).collect()
    }

    fn op(&mut self, op: Op) {
        let (b, operands, wide) = (self.b, op.operands(), self.b.int(64));
        b.set_loc(op.loc());
        let results = match op.name() {
            "complex.create" => self.get(&operands, wide),
            "complex.re" | "complex.im" => {
                vec![self.values[&operands[0]][usize::from(op.is("complex.im"))]]
            }
            "complex.constant" => op
                .attr("value")
                .and_then(Attr::as_array)
                .into_iter()
                .flatten()
                .map(|part| b.constant(part))
                .collect(),
            "ub.poison" => self
                .types(op.result(0))
                .into_iter()
                .map(|ty| b.int_of(ty, 1).value)
                .collect(),
            "arith.select" if op.result(0).ty().is_complex() => {
                let new = self.get(&operands, wide);
                (1..3)
                    .map(|at| b.apply(op.name(), &[new[0], new[at], new[at + 2]], new[at].ty()))
                    .collect()
            }
            "gpu.subgroup_size" => vec![
                b.scalar(b.apply(op.name(), &[], b.index()))
                    .to(b.int(32))
                    .value,
            ],
            "memref.alloc" if op.result(0).ty().element().is_index() => {
                let len = op.result(0).ty().element_count().unwrap_or(0);
                vec![
                    b.op(op.name())
                        .attrs(&op.attrs())
                        .value(wide.array(len, crate::thread::SHARED)),
                ]
            }
            _ if matches!(op.dialect(), "arith" | "math")
                && operands
                    .iter()
                    .chain(&op.results())
                    .any(|value| value.ty().is_index()) =>
            {
                self.arithmetic(op)
            }
            _ if op.dialect() == "scf" => self.control(op),
            _ => self.other(op),
        };
        self.receive(&op.results(), &results);
    }

    /// An op on indices. It is computed in 32 bits if that gives the bits that are needed.
    fn arithmetic(&self, op: Op) -> Vec<Value> {
        let (b, types) = (self.b, self.all_types(&op.results()));
        let (mut name, mut operands) = (op.name(), op.operands());
        match name {
            "arith.constant" => {
                return vec![
                    b.int_of(types[0], op.result(0).constant_int().unwrap_or(0))
                        .value,
                ];
            }
            "arith.index_cast" => {
                let from = b.scalar(self.values[&operands[0]][0]);
                let widens = from.ty().bits() < types[0].bits();
                let cast = if widens {
                    "arith.extsi"
                } else {
                    "arith.trunci"
                };
                return vec![from.cast(cast, types[0]).value];
            }
            "arith.index_castui" => {
                let from = if types[0] == b.int(64) {
                    self.get(&operands, types[0])[0]
                } else {
                    self.values[&operands[0]][0]
                };
                return vec![b.scalar(from).unsigned().to(types[0]).value];
            }
            _ => {}
        }
        if let Some((dividend, divisor)) = remainder(op) {
            (name, operands) = ("arith.remui", vec![dividend, divisor]);
        }

        let ranges = &self.ranges;
        let indices = operands.iter().filter(|operand| operand.ty().is_index());
        let fit = indices.clone().all(|&index| ranges.fits(index));
        let are_natural = || indices.clone().all(|&index| ranges.of(index).0 >= 0);
        let shift = || ranges.of(operands[1]);
        let is_narrow = match name.strip_prefix("arith.").unwrap_or(name) {
            _ if WRAPPING.contains(&name) => types[0] == b.int(32),
            "cmpi" | "minsi" | "maxsi" | "minui" | "maxui" => fit,
            "divsi" | "divui" | "remsi" | "remui" => fit && are_natural(),
            "shli" | "shrui" => fit && are_natural() && shift().1 < 32 && ranges.fits(op.result(0)),
            "shrsi" => fit && shift().0 >= 0 && (shift().1 < 32 || shift().0 >= 31),
            _ => false,
        };
        let ty = b.int(if is_narrow { 32 } else { 64 });
        let mut new = self.get(&operands, ty);
        // A shift by 31 or more leaves only the sign of a number that fits.
        if is_narrow && name == "arith.shrsi" && shift().0 >= 31 {
            new[1] = b.int_of(ty, 31).value;
        }

        let mut attrs = op.attrs();
        attrs.retain(|(name, _)| *name == "predicate");
        // It lets a backend fold a constant into an address.
        if is_narrow
            && matches!(name, "arith.addi" | "arith.muli")
            && fit
            && ranges.fits(op.result(0))
        {
            attrs.push(("overflowFlags", self.no_signed_wrap));
        }
        let computed_types: Vec<_> = op
            .result_types()
            .into_iter()
            .map(|old| if old.is_index() { ty } else { old })
            .collect();
        let results = b
            .op(name)
            .operands(&new)
            .attrs(&attrs)
            .results(&computed_types)
            .build()
            .results();
        results
            .into_iter()
            .zip(types)
            .map(|(result, ty)| b.scalar(result).to(ty).value)
            .collect()
    }

    /// A loop or a branch. The indices that it carries have 64 bits.
    fn control(&mut self, op: Op) -> Vec<Value> {
        let (b, operands) = (self.b, op.operands());
        let (bounds, carried) = operands.split_at(if op.is("scf.for") { 3 } else { 0 });
        let mut new = if bounds.is_empty() {
            Vec::new()
        } else {
            self.get(bounds, self.types(op.body(0).arg(0))[0])
        };
        new.extend(self.get(carried, b.int(64)));
        let mut copy = b
            .op(op.name())
            .operands(&new)
            .attrs(&op.attrs())
            .results(&self.all_types(&op.results()));
        for region in op.regions() {
            copy = copy.region(region.entry().map_or_else(Region::detached, |block| {
                b.region(&self.all_types(&block.args()), |args| {
                    self.receive(&block.args(), args);
                    block.ops().into_iter().for_each(|inner| self.op(inner));
                })
            }));
        }
        copy.build().results()
    }

    /// Any other op. Its indices are addresses, but for one that is stored.
    fn other(&self, op: Op) -> Vec<Value> {
        let b = self.b;
        let operand = |(at, old): (usize, Value)| match self.values[&old][0] {
            new if !old.ty().is_index() => new,
            new => {
                b.scalar(new)
                    .to(if at == 0 && op.is("memref.store") {
                        b.int(64)
                    } else {
                        b.index()
                    })
                    .value
            }
        };
        let operands: Vec<_> = op.operands().into_iter().enumerate().map(operand).collect();
        let types: Vec<_> = op
            .result_types()
            .into_iter()
            .map(|ty| self.plain(ty))
            .collect();
        let results = b
            .op(op.name())
            .operands(&operands)
            .attrs(&op.attrs())
            .results(&types)
            .build()
            .results();
        let narrowed = |(new, old): (Value, Value)| match old.ty().is_index() {
            true => b.scalar(new).to(self.types(old)[0]).value,
            false => new,
        };
        results
            .into_iter()
            .zip(op.results())
            .map(narrowed)
            .collect()
    }
}
