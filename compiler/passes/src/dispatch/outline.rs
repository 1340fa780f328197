//! Making a kernel of each group of ops, and a `tenon.dispatch` in its place.
//!
//! A kernel holds copies of its group's ops, so an op that is in several groups is in several
//! kernels. The originals lose their uses, and are erased afterwards as dead code.

use super::between_routines::enlarge_tiles;
use super::contents::{Contents, stated_sizes, to_index};
use super::explain::explain;
use super::fusion::{Group, Plan};
use super::host_scalars::HostScalars;
use super::role::body_cost;
use crate::fresh_names::FreshNames;
use tenon_ir::{Attention, Generic, Kernel, scalar_cost};
use tenon_mlir::{Builder, Loc, Op, Value};

pub struct Outliner {
    module: Op,
    names: FreshNames,
}

impl Outliner {
    pub fn new(module: Op) -> Self {
        Self {
            module,
            names: FreshNames::new(module),
        }
    }

    pub fn outline_all(&mut self, plan: &Plan, on_host: &HostScalars) {
        let groups = &plan.groups;
        // Kernels copy ops from the graph as it was, so nothing is replaced until all are made.
        let dispatches: Vec<_> = groups
            .iter()
            .map(|group| self.outline(group, plan, on_host))
            .collect();
        for (group, dispatch) in groups.iter().zip(dispatches) {
            for (output, result) in group.outputs.iter().zip(dispatch.results()) {
                output.replace_uses(result);
            }
        }
    }

    /// Makes the group's kernel, and gives the op that runs it.
    fn outline(&mut self, group: &Group, plan: &Plan, on_host: &HostScalars) -> Op {
        let host = Builder::before(group.root);
        let contents = Contents::gather(&host, group, on_host);
        let name = self.fresh_name(&contents);
        let kernel = self.build_kernel(&name, &contents, group);
        record_cost(kernel, &contents, group);
        enlarge_tiles(kernel, &contents.tensors(), &group.outputs);
        explain(kernel, &contents, group, plan);

        let scalars: Vec<_> = contents
            .scalars
            .iter()
            .map(|&scalar| to_index(&host, scalar))
            .collect();
        let result_sizes: Vec<_> = group
            .outputs
            .iter()
            .flat_map(|&output| stated_sizes(&host, output))
            .collect();
        let result_types: Vec<_> = group.outputs.iter().map(|output| output.ty()).collect();
        let mut dispatch = host
            .op("tenon.dispatch")
            .attr("kernel", host.symbol_attr(&name));
        if group.updates > 0 {
            dispatch = dispatch.attr("updates", host.i64_attr(group.updates as i64));
        }
        dispatch
            .operands(&contents.tensors())
            .operands(&scalars)
            .operands(&result_sizes)
            .results(&result_types)
            .build()
    }

    /// A name for profiles, from the op that does the most. It holds nothing from the program, so
    /// any backend can use it.
    fn fresh_name(&mut self, contents: &Contents) -> String {
        let weightiest = contents.ops.iter().map(|&op| weight_and_kind(op)).max();
        let kind = weightiest.map_or("copy", |(_, kind)| kind);
        self.names.take(kind)
    }

    fn build_kernel(&self, name: &str, contents: &Contents, group: &Group) -> Kernel {
        let b = Builder::at_end(self.module.body(0), group.root.loc());
        let mut argument_types: Vec<_> = contents.tensors().into_iter().map(Value::ty).collect();
        argument_types.extend(contents.scalars.iter().map(|_| b.index()));
        let region = b.region(&[], |_| {
            let function = b.func(name, &argument_types, |args| contents.build(&b, args));
            if group.updates > 0 {
                function.set_attr(Kernel::UPDATES, b.i64_attr(group.updates as i64));
            }
        });

        let computes = |op: &&Op| !op.regions().is_empty() && body_cost(**op) > 0;
        let mut places = vec![group.root.loc()];
        places.extend(contents.ops.iter().filter(computes).map(|op| op.loc()));
        b.set_loc(Loc::fused(b.ctx(), &places));
        Kernel(
            b.op("builtin.module")
                .attr("sym_name", b.string_attr(name))
                .region(region)
                .build(),
        )
    }
}

/// The word that an op would give to its kernel's name. The op of the greatest weight decides.
fn weight_and_kind(op: Op) -> (u8, &'static str) {
    let has_several_inputs = || {
        let used_args = op.body(0).args().into_iter().filter(|arg| arg.is_used());
        // Each result has an accumulator, and one input that goes into it.
        used_args.count() > 2 * op.result_count()
    };
    match Generic::read(op) {
        _ if Attention::is(op) => (5, "attention"),
        Some(generic) if generic.reduces() && has_several_inputs() => (4, "contract"),
        Some(generic) if generic.reduces() => (3, "reduce"),
        Some(_) if body_cost(op) > 0 => (1, "map"),
        _ if op.is("scf.while") => (5, "loop"),
        _ if op.is("tensor.insert_slice") => (2, "update"),
        _ if op.dialect() == "tenon" && !op.is("tenon.reshape") => {
            (5, &op.name()["tenon.".len()..])
        }
        _ => (0, "copy"),
    }
}

/// Records the operations and the bytes of one dispatch, for profiles. What is updated in place
/// does not count, since only a part of it may be touched.
fn record_cost(kernel: Kernel, contents: &Contents, group: &Group) {
    let inputs = contents.tensors();
    let moved = inputs[group.updates..]
        .iter()
        .chain(&group.outputs[group.updates..]);
    let bytes = moved.map(|tensor| {
        tensor.ty().element_count().unwrap_or(0) * tensor.ty().element().bytes() as i64
    });
    let operations = contents.ops.iter().filter_map(|&op| operations(op));
    kernel.set_cost(operations.fold(0, i64::saturating_add), bytes.sum());
}

/// The arithmetic operations of a generic of static size.
fn operations(op: Op) -> Option<i64> {
    let per_iteration = if Attention::is(op) {
        // A multiplication and an addition. The rest is for each score, and not for each feature.
        2
    } else {
        let body = op.nested().into_iter();
        body.filter(|inner| scalar_cost(inner.name()) > 0).count() as i64
    };
    let extents = Generic::read(op)?.extents();
    extents
        .into_iter()
        .try_fold(per_iteration, |count, extent| count.checked_mul(extent?))
}
