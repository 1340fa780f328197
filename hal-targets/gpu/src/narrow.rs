//! The pass that gives each index 32 bits where that changes no result, and 64 elsewhere. A GPU
//! takes several instructions for a sum of 64 bits, and dozens for a quotient.
//!
//! An index has 32 bits if its range fits them, or if nothing needs its high bits: an address in a
//! buffer of under 2^31 elements is right even if the sums that lead to it wrap.
//!
//! The function is copied op by op. On the way, the complex numbers that a program's own loops
//! carry become pairs.

use crate::ranges::{Ranges, remainder};
use crate::{Gpu, GpuKernel};
use tenon_ir::Kernel;
use tenon_mlir::{Affine, Attr, Block, Builder, Map, Op, Pass, Region, Set, Type, TypeKind, Value};

pub const PASS: Pass = Pass::new(
    "tenon-gpu-narrow-indices",
    "Give the indices of a GPU's kernels 32 bits where they fit",
    |module, _| {
        for kernel in Kernel::all(module)
            .into_iter()
            .filter(|_| Gpu::around(module).is_some())
        {
            if let Ok(own) = GpuKernel::read(kernel) {
                narrow(kernel, &own);
            }
        }
        Ok(())
    },
);

/// The ops whose results' low bits follow from their operands' low bits.
const WRAPPING: [&str; 7] = [
    "arith.addi",
    "arith.subi",
    "arith.muli",
    "arith.andi",
    "arith.ori",
    "arith.xori",
    "arith.select",
];

struct Translator<'b> {
    b: &'b Builder,
    ranges: Ranges,
    /// The indices that get 32 bits.
    narrow: Set<Value>,
    /// Each old value as new ones: two for a complex number.
    values: Map<Value, Vec<Value>>,
    no_signed_wrap: Attr,
}

fn narrow(kernel: Kernel, own: &GpuKernel) {
    let (b, body) = (Builder::before(own.function), own.function.body(0));
    let workgroups = match kernel.launch().map(|launch| launch.grid) {
        Some([Affine::Constant(count), ..]) => count.min(i32::MAX.into()),
        _ => i32::MAX.into(),
    };
    let mut ops = Vec::new();
    in_order(body, &mut ops);
    let ids = [(own.workgroup, workgroups), (own.thread, own.threads)];
    let ranges = Ranges::find(
        &ops,
        ids.map(|(id, count)| (id, (0, i128::from(count) - 1))),
    );

    let mut narrow = Set::from_iter([own.workgroup, own.thread]);
    for &op in ops.iter().rev() {
        let counter = op.is("scf.for").then(|| op.body(0).arg(0));
        narrow.extend(
            counter.filter(|&own| ranges.fits(own) && (0..3).all(|at| ranges.fits(op.operand(at)))),
        );
        for index in op
            .results()
            .into_iter()
            .filter(|result| result.ty().is_index() && op.dialect() != "scf")
        {
            if ranges.fits(index) || index.uses().all(|own| needs_only_low_bits(own.op, &narrow)) {
                narrow.insert(index);
            }
        }
    }

    let no_signed_wrap = b.spelled_attr("#arith.overflow<nsw>");
    let mut translator = Translator {
        b: &b,
        ranges,
        narrow,
        values: Map::default(),
        no_signed_wrap,
    };
    let argument = |arg: Value| match arg.ty().kind() {
        TypeKind::MemRef => vec![translator.plain(arg.ty().element()).buffer()],
        _ => translator.types(arg),
    };
    let types: Vec<_> = body.args().into_iter().flat_map(argument).collect();
    let function = b.func(kernel.name(), &types, |args| {
        translator.receive(&body.args(), args);
        body.inner_ops()
            .into_iter()
            .for_each(|op| translator.op(op));
        Vec::new()
    });
    own.function.erase();
    erase_unused(function.body(0));
}

/// The ops of a block, each before those in its regions.
fn in_order(block: Block, ops: &mut Vec<Op>) {
    for op in block.ops() {
        ops.push(op);
        op.blocks()
            .into_iter()
            .for_each(|inner| in_order(inner, ops));
    }
}

fn needs_only_low_bits(user: Op, narrow: &Set<Value>) -> bool {
    let is_small = |buffer: Value| {
        buffer
            .ty()
            .element_count()
            .is_some_and(|len| i32::try_from(len).is_ok())
    };
    match user.name() {
        "arith.index_cast" | "arith.index_castui" => user.result(0).ty().bits() <= Some(32),
        // Its operands are needed whole if it becomes a division.
        "arith.subi" if remainder(user).is_some() => false,
        name if WRAPPING.contains(&name) => narrow.contains(&user.result(0)),
        _ => {
            let mut buffers = user
                .operands()
                .into_iter()
                .filter(|own| own.ty().kind() == TypeKind::MemRef)
                .peekable();
            buffers.peek().is_some()
                && buffers.all(|buffer| is_small(buffer) && !buffer.ty().element().is_index())
        }
    }
}

fn erase_unused(block: Block) {
    for op in block.inner_ops().into_iter().rev() {
        op.blocks().into_iter().for_each(erase_unused);
        if matches!(op.dialect(), "arith" | "math") && !op.is_used() {
            op.erase();
        }
    }
}

impl Translator<'_> {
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

    fn receive(&mut self, old: &[Value], mut new: &[Value]) {
        for &old in old {
            let own = new
                .split_off(..self.types(old).len())
                .expect("there is a value for each part");
            self.values.insert(old, own.to_vec());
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
                return vec![
                    from.cast(
                        if from.ty().bits() < types[0].bits() {
                            "arith.extsi"
                        } else {
                            "arith.trunci"
                        },
                        types[0],
                    )
                    .value,
                ];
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

        let (ranges, indices) = (
            &self.ranges,
            operands.iter().filter(|operand| operand.ty().is_index()),
        );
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
        let own: Vec<_> = op
            .result_types()
            .into_iter()
            .map(|own| if own.is_index() { ty } else { own })
            .collect();
        let results = b
            .op(name)
            .operands(&new)
            .attrs(&attrs)
            .results(&own)
            .build()
            .results();
        results
            .into_iter()
            .zip(types)
            .map(|(result, ty)| b.scalar(result).to(ty).value)
            .collect()
    }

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
