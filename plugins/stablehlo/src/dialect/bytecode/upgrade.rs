//! Replacing the ops of VHLO with those of StableHLO and `func`.
//!
//! VHLO has no optional attributes, no arrays of integers, no symbols and no structs of dimensions.
//! The op table says which of these each attribute must become.

use super::records::{self, DEFAULT_ACCURACY};
use crate::dialect::attrs::ints_of;
use crate::dialect::table::AttrKind;
use crate::dialect::{AttrDef, OpDef};
use tenon_mlir::{Attr, Builder, Ctx, Error, Op, Result};

pub(super) fn module(module: Op) -> Result<()> {
    // An op comes after those in it, so a return still finds its function in VHLO.
    for op in module.nested() {
        if let Some((name, _version)) = op
            .name()
            .strip_prefix("vhlo.")
            .and_then(|name| name.rsplit_once("_v"))
        {
            let damaged = |why| {
                Error::invalid(
                    op,
                    format!("the artifact is damaged: '{}' {why}", op.name()),
                )
            };
            replace(op, name).map_err(damaged)?;
        } else if op.is("builtin.unrealized_conversion_cast") {
            // It stood between VHLO's types and another dialect's op.
            if let (&[from], &[to]) = (&op.operands()[..], &op.results()[..])
                && (from.ty() == to.ty() && from != to)
            {
                op.replace(&[from]);
            }
        }
    }
    Ok(())
}

fn replace(op: Op, name: &str) -> Result<(), String> {
    let mut attrs = Attrs {
        ctx: op.ctx(),
        list: op.attrs(),
    };
    let returns_from_function =
        name == "return" && op.parent().is_some_and(|parent| parent.is("vhlo.func_v1"));
    let dialect = if matches!(name, "func" | "call") || returns_from_function {
        "func"
    } else {
        "stablehlo"
    };
    let name = format!("{dialect}.{name}");
    match name.as_str() {
        "func.func" => attrs.function()?,
        "func.call" => attrs.change("callee", symbol)?,
        "func.return" => {}
        _ => attrs.of(OpDef::find(&name).ok_or("is no op")?)?,
    }
    let builder = Builder::before(op);
    let new = builder
        .op(&name)
        .operands(&op.operands())
        .results(&op.result_types())
        .attrs(&attrs.list);
    let new = op
        .regions()
        .into_iter()
        .fold(new, |new, region| new.region(region.take()))
        .build();
    op.replace(&new.results());
    Ok(())
}

struct Attrs {
    ctx: Ctx,
    list: Vec<(&'static str, Attr)>,
}

impl Attrs {
    fn of(&mut self, def: &OpDef) -> Result<(), String> {
        match def.name.as_str() {
            // The first version had it twice, and the operand decides.
            "stablehlo.dynamic_conv" => _ = self.take("padding"),
            "stablehlo.custom_call" => self.custom_call()?,
            _ => {}
        }
        def.attrs.iter().try_for_each(|attr| self.convert(attr))
    }

    fn convert(&mut self, def: &AttrDef) -> Result<(), String> {
        // One of the two may be empty beside the other.
        if !def.required && !def.name.ends_with("_layouts") {
            self.list.retain(|&(name, value)| {
                name != def.name || !(is_default(value) || is_neutral(name, value))
            });
        }
        let ctx = self.ctx;
        let gathered = match def.kind {
            AttrKind::Ints => {
                return self.change(def.name, |list| Some(ctx.i64s_attr(&ints_of(list)?)));
            }
            AttrKind::Bools => {
                let flags = |list| {
                    Some(
                        ints_of(list)?
                            .into_iter()
                            .map(|flag| flag != 0)
                            .collect::<Vec<_>>(),
                    )
                };
                return self.change(def.name, |list| Some(ctx.bools_attr(&flags(list)?)));
            }
            AttrKind::Unit => {
                return self.change(def.name, |flag| flag.as_bool().map(|_| ctx.unit_attr()));
            }
            AttrKind::Symbol => return self.change(def.name, symbol),
            AttrKind::Struct("result_accuracy") => return Ok(()),
            AttrKind::Struct("channel_handle") => self.channel(def.required)?,
            AttrKind::Struct(mnemonic) => self.gather(mnemonic)?,
            _ => return Ok(()),
        };
        if let Some(text) = gathered {
            self.take(def.name);
            self.list.push((
                def.name,
                records::dialect_attr(ctx, &text)
                    .map_err(|why| format!("has a bad '{}': {why}", def.name))?,
            ));
        }
        Ok(())
    }

    fn function(&mut self) -> Result<(), String> {
        const OPTIONAL: [&str; 3] = ["sym_visibility", "arg_attrs", "res_attrs"];
        self.list
            .retain(|&(name, value)| !OPTIONAL.contains(&name) || !is_default(value));
        // MLIR keeps no attribute of the wrong kind in these places, and would not say so.
        for name in ["arg_attrs", "res_attrs"] {
            self.change(name, |list| list.as_array().map(|_| list))?;
        }
        self.change("sym_visibility", |text| text.as_str().map(|_| text))
    }

    fn custom_call(&mut self) -> Result<(), String> {
        let is_layout = |name: &str| name == "operand_layouts" || name == "result_layouts";
        let has_layouts = self
            .list
            .iter()
            .any(|&(name, value)| is_layout(name) && !is_default(value));
        self.list
            .retain(|&(name, _)| has_layouts || !is_layout(name));
        let symbols = |list: Attr| {
            list.as_array()?
                .into_iter()
                .map(symbol)
                .collect::<Option<Vec<_>>>()
        };
        self.change("called_computations", |list| {
            Some(list.ctx().array_attr(&symbols(list)?))
        })
    }

    /// Where a channel is optional, 0 stands for none.
    fn channel(&mut self, required: bool) -> Result<Option<String>, String> {
        let [handle, kind] = ["channel_id", "channel_type"]
            .map(|name| self.take(name).map_or(Some(0), Attr::as_int));
        let (handle, kind) = handle
            .zip(kind)
            .ok_or("has a channel that is not a number")?;
        Ok((required || handle != 0)
            .then(|| format!("channel_handle<handle = {handle}, type = {kind}>")))
    }

    /// The text of a struct from the attributes that are its fields. The type `none` stands for one
    /// that is left out.
    fn gather(&mut self, mnemonic: &str) -> Result<Option<String>, String> {
        let (start, names) = records::fields(mnemonic);
        let (none, mut fields) = (self.ctx.none_type().attr(), Vec::new());
        for name in names {
            let Some(value) = self.take(name).filter(|&value| value != none) else {
                continue;
            };
            let text = (value.as_bool().map(|flag| flag.to_string()))
                .or_else(|| Some(value.as_int()?.to_string()))
                .or_else(|| Some(value.as_type()?.to_string()))
                .or_else(|| Some(format!("{:?}", ints_of(value)?)));
            fields.push(format!(
                "{name} = {}",
                text.ok_or_else(|| wrong_kind(name))?
            ));
        }
        Ok((!fields.is_empty()).then(|| format!("{start}{}>", fields.join(", "))))
    }

    fn take(&mut self, name: &str) -> Option<Attr> {
        Some(
            self.list
                .remove(self.list.iter().position(|&(key, _)| key == name)?)
                .1,
        )
    }

    /// Changes an attribute, if the op has it.
    fn change(
        &mut self,
        name: &str,
        change: impl FnOnce(Attr) -> Option<Attr>,
    ) -> Result<(), String> {
        if let Some((_, value)) = self.list.iter_mut().find(|(key, _)| *key == name) {
            *value = change(*value).ok_or_else(|| wrong_kind(name))?;
        }
        Ok(())
    }
}

/// Whether it is what VHLO writes for an attribute that was left out.
fn is_default(value: Attr) -> bool {
    let text = |attr: Attr| attr.as_opaque().map(|(_, text)| text);
    value.as_bool() == Some(false)
        || value == value.ctx().string_attr("")
        || value
            .as_dictionary()
            .is_some_and(|entries| entries.is_empty())
        || value.as_dense().is_some_and(|dense| dense.is_empty())
        || value.as_array().is_some_and(|items| {
            items
                .into_iter()
                .all(|item| text(item) == Some("precision DEFAULT"))
        })
        || matches!(
            text(value),
            Some("comparison_type NOTYPE" | DEFAULT_ACCURACY)
        )
}

/// The same for numbers, whose default depends on what they are.
fn is_neutral(name: &str, value: Attr) -> bool {
    let neutral = match name {
        "api_version" | "window_strides" | "lhs_dilation" | "rhs_dilation" | "base_dilations"
        | "window_dilations" => 1,
        "padding" | "window_reversal" | "version" => 0,
        "dimension" => -1,
        _ => return false,
    };
    value.as_int() == Some(neutral)
        || ints_of(value).is_some_and(|list| list.iter().all(|&item| item == neutral))
}

fn symbol(name: Attr) -> Option<Attr> {
    Some(name.ctx().symbol_attr(name.as_str()?))
}

fn wrong_kind(name: &str) -> String {
    format!("has a '{name}' of the wrong kind")
}
