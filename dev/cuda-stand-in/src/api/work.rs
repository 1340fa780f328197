//! Launches and graphs.

use super::*;
use std::slice;

/// `CUDA_KERNEL_NODE_PARAMS`, which starts with the arguments of `cuLaunchKernel`.
#[repr(C)]
struct KernelNode {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    parameters: *const *const u8,
    extra: usize,
    kernel: Handle,
    context: Handle,
}

impl KernelNode {
    /// Checks the launch, and copies its parameters.
    ///
    /// # Safety
    /// There is a pointer to each of the function's parameters.
    unsafe fn launch(&self, context: &Context) -> Launch {
        let Function {
            kernel,
            dynamic_shared_limit,
        } = live(context.functions.get(&self.function), "function");
        let within = |sizes: [u32; 3], limits: [u32; 3]| {
            (0..3).all(|at| (1..=limits[at]).contains(&sizes[at]))
        };
        require(
            within(self.grid, [i32::MAX as u32, 65535, 65535]),
            "the grid is empty or too large",
        );
        require(
            within(self.block, [1024, 1024, 64]),
            "the block is empty or too large",
        );
        require(
            self.block.iter().product::<u32>() <= kernel.most_threads.unwrap_or(1024),
            "too many threads",
        );
        require(
            kernel
                .required_block
                .is_none_or(|block| block == self.block),
            "the block is not the kernel's own",
        );
        require(
            self.shared_bytes as usize <= *dynamic_shared_limit,
            "more shared memory than the function may have",
        );
        require(
            self.extra == 0 && self.kernel == 0,
            "only plain functions and parameters are imitated",
        );
        let mut parameters = Vec::new();
        for (at, &(offset, bytes)) in kernel.parameters.iter().enumerate() {
            parameters.resize(offset, 0);
            // SAFETY: the caller's promise.
            parameters.extend(unsafe { slice::from_raw_parts(*self.parameters.add(at), bytes) });
        }
        let dynamic_shared_bytes = self.shared_bytes as usize;
        Launch {
            kernel: kernel.clone(),
            grid: self.grid,
            block: self.block,
            dynamic_shared_bytes,
            parameters,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Handle,
    parameters: *const *const u8,
    extra: usize,
) -> Code {
    let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    let node = KernelNode {
        function,
        grid,
        block,
        shared_bytes,
        parameters,
        extra,
        kernel: 0,
        context: 0,
    };
    in_context("cuLaunchKernel", |state| {
        // SAFETY: see the top of the module.
        let launch = unsafe { node.launch(state.context()) };
        live(state.context().streams.get_mut(&stream), "stream")
            .waiting
            .push_back(launch);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphCreate(graph: Out<Handle>, flags: u32) -> Code {
    in_context("cuGraphCreate", |state| {
        require(flags == 0, "the flags of cuGraphCreate must be 0");
        let handle = state.new_handle();
        state.context().graphs.insert(handle, Vec::new());
        give(graph, handle)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphAddKernelNode_v2(
    node: Out<Handle>,
    graph: Handle,
    needs: *const Handle,
    count: usize,
    parameters: &KernelNode,
) -> Code {
    in_context("cuGraphAddKernelNode", |state| {
        require(
            needs.is_null() == (count == 0),
            "a node without dependencies has a null list, and no other",
        );
        // SAFETY: see the top of the module.
        let (needs, launch): (Vec<_>, _) = unsafe {
            (
                (0..count).map(|at| *needs.add(at)).collect(),
                parameters.launch(state.context()),
            )
        };
        let handle = state.new_handle();
        let nodes = live(state.context().graphs.get_mut(&graph), "graph");
        let found = nodes
            .iter()
            .filter(|node| needs.contains(&node.handle))
            .count();
        require(
            found == count,
            "dependencies must be different nodes of the same graph",
        );
        nodes.push(Node {
            handle,
            needs,
            launch,
        });
        give(node, handle)
    })
}

/// Of the nodes that are ready, the one that was added last goes first. So a missing edge shows.
#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(
    executable: Out<Handle>,
    graph: Handle,
    flags: u64,
) -> Code {
    in_context("cuGraphInstantiateWithFlags", |state| {
        require(flags == 0, "no flags of a graph are imitated");
        let (handle, context) = (state.new_handle(), state.context());
        let mut waiting: Vec<_> = live(context.graphs.get(&graph), "graph").iter().collect();
        let (mut done, mut launches) = (std::collections::HashSet::new(), Vec::new());
        while let Some(at) = waiting
            .iter()
            .rposition(|node| node.needs.iter().all(|need| done.contains(need)))
        {
            let node = waiting.remove(at);
            done.insert(node.handle);
            launches.push(node.launch.clone());
        }
        context.executables.insert(handle, launches);
        give(executable, handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(executable: Handle, stream: Handle) -> Code {
    in_context("cuGraphLaunch", |state| {
        let context = state.context();
        let launches = live(context.executables.get(&executable), "executable graph");
        live(context.streams.get_mut(&stream), "stream")
            .waiting
            .extend(launches.iter().cloned());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: Handle) -> Code {
    in_context("cuGraphDestroy", |state| {
        live(state.context().graphs.remove(&graph), "graph");
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(executable: Handle) -> Code {
    in_context("cuGraphExecDestroy", |state| {
        live(
            state.context().executables.remove(&executable),
            "executable graph",
        );
        Ok(())
    })
}
