//! The ops of Shardy that JAX leaves in a program for one device. They are read so that they can be dropped.

use super::AttrKind::{I64, Other, Text};
use super::{Kinds, OpDef, Role, Syntax, needs, one, unconstrained};
use crate::verify::elementwise::same_type;

pub(super) fn ops() -> Vec<OpDef> {
    let (input, result) = ([one("input", Kinds::ANY_TENSOR)], [one("result", Kinds::ANY_TENSOR)]);
    let sharded = |name| {
        OpDef::new("sdy", name, &input, &result, same_type).attrs(&[needs("sharding", Other)]).syntax(Syntax::Sharded)
    };
    vec![
        OpDef::new("sdy", "mesh", &[], &[], unconstrained)
            .attrs(&[needs("sym_name", Text), needs("mesh", Other)])
            .role(Role::Effectful)
            .syntax(Syntax::Mesh),
        sharded("sharding_constraint"),
        sharded("reshard"),
        OpDef::new("sdy", "sharding_group", &input, &[], unconstrained)
            .attrs(&[needs("group_id", I64).keyed("group_id")])
            .role(Role::Effectful)
            .syntax(Syntax::Sharded),
    ]
}
