//! The limits on a module as it was read, from text or from bytecode. Nothing in it has been verified.

use super::{DEEPEST_NESTING, DEEPEST_REGION, Extent, HIGHEST_RANK, MOST_PARTS, too_deep, too_high, too_many_parts};
use tenon_bridge::{location_attr, parts};
use tenon_mlir::{Attr, Error, Loc, Map, Op, Result, Type};

/// Checks the nesting of regions, and each attribute, type and location once. `file` is the source as a whole.
pub(crate) fn check(module: Op, file: Loc) -> Result<()> {
    Walk { file, extents: Map::default() }.op(module, 0)
}

/// It would be cut short where it is read as a Rust string.
const KEY_NOT_UTF_8: &str = "the name of an attribute is not UTF-8";

struct Walk {
    file: Loc,
    extents: Map<Attr, Extent>,
}

impl Walk {
    fn op(&mut self, op: Op, regions_around: usize) -> Result<()> {
        let blocks = op.blocks();
        let arguments: Vec<_> = blocks.iter().flat_map(|block| block.args()).collect();
        // A location that is over a limit cannot be the place of its own error.
        for loc in arguments.iter().map(|argument| argument.loc()).chain([op.loc()]) {
            let refuse = |why| Error::over_limit(self.file, format!("the location of a '{}': {why}", op.name()));
            Self::measure(&mut self.extents, location_attr(loc), 0).map_err(refuse)?;
        }
        let types = arguments.into_iter().chain(op.results()).map(|value| value.ty().attr());
        let attrs = op.attrs();
        if attrs.iter().any(|&(name, attr)| op.attr(name) != Some(attr)) {
            return Err(Error::invalid(op, KEY_NOT_UTF_8));
        }
        for attr in types.chain(attrs.into_iter().map(|(_, attr)| attr)) {
            Self::measure(&mut self.extents, attr, 0).map_err(|why| Error::over_limit(op, why))?;
        }
        check_name(op)?;
        check_element_count(op)?;
        check_transpose(op)?;
        if !blocks.is_empty() && regions_around == DEEPEST_REGION {
            return Err(Error::over_limit(op, format!("regions are nested deeper than the limit of {DEEPEST_REGION}")));
        }
        blocks.into_iter().flat_map(|block| block.ops()).try_for_each(|inner| self.op(inner, regions_around + 1))
    }

    /// `attr` stands `level` deep in others.
    fn measure(extents: &mut Map<Attr, Extent>, attr: Attr, level: usize) -> Result<Extent, String> {
        let known = extents.get(&attr).copied();
        if level + known.map_or(0, |extent| extent.depth) > DEEPEST_NESTING {
            return Err(too_deep());
        } else if let Some(extent) = known {
            return Ok(extent);
        }
        let mut extent = Extent { depth: 0, parts: 1 };
        for part in parts(attr) {
            extent.include(Self::measure(extents, part, level + 1)?, 1);
        }
        if extent.parts > MOST_PARTS {
            return Err(too_many_parts());
        }
        if attr.as_dictionary().is_some_and(|entries| attr.ctx().dictionary_attr(&entries) != attr) {
            return Err(KEY_NOT_UTF_8.into());
        }
        // A constant does not list its type among its parts.
        check_shape(attr.as_type().unwrap_or_else(|| attr.ty()))?;
        extents.insert(attr, extent);
        Ok(extent)
    }
}

fn check_shape(ty: Type) -> Result<(), String> {
    if ty.rank() > HIGHEST_RANK { Err(too_high(ty.rank())) } else { tenon_passes::check_size(ty) }
}

/// MLIR's verifier of this op makes a list as long as the result before it looks at the operands.
fn check_element_count(op: Op) -> Result<()> {
    let result = op.is("tensor.from_elements").then(|| op.result_types().pop()).flatten();
    match result.and_then(Type::element_count) {
        Some(count) if count != op.operand_count() as i64 => {
            Err(Error::invalid(op, format!("the result has {count} elements, but {} are given", op.operand_count())))
        }
        _ => Ok(()),
    }
}

/// Names are Rust's strings from here on, so two that differ only in other bytes would be taken for one.
fn check_name(op: Op) -> Result<()> {
    match op.symbol() {
        Some(name) if op.attr("sym_name") != Some(op.ctx().string_attr(name)) => {
            Err(Error::invalid(op, "this name is not UTF-8; save the file as UTF-8"))
        }
        Some("") if op.is("func.func") => Err(Error::invalid(op, "a function needs a name")),
        _ => Ok(()),
    }
}

/// MLIR's verifier aborts on a transpose of no dimensions.
fn check_transpose(op: Op) -> Result<()> {
    if op.is("linalg.transpose") && op.attr("permutation").and_then(Attr::as_ints).is_some_and(|order| order.is_empty())
    {
        return Err(Error::unsupported(op, "linalg.transpose of rank 0 is not supported; use its operand"));
    }
    Ok(())
}
