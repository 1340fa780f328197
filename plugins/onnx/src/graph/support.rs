//! Finds every node that Tenon has no rule for, before any is translated.

use super::order::{Schedule, subgraphs};
use super::{Program, describe, domain, opset_of};
use crate::error::{Error, Result, ensure, invalid, unsupported};
use crate::model::{MAX_GRAPH_NESTING, proto};
use crate::ops::{self, OPSETS};
use std::collections::{HashMap, HashSet};

/// Gives one error for each cause, with the first node that has it.
pub fn check(program: &Program, graph: &proto::Graph) -> std::result::Result<(), Vec<Error>> {
    let opsets = &program.model.proto().opsets[..];
    let mut pending = vec![(Schedule::of_graph(graph), opsets, 0)];
    let (mut called, mut causes, mut faults) = (HashSet::new(), HashMap::new(), Vec::new());
    while let Some((schedule, opsets, depth)) = pending.pop() {
        if depth > MAX_GRAPH_NESTING {
            let why = format!("graphs are nested more than {MAX_GRAPH_NESTING} deep");
            return Err(vec![Error::over_limit(why)]);
        }
        for node in schedule.map_err(|error| vec![error])?.nodes {
            pending.extend(subgraphs(node).map(|it| (Schedule::of_graph(it), opsets, depth + 1)));
            if let Some(function) = program.function(node) {
                if called.insert(std::ptr::from_ref(function)) {
                    pending.push((Schedule::of_function(function), &function.opsets, 0));
                }
            } else if let Err(error) = check_node(node, opsets) {
                let position = *causes.entry(error.message.clone()).or_insert(faults.len());
                match faults.get_mut(position) {
                    Some((_, _, others)) => *others += 1,
                    None => faults.push((error, node, 0)),
                }
            }
        }
    }
    let report = |(error, node, others): (Error, _, usize)| match others {
        0 => error.within(&describe(node)),
        _ => error.within(&format!("{} and {others} more", describe(node))),
    };
    match faults.is_empty() {
        true => Ok(()),
        false => Err(faults.into_iter().map(report).collect()),
    }
}

fn check_node(node: &proto::Node, opsets: &[proto::Opset]) -> Result<()> {
    let (name, domain) = (&node.op_type, domain(&node.domain));
    let shown = if domain.is_empty() { "ai.onnx" } else { domain };
    let Some(opset) = opset_of(node, opsets) else {
        invalid!("the model imports no opset of the domain '{shown}'");
    };
    if domain.is_empty() && !OPSETS.contains(&opset) {
        unsupported!(
            "opset {opset} is not supported: Tenon reads {} to {}, and onnx.version_converter \
             converts a model",
            OPSETS.start(),
            OPSETS.end()
        );
    }
    let op = format!("the op {name} of {shown}, opset {opset},");
    let Some(definition) = ops::find(domain, name) else {
        unsupported!("{op} is not supported");
    };
    for attribute in &node.attributes {
        // ONNX lets tools keep their own attributes under such names.
        let is_known = attribute.name.starts_with("__")
            || definition.attributes().any(|own| own == attribute.name);
        if !is_known {
            unsupported!(
                "{op} is not supported with the attribute '{}'",
                attribute.name
            );
        }
    }
    let given = node.inputs.iter().rposition(|name| !name.is_empty());
    if given.is_some_and(|last| last >= definition.inputs) {
        let most = definition.inputs;
        ensure!(!domain.is_empty(), "{op} takes at most {most} inputs");
        unsupported!("{op} is not supported with over {most} inputs");
    }
    Ok(())
}
