//! The ops of Shardy that JAX leaves in a program for one device. They are read so that they can be
//! dropped or replaced.

use super::AttrKind::{I64, Other, Text};
use super::{Kinds, OpDef, Role, Syntax, needs, one, unconstrained};
use crate::dialect::verify::{collective, shape};

pub(super) fn ops() -> Vec<OpDef> {
    let (input, result) = (
        [one("input", Kinds::ANY_TENSOR)],
        [one("result", Kinds::ANY_TENSOR)],
    );
    let sharded = |name| {
        OpDef::new("sdy", name, &input, &result, collective::sharded)
            .attrs(&[needs("sharding", Other)])
            .syntax(Syntax::Sharded)
    };
    vec![
        OpDef::new("sdy", "mesh", &[], &[], unconstrained)
            .attrs(&[needs("sym_name", Text), needs("mesh", Other)])
            .role(Role::Effectful)
            .syntax(Syntax::Mesh),
        OpDef::new(
            "sdy",
            "constant",
            &[],
            &[one("result", Kinds::ANY_TENSOR).static_shape()],
            shape::constant,
        )
        .attrs(&[needs("value", Other)])
        .syntax(Syntax::Constant),
        sharded("sharding_constraint"),
        sharded("reshard"),
        OpDef::new("sdy", "sharding_group", &input, &[], unconstrained)
            .attrs(&[needs("group_id", I64).keyed("group_id")])
            .role(Role::Effectful)
            .syntax(Syntax::Sharded),
    ]
}
