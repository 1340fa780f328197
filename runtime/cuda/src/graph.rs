//! A run as a CUDA graph, in which kernels that share no memory may overlap.
//!
//! The nodes are added one by one. Capturing a stream would chain them, and restrict what other
//! threads may call.

use crate::api::{Api, Handle, receive};
use crate::context::Owned;
use crate::executable::Kernels;
use crate::stream::for_each_launch;
use std::ptr;
use tenon_gpu_queue::Run;
use tenon_hal::Result;

/// An executable graph.
pub fn record(kernels: &Kernels, run: &Run) -> Result<Owned> {
    let (context, edges) = (&kernels.gpu.context, edges(run));
    let mut nodes: Vec<Handle> = Vec::new();
    // SAFETY: each call writes one handle, and copies what it is pointed to. Dependencies are
    // distinct, earlier nodes. An executable graph does not need its source, and either may be
    // destroyed at any time.
    unsafe {
        let graph = context.create(|api, graph| api.create_graph(graph, 0), Api::destroy_graph)?;
        context.with(|api| {
            for_each_launch(kernels, run, |launch| {
                let needs: Vec<_> = edges[nodes.len()]
                    .iter()
                    .map(|&earlier| nodes[earlier])
                    .collect();
                let first = if needs.is_empty() {
                    ptr::null()
                } else {
                    needs.as_ptr()
                };
                nodes.push(receive(|node| {
                    api.add_node(node, graph.raw, first, needs.len(), launch)
                })?);
                Ok(())
            })
        })?;
        context.create(
            |api, executable| api.instantiate_graph(executable, graph.raw, 0),
            Api::destroy_executable_graph,
        )
    }
}

/// What each command waits for. The driver gives each branch a stream of its own, and starting and
/// joining one takes longer than a lone command beside a chain saves. Two independent commands are
/// no chain, and each may be half of the work.
fn edges(run: &Run) -> Vec<Vec<usize>> {
    if run.len() > 2 && run.waves().len() + 1 >= run.len() {
        let previous = |command: usize| Vec::from_iter(command.checked_sub(1));
        return (0..run.len()).map(previous).collect();
    }
    without_implied(run.dependencies())
}

/// Drops each edge that follows from others, so that a sequence is a plain chain. Each list is
/// ascending.
fn without_implied(mut edges: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    let words = edges.len().div_ceil(64);
    // For each node, a bit for every node that it comes after.
    let mut ancestors: Vec<Vec<u64>> = Vec::new();
    for needs in &mut edges {
        let mut reached = vec![0; words];
        needs.reverse();
        needs.retain(|&need| {
            let is_implied = reached[need / 64] >> (need % 64) & 1 == 1;
            reached
                .iter_mut()
                .zip(&ancestors[need])
                .for_each(|(word, inherited)| *word |= inherited);
            reached[need / 64] |= 1u64 << (need % 64);
            !is_implied
        });
        ancestors.push(reached);
    }
    edges
}

#[cfg(test)]
mod tests {
    use super::without_implied;

    #[test]
    fn a_diamond_keeps_its_sides_and_a_long_sequence_becomes_a_chain() {
        let diamond = vec![vec![], vec![0], vec![0], vec![0, 1, 2], vec![1, 3]];
        assert_eq!(
            without_implied(diamond),
            [vec![], vec![0], vec![0], vec![2, 1], vec![3]]
        );
        let chain = without_implied((0..150).map(|node| (0..node).collect()).collect());
        assert!(
            chain
                .iter()
                .enumerate()
                .skip(1)
                .all(|(node, needs)| *needs == [node - 1])
        );
    }
}
