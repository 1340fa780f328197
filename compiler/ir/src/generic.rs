//! `linalg.generic`: a nest of loops around a body on scalars.

use crate::{Size, Tensors};
use tenon_mlir::{AffineMap, Attr, Block, Builder, Dim, Op, Region, Type, Value};

/// Whether a loop's steps each give their own results, or accumulate into the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loop {
    Parallel,
    Reduction,
}

/// A `linalg.generic` without its body. Each tensor comes with the map from the loops to its
/// indices.
///
/// Every loop must be a plain result of some map, which gives it its size.
#[derive(Clone, Debug)]
pub struct Generic {
    pub loops: Vec<Loop>,
    pub inputs: Vec<(Value, AffineMap)>,
    /// The initial values of a reduction; otherwise `tensor.empty`.
    pub outputs: Vec<(Value, AffineMap)>,
}

const PARALLEL: &str = "#linalg.iterator_type<parallel>";
const REDUCTION: &str = "#linalg.iterator_type<reduction>";

impl Generic {
    /// The parts of `op`, if it is a `linalg.generic`.
    pub fn read(op: Op) -> Option<Self> {
        if !op.is("linalg.generic") {
            return None;
        }
        let maps = op
            .attr("indexing_maps")?
            .as_array()?
            .into_iter()
            .filter_map(|map| map.as_map());
        let mut inputs: Vec<_> = op.operands().into_iter().zip(maps).collect();
        let outputs = inputs.split_off(op.attr("operandSegmentSizes")?.as_ints()?[0] as usize);
        let parallel = op.ctx().spelled_attr(PARALLEL);
        let kinds = op.attr("iterator_types")?.as_array()?.into_iter();
        let loops = kinds
            .map(|kind| {
                if kind == parallel {
                    Loop::Parallel
                } else {
                    Loop::Reduction
                }
            })
            .collect();
        Some(Self {
            loops,
            inputs,
            outputs,
        })
    }

    /// `body` gets an element of each input and of each output, and gives those of the results.
    pub fn build(
        &self,
        b: &Builder,
        body: impl FnOnce(&[Value], &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let types: Vec<_> = self
            .operands()
            .map(|(value, _)| value.ty().element())
            .collect();
        let region = b.region(&types, |args| {
            let (inputs, outputs) = args.split_at(self.inputs.len());
            b.effect("linalg.yield", &body(inputs, outputs));
        });
        self.build_around(b, region).results()
    }

    /// Builds it around a detached region that is complete.
    pub fn build_around(&self, b: &Builder, region: Region) -> Op {
        let values = |operands: &[(Value, AffineMap)]| {
            operands.iter().map(|(value, _)| *value).collect::<Vec<_>>()
        };
        let maps: Vec<_> = self.operands().map(|(_, map)| map.attr(b.ctx())).collect();
        let kinds = [PARALLEL, REDUCTION].map(|kind| b.spelled_attr(kind));
        let kinds: Vec<_> = self
            .loops
            .iter()
            .map(|&kind| kinds[kind as usize])
            .collect();
        b.op("linalg.generic")
            .group(&values(&self.inputs))
            .group(&values(&self.outputs))
            .attr("indexing_maps", b.array_attr(&maps))
            .attr("iterator_types", b.array_attr(&kinds))
            .results(
                &self
                    .outputs
                    .iter()
                    .map(|(value, _)| value.ty())
                    .collect::<Vec<_>>(),
            )
            .region(region)
            .build()
    }

    /// The inputs and then the outputs.
    pub fn operands(&self) -> impl DoubleEndedIterator<Item = &(Value, AffineMap)> {
        self.inputs.iter().chain(&self.outputs)
    }

    /// The positions of the loops of one kind.
    pub fn loops_of(&self, kind: Loop) -> Vec<usize> {
        (0..self.loops.len())
            .filter(|&at| self.loops[at] == kind)
            .collect()
    }

    /// Whether it has a reduction loop.
    pub fn reduces(&self) -> bool {
        self.loops.contains(&Loop::Reduction)
    }

    /// A tensor and a dimension of it whose size is that of a loop: a static one if there is any,
    /// and else an output's before an input's.
    pub fn bound(&self, at: usize) -> (Value, usize) {
        let candidates = self.operands().rev().flat_map(|(value, map)| {
            (0..map.results.len())
                .filter(move |&dim| map.results[dim].as_dim() == Some(at))
                .map(|dim| (*value, dim))
        });
        candidates
            .min_by_key(|&(value, dim)| value.ty().shape()[dim].is_none())
            .expect("every loop has a bound")
    }

    /// The size of each loop, where it is static.
    pub fn extents(&self) -> Vec<Dim> {
        (0..self.loops.len())
            .map(|at| self.bound(at))
            .map(|(value, dim)| value.ty().shape()[dim])
            .collect()
    }

    /// The size of each loop.
    pub fn sizes(&self, b: &Builder) -> Vec<Size> {
        (0..self.loops.len())
            .map(|at| self.bound(at))
            .map(|(value, dim)| b.size(value, dim))
            .collect()
    }
}

/// One result of a reduction that is `accumulator ∘ contribution` for a commutative and associative
/// `∘`.
#[derive(Clone, Copy, Debug)]
pub struct Combiner {
    /// The op that is `∘`.
    pub op: Op,
    /// What is combined with the accumulator. It does not depend on any accumulator.
    pub contribution: Value,
}

impl Combiner {
    /// The combiner of each result of a reduction's body, if all have one.
    pub fn read_all(body: Block) -> Option<Vec<Self>> {
        let (yielded, args) = (body.yielded(), body.args());
        let accumulators = &args[args.len() - yielded.len()..];
        let read = |(&accumulator, &next): (&Value, &Value)| {
            let used = accumulator.only_use()?;
            let combines = next.producer() == Some(used.op) && next.only_use().is_some();
            (combines && Self::identity(used.op.name(), next.ty()).is_some()).then(|| Self {
                op: used.op,
                contribution: used.op.operand(1 - used.position),
            })
        };
        accumulators.iter().zip(&yielded).map(read).collect()
    }

    /// The element that leaves any other unchanged, if the op `name` is commutative and associative
    /// on `ty`.
    pub fn identity(name: &str, ty: Type) -> Option<Attr> {
        let sign_bit = 1i64 << (ty.bits()?.min(64) - 1);
        // Floats of eight bits or fewer may have no infinity and no negative zero.
        let float = |value| (ty.is_float() && ty.bits() >= Some(16)).then(|| ty.float_attr(value));
        match name.strip_prefix("arith.")? {
            "addf" => float(-0.0),
            "mulf" => float(1.0),
            "maximumf" => float(f64::NEG_INFINITY),
            "minimumf" => float(f64::INFINITY),
            "maxnumf" | "minnumf" => float(f64::NAN),
            "addi" | "ori" | "xori" | "maxui" => Some(ty.int_attr(0)),
            "muli" => Some(ty.int_attr(1)),
            "andi" | "minui" => Some(ty.int_attr(-1)),
            "maxsi" => Some(ty.int_attr(sign_bit)),
            "minsi" => Some(ty.int_attr(!sign_bit)),
            _ => None,
        }
    }
}

/// Roughly what an op on scalars or vectors costs, in simple operations.
pub fn scalar_cost(name: &str) -> i64 {
    match name {
        "arith.constant" | "arith.bitcast" | "linalg.index" | "linalg.yield" | "scf.yield" => 0,
        "complex.create" | "complex.re" | "complex.im" => 0,
        "math.absf" | "math.absi" | "math.copysign" | "math.fma" | "math.floor" | "math.ceil"
        | "math.roundeven" => 1,
        "arith.divf" | "math.sqrt" => 4,
        "arith.divsi" | "arith.divui" | "arith.remsi" | "arith.remui" | "math.rsqrt" => 8,
        "math.sin" | "math.cos" | "math.tan" | "arith.remf" | "scf.for" | "scf.while" => 32,
        _ if name.starts_with("math.") => 16,
        _ => 1,
    }
}
