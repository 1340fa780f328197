//! The values that names stand for, and running the nodes that define them.

use super::order::Schedule;
use super::{Node, Program, describe, domain, opset_of};
use crate::build::{Builder, Tensor};
use crate::error::{Error, Result, ensure, invalid, unsupported};
use crate::model::proto;
use crate::ops;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// How deep functions and graphs may be nested in each other. Recursion ends here too.
const MAX_DEPTH: usize = 100;

/// What a node may read or give. A sequence's length, and whether an optional value is there, are
/// known when compiling.
#[derive(Clone)]
pub enum Value<'g> {
    Tensor(Tensor<'g>),
    Sequence(Rc<[Tensor<'g>]>),
    Absent,
}

impl<'g> Value<'g> {
    pub fn tensor(&self) -> Result<Tensor<'g>> {
        match self {
            Self::Tensor(tensor) => Ok(*tensor),
            Self::Sequence(_) => invalid!("there is a sequence where a tensor must be"),
            Self::Absent => invalid!("there is no value where a tensor must be"),
        }
    }

    /// All the tensors that it holds.
    pub fn tensors(&self) -> &[Tensor<'g>] {
        match self {
            Self::Tensor(tensor) => std::slice::from_ref(tensor),
            Self::Sequence(tensors) => tensors,
            Self::Absent => &[],
        }
    }
}

/// The names of one graph or function.
pub struct Scope<'g> {
    pub builder: &'g Builder,
    pub(super) program: &'g Program<'g>,
    /// The graph around it, whose names it sees too.
    outer: Option<Rc<Scope<'g>>>,
    values: RefCell<HashMap<&'g str, Value<'g>>>,
    call: Rc<Call<'g>>,
    depth: usize,
}

/// The function that a scope is in, or the model.
struct Call<'g> {
    opsets: &'g [proto::Opset],
    /// What the caller's node has, and then the function's defaults.
    attributes: Vec<(&'g str, &'g proto::Attribute)>,
    /// The words that follow the name of a node inside.
    suffix: String,
}

/// A graph in an attribute, with the scope of its node.
pub struct Subgraph<'g> {
    pub(super) graph: &'g proto::Graph,
    pub(super) around: Rc<Scope<'g>>,
}

impl<'g> Subgraph<'g> {
    pub fn run(&self, arguments: Vec<Value<'g>>) -> Result<Vec<Value<'g>>> {
        let (inputs, given) = (&self.graph.inputs, arguments.len());
        ensure!(
            inputs.len() == given,
            "its graph takes {} values, and gets {given}",
            inputs.len()
        );
        let names = inputs.iter().map(|input| &*input.name);
        let scope = self
            .around
            .inner(Some(self.around.clone()), self.around.call.clone())?;
        scope.run_graph(self.graph, names.zip(arguments).collect())
    }

    /// The same, for a graph that must give tensors.
    pub fn run_on_tensors(&self, arguments: &[Tensor<'g>]) -> Result<Vec<Tensor<'g>>> {
        let results = self.run(arguments.iter().copied().map(Value::Tensor).collect())?;
        let tensor = |value: &Value<'g>| match value {
            Value::Tensor(tensor) => Ok(*tensor),
            _ => unsupported!(
                "it gives a sequence or an optional value that depends on data, but a sequence's \
                 length must be known when compiling"
            ),
        };
        results.iter().map(tensor).collect()
    }

    pub fn declared_rank(&self, input: usize) -> Option<usize> {
        let ty = self.graph.inputs.get(input)?.tensor_type()?;
        Some(ty.shape.as_ref()?.sizes.len())
    }

    pub fn output_count(&self) -> usize {
        self.graph.outputs.len()
    }
}

impl<'g> Scope<'g> {
    pub(super) fn outermost(builder: &'g Builder, program: &'g Program<'g>) -> Rc<Self> {
        Rc::new(Self {
            builder,
            program,
            outer: None,
            values: RefCell::default(),
            call: Rc::new(Call {
                opsets: &program.model.proto().opsets,
                attributes: Vec::new(),
                suffix: String::new(),
            }),
            depth: 0,
        })
    }

    fn inner(&self, outer: Option<Rc<Self>>, call: Rc<Call<'g>>) -> Result<Rc<Self>> {
        if self.depth == MAX_DEPTH {
            return Err(Error::over_limit(format!(
                "functions and graphs are nested more than {MAX_DEPTH} deep, or one calls itself"
            )));
        }
        self.builder.spend(call.suffix.len());
        Ok(Rc::new(Self {
            builder: self.builder,
            program: self.program,
            outer,
            values: RefCell::default(),
            call,
            depth: self.depth + 1,
        }))
    }

    pub(super) fn run_graph(
        self: Rc<Self>,
        graph: &'g proto::Graph,
        arguments: Vec<(&'g str, Value<'g>)>,
    ) -> Result<Vec<Value<'g>>> {
        let (b, model, schedule) = (self.builder, self.program.model, Schedule::of_graph(graph)?);
        let define = |name: &'g str, constant: &dyn Fn() -> Result<Tensor<'g>>| {
            if schedule.used.contains(name) {
                let place = format!("the initializer '{name}'");
                let outer = b.enter(place.clone());
                let tensor = constant();
                b.leave(outer);
                let tensor = (b.check().and(tensor)).map_err(|error| error.within(&place))?;
                self.values.borrow_mut().insert(name, Value::Tensor(tensor));
            }
            Ok(())
        };
        for tensor in &graph.initializers {
            define(&tensor.name, &|| model.constant(b, tensor))?;
        }
        for sparse in &graph.sparse_initializers {
            let name = sparse.values.as_ref().map_or("", |values| &values.name);
            define(name, &|| model.sparse_constant(b, sparse))?;
        }
        self.values.borrow_mut().extend(arguments);
        self.run(&schedule, graph.outputs.iter().map(|output| &*output.name))
    }

    fn run(
        self: &Rc<Self>,
        schedule: &Schedule<'g>,
        outputs: impl Iterator<Item = &'g str>,
    ) -> Result<Vec<Value<'g>>> {
        let b = self.builder;
        b.check()?;
        for &node in &schedule.nodes {
            let outer = b.enter(describe(node) + &self.call.suffix);
            let outcome = self.run_node(node, &schedule.used);
            b.leave(outer);
            // What the builder has kept came first, and may be why the rule has failed.
            (b.check().and(outcome)).map_err(|error| match error.kind {
                // The way to a node at the limit of nesting is long, and says nothing.
                tenon_plugin::mlir::ErrorKind::OverLimit if self.depth > 0 => error,
                _ => error.within(&describe(node)),
            })?;
        }
        outputs.map(|name| self.get(name)).collect()
    }

    fn run_node(self: &Rc<Self>, proto: &'g proto::Node, used: &HashSet<&str>) -> Result<()> {
        let resolve = |attribute: &'g proto::Attribute| {
            let mut callers = self.call.attributes.iter();
            Some((
                &*attribute.name,
                match &*attribute.reference {
                    "" => attribute,
                    wanted => callers.find(|(name, _)| *name == wanted)?.1,
                },
            ))
        };
        let node = Node {
            b: self.builder,
            opset: opset_of(proto, self.call.opsets).unwrap_or(1),
            op_type: &proto.op_type,
            inputs: (proto.inputs.iter().map(|name| self.get(name))).collect::<Result<_>>()?,
            wanted: proto
                .outputs
                .iter()
                .map(|name| used.contains(&**name))
                .collect(),
            attributes: proto.attributes.iter().filter_map(resolve).collect(),
            scope: self.clone(),
        };
        let results = match self.program.function(proto) {
            Some(function) => self.call(function, &node, describe(proto))?,
            None => match ops::find(domain(&proto.domain), &proto.op_type) {
                Some(definition) => definition.apply(&node)?,
                None => unsupported!("the op is not supported"),
            },
        };
        for (position, name) in proto
            .outputs
            .iter()
            .enumerate()
            .filter(|it| node.wants(it.0))
        {
            let Some(result) = results.get(position) else {
                unsupported!("its output {position}, '{name}', is not supported");
            };
            let is_new = self
                .values
                .borrow_mut()
                .insert(name, result.clone())
                .is_none();
            ensure!(is_new, "'{name}' is defined twice");
        }
        Ok(())
    }

    fn call(
        &self,
        function: &'g proto::Function,
        node: &Node<'g>,
        caller: String,
    ) -> Result<Vec<Value<'g>>> {
        let (taken, given) = (function.inputs.len(), node.inputs.len());
        ensure!(
            given <= taken,
            "the function takes {taken} inputs, and gets {given}"
        );
        let mut attributes = node.attributes.clone();
        attributes.extend(function.defaults.iter().map(|it| (&*it.name, it)));
        let call = Call {
            opsets: &function.opsets,
            attributes,
            suffix: format!(" in {caller}{}", self.call.suffix),
        };
        let scope = self.inner(None, Rc::new(call))?;
        let arguments = function.inputs.iter().enumerate();
        (scope.values.borrow_mut()).extend(arguments.map(|(at, name)| (&**name, node.value(at))));
        let outputs = function.outputs.iter().map(|name| &**name);
        scope.run(&Schedule::of_function(function)?, outputs)
    }

    fn get(&self, name: &str) -> Result<Value<'g>> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer.as_deref());
        match scopes.find_map(|scope| scope.values.borrow().get(name).cloned()) {
            _ if name.is_empty() => Ok(Value::Absent),
            Some(value) => Ok(value),
            None => invalid!("nothing defines the value '{name}'"),
        }
    }
}
