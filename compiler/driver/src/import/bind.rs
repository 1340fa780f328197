//! Binding the arguments that stand for an importer's weights.
//!
//! Each source is bound right after its frontend. So its names meet no other source's, and `--bind`
//! and `--donate` count only the arguments that are left.

use super::{Import, ImportedWeight};
use crate::bind::{Argument, argument_attrs, mark_bound, public_functions};
use crate::invocation::{Invocation, Stop};
use tenon_bridge::Module;
use tenon_mlir::{Attr, Error, Op};
use tenon_passes::{BOUND, Origin};

/// The attribute of an argument that names its weight.
pub(crate) const WEIGHT: &str = "tenon.weight";

impl Invocation<'_> {
    /// Makes a constant or a parameter of each argument whose weight `import` has.
    pub(crate) fn bind_weights(&self, module: &Module, import: &Import) -> Result<(), Stop> {
        if import.weights.is_empty() {
            return Ok(());
        }
        self.run_own(module, "tenon-erase-signedness")?;
        for function in public_functions(module.op()) {
            let mut all_attrs = argument_attrs(function);
            for (position, attrs) in all_attrs.iter_mut().enumerate() {
                let name = attrs.get(WEIGHT).and_then(Attr::as_str);
                let Some(weight) = name.and_then(|name| import.weights.get(name)) else {
                    continue;
                };
                let value = Argument::of(function, position, *attrs)
                    .and_then(|argument| self.value_of_weight(weight, &argument));
                let refuse = |why| {
                    let message = format!("the weight '{}': {why}", weight.name());
                    Error::invalid(self.whole_source(), message)
                };
                mark_bound(attrs, value.map_err(refuse)?);
            }
            function.set_attr("arg_attrs", function.ctx().array_attr(&all_attrs));
        }
        self.run_own(module, "tenon-bind-arguments")
    }

    fn value_of_weight(
        &self,
        weight: &ImportedWeight,
        argument: &Argument,
    ) -> Result<Attr, String> {
        let (element, shape) = argument.static_type()?;
        weight.check_type(element, &shape)?;
        let ty = argument.type_for(Some(element), &shape, &weight.name())?;
        if !Argument::is_weight(ty) {
            return argument.constant(&weight.read(element, &shape)?, ty);
        }
        if argument.is_converted() {
            argument.check_elements(&weight.read(element, &shape)?)?;
        }
        let origin = Origin::Stored {
            name: self.weights.borrow_mut().add_imported(weight)?,
            declared: argument.declared_type,
        };
        Ok(Argument::parameter(origin, ty))
    }
}

/// Refuses a weight that would be left to the caller, as in a program that `tenon opt` has printed.
pub(crate) fn refuse_unbound_weights(module: Op) -> Result<(), Error> {
    for function in public_functions(module) {
        for attrs in argument_attrs(function) {
            if let (Some(name), None) = (attrs.get(WEIGHT), attrs.get(BOUND)) {
                let message = format!(
                    "the source does not hold the weight {name}: compile the file that it was \
                     imported from, or give the weight with --parameters"
                );
                return Err(Error::invalid(function, message));
            }
        }
    }
    Ok(())
}
