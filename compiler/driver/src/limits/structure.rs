//! The limits on a module as it was read, from text or from bytecode. Nothing in it has been
//! verified.

use super::{
    DEEPEST_NESTING, DEEPEST_REGION, Extent, HIGHEST_RANK, MOST_PARTS, too_deep, too_high,
    too_many_parts,
};
use tenon_bridge::{location_attr, parts};
use tenon_mlir::{Attr, Error, Loc, Map, Op, Result, Type, Value};

/// Checks the nesting of regions, and each attribute, type and location once. `file` is the source
/// as a whole.
///
/// It gives the tensor types that have an encoding, which only their dialects can check, each with
/// the first op to use it.
pub(crate) fn check(module: Op, file: Loc) -> Result<Vec<(Type, Op)>> {
    let mut walk = Walk {
        file,
        extents: Map::default(),
        encoded_tensors: Vec::new(),
    };
    walk.op(module, 0)?;
    Ok(walk.encoded_tensors)
}

/// It would be cut short where it is read as a Rust string.
const KEY_NOT_UTF_8: &str = "the name of an attribute is not UTF-8";

struct Walk {
    file: Loc,
    extents: Map<Attr, Extent>,
    encoded_tensors: Vec<(Type, Op)>,
}

impl Walk {
    fn op(&mut self, op: Op, regions_around: usize) -> Result<()> {
        let blocks = op.blocks();
        let arguments: Vec<_> = blocks.iter().flat_map(|block| block.args()).collect();
        // A location that is over a limit cannot be the place of its own error.
        for loc in arguments
            .iter()
            .map(|argument| argument.loc())
            .chain([op.loc()])
        {
            let file = self.file;
            let refuse =
                |why| Error::over_limit(file, format!("the location of a '{}': {why}", op.name()));
            self.measure(op, location_attr(loc), 0).map_err(refuse)?;
        }
        let results = op
            .results()
            .into_iter()
            .filter(|&result| !is_never_stored(op, result));
        let types = arguments
            .into_iter()
            .chain(results)
            .map(|value| value.ty().attr());
        let attrs = op.attrs();
        if attrs
            .iter()
            .any(|&(name, attr)| op.attr(name) != Some(attr))
        {
            return Err(Error::invalid(op, KEY_NOT_UTF_8));
        }
        for attr in types.chain(attrs.into_iter().map(|(_, attr)| attr)) {
            self.measure(op, attr, 0)
                .map_err(|why| Error::over_limit(op, why))?;
        }
        check_name(op)?;
        check_element_count(op)?;
        check_transpose(op)?;
        if !blocks.is_empty() && regions_around == DEEPEST_REGION {
            return Err(Error::over_limit(
                op,
                format!("regions are nested deeper than the limit of {DEEPEST_REGION}"),
            ));
        }
        blocks
            .into_iter()
            .flat_map(|block| block.ops())
            .try_for_each(|inner| self.op(inner, regions_around + 1))
    }

    /// `attr` stands `level` deep in others of `op`.
    fn measure(&mut self, op: Op, attr: Attr, level: usize) -> Result<Extent, String> {
        let known = self.extents.get(&attr).copied();
        if level + known.map_or(0, |extent| extent.depth) > DEEPEST_NESTING {
            return Err(too_deep());
        } else if let Some(extent) = known {
            return Ok(extent);
        }
        let mut extent = Extent { depth: 0, parts: 1 };
        for part in parts(attr) {
            extent.include(self.measure(op, part, level + 1)?, 1);
        }
        if extent.parts > MOST_PARTS {
            return Err(too_many_parts());
        }
        if attr
            .as_dictionary()
            .is_some_and(|entries| attr.ctx().dictionary_attr(&entries) != attr)
        {
            return Err(KEY_NOT_UTF_8.into());
        }
        // A constant does not list its type among its parts.
        let ty = attr.as_type().unwrap_or_else(|| attr.ty());
        check_shape(ty)?;
        if ty.encoding().is_some() {
            self.encoded_tensors.push((ty, op));
        }
        self.extents.insert(attr, extent);
        Ok(extent)
    }
}

/// Whether this is a matrix, or a batch of them, that a plugin's op states beside its other results
/// and that nothing uses. An SVD without vectors states a U that is over the limit on size long
/// before its operand is. The frontend leaves such a result out, or else the end of its phase
/// refuses it.
fn is_never_stored(op: Op, result: Value) -> bool {
    let ty = result.ty();
    let is_plain =
        || ty.encoding().is_none() && ty.element().real().is_float() && ty.rank() <= HIGHEST_RANK;
    op.result_count() > 1
        && !result.is_used()
        && ty.is_tensor()
        && ty.element_count().is_some_and(|count| count > 0)
        && is_plain()
        && !tenon_bridge::is_upstream_dialect(op.dialect())
}

fn check_shape(ty: Type) -> Result<(), String> {
    if ty.rank() > HIGHEST_RANK {
        Err(too_high(ty.rank()))
    } else {
        tenon_passes::check_size(ty)
    }
}

/// MLIR's verifier of this op makes a list as long as the result before it looks at the operands.
fn check_element_count(op: Op) -> Result<()> {
    let result = op
        .is("tensor.from_elements")
        .then(|| op.result_types().pop())
        .flatten();
    match result.and_then(Type::element_count) {
        Some(count) if count != op.operand_count() as i64 => Err(Error::invalid(
            op,
            format!(
                "the result has {count} elements, but {} are given",
                op.operand_count()
            ),
        )),
        _ => Ok(()),
    }
}

/// Names are Rust's strings from here on, so two that differ only in other bytes would be taken for
/// one.
fn check_name(op: Op) -> Result<()> {
    match op.symbol() {
        Some(name) if op.attr("sym_name") != Some(op.ctx().string_attr(name)) => Err(
            Error::invalid(op, "this name is not UTF-8; save the file as UTF-8"),
        ),
        Some("") if op.is("func.func") => Err(Error::invalid(op, "a function needs a name")),
        _ => Ok(()),
    }
}

/// MLIR's verifier aborts on a transpose of no dimensions.
fn check_transpose(op: Op) -> Result<()> {
    if op.is("linalg.transpose")
        && op
            .attr("permutation")
            .and_then(Attr::as_ints)
            .is_some_and(|order| order.is_empty())
    {
        return Err(Error::unsupported(
            op,
            "linalg.transpose of rank 0 is not supported; use its operand",
        ));
    }
    Ok(())
}
