//! A picture of each host program in Graphviz's language: its kernels, and the data between them.
//!
//! A module has only buffers, whose bytes are used again and again. An edge goes from each
//! instruction whose write can reach a read, along any path of jumps.

use crate::{
    inspect::show_bytes,
    summary::{Use, uses},
};
use std::collections::BTreeSet;
use tenon_runtime::{
    ModuleFile, Signature,
    module::{Access, Address, Buffer, Function, Instruction, Module, Target},
};

pub(crate) fn draw(file: &ModuleFile) -> String {
    let mut lines = vec![
        "digraph module {".into(),
        "graph [fontname=Helvetica, labeljust=l]".into(),
        "node [shape=box, fontname=Helvetica]".into(),
        "edge [fontname=Helvetica, fontsize=10]".into(),
    ];
    for (number, target) in file.module().targets.iter().enumerate() {
        let functions = target
            .functions
            .iter()
            .zip(file.module().signatures.clone());
        let initializers = target.initializers.iter().enumerate();
        let initializers =
            initializers.map(|(position, it)| (&it.function, it.signature(position)));
        for (position, (function, signature)) in functions.chain(initializers).enumerate() {
            let id = format!("t{number}f{position}");
            lines.push(format!("subgraph cluster_{id} {{"));
            lines.push(format!(
                "label={}",
                quoted(&format!("@{} on {}", signature.name, target.device))
            ));
            lines.extend(Picture::new(&id, file.module(), target, function, &signature).lines());
            lines.push("}".into());
        }
    }
    lines.join("\n") + "\n}\n"
}

struct Picture<'a> {
    id: &'a str,
    module: &'a Module,
    target: &'a Target,
    instructions: &'a [Instruction],
    signature: &'a Signature,
    /// For each instruction, those that may run just before it.
    predecessors: Vec<Vec<usize>>,
    uses: Vec<Vec<Use>>,
}

impl<'a> Picture<'a> {
    fn new(
        id: &'a str,
        module: &'a Module,
        target: &'a Target,
        function: &'a Function,
        signature: &'a Signature,
    ) -> Self {
        let instructions = &function.instructions[..];
        let mut predecessors = vec![Vec::new(); instructions.len() + 1];
        for (at, instruction) in instructions.iter().enumerate() {
            if let Some(to) = jump(instruction) {
                predecessors[to].push(at);
            }
            if !matches!(
                instruction,
                Instruction::Jump { .. } | Instruction::Return { .. }
            ) {
                predecessors[at + 1].push(at);
            }
        }
        Self {
            id,
            module,
            target,
            instructions,
            signature,
            predecessors,
            uses: instructions.iter().map(uses).collect(),
        }
    }

    fn lines(&self) -> Vec<String> {
        let (id, mut nodes, mut edges) = (self.id, Vec::new(), BTreeSet::new());
        for (what, tensors) in [
            ("argument", &self.signature.arguments),
            ("result", &self.signature.results),
        ] {
            for (position, tensor) in tensors.iter().enumerate() {
                nodes.push(format!(
                    "{id}{what}{position} [shape=ellipse, label={}]",
                    quoted(&format!("{what} {position}\n{tensor}"))
                ));
            }
        }
        for (at, instruction) in self.instructions.iter().enumerate() {
            // A loop is a jump back to its first instruction. Loops nest, so each is a cluster.
            for _ in self.predecessors[at].iter().filter(|&&from| from >= at) {
                nodes.push(format!(
                    "subgraph cluster_{id}loop{} {{ label=loop; style=rounded",
                    nodes.len()
                ));
            }
            nodes.extend(self.node(at));
            if jump(instruction).is_some_and(|to| to <= at) {
                nodes.push("}".into());
            }
            for used in &self.uses[at] {
                if used.access != Access::Write {
                    self.connect(*used, at, &format!("{id}step{at}"), &mut edges);
                } else if let Some(earlier) = self.overwritten(*used, at) {
                    edges.insert(format!(
                        "{id}step{earlier} -> {id}step{at} [label=\" in place\"]"
                    ));
                }
            }
            if let Instruction::Return { .. } = instruction {
                for (position, tensor) in (0..).zip(&self.signature.results) {
                    let bytes = tensor
                        .static_shape()
                        .and_then(|shape| Some(tensor.stored.tensor_bytes(&shape)? as u64));
                    let read = Use {
                        address: Address {
                            buffer: Buffer::Result(position),
                            offset: 0,
                        },
                        bytes,
                        access: Access::Read,
                    };
                    self.connect(read, at, &format!("{id}result{position}"), &mut edges);
                }
            }
        }
        nodes.into_iter().chain(edges).collect()
    }

    fn node(&self, at: usize) -> Option<String> {
        let (mut label, style) = match &self.instructions[at] {
            Instruction::Dispatch { kernel, .. } => {
                let kernel = &self.target.kernels[*kernel as usize];
                let source = kernel.sources.first().map(String::as_str);
                (
                    std::iter::once(kernel.name.as_str())
                        .chain(source)
                        .collect::<Vec<_>>()
                        .join("\n"),
                    "solid",
                )
            }
            Instruction::External { name, .. } => (name.clone(), "bold"),
            Instruction::Copy { .. } => ("copy".into(), "dotted"),
            Instruction::Read { .. } => ("read by the host".into(), "dotted"),
            _ => return None,
        };
        let constants = self.uses[at]
            .iter()
            .filter(|used| matches!(used.address.buffer, Buffer::Constant(_)));
        if let bytes @ 1.. = constants
            .filter_map(|used| used.bytes)
            .fold(0, u64::saturating_add)
        {
            label += &format!("\nconstants: {}", show_bytes(bytes));
        }
        for used in &self.uses[at] {
            match used.address.buffer {
                Buffer::Parameter(position) => {
                    label += &format!("\n{}", self.module.parameters[position as usize])
                }
                Buffer::Prepared(position) => {
                    let size = used.bytes.map_or("dynamic".into(), show_bytes);
                    label += &format!("\nprepared {position}: {size}");
                }
                _ => {}
            }
        }
        Some(format!(
            "{}step{at} [style={style}, label={}]",
            self.id,
            quoted(&label)
        ))
    }

    /// Adds an edge to `node` from each source of what the instruction `at` reads. One from an
    /// earlier trip is dashed.
    fn connect(&self, read: Use, at: usize, node: &str, edges: &mut BTreeSet<String>) {
        let size = read.bytes.map_or("dynamic".into(), show_bytes);
        let size = if read.access == Access::Update {
            format!("{size}, in place")
        } else {
            size
        };
        let (id, label) = (self.id, format!("label=\" {size}\""));
        match read.address.buffer {
            Buffer::Constant(_) | Buffer::Parameter(_) | Buffer::Prepared(_) => {}
            Buffer::Argument(position) => {
                _ = edges.insert(format!("{id}argument{position} -> {node} [{label}]"))
            }
            _ => edges.extend(
                self.writers(read, at)
                    .into_iter()
                    .map(|writer| match writer < at {
                        true => format!("{id}step{writer} -> {node} [{label}]"),
                        // Written the other way round, so that a loop is laid out in the order of
                        // one trip.
                        false => {
                            format!("{node} -> {id}step{writer} [{label}, style=dashed, dir=back]")
                        }
                    }),
            ),
        }
    }

    /// The write of just these bytes that nothing has read, if there is one. Then `write` must
    /// build on it, as the stages of one kernel on a GPU do without saying so.
    fn overwritten(&self, write: Use, at: usize) -> Option<usize> {
        let (start, end) = range(write);
        let overlaps = |other: &&Use| {
            other.address.buffer == write.address.buffer
                && range(**other).0.max(start) < range(**other).1.min(end)
        };
        // Past an `else`, the instructions before this one are on another path.
        let mut before = (0..at)
            .rev()
            .take_while(|&from| self.predecessors[from + 1].contains(&from));
        let (earlier, used) =
            before.find_map(|from| Some((from, self.uses[from].iter().find(overlaps)?)))?;
        (used.access.writes() && range(*used) == (start, end)).then_some(earlier)
    }

    /// Walks back from `at`, along each path until all the bytes of `read` have been written.
    fn writers(&self, read: Use, at: usize) -> Vec<usize> {
        let (mut found, mut seen) = (Vec::new(), vec![false; self.instructions.len()]);
        let mut paths: Vec<_> = self.predecessors[at]
            .iter()
            .map(|&from| (from, vec![range(read)]))
            .collect();
        while let Some((at, mut missing)) = paths.pop() {
            if std::mem::replace(&mut seen[at], true) {
                continue;
            }
            for write in self.uses[at]
                .iter()
                .filter(|it| it.access.writes() && it.address.buffer == read.address.buffer)
            {
                let (start, end) = range(*write);
                if missing
                    .iter()
                    .any(|&(from, to)| from.max(start) < to.min(end))
                {
                    found.push(at);
                    let outside =
                        |(from, to): (u64, u64)| [(from, to.min(start)), (from.max(end), to)];
                    missing = missing
                        .into_iter()
                        .flat_map(outside)
                        .filter(|(from, to)| from < to)
                        .collect();
                }
            }
            let is_allocated = matches!(self.instructions[at], Instruction::Allocate { buffer, .. } if buffer == read.address.buffer);
            if !missing.is_empty() && !is_allocated {
                paths.extend(
                    self.predecessors[at]
                        .iter()
                        .map(|&from| (from, missing.clone())),
                );
            }
        }
        found
    }
}

fn jump(instruction: &Instruction) -> Option<usize> {
    match *instruction {
        Instruction::Jump { to } | Instruction::JumpIfZero { to, .. } => Some(to as usize),
        _ => None,
    }
}

fn range(Use { address, bytes, .. }: Use) -> (u64, u64) {
    (
        address.offset,
        address.offset.saturating_add(bytes.unwrap_or(u64::MAX)),
    )
}

/// A label that Graphviz shows as `text`. It would read `\` and `&` as escapes, and end at a zero.
fn quoted(text: &str) -> String {
    let escape = |character: char| match character {
        '\\' | '"' => format!("\\{character}"),
        '\n' => "\\n".into(),
        '&' => "&amp;".into(),
        _ if character.is_control() => format!("\\{}", character.escape_debug()),
        _ => character.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
