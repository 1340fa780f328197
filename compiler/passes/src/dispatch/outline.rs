//! Making a kernel of each group of ops, and a `tenon.dispatch` in its place.

use super::fusion::Group;
use super::host_scalars::HostScalars;
use super::role::body_cost;
use tenon_ir::{Attention, Generic, Kernel, Size, Tensors, dynamic_sizes};
use tenon_mlir::{Builder, Loc, Map, Mapping, Op, Set, Type, Value};

pub struct Outliner {
    module: Op,
    names: Set<String>,
    count: usize,
}

/// What a kernel is made of.
#[derive(Default)]
struct Contents {
    /// Each after those that it uses.
    ops: Vec<Op>,
    tensors: Vec<(Value, Vec<Size>)>,
    scalars: Vec<Value>,
    /// Scalars that are another's equal, each with that other.
    twins: Vec<(Value, Value)>,
    dims: Map<(Value, Option<i64>), Value>,
    seen: Set<Value>,
}

impl Outliner {
    pub fn new(module: Op) -> Self {
        Self {
            module,
            names: module
                .body(0)
                .ops()
                .into_iter()
                .filter_map(Op::symbol)
                .map(String::from)
                .collect(),
            count: 0,
        }
    }

    pub fn outline_all(&mut self, groups: &[Group], on_host: &HostScalars) {
        // Kernels copy ops from the graph as it was, so nothing is replaced until all are made.
        let dispatches: Vec<_> = groups
            .iter()
            .map(|group| self.outline(group, on_host))
            .collect();
        for (group, dispatch) in groups.iter().zip(dispatches) {
            group
                .outputs
                .iter()
                .zip(dispatch.results())
                .for_each(|(output, result)| output.replace_uses(result));
        }
    }

    fn outline(&mut self, group: &Group, on_host: &HostScalars) -> Op {
        let host = Builder::before(group.root);
        let mut contents = Contents::default();
        let destinations = group.destinations();
        destinations
            .iter()
            .for_each(|&destination| contents.add_tensor(&host, destination, group, on_host));
        // A destination that is read as well needs its old elements in a buffer of their own.
        for destination in &destinations {
            let read = group
                .members
                .iter()
                .flat_map(|op| op.inputs())
                .filter(|own| own == destination)
                .count();
            let is_captured = group.root.captures().contains(destination);
            if is_captured
                || read
                    > destinations
                        .iter()
                        .filter(|&own| own == destination)
                        .count()
            {
                contents.seen.remove(destination);
            }
        }
        group
            .outputs
            .iter()
            .for_each(|&output| contents.add(&host, output, group, on_host));

        let name = self.name(&contents);
        self.kernel(&name, &contents, group);
        let scalars: Vec<_> = contents
            .scalars
            .iter()
            .map(|&scalar| to_index(&host, scalar))
            .collect();
        let sizes: Vec<_> = group
            .outputs
            .iter()
            .flat_map(|&output| stated_sizes(&host, output))
            .collect();
        let op = host
            .op("tenon.dispatch")
            .attr("kernel", host.symbol_attr(&name));
        let op = if group.updates > 0 {
            op.attr("updates", host.i64_attr(group.updates as i64))
        } else {
            op
        };
        let tensors: Vec<_> = contents.tensors.iter().map(|(tensor, _)| *tensor).collect();
        let types: Vec<_> = group.outputs.iter().map(|output| output.ty()).collect();
        op.operands(&tensors)
            .operands(&scalars)
            .operands(&sizes)
            .results(&types)
            .build()
    }

    /// A name for profiles, from the op that does the most. It holds nothing from the program, so
    /// any backend can use it.
    fn name(&mut self, contents: &Contents) -> String {
        let kind = |op: &Op| match Generic::read(*op) {
            _ if Attention::is(*op) => (5, "attention"),
            Some(generic)
                if generic.reduces()
                    && op.body(0).args().iter().filter(|arg| arg.is_used()).count()
                        > 2 * op.result_count() =>
            {
                (4, "contract")
            }
            Some(generic) if generic.reduces() => (3, "reduce"),
            Some(_) if body_cost(*op) > 0 => (1, "map"),
            _ if op.is("scf.while") => (5, "loop"),
            _ if op.is("tensor.insert_slice") => (2, "update"),
            _ if op.dialect() == "tenon" && !op.is("tenon.reshape") => {
                (5, &op.name()["tenon.".len()..])
            }
            _ => (0, "copy"),
        };
        let (_, kind) = contents.ops.iter().map(kind).max().unwrap_or((0, "copy"));
        loop {
            let name = format!("{kind}_{}", self.count);
            self.count += 1;
            if self.names.insert(name.clone()) {
                return name;
            }
        }
    }

    fn kernel(&self, name: &str, contents: &Contents, group: &Group) {
        let b = Builder::at_end(self.module.body(0), group.root.loc());
        let works = contents
            .ops
            .iter()
            .filter(|op| !op.regions().is_empty() && body_cost(**op) > 0);
        let places: Vec<_> = [group.root]
            .iter()
            .chain(works)
            .map(|op| op.loc())
            .collect();
        let mut types: Vec<_> = contents
            .tensors
            .iter()
            .map(|(tensor, _)| tensor.ty())
            .collect();
        types.extend(contents.scalars.iter().map(|_| b.index()));
        let region = b.region(&[], |_| {
            let function = b.func(name, &types, |args| contents.build(&b, args, group));
            if group.updates > 0 {
                function.set_attr(Kernel::UPDATES, b.i64_attr(group.updates as i64));
            }
        });
        b.set_loc(Loc::fused(b.ctx(), &places));
        let kernel = Kernel(
            b.op("builtin.module")
                .attr("sym_name", b.string_attr(name))
                .region(region)
                .build(),
        );
        let tensors = contents
            .tensors
            .iter()
            .map(|(tensor, _)| tensor)
            .skip(group.updates)
            .chain(&group.outputs[group.updates..]);
        let bytes = tensors.map(|tensor| {
            tensor.ty().element_count().unwrap_or(0) * tensor.ty().element().bytes() as i64
        });
        kernel.set_cost(
            contents
                .ops
                .iter()
                .filter_map(|&op| operations(op))
                .fold(0, i64::saturating_add),
            bytes.sum(),
        );
    }
}

impl Contents {
    fn add(&mut self, host: &Builder, value: Value, group: &Group, on_host: &HostScalars) {
        let is_tensor = value.ty().is_tensor();
        let is_inside = |op: &Op| {
            if is_tensor {
                group.members.contains(op)
            } else {
                !on_host.is_passed(value)
            }
        };
        match value.producer().filter(is_inside) {
            _ if self.seen.contains(&value) => {}
            Some(op) => {
                self.seen.extend(op.results());
                op.inputs()
                    .into_iter()
                    .for_each(|input| self.add(host, input, group, on_host));
                self.ops.push(op);
            }
            None if is_tensor => self.add_tensor(host, value, group, on_host),
            None => {
                self.seen.insert(value);
                let dim = value
                    .produced_by("tensor.dim")
                    .map(|op| (op.operand(0), op.operand(1).constant_int()));
                match dim
                    .filter(|dim| dim.1.is_some())
                    .map_or(value, |dim| *self.dims.entry(dim).or_insert(value))
                {
                    first if first == value => self.scalars.push(value),
                    first => self.twins.push((value, first)),
                }
            }
        }
    }

    fn add_tensor(&mut self, host: &Builder, tensor: Value, group: &Group, on_host: &HostScalars) {
        self.seen.insert(tensor);
        let sizes = Size::of_type(tensor.ty(), &stated_sizes(host, tensor));
        dynamic_sizes(&sizes)
            .into_iter()
            .for_each(|size| self.add(host, size, group, on_host));
        self.tensors.push((tensor, sizes));
    }

    fn build(&self, b: &Builder, args: &[Value], group: &Group) -> Vec<Value> {
        let mut mapping = Mapping::default();
        let (tensors, scalars) = args.split_at(self.tensors.len());
        self.scalars
            .iter()
            .zip(scalars)
            .for_each(|(&scalar, &arg)| mapping.set(scalar, from_index(b, arg, scalar.ty())));
        self.twins
            .iter()
            .for_each(|&(twin, first)| mapping.set(twin, mapping.get(first)));

        let mut waiting: Vec<_> = self.tensors.iter().zip(tensors).collect();
        for &op in &self.ops {
            // An argument is given its sizes just before its first use, when those are known.
            let inputs = op.inputs();
            for ((tensor, sizes), &arg) in
                waiting.extract_if(.., |((tensor, _), _)| inputs.contains(tensor))
            {
                let sizes = mapping.get_all(&dynamic_sizes(sizes));
                let sized = if sizes.is_empty() {
                    arg
                } else {
                    b.apply("tenon.reshape", &[&[arg], &sizes[..]].concat(), arg.ty())
                };
                mapping.set(*tensor, sized);
            }
            let copy = b.copy(op, &mut mapping);
            if let Some(&dims) = group.kept.get(&op) {
                copy.set_attr(Kernel::KEPT, b.i64_attr(dims as i64));
            }
        }
        mapping.get_all(&group.outputs)
    }
}

/// The arithmetic operations of a generic of static size.
fn operations(op: Op) -> Option<i64> {
    let each = op
        .nested()
        .into_iter()
        .filter(|inner| tenon_ir::scalar_cost(inner.name()) > 0)
        .count() as i64;
    // Attention's other operations are for each score, and not for each feature.
    let each = if Attention::is(op) { 2 } else { each };
    Generic::read(op)?
        .extents()
        .into_iter()
        .try_fold(each, |count, extent| count.checked_mul(extent?))
}

/// A value for each size that is dynamic in the tensor's type.
fn stated_sizes(b: &Builder, tensor: Value) -> Vec<Value> {
    let dynamic = tensor
        .ty()
        .shape()
        .into_iter()
        .enumerate()
        .filter(|(_, size)| size.is_none());
    dynamic
        .map(|(dim, _)| b.size(tensor, dim).scalar(b).value)
        .collect()
}

/// A scalar travels to a kernel as its bits.
fn to_index(b: &Builder, scalar: Value) -> Value {
    let scalar = b.scalar(scalar);
    let bits = if scalar.is_float() {
        scalar.bitcast(b.int(scalar.bits()))
    } else {
        scalar
    };
    bits.to(b.index()).value
}

fn from_index(b: &Builder, index: Value, ty: Type) -> Value {
    let bits = if ty.is_float() {
        b.int(ty.bits().unwrap_or(64))
    } else {
        ty
    };
    b.scalar(index).to(bits).bitcast(ty).value
}
