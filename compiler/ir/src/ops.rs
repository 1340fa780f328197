//! The ops of the `tenon` dialect that frontends build.

use crate::{Size, dims_of, dynamic_sizes};
use tenon_mlir::{
    Affine, AffineMap, Attr, Builder, Loc, Op, Region, Scalar, Type, Value, types_of,
};

/// `tenon.sort`: a stable sort of several tensors together.
#[derive(Clone, Debug)]
pub struct Sort {
    pub operands: Vec<Value>,
    pub dim: usize,
}

impl Sort {
    /// The parts of such an op.
    pub fn read(op: Op) -> Self {
        Self {
            operands: op.operands(),
            dim: dimension(op),
        }
    }

    /// `goes_before` gets two elements of each operand in turn, and gives an `i1`.
    pub fn build(&self, b: &Builder, goes_before: impl FnOnce(&[Value]) -> Value) -> Vec<Value> {
        let types: Vec<_> = self
            .operands
            .iter()
            .flat_map(|operand| [operand.ty().element(); 2])
            .collect();
        let region = b.region(&types, |args| {
            b.effect("tenon.yield", &[goes_before(args)]);
        });
        let op = b
            .op("tenon.sort")
            .operands(&self.operands)
            .results(&types_of(&self.operands));
        op.attr("dimension", b.i64_attr(self.dim as i64))
            .region(region)
            .build()
            .results()
    }
}

/// `tenon.top_k`: the largest elements along the last dimension, and their positions.
#[derive(Clone, Copy, Debug)]
pub struct TopK {
    pub operand: Value,
    pub k: i64,
    pub unsigned: bool,
}

impl TopK {
    /// The parts of such an op.
    pub fn read(op: Op) -> Self {
        let k = op
            .result(0)
            .ty()
            .shape()
            .last()
            .copied()
            .flatten()
            .expect("k is static");
        Self {
            operand: op.operand(0),
            k,
            unsigned: op.attr("unsigned").is_some(),
        }
    }

    /// An integer that compares as top-k orders `x`.
    pub fn key(x: Scalar, unsigned: bool) -> Scalar {
        if !x.is_float() {
            return x.unsigned_if(unsigned);
        }
        // Total order: the bits of a negative float, but for its sign, run backwards.
        let (bits, sign) = (x.bitcast(x.b.int(x.bits())), i64::from(x.bits() - 1));
        bits ^ ((bits >> sign) & (1i64 << sign).wrapping_sub(1))
    }

    /// Gives the elements and their positions.
    pub fn build(&self, b: &Builder) -> [Value; 2] {
        let mut shape = self.operand.ty().shape();
        *shape.last_mut().expect("top-k needs a dimension") = Some(self.k);
        let types = [self.operand.ty().element(), b.int(32)].map(|element| element.tensor(&shape));
        let op = b
            .op("tenon.top_k")
            .operands(&[self.operand])
            .results(&types);
        let op = if self.unsigned {
            op.attr("unsigned", b.unit_attr())
        } else {
            op
        }
        .build();
        [op.result(0), op.result(1)]
    }
}

/// `tenon.scan`: an inclusive running reduction.
#[derive(Clone, Debug)]
pub struct Scan {
    pub operands: Vec<Value>,
    pub dim: usize,
    pub reverse: bool,
}

impl Scan {
    /// The parts of such an op.
    pub fn read(op: Op) -> Self {
        Self {
            operands: op.operands(),
            dim: dimension(op),
            reverse: op.attr("reverse").is_some(),
        }
    }

    /// `combine` gets the accumulators and the next elements.
    pub fn build(
        &self,
        b: &Builder,
        combine: impl FnOnce(&[Value], &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let op = b
            .op("tenon.scan")
            .operands(&self.operands)
            .results(&types_of(&self.operands));
        let op = if self.reverse {
            op.attr("reverse", b.unit_attr())
        } else {
            op
        };
        let region = combining_region(b, &self.operands, combine);
        op.attr("dimension", b.i64_attr(self.dim as i64))
            .region(region)
            .build()
            .results()
    }
}

/// `tenon.scatter`: windows combined into tensors, at places that are data.
#[derive(Clone, Debug)]
pub struct Scatter {
    pub destinations: Vec<Value>,
    /// `[n, dims.len()]` signed integers.
    pub indices: Value,
    /// `[n, window...]` for each destination.
    pub updates: Vec<Value>,
    /// The dimension of the destinations that each column of the indices is for.
    pub dims: Vec<usize>,
}

impl Scatter {
    /// Each column of the indices at `row`, as an input of a generic with so many `loops`.
    pub fn columns(&self, loops: usize, row: Affine) -> Vec<(Value, AffineMap)> {
        let column = |at: usize| {
            let indices = [row.clone(), Affine::Constant(at as i64)];
            (self.indices, AffineMap::new(loops, indices))
        };
        (0..self.dims.len()).map(column).collect()
    }

    /// The parts of such an op.
    pub fn read(op: Op) -> Self {
        let (operands, count) = (op.operands(), op.result_count());
        let dims = op
            .attr("dimensions")
            .and_then(Attr::as_ints)
            .unwrap_or_default();
        Self {
            destinations: operands[..count].to_vec(),
            indices: operands[count],
            updates: operands[count + 1..].to_vec(),
            dims: dims.into_iter().map(|dim| dim as usize).collect(),
        }
    }

    /// `combine` gets the old elements and the new ones.
    pub fn build(
        &self,
        b: &Builder,
        combine: impl FnOnce(&[Value], &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let dims: Vec<_> = self.dims.iter().map(|&dim| dim as i64).collect();
        let region = combining_region(b, &self.destinations, combine);
        let op = b
            .op("tenon.scatter")
            .operands(&self.destinations)
            .operands(&[self.indices])
            .operands(&self.updates);
        op.results(&types_of(&self.destinations))
            .attr("dimensions", b.i64s_attr(&dims))
            .region(region)
            .build()
            .results()
    }
}

/// `tenon.external`: a call of one of the runtime's routines.
#[derive(Clone, Debug)]
pub struct External<'a> {
    pub name: &'a str,
    pub parameters: Vec<i64>,
    pub arguments: Vec<Value>,
}

impl External<'_> {
    /// The name of the op like it that is never removed, merged or moved past another.
    pub const WITH_EFFECT: &'static str = "tenon.effect";

    /// The parts of such an op.
    pub fn read(op: Op) -> Self {
        Self {
            name: op.attr("name").and_then(Attr::as_str).unwrap_or_default(),
            parameters: op
                .attr("parameters")
                .and_then(Attr::as_ints)
                .unwrap_or_default(),
            arguments: op
                .operands()
                .into_iter()
                .filter(|operand| !operand.ty().is_index())
                .collect(),
        }
    }

    /// `results` gives the element type and the sizes of each.
    pub fn build(&self, b: &Builder, results: &[(Type, Vec<Size>)]) -> Vec<Value> {
        self.build_as("tenon.external", b, results)
    }

    /// The same as the op [`Self::WITH_EFFECT`].
    pub fn build_with_effect(&self, b: &Builder, results: &[(Type, Vec<Size>)]) -> Vec<Value> {
        self.build_as(Self::WITH_EFFECT, b, results)
    }

    fn build_as(&self, name: &str, b: &Builder, results: &[(Type, Vec<Size>)]) -> Vec<Value> {
        let op = b.op(name).operands(&self.arguments);
        let op = results.iter().fold(op, |op, (element, sizes)| {
            op.operands(&dynamic_sizes(sizes))
                .results(&[element.tensor(&dims_of(sizes))])
        });
        op.attr("name", b.string_attr(self.name))
            .attr("parameters", b.i64s_attr(&self.parameters))
            .build()
            .results()
    }
}

/// `tenon.assert`: a check at run time.
#[derive(Clone, Debug)]
pub struct Assert<'a> {
    /// An `i1`.
    pub condition: Value,
    /// `{0}` stands for the first argument, and so on.
    pub message: &'a str,
    /// Integer scalars.
    pub arguments: Vec<Value>,
}

impl Assert<'_> {
    /// The parts of such an op.
    pub fn read(op: Op) -> Self {
        let message = op
            .attr("message")
            .and_then(Attr::as_str)
            .unwrap_or_default();
        Self {
            condition: op.operand(0),
            message,
            arguments: op.operands().split_off(1),
        }
    }

    /// ` at FILE:LINE:COLUMN` or ` at LABEL of FILE` for a message, or nothing. It names no folder:
    /// a module does not depend on where it was built.
    pub fn place(loc: Loc) -> String {
        place_in_words(loc).map_or(String::new(), |place| format!(" at {place}"))
    }

    /// `in 'OP' at FILE:LINE:COLUMN`, to start a message about `op`. The user has not written the
    /// ops of an imported source, so there it is `in LABEL of FILE`.
    pub fn within(op: Op) -> String {
        match op.loc().label().and(place_in_words(op.loc())) {
            Some(place) => format!("in {place}"),
            None => format!("in '{}'{}", op.name(), Self::place(op.loc())),
        }
    }

    /// Builds the op.
    pub fn build(&self, b: &Builder) {
        let op = b
            .op("tenon.assert")
            .operands(&[self.condition])
            .operands(&self.arguments);
        op.attr("message", b.string_attr(self.message)).build();
    }
}

fn place_in_words(loc: Loc) -> Option<String> {
    let (path, line, column) = loc.first_file()?;
    let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
    Some(match loc.label() {
        Some(label) => format!("{label} of {file}"),
        None if line == 0 => file.into(),
        None => format!("{file}:{line}:{column}"),
    })
}

fn dimension(op: Op) -> usize {
    op.attr("dimension")
        .and_then(Attr::as_int)
        .unwrap_or_default() as usize
}

fn combining_region(
    b: &Builder,
    tensors: &[Value],
    combine: impl FnOnce(&[Value], &[Value]) -> Vec<Value>,
) -> Region {
    let elements: Vec<_> = tensors.iter().map(|tensor| tensor.ty().element()).collect();
    b.region(&elements.repeat(2), |args| {
        let (old, new) = args.split_at(tensors.len());
        b.effect("tenon.yield", &combine(old, new));
    })
}
