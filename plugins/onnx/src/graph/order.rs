//! Which nodes of a graph are needed, and in which order.

use super::describe;
use crate::error::{Result, ensure, invalid};
use crate::model::proto;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

pub struct Schedule<'m> {
    /// Each comes after those whose outputs it reads. Otherwise they keep the file's order.
    pub nodes: Vec<&'m proto::Node>,
    /// The values that those nodes read, and the graph's outputs.
    pub used: HashSet<&'m str>,
}

impl<'m> Schedule<'m> {
    pub fn of_graph(graph: &'m proto::Graph) -> Result<Self> {
        Self::new(
            &graph.nodes,
            graph.outputs.iter().map(|output| &*output.name),
        )
    }

    pub fn of_function(function: &'m proto::Function) -> Result<Self> {
        Self::new(&function.nodes, function.outputs.iter().map(|name| &**name))
    }

    fn new(nodes: &'m [proto::Node], outputs: impl Iterator<Item = &'m str>) -> Result<Self> {
        let reads: Vec<_> = nodes.iter().map(reads).collect();
        let mut used: HashSet<_> = outputs.filter(|name| !name.is_empty()).collect();
        let mut needed = Vec::new();
        for position in sorted(nodes, &reads)?.into_iter().rev() {
            if nodes[position]
                .outputs
                .iter()
                .any(|name| used.contains(&**name))
            {
                used.extend(&reads[position]);
                needed.push(&nodes[position]);
            }
        }
        needed.reverse();
        Ok(Self {
            nodes: needed,
            used,
        })
    }
}

fn sorted(nodes: &[proto::Node], reads: &[Vec<&str>]) -> Result<Vec<usize>> {
    let mut producers = HashMap::new();
    for (position, node) in nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            let is_new = producers.insert(&**name, position).is_none();
            ensure!(is_new, "{}: '{name}' is defined twice", describe(node));
        }
    }
    let sources = |position: usize| {
        reads[position]
            .iter()
            .filter_map(|name| producers.get(name))
    };
    let (mut readers, mut waiting) = (vec![Vec::new(); nodes.len()], vec![0; nodes.len()]);
    for (position, waiting) in waiting.iter_mut().enumerate() {
        for &source in sources(position) {
            readers[source].push(position);
            *waiting += 1;
        }
    }
    let ready = (0..nodes.len()).filter(|&position| waiting[position] == 0);
    let (mut ready, mut order): (BinaryHeap<_>, _) = (ready.map(Reverse).collect(), Vec::new());
    while let Some(Reverse(position)) = ready.pop() {
        order.push(position);
        for &reader in &readers[position] {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    let Some(mut stuck) = waiting.iter().position(|&count| count > 0) else {
        return Ok(order);
    };
    // A node that waits may only follow a cycle. Going back from it leads into one.
    let mut seen = HashSet::new();
    while seen.insert(stuck) {
        stuck = *sources(stuck)
            .find(|&&source| waiting[source] > 0)
            .unwrap_or(&stuck);
    }
    invalid!(
        "the graph has a cycle: {} depends on its own output",
        describe(&nodes[stuck])
    )
}

/// The inputs of a node, and what its subgraphs take from around them.
fn reads(node: &proto::Node) -> Vec<&str> {
    let mut names: Vec<_> = node.inputs.iter().map(|name| &**name).collect();
    for graph in subgraphs(node) {
        let mut own: HashSet<_> = graph.inputs.iter().map(|input| &*input.name).collect();
        own.extend(initializer_names(graph));
        own.extend(
            graph
                .nodes
                .iter()
                .flat_map(|node| &node.outputs)
                .map(|name| &**name),
        );
        let outputs = graph.outputs.iter().map(|output| &*output.name);
        let inner = graph.nodes.iter().flat_map(reads).chain(outputs);
        names.extend(inner.filter(|name| !own.contains(name)));
    }
    names.retain(|name| !name.is_empty());
    names
}

pub fn subgraphs(node: &proto::Node) -> impl Iterator<Item = &proto::Graph> {
    node.attributes.iter().filter_map(|it| it.graph.as_deref())
}

pub fn initializer_names(graph: &proto::Graph) -> impl Iterator<Item = &str> {
    let sparse = graph.sparse_initializers.iter().flat_map(|it| &it.values);
    graph.initializers.iter().chain(sparse).map(|it| &*it.name)
}
