//! The dimension numbers of a convolution: `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`.

use super::parsed;
use super::record::{Record, body, list};
use std::fmt;
use std::str::FromStr;
use tenon_mlir::{Attr, Ctx, Op, Result};

/// The role of each dimension of a convolution's input, kernel and output.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConvDims {
    pub input_batch: usize,
    pub input_feature: usize,
    pub input_spatial: Vec<usize>,
    pub kernel_input_feature: usize,
    pub kernel_output_feature: usize,
    pub kernel_spatial: Vec<usize>,
    pub output_batch: usize,
    pub output_feature: usize,
    pub output_spatial: Vec<usize>,
}

/// One tensor's two lettered dimensions and its spatial ones.
type Layout = (usize, usize, Vec<usize>);

const LETTERS: [[&str; 2]; 3] = [["b", "f"], ["i", "o"], ["b", "f"]];

impl ConvDims {
    /// The attribute that holds it.
    pub(crate) const ATTR: &str = "dimension_numbers";

    pub fn of(op: Op) -> Result<Self> {
        parsed(op, Self::ATTR)
    }

    pub fn attr(&self, ctx: Ctx) -> Attr {
        ctx.opaque_attr("stablehlo", &self.to_string())
    }

    pub(crate) fn layouts(&self) -> [Layout; 3] {
        [
            (
                self.input_batch,
                self.input_feature,
                self.input_spatial.clone(),
            ),
            (
                self.kernel_input_feature,
                self.kernel_output_feature,
                self.kernel_spatial.clone(),
            ),
            (
                self.output_batch,
                self.output_feature,
                self.output_spatial.clone(),
            ),
        ]
    }

    fn from_layouts([input, kernel, output]: [Layout; 3]) -> Self {
        Self {
            input_batch: input.0,
            input_feature: input.1,
            input_spatial: input.2,
            kernel_input_feature: kernel.0,
            kernel_output_feature: kernel.1,
            kernel_spatial: kernel.2,
            output_batch: output.0,
            output_feature: output.1,
            output_spatial: output.2,
        }
    }

    /// The form with letters, which exists when each tensor's dimensions are a permutation.
    pub(crate) fn lettered(&self) -> Option<String> {
        let mut texts = Vec::new();
        for ((first, second, spatial), letters) in self.layouts().into_iter().zip(LETTERS) {
            let role = |dim| match spatial.iter().position(|&candidate| candidate == dim) {
                Some(position) => Some(position.to_string()),
                None => [first, second]
                    .iter()
                    .position(|&candidate| candidate == dim)
                    .map(|at| letters[at].to_string()),
            };
            texts.push(
                (0..spatial.len() + 2)
                    .map(role)
                    .collect::<Option<Vec<_>>>()?
                    .join(", "),
            );
        }
        Some(format!("[{}]x[{}]->[{}]", texts[0], texts[1], texts[2]))
    }
}

pub(crate) const CONV_FIELDS: [[&str; 3]; 3] = [
    [
        "input_batch_dimension",
        "input_feature_dimension",
        "input_spatial_dimensions",
    ],
    [
        "kernel_input_feature_dimension",
        "kernel_output_feature_dimension",
        "kernel_spatial_dimensions",
    ],
    [
        "output_batch_dimension",
        "output_feature_dimension",
        "output_spatial_dimensions",
    ],
];

impl FromStr for ConvDims {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = body("conv", text)?;
        if let Some(fields) = text.strip_prefix("raw") {
            let mut record = Record::from_fields("conv", fields)?;
            let [input, kernel, output] =
                CONV_FIELDS.map(|[first, second, spatial]| -> Result<Layout, String> {
                    Ok((
                        record.dim(first)?,
                        record.dim(second)?,
                        record.dims(spatial)?,
                    ))
                });
            return record.finish(Self::from_layouts([input?, kernel?, output?]));
        }
        let parts = text
            .split_once('x')
            .and_then(|(input, rest)| Some((input, rest.split_once("->")?)));
        let (input, (kernel, output)) =
            parts.ok_or_else(|| format!("expected [...]x[...]->[...], found '{text}'"))?;
        Ok(Self::from_layouts([
            layout(input, LETTERS[0])?,
            layout(kernel, LETTERS[1])?,
            layout(output, LETTERS[2])?,
        ]))
    }
}

/// Reads `[b, 0, 1, f]`. A `?` stands for a dimension without a role.
fn layout(text: &str, [first, second]: [&str; 2]) -> Result<Layout, String> {
    let items = list(text)?;
    let find = |role: &str| {
        items
            .iter()
            .position(|&item| item == role)
            .ok_or_else(|| format!("{text} lacks '{role}'"))
    };
    let (first, second) = (find(first)?, find(second)?);
    let spatial = items.iter().filter(|&&item| item != "?").count() - 2;
    Ok((
        first,
        second,
        (0..spatial)
            .map(|dim| find(&dim.to_string()))
            .collect::<Result<_, _>>()?,
    ))
}

impl fmt::Display for ConvDims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(text) = self.lettered() {
            return write!(f, "conv<{text}>");
        }
        let fields =
            self.layouts()
                .into_iter()
                .zip(CONV_FIELDS)
                .map(|((first, second, spatial), names)| {
                    format!(
                        "{} = {first}, {} = {second}, {} = {spatial:?}",
                        names[0], names[1], names[2]
                    )
                });
        write!(f, "conv<raw {}>", fields.collect::<Vec<_>>().join(", "))
    }
}
