//! The text of the attributes and types that the dialects define, checked when it is parsed.

use super::Check;
use crate::dialect::attrs::record::{Record, body, list, split};
use crate::dialect::attrs::{Alias, Channel, keywords};
use crate::dialect::{ConvDims, DotDims, GatherDims, RaggedDotDims, ScatterDims};
use std::fmt::Display;
use std::str::FromStr;
use tenon_mlir::Dim;

/// The word that an attribute's or a type's text starts with.
pub(crate) fn mnemonic(text: &str) -> &str {
    text.trim_start()
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .next()
        .unwrap_or_default()
}

/// Checks an attribute of `stablehlo` or `chlo`, and gives its text in the form that is printed.
pub(crate) fn canonical(dialect: &str, text: &str) -> Check<String> {
    fn reprinted<T: FromStr<Err = String> + Display>(text: &str) -> Check<String> {
        Ok(text.parse::<T>()?.to_string())
    }
    let uncommented = text
        .lines()
        .map(|line| line.split("//").next().unwrap_or_default());
    let squeezed = uncommented
        .flat_map(str::split_whitespace)
        .collect::<Vec<_>>()
        .join(" ");
    let (name, text) = (mnemonic(&squeezed), squeezed.as_str());
    match (dialect, name) {
        ("stablehlo", "dot") => return reprinted::<DotDims>(text),
        ("stablehlo", "conv") => return reprinted::<ConvDims>(text),
        ("stablehlo", "gather") => return reprinted::<GatherDims>(text),
        ("stablehlo", "scatter") => return reprinted::<ScatterDims>(text),
        ("chlo", "ragged_dot") => return reprinted::<RaggedDotDims>(text),
        ("stablehlo", "output_operand_alias") => drop(text.parse::<Alias>()?),
        ("stablehlo", "channel_handle") => _ = text.parse::<Channel>()?,
        ("stablehlo", "bounds" | "type_extensions") => drop(bounds(text)?),
        ("stablehlo", "dot_algorithm") => algorithm(text)?,
        ("stablehlo", "result_accuracy") => accuracy(text)?,
        (
            "stablehlo",
            "result_accuracy_mode"
            | "replica_group_mesh_axes"
            | "mesh"
            | "mesh_axis"
            | "axis_ref"
            | "sub_axis_info",
        ) => drop(body(name, text)?),
        _ => {
            let cases =
                keywords(name).ok_or_else(|| format!("{dialect} has no attribute '{name}'"))?;
            let fits = squeezed
                .split_once(' ')
                .is_some_and(|(_, case)| cases.contains(&case));
            ensure!(
                fits,
                "expected {name} and one of {}, found '{squeezed}'",
                cases.join(", ")
            );
        }
    }
    Ok(squeezed.replace("< ", "<").replace(" >", ">"))
}

/// Checks a type of `stablehlo`.
pub(crate) fn dialect_type(text: &str) -> Check<String> {
    let is_future = body("future", text).is_ok_and(|values| {
        split(values)
            .iter()
            .all(|value| value.starts_with("tensor<"))
    });
    ensure!(
        text == "token" || is_future,
        "the types of stablehlo are token and future<tensor<...>>, not '{text}'"
    );
    Ok(text.to_owned())
}

/// Reads `bounds<?, 4>` or `type_extensions<bounds = [?, 4]>`.
pub(super) fn bounds(text: &str) -> Result<Vec<Dim>, String> {
    let items = if mnemonic(text) == "bounds" {
        split(body("bounds", text)?)
    } else {
        let mut record = Record::parse("type_extensions", text)?;
        let items = list(record.needed("bounds")?)?;
        record.finish(items)?
    };
    let bound = |item: &str| match item.parse::<i64>() {
        _ if item == "?" => Ok(None),
        // Older exporters write this for '?'.
        Ok(-1) => Ok(None),
        Ok(bound) if bound >= 0 => Ok(Some(bound)),
        _ => Err(format!("a bound is a size or '?', not '{item}'")),
    };
    items.into_iter().map(bound).collect()
}

/// The specification leaves it to an implementation which algorithms exist. These are the ones that
/// XLA names.
fn algorithm(text: &str) -> Check {
    let mut record = Record::parse("dot_algorithm", text)?;
    let [lhs, rhs, sum] = [
        "lhs_precision_type",
        "rhs_precision_type",
        "accumulation_type",
    ]
    .map(|name| record.needed(name));
    let (lhs, rhs, sum) = (lhs?, rhs?, sum?);
    let components: (i64, i64) = (
        record.value("lhs_component_count")?,
        record.value("rhs_component_count")?,
    );
    let products: i64 = record.value("num_primitive_operations")?;
    let imprecise: bool = record.value("allow_imprecise_accumulation")?;
    let known = match (lhs, sum, products) {
        (_, "f32", 1) if lhs.starts_with("f8") && rhs.starts_with("f8") => true,
        _ if imprecise || lhs != rhs => false,
        ("f16" | "bf16" | "f32" | "f64", _, 1) if sum == lhs => true,
        ("f16", "f32", 1) | ("bf16", "f32", 1 | 3 | 6 | 9) | ("tf32", "f32", 1 | 3) => true,
        _ => false,
    };
    ensure!(
        known && components == (1, 1),
        "no known algorithm multiplies {lhs} by {rhs} into {sum} with {components:?} components, {products} products \
         and allow_imprecise_accumulation = {imprecise}"
    );
    Ok(record.finish(())?)
}

fn accuracy(text: &str) -> Check {
    let mut record = Record::parse("result_accuracy", text)?;
    let mut limits = [0.0; 3];
    for (limit, name) in limits.iter_mut().zip(["atol", "rtol", "ulps"]) {
        let Some(text) = record.take(name) else {
            continue;
        };
        *limit = text
            .parse()
            .ok()
            .filter(|&limit| limit >= 0.0)
            .ok_or_else(|| {
                format!("'{name}' must be a number that is not negative, but is {text}")
            })?;
    }
    let mode = record.needed("mode")?;
    let mode = mode
        .trim_end_matches('>')
        .rsplit('<')
        .next()
        .unwrap_or(mode)
        .trim();
    let limited = limits.iter().any(|&limit: &f64| limit > 0.0);
    match mode {
        "DEFAULT" | "HIGHEST" => {
            ensure!(
                !limited,
                "the mode {mode} takes no tolerance, but atol, rtol and ulps are {limits:?}"
            )
        }
        "TOLERANCE" => ensure!(
            limited,
            "the mode TOLERANCE needs one of atol, rtol and ulps"
        ),
        _ => {
            return Err(
                format!("the mode must be DEFAULT, HIGHEST or TOLERANCE, but is {mode}").into(),
            );
        }
    }
    Ok(record.finish(())?)
}
