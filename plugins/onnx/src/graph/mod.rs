//! The walk over a model: its signature, its nodes in order, its subgraphs and its functions.

mod node;
mod order;
mod scope;
mod signature;
mod support;

pub use node::{Node, axes_in, axis_in, sizes_in};
pub use scope::{Subgraph, Value};
pub use signature::FixedSizes;

use crate::build::{Builder, Foresight};
use crate::error::{Error, Result};
use crate::model::{Model, proto};
use scope::Scope;
use std::collections::HashMap;
use tenon_plugin::Imported;

/// Settling one broadcast may let another be settled. Each pass is right, and the last is kept.
const MAX_PASSES: usize = 4;

/// A model, with its functions by domain, name and overload.
struct Program<'m> {
    model: &'m Model<'m>,
    functions: HashMap<[&'m str; 3], &'m proto::Function>,
}

impl<'m> Program<'m> {
    /// The function that a node calls. It cannot replace an op of the default domain.
    fn function(&self, node: &proto::Node) -> Option<&'m proto::Function> {
        let key = [domain(&node.domain), &node.op_type, &node.overload];
        let is_standard = key[0].is_empty() && crate::ops::find("", &node.op_type).is_some();
        self.functions.get(&key).copied().filter(|_| !is_standard)
    }
}

pub fn translate(model: &Model, fixed: &FixedSizes) -> std::result::Result<Imported, Vec<Error>> {
    let functions = model.proto().functions.iter();
    let functions = functions.map(|it| ([domain(&it.domain), &*it.name, &*it.overload], it));
    let program = Program {
        model,
        functions: functions.collect(),
    };
    let (Some(graph), false) = (&model.proto().graph, model.proto().opsets.is_empty()) else {
        let why = "this is not a whole ONNX model: it lacks its graph or its opsets";
        return Err(vec![Error::invalid(why)]);
    };
    support::check(&program, graph)?;
    translate_main(&program, graph, fixed).map_err(|error| vec![error])
}

fn translate_main(program: &Program, graph: &proto::Graph, fixed: &FixedSizes) -> Result<Imported> {
    let (mut foresight, mut passes) = (Foresight::default(), 0);
    loop {
        let b = Builder::new(foresight.clone());
        let arguments = signature::arguments(&b, graph, fixed)?;
        let values = Scope::outermost(&b, program).run_graph(graph, arguments)?;
        let results = signature::results(graph, values)?;
        let next = b.foresight();
        passes += 1;
        if next == foresight || passes == MAX_PASSES {
            let (text, weights) = b.finish(&results);
            b.check()?;
            let mut imported = Imported::new(text);
            imported.weights = weights;
            return Ok(imported);
        }
        foresight = next;
    }
}

/// A domain, with one spelling for the default one.
fn domain(name: &str) -> &str {
    if name == "ai.onnx" { "" } else { name }
}

/// The version that these imports give the domain of `node`.
fn opset_of(node: &proto::Node, opsets: &[proto::Opset]) -> Option<i64> {
    let own = opsets
        .iter()
        .filter(|it| domain(&it.domain) == domain(&node.domain));
    own.map(|opset| opset.version).next_back()
}

/// How messages and profiles name a node.
fn describe(node: &proto::Node) -> String {
    match (
        &*node.name,
        node.outputs.iter().find(|name| !name.is_empty()),
    ) {
        ("", Some(output)) => format!("the node of '{output}' ({})", node.op_type),
        (name, _) => format!("node '{name}' ({})", node.op_type),
    }
}
