//! The walk over a file's ops, regions and blocks.

use super::cursor::{Checked, Cursor};
use super::outline::{Outline, since};

/// The bits that say which parts an op has.
mod has {
    pub const ATTRIBUTES: u8 = 1;
    pub const RESULTS: u8 = 2;
    pub const OPERANDS: u8 = 4;
    pub const SUCCESSORS: u8 = 8;
    pub const REGIONS: u8 = 16;
    pub const USE_ORDERS: u8 = 32;
    pub const PROPERTIES: u8 = 64;
}

/// Every walk over IR recurses into regions.
const DEEPEST_NESTING: usize = 256;

/// Checks the section of ops, which is one block, and notes how long each op's properties are.
pub(super) fn check(mut ops: Cursor, outline: &mut Outline) -> Checked {
    Walk {
        outline,
        values: Vec::new(),
        defined: 0,
        depth: 0,
    }
    .block(&mut ops)
}

struct Walk<'o, 'a> {
    outline: &'o mut Outline<'a>,
    /// Those of the open regions, up to the nearest isolated one. An operand is an index into them.
    values: Vec<Uses>,
    /// The index of the next value that the innermost region defines.
    defined: usize,
    depth: usize,
}

#[derive(Clone, Copy, Default)]
struct Uses {
    count: u64,
    /// How many there must be for the order that the file gives them.
    ordered: u64,
}

impl Walk<'_, '_> {
    fn block(&mut self, bytes: &mut Cursor) -> Checked {
        let (ops, has_arguments) = bytes.flagged()?;
        if has_arguments {
            let count = bytes.count()?;
            for _ in 0..count {
                if bytes.flagged()?.1 || self.outline.version < since::OPTIONAL_LOCATIONS {
                    bytes.varint()?;
                }
            }
            let first = self.define(count, bytes)?;
            if self.outline.version >= since::USE_ORDERS && bytes.byte()? != 0 {
                self.use_orders(first, count, bytes)?;
            }
        }
        (0..bytes.fitting(ops)?).try_for_each(|_| self.op(bytes))
    }

    fn op(&mut self, bytes: &mut Cursor) -> Checked {
        let name = bytes.index(self.outline.ops.len(), "op")?;
        let (parts, _location) = (bytes.byte()?, bytes.varint()?);
        let has = |part: u8| parts & part != 0;
        if has(has::ATTRIBUTES) {
            bytes.varint()?;
        }
        if has(has::PROPERTIES) {
            let mut properties = self.outline.properties
                [bytes.index(self.outline.properties.len(), "properties")?];
            let length = || std::iter::from_fn(|| properties.varint().ok()).count();
            self.outline.ops[name].properties.get_or_insert_with(length);
        }
        let results = if has(has::RESULTS) {
            skip_list(bytes)?
        } else {
            0
        };
        let first = self.define(results, bytes)?;
        if has(has::OPERANDS) {
            for _ in 0..bytes.count()? {
                let value = bytes.index(self.values.len(), "value")?;
                self.values[value].count += 1;
            }
        }
        if has(has::SUCCESSORS) {
            skip_list(bytes)?;
        }
        if has(has::USE_ORDERS) && self.outline.version >= since::USE_ORDERS {
            self.use_orders(first, results, bytes)?;
        }
        let (regions, is_isolated) = if has(has::REGIONS) {
            bytes.flagged()?
        } else {
            (0, false)
        };
        // Much of MLIR takes a module's one block for granted, even before the verifier has run.
        let is_module = self.outline.ops[name].name == "builtin.module";
        if is_module && regions != 1 {
            return Err(bytes.damaged(format_args!("a module has {regions} regions")));
        }
        if regions == 0 {
            return Ok(());
        }
        let outer = is_isolated.then(|| std::mem::take(&mut self.values));
        let mut nested;
        let bytes = if is_isolated && self.outline.version >= since::NESTED_SECTIONS {
            nested = bytes.section()?.content;
            &mut nested
        } else {
            bytes
        };
        for _ in 0..bytes.fitting(regions)? {
            if self.region(bytes)? != 1 && is_module {
                return Err(bytes.damaged("a module is not one block"));
            }
        }
        self.values = outer.unwrap_or_else(|| std::mem::take(&mut self.values));
        Ok(())
    }

    /// Gives the number of its blocks.
    fn region(&mut self, bytes: &mut Cursor) -> Checked<usize> {
        let blocks = bytes.count()?;
        if blocks == 0 {
            return Ok(0);
        }
        if self.depth == DEEPEST_NESTING {
            return Err(format!(
                "its regions are nested more than {DEEPEST_NESTING} deep"
            ));
        }
        let first = self.values.len();
        self.values.resize(first + bytes.count()?, Uses::default());
        let outer = (std::mem::replace(&mut self.defined, first), self.depth);
        self.depth += 1;
        (0..blocks).try_for_each(|_| self.block(bytes))?;
        if self.defined != self.values.len() {
            return Err(bytes.damaged("a region defines fewer values than it says"));
        }
        if self
            .values
            .drain(first..)
            .any(|uses| uses.ordered > uses.count)
        {
            return Err(bytes.damaged("it orders uses that a value does not have"));
        }
        (self.defined, self.depth) = outer;
        Ok(blocks)
    }

    /// Gives the index of the first of `count` new values.
    fn define(&mut self, count: usize, bytes: &Cursor) -> Checked<usize> {
        self.defined += count;
        let fits = self.defined <= self.values.len();
        if fits {
            Ok(self.defined - count)
        } else {
            Err(bytes.damaged("a region defines more values than it says"))
        }
    }

    /// The order of the uses of some of `count` values, as indices into their lists of uses.
    fn use_orders(&mut self, first: usize, count: usize, bytes: &mut Cursor) -> Checked {
        for _ in 0..if count > 1 { bytes.count()? } else { 1 } {
            let value = if count > 1 { bytes.varint()? } else { 0 };
            let (value, indices) = (
                first + bytes.among(value, count, "value")?,
                bytes.flagged()?.0,
            );
            for _ in 0..bytes.fitting(indices)? {
                let ordered = &mut self.values[value].ordered;
                *ordered = bytes.varint()?.saturating_add(1).max(*ordered);
            }
        }
        Ok(())
    }
}

fn skip_list(bytes: &mut Cursor) -> Checked<usize> {
    let count = bytes.count()?;
    (0..count).try_for_each(|_| bytes.varint().map(drop))?;
    Ok(count)
}
