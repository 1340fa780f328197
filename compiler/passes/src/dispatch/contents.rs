//! What a kernel is made of: its ops in order, and the tensors and scalars that it is passed.

use super::fusion::Group;
use super::host_scalars::HostScalars;
use tenon_ir::{Kernel, Size, Tensors, dynamic_sizes};
use tenon_mlir::{Builder, Map, Mapping, Op, Set, Type, Value};

pub struct Contents<'a> {
    group: &'a Group,
    on_host: &'a HostScalars,
    /// Each comes after those that it uses.
    pub ops: Vec<Op>,
    /// The destinations come first.
    inputs: Vec<Input>,
    pub scalars: Vec<Value>,
    /// Scalars that are not passed, each with the equal one that is.
    duplicate_scalars: Vec<(Value, Value)>,
    /// The first scalar that was found to be a dimension of a tensor.
    first_dims: Map<(Value, i64), Value>,
    seen: Set<Value>,
}

struct Input {
    tensor: Value,
    sizes: Vec<Size>,
}

impl<'a> Contents<'a> {
    /// Walks back from the group's outputs. `host` makes the sizes that the kernel is passed.
    pub fn gather(host: &Builder, group: &'a Group, on_host: &'a HostScalars) -> Self {
        let mut contents = Self {
            group,
            on_host,
            ops: Vec::new(),
            inputs: Vec::new(),
            scalars: Vec::new(),
            duplicate_scalars: Vec::new(),
            first_dims: Map::default(),
            seen: Set::default(),
        };
        let destinations = group.destinations();
        for &destination in &destinations {
            contents.add_input(host, destination);
        }
        // A destination that is read as well needs its old elements in a buffer of their own, so
        // it is passed a second time.
        for &destination in &destinations {
            if is_also_read(destination, group) {
                contents.seen.remove(&destination);
            }
        }
        for &output in &group.outputs {
            contents.add(host, output);
        }
        contents
    }

    /// The tensors that the kernel is passed.
    pub fn tensors(&self) -> Vec<Value> {
        self.inputs.iter().map(|input| input.tensor).collect()
    }

    /// Makes `value` available in the kernel, by computing it there or by passing it.
    fn add(&mut self, host: &Builder, value: Value) {
        if self.seen.contains(&value) {
            return;
        }
        let is_tensor = value.ty().is_tensor();
        let is_inside = |op: &Op| {
            if is_tensor {
                self.group.members.contains(op)
            } else {
                !self.on_host.is_passed(value)
            }
        };
        match value.producer().filter(is_inside) {
            Some(op) => {
                self.seen.extend(op.results());
                for input in op.inputs() {
                    self.add(host, input);
                }
                self.ops.push(op);
            }
            None if is_tensor => self.add_input(host, value),
            None => self.add_scalar(value),
        }
    }

    fn add_input(&mut self, host: &Builder, tensor: Value) {
        self.seen.insert(tensor);
        let sizes = Size::of_type(tensor.ty(), &stated_sizes(host, tensor));
        for size in dynamic_sizes(&sizes) {
            self.add(host, size);
        }
        self.inputs.push(Input { tensor, sizes });
    }

    /// One size is passed once, so that code generation sees which sizes are equal.
    fn add_scalar(&mut self, scalar: Value) {
        self.seen.insert(scalar);
        let dim_op = scalar.produced_by("tensor.dim");
        let dim = dim_op.and_then(|op| Some((op.operand(0), op.operand(1).constant_int()?)));
        let first = dim.map_or(scalar, |dim| *self.first_dims.entry(dim).or_insert(scalar));
        if first == scalar {
            self.scalars.push(scalar);
        } else {
            self.duplicate_scalars.push((scalar, first));
        }
    }

    /// Writes the body of the kernel's function, and gives its results.
    pub fn build(&self, b: &Builder, args: &[Value]) -> Vec<Value> {
        let mut mapping = Mapping::default();
        let (tensor_args, scalar_args) = args.split_at(self.inputs.len());
        for (&scalar, &arg) in self.scalars.iter().zip(scalar_args) {
            mapping.set(scalar, from_index(b, arg, scalar.ty()));
        }
        for &(duplicate, first) in &self.duplicate_scalars {
            mapping.set(duplicate, mapping.get(first));
        }

        let mut unmapped: Vec<_> = self.inputs.iter().zip(tensor_args).collect();
        for &op in &self.ops {
            // An argument is given its sizes just before its first use, when those are known.
            let used = op.inputs();
            for (input, &arg) in unmapped.extract_if(.., |(input, _)| used.contains(&input.tensor))
            {
                let sizes = mapping.get_all(&dynamic_sizes(&input.sizes));
                let sized = if sizes.is_empty() {
                    arg
                } else {
                    b.apply("tenon.reshape", &[&[arg], &sizes[..]].concat(), arg.ty())
                };
                mapping.set(input.tensor, sized);
            }
            let copy = b.copy(op, &mut mapping);
            if let Some(&row_dims) = self.group.kept.get(&op) {
                copy.set_attr(Kernel::KEPT, b.i64_attr(row_dims as i64));
            }
        }
        mapping.get_all(&self.group.outputs)
    }
}

/// Whether the group uses a destination in any other way than as a destination.
fn is_also_read(destination: Value, group: &Group) -> bool {
    let inputs = group.members.iter().flat_map(|op| op.inputs());
    let uses = inputs.filter(|&input| input == destination).count();
    let updates = group
        .destinations()
        .into_iter()
        .filter(|&other| other == destination)
        .count();
    uses > updates || group.root.captures().contains(&destination)
}

/// A value for each size that is dynamic in the tensor's type.
pub fn stated_sizes(b: &Builder, tensor: Value) -> Vec<Value> {
    let shape = tensor.ty().shape();
    let dynamic_dims = (0..shape.len()).filter(|&dim| shape[dim].is_none());
    dynamic_dims
        .map(|dim| b.size(tensor, dim).scalar(b).value)
        .collect()
}

/// A scalar travels to a kernel as its bits.
pub fn to_index(b: &Builder, scalar: Value) -> Value {
    let scalar = b.scalar(scalar);
    let bits = if scalar.is_float() {
        scalar.bitcast(b.int(scalar.bits()))
    } else {
        scalar
    };
    bits.to(b.index()).value
}

pub fn from_index(b: &Builder, index: Value, ty: Type) -> Value {
    let bits = if ty.is_float() {
        b.int(ty.bits().unwrap_or(64))
    } else {
        ty
    };
    b.scalar(index).to(bits).bitcast(ty).value
}
