//! The encoding of Shardy's attributes. A part of one is kept as the text that it has in the whole.

use super::records::text_of;
use super::{direct, unknown};
use tenon_mlir::Attr;
use tenon_plugin::{Encoding, ReadResult, Reader};

pub(crate) struct Sdy;

impl Encoding for Sdy {
    fn attribute(&self, r: &mut Reader) -> ReadResult<Attr> {
        let ctx = r.ctx();
        let text = match r.varint()? {
            0 => format!(
                "manual_axes{{{}}}",
                r.list(|r| Ok(r.attr()?.to_string()))?.join(", ")
            ),
            1 => format!("mesh_axis<{}={}>", ctx.bytes_attr(r.string()?), r.signed()?),
            2 => {
                let (axes, devices) = (parts(r)?, r.list(Reader::signed)?);
                let devices = if devices.is_empty() {
                    String::new()
                } else {
                    format!(", device_ids={devices:?}")
                };
                format!("mesh<[{axes}]{devices}>")
            }
            3 => format!("sub_axis_info<({}){}>", r.signed()?, r.signed()?),
            4 => {
                let (name, part) = (
                    ctx.bytes_attr(r.string()?),
                    r.optional_attr()?.map(inner).transpose()?,
                );
                format!(
                    "axis_ref<{name}{}>",
                    part.map(|part| format!(":{part}")).unwrap_or_default()
                )
            }
            5 => dimension(r)?,
            code @ (6 | 15 | 17) => sharding(r, code)?,
            7 | 16 => {
                let shardings = r.list(|r| Ok(format!("<{}>", inner(r.attr()?)?)))?;
                format!("sharding_per_value<[{}]>", shardings.join(", "))
            }
            8 => format!(
                "dim_mapping<{}>",
                r.list(|r| r.signed().map(factor))?.concat()
            ),
            9 => format!("tensor_mapping<[{}]>", parts(r)?),
            10 => rule(r)?,
            code => return Err(unknown("attribute of sdy for one device", code)),
        };
        Ok(ctx.opaque_attr("sdy", &text))
    }

    fn properties(
        &self,
        op: &str,
        length: usize,
        r: &mut Reader,
    ) -> ReadResult<Vec<(&'static str, Attr)>> {
        direct::properties(op, length, r)
    }
}

/// What stands between the brackets of `name<...>`.
fn inner(attr: Attr) -> ReadResult<&'static str> {
    let inner = text_of(attr)?
        .split_once('<')
        .and_then(|(_, rest)| rest.strip_suffix('>'));
    Ok(inner.ok_or("an attribute has a part of the wrong kind")?)
}

fn parts(r: &mut Reader) -> ReadResult<String> {
    Ok(r.list(|r| inner(r.attr()?))?.join(", "))
}

/// `{"x", ?}p1`
fn dimension(r: &mut Reader) -> ReadResult<String> {
    let mut axes = r.list(|r| inner(r.attr()?))?;
    if !r.bool()? {
        axes.push("?");
    }
    // The lowest bit says whether there is one.
    let priority = r.varint()?;
    let priority = if priority & 1 == 1 {
        format!("p{}", priority >> 1)
    } else {
        String::new()
    };
    Ok(format!(
        "dimension_sharding<{{{}}}{priority}>",
        axes.join(", ")
    ))
}

/// `<@mesh, [{"x"}, {}], replicated={"y"}>`. Later codes add the unreduced axes, and how they are
/// reduced.
fn sharding(r: &mut Reader, code: u64) -> ReadResult<String> {
    let mesh = r.attr()?;
    let mut text = format!(
        "{}, [{}]",
        text_of(mesh).map_or_else(|_| mesh.to_string(), Into::into),
        parts(r)?
    );
    for name in ["replicated", "unreduced"]
        .into_iter()
        .take(if code == 6 { 1 } else { 2 })
    {
        let axes = parts(r)?;
        if !axes.is_empty() {
            text += &format!(", {name}={{{axes}}}");
        }
    }
    if code == 17 {
        r.signed()?;
    }
    Ok(format!("sharding<{text}>"))
}

/// `([i, j])->([j]) {i=2, j=3} reduction={i}, custom`
fn rule(r: &mut Reader) -> ReadResult<String> {
    let sizes = (0..)
        .zip(r.list(Reader::signed)?)
        .map(|(index, size)| format!("{}={size}", factor(index)));
    let mut text = format!("({})->({})", parts(r)?, parts(r)?);
    let sizes = sizes.collect::<Vec<_>>().join(", ");
    if !sizes.is_empty() {
        text += &format!(" {{{sizes}}}");
    }
    for name in [
        "reduction",
        "need_replication",
        "permutation",
        "blocked_propagation",
    ] {
        let factors = r.list(|r| r.signed().map(factor))?.join(", ");
        if !factors.is_empty() {
            text += &format!(" {name}={{{factors}}}");
        }
    }
    Ok(format!(
        "op_sharding_rule<{text}{}>",
        if r.bool()? { ", custom" } else { "" }
    ))
}

/// Factors are called `i` to `z`, and then `z_1` and so on.
fn factor(index: i64) -> String {
    let last = i64::from(b'z' - b'i');
    if (0..=last).contains(&index) {
        char::from(b'i' + index as u8).into()
    } else {
        format!("z_{}", index.saturating_sub(last))
    }
}
