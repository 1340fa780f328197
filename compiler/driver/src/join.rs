//! Making one program of several sources, once each has been through its own frontend.

use crate::bind::entry_point;
use crate::invocation::{Invocation, Stop};
use crate::{Error, Source};
use std::collections::{HashMap, HashSet};
use tenon_bridge::Module;
use tenon_ir::IN_BOUNDS;
use tenon_mlir::{Loc, Op};
use tenon_passes::is_public;

/// Refuses names that cannot be those of one module's functions.
pub(crate) fn check_names(sources: &[(&str, &Source)]) -> Result<(), Error> {
    let mut files = HashMap::new();
    for &(name, source) in sources {
        let file = source.name();
        if name.is_empty() {
            return Err(Error::invalid(format!("{file}: its function needs a name")));
        }
        if let Some(other) = files.insert(name, file) {
            return Err(Error::invalid(format!(
                "the name '{name}' is given to both {other} and {file}"
            )));
        }
    }
    Ok(())
}

/// The modules so far, in order.
pub(crate) struct Joiner {
    modules: Vec<Module>,
    /// The names of all entry points, and of the other symbols so far.
    taken_names: HashSet<String>,
}

impl Joiner {
    pub fn new(sources: &[(&str, &Source)]) -> Self {
        Self {
            modules: Vec::new(),
            taken_names: sources.iter().map(|&(name, _)| name.into()).collect(),
        }
    }

    /// Takes a module in core IR. Its entry point gets `name`, and all else in it becomes private.
    pub fn add(&mut self, module: Module, name: &str, source: &Source) -> Result<(), Stop> {
        let (op, ctx) = (module.op(), module.op().ctx());
        let entry = entry_point(op).map_err(|_| {
            Error::invalid(format!(
                "{}: to be the function '{name}', it needs one public function, or one named main",
                source.name()
            ))
        })?;
        let is_in_bounds = op.attr(IN_BOUNDS).is_some();
        op.remove_attr(IN_BOUNDS);

        let mut new_names = HashMap::new();
        for inner in op.body(0).ops() {
            let Some(old) = inner.symbol() else {
                continue;
            };
            let new = if inner == entry {
                name.into()
            } else {
                self.free_name(old)
            };
            inner.set_attr("sym_name", ctx.string_attr(&new));
            new_names.insert(old, new);
            if inner != entry && is_public(inner) {
                inner.set_attr("sym_visibility", ctx.string_attr("private"));
            }
            // A frontend vouches only for its own functions.
            if is_in_bounds {
                inner.set_attr(IN_BOUNDS, ctx.unit_attr());
            }
        }
        for user in op.nested() {
            for (key, attr) in user.attrs() {
                if let Some(new) = attr.as_symbol().and_then(|old| new_names.get(old)) {
                    user.set_attr(key, ctx.symbol_attr(new));
                }
            }
        }
        self.modules.push(module);
        Ok(())
    }

    /// Takes `name`, with a number after it if that is needed.
    fn free_name(&mut self, name: &str) -> String {
        let numbered = (1..).map(|number| format!("{name}_{number}"));
        let mut candidates = std::iter::once(name.to_owned()).chain(numbered);
        let free = candidates.find(|name| self.taken_names.insert(name.clone()));
        free.expect("the candidates have no end")
    }

    /// One module with the contents of all.
    pub fn finish(mut self) -> Module {
        let joined = self.modules.pop().expect("there is a source");
        let first_op = joined.op().body(0).first_op();
        let first_op = first_op.expect("it has an entry point");
        for module in self.modules {
            for op in module.op().body(0).ops() {
                op.move_before(first_op);
            }
            for (key, attr) in module.op().attrs() {
                if joined.op().attr(key).is_none() {
                    joined.op().set_attr(key, attr);
                }
            }
        }
        joined
    }
}

impl Invocation<'_> {
    /// The ops of bytecode have no place in it, so each is given the file as a whole. A message can
    /// then tell which source it is about.
    pub(crate) fn locate_bytecode(&self, module: Op) {
        if self.source.is_bytecode() {
            let file = self.whole_source();
            for op in module.nested() {
                op.set_loc(Loc::fused(module.ctx(), &[op.loc(), file]));
            }
        }
    }
}
