//! The dimension numbers of products, gathers and scatters.

use super::parsed;
use super::record::Record;
use std::fmt;
use std::str::FromStr;
use tenon_mlir::{Attr, Ctx, Op, Result};

/// Declares a struct attribute of lists of dimensions, and of single ones after the semicolon.
macro_rules! dimension_numbers {
    (
        $(#[$doc:meta])* $name:ident = $dialect:literal . $mnemonic:literal in $attr:literal
        { $($list:ident: $list_text:literal),* $(; $single:ident)? }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $(pub $list: Vec<usize>,)*
            $(pub $single: usize,)?
        }

        impl $name {
            /// The attribute that holds it.
            pub(crate) const ATTR: &str = $attr;

            pub fn of(op: Op) -> Result<Self> {
                parsed(op, Self::ATTR)
            }

            pub fn attr(&self, ctx: Ctx) -> Attr {
                ctx.opaque_attr($dialect, &self.to_string())
            }
        }

        impl FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                let mut record = Record::parse($mnemonic, text)?;
                let value = Self { $($list: record.dims($list_text)?,)* $($single: record.dim(stringify!($single))?)? };
                record.finish(value)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let fields = [
                    $((!self.$list.is_empty()).then(|| format!("{} = {:?}", $list_text, self.$list)),)*
                    $((self.$single != 0).then(|| format!("{} = {}", stringify!($single), self.$single)),)?
                ];
                write!(f, "{}<{}>", $mnemonic, fields.into_iter().flatten().collect::<Vec<_>>().join(", "))
            }
        }
    };
}

dimension_numbers! {
    /// Which dimensions of a `dot_general` are batched and which are summed over.
    DotDims = "stablehlo"."dot" in "dot_dimension_numbers" {
        lhs_batching: "lhs_batching_dimensions",
        rhs_batching: "rhs_batching_dimensions",
        lhs_contracting: "lhs_contracting_dimensions",
        rhs_contracting: "rhs_contracting_dimensions"
    }
}

dimension_numbers! {
    /// The dimensions of a `chlo.ragged_dot`.
    RaggedDotDims = "chlo"."ragged_dot" in "ragged_dot_dimension_numbers" {
        lhs_batching: "lhs_batching_dimensions",
        rhs_batching: "rhs_batching_dimensions",
        lhs_contracting: "lhs_contracting_dimensions",
        rhs_contracting: "rhs_contracting_dimensions",
        lhs_ragged: "lhs_ragged_dimensions",
        rhs_group: "rhs_group_dimensions"
    }
}

dimension_numbers! {
    /// The dimensions of a `gather` or a `dynamic_gather`.
    GatherDims = "stablehlo"."gather" in "dimension_numbers" {
        offset_dims: "offset_dims",
        collapsed_slice_dims: "collapsed_slice_dims",
        operand_batching_dims: "operand_batching_dims",
        start_indices_batching_dims: "start_indices_batching_dims",
        start_index_map: "start_index_map";
        index_vector_dim
    }
}

dimension_numbers! {
    /// The dimensions of a `scatter`.
    ScatterDims = "stablehlo"."scatter" in "scatter_dimension_numbers" {
        update_window_dims: "update_window_dims",
        inserted_window_dims: "inserted_window_dims",
        input_batching_dims: "input_batching_dims",
        scatter_indices_batching_dims: "scatter_indices_batching_dims",
        scatter_dims_to_operand_dims: "scatter_dims_to_operand_dims";
        index_vector_dim
    }
}

impl DotDims {
    /// The dimensions of the left operand that are neither batched nor summed over, in order.
    pub fn lhs_free(&self, rank: usize) -> Vec<usize> {
        (0..rank)
            .filter(|dim| !self.lhs_batching.contains(dim) && !self.lhs_contracting.contains(dim))
            .collect()
    }

    /// The same for the right operand.
    pub fn rhs_free(&self, rank: usize) -> Vec<usize> {
        (0..rank)
            .filter(|dim| !self.rhs_batching.contains(dim) && !self.rhs_contracting.contains(dim))
            .collect()
    }
}
