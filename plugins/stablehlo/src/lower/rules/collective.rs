//! Collective ops in a grid of one process, where every group is that process alone.

use crate::lower::lowering::Lowering;
use crate::lower::values::Lowered;
use tenon_ir::Tensors;
use tenon_mlir::{Attr, Error, Op, Result, Value};

/// `replica_id` and `partition_id`.
pub fn process_id(l: &Lowering, op: Op) -> Result<Vec<Lowered>> {
    members(op)?;
    Ok(vec![Lowered::scalar(l.b.int_of(l.b.int(32), 0).value)])
}

/// The ops that give each process what the whole group has.
pub fn among_all(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    members(op)?;
    Ok(op
        .operands()
        .into_iter()
        .zip(op.result_types())
        .map(|(operand, ty)| l.tensor_of(operand, ty.element()))
        .collect())
}

/// The ops in which a process that is in no group gets zeros.
pub fn with_root(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let results = among_all(l, op)?;
    let zeros = |like: Value| {
        l.b.splat(l.b.int_of(like.ty().element(), 0).value, &l.b.sizes(like))
    };
    Ok(if members(op)?.is_some_and(|members| members.is_empty()) {
        results.into_iter().map(zeros).collect()
    } else {
        results
    })
}

/// The processes that an op lists, if it lists them, after checking that there is no second one.
fn members(op: Op) -> Result<Option<Vec<i64>>> {
    let refuse = |cause: String| {
        Error::unsupported(
            op,
            format!("'{}' {cause}, but a module runs as one process", op.name()),
        )
    };
    for name in ["mhlo.num_replicas", "mhlo.num_partitions"] {
        if let Some(count @ 2..) = op
            .ancestors()
            .find_map(|outer| outer.attr(name))
            .and_then(Attr::as_int)
        {
            return Err(refuse(format!("is in a module with {name} = {count}")));
        }
    }
    let Some(groups) = op
        .attr("replica_groups")
        .or_else(|| op.attr("source_target_pairs"))
    else {
        return Ok(None);
    };
    let members = groups.as_dense().and_then(|groups| groups.ints());
    let members = members.ok_or_else(|| refuse("has groups on a mesh".to_string()))?;
    match members.iter().find(|&&id| id > 0) {
        Some(id) => Err(refuse(format!("needs process {id}"))),
        None => Ok(Some(members)),
    }
}
