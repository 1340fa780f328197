//! Keeps one of each set of equal kernels, and drops those that nothing runs.

use crate::{functions, outer_ops};
use tenon_ir::Kernel;
use tenon_mlir::{Loc, Map, Op, Pass};

pub const PASS: Pass = Pass::new(
    "tenon-deduplicate-kernels",
    "Compile each distinct kernel once",
    |module, _| {
        let ctx = module.ctx();
        let mut users = Map::<_, Vec<Op>>::default();
        for dispatch in functions(module)
            .into_iter()
            .flat_map(outer_ops)
            .filter(|op| op.is("tenon.dispatch"))
        {
            users
                .entry(dispatch.attr("kernel").and_then(|name| name.as_symbol()))
                .or_default()
                .push(dispatch);
        }

        let mut distinct = Map::default();
        for kernel in Kernel::all(module) {
            let (Some(function), Some(users)) =
                (kernel.function(), users.get(&Some(kernel.name())))
            else {
                kernel.0.erase();
                continue;
            };
            function.set_attr("sym_name", ctx.string_attr("kernel"));
            let first: Kernel = *distinct.entry(function.fingerprint()).or_insert(kernel);
            function.set_attr("sym_name", ctx.string_attr(kernel.name()));
            if first.0 != kernel.0 {
                users
                    .iter()
                    .for_each(|user| user.set_attr("kernel", ctx.symbol_attr(first.name())));
                if first.0.loc().parts().len() < MOST_PLACES {
                    first
                        .0
                        .set_loc(Loc::fused(ctx, &[first.0.loc(), kernel.0.loc()]));
                }
                kernel.0.erase();
            }
        }
        Ok(())
    },
);

/// A kernel's location names the places of its twins, up to this many.
const MOST_PLACES: usize = 32;
