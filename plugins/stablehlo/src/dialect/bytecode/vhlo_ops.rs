//! The ops of VHLO. A version of an op never changes, and has every attribute of the op at that
//! time.

use super::records::fields;
use std::sync::LazyLock;
use tenon_mlir::{Error, Op, Result};
use tenon_plugin::OpDefinition;

/// Sorted by name.
pub(crate) static VHLO_OPS: LazyLock<Vec<VhloOp>> = LazyLock::new(|| {
    let mut ops = Vec::new();
    for (names, versions) in TABLE {
        let mut attrs = Vec::new();
        for (version, added) in (1..).zip(*versions) {
            for word in added.split_whitespace() {
                match word.split_at(1) {
                    ("#", mnemonic) => attrs.extend(fields(mnemonic).1),
                    ("-", name) => attrs.retain(|attr_name| *attr_name != name),
                    _ => attrs.push(word),
                }
            }
            attrs.sort_unstable();
            let op = |name| VhloOp {
                name: format!("vhlo.{name}_v{version}"),
                attrs: attrs.clone(),
            };
            ops.extend(names.split_whitespace().map(op));
        }
    }
    ops.sort_by(|a, b| a.name.cmp(&b.name));
    ops
});

pub(crate) struct VhloOp {
    pub name: String,
    /// Sorted.
    pub attrs: Vec<&'static str>,
}

impl OpDefinition for VhloOp {
    fn name(&self) -> &str {
        &self.name
    }

    /// One that came from an artifact has been replaced by now.
    fn verify(&self, op: Op) -> Result<()> {
        Err(Error::unsupported(
            op,
            crate::dialect::definition::VHLO_AS_TEXT,
        ))
    }
}

/// Ops, and for each of their versions the attributes that it adds. `#name` stands for the fields
/// of that struct attribute, and `-name` takes one away.
const TABLE: &[(&str, &[&str])] = &[
    (
        "abs add after_all and async_done async_start atan2 bitcast_convert case ceil clamp complex convert \
         count_leading_zeros create_token divide dynamic_pad dynamic_reshape dynamic_update_slice floor if imag \
         is_finite maximum minimum multiply negate not optimization_barrier or partition_id popcnt power real \
         real_dynamic_slice remainder replica_id reshape return round_nearest_afz round_nearest_even select shift_left \
         shift_right_arithmetic shift_right_logical sign subtract tuple uniform_dequantize uniform_quantize while xor",
        &[""],
    ),
    (
        "cbrt cosine exponential exponential_minus_one log log_plus_one logistic rsqrt sine sqrt tan tanh",
        &["", "result_accuracy"],
    ),
    (
        "all_gather",
        &[
            "all_gather_dim replica_groups channel_id use_global_device_ids",
            "",
        ],
    ),
    (
        "all_reduce",
        &["replica_groups channel_id use_global_device_ids", ""],
    ),
    (
        "all_to_all",
        &[
            "split_dimension concat_dimension split_count replica_groups channel_id",
            "",
        ],
    ),
    (
        "batch_norm_grad batch_norm_inference batch_norm_training",
        &["epsilon feature_index"],
    ),
    ("broadcast", &["broadcast_sizes"]),
    ("broadcast_in_dim", &["broadcast_dimensions"]),
    ("call", &["callee"]),
    ("cholesky", &["lower"]),
    (
        "collective_broadcast",
        &["replica_groups channel_id", "has_dynamic_root"],
    ),
    ("collective_permute", &["source_target_pairs channel_id"]),
    (
        "collective_reduce",
        &["replica_groups channel_id use_global_device_ids has_dynamic_root"],
    ),
    ("compare", &["comparison_direction compare_type"]),
    (
        "composite",
        &["name composite_attributes decomposition version", ""],
    ),
    (
        "concatenate get_dimension_size set_dimension_size",
        &["dimension"],
    ),
    ("constant", &["value"]),
    ("convolution", &[CONVOLUTION]),
    ("cross-replica-sum", &["replica_groups"]),
    (
        "custom_call",
        &[
            "call_target_name has_side_effect backend_config api_version called_computations operand_layouts \
             result_layouts output_operand_aliases",
            "result_tilings",
        ],
    ),
    ("dot", &["precision_config"]),
    ("dot_general", &["#dot precision_config", "#dot_algorithm"]),
    (
        "dynamic_broadcast_in_dim",
        &["broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"],
    ),
    ("dynamic_conv", &[CONVOLUTION, "-padding"]),
    (
        "dynamic_gather",
        &[
            "#gather -operand_batching_dims -start_indices_batching_dims indices_are_sorted",
            GATHER_BATCHES,
        ],
    ),
    ("dynamic_iota iota", &["iota_dimension"]),
    ("dynamic_slice", &["slice_sizes"]),
    ("einsum unary_einsum", &["einsum_config"]),
    ("fft", &["fft_type fft_length"]),
    (
        "func",
        &["sym_name function_type sym_visibility arg_attrs res_attrs"],
    ),
    (
        "gather",
        &[
            "#gather -operand_batching_dims -start_indices_batching_dims indices_are_sorted slice_sizes",
            GATHER_BATCHES,
        ],
    ),
    ("get_tuple_element", &["index"]),
    ("infeed", &["infeed_config layout"]),
    ("map reduce reverse", &["dimensions"]),
    ("outfeed", &["outfeed_config"]),
    (
        "pad",
        &["edge_padding_low edge_padding_high interior_padding"],
    ),
    (
        "recv send",
        &[
            "channel_id channel_type is_host_transfer",
            "source_target_pairs",
        ],
    ),
    ("reduce_precision", &["exponent_bits mantissa_bits"]),
    (
        "reduce_scatter",
        &["scatter_dimension replica_groups channel_id use_global_device_ids"],
    ),
    (
        "reduce_window",
        &["window_dimensions window_strides base_dilations window_dilations padding"],
    ),
    ("rng", &["rng_distribution"]),
    ("rng_bit_generator", &["rng_algorithm"]),
    (
        "scatter",
        &[
            "#scatter -input_batching_dims -scatter_indices_batching_dims indices_are_sorted unique_indices",
            "input_batching_dims scatter_indices_batching_dims",
        ],
    ),
    (
        "select_and_scatter",
        &["window_dimensions window_strides padding"],
    ),
    ("slice", &["start_indices limit_indices strides"]),
    ("sort", &["dimension is_stable"]),
    ("torch_index_select", &["dim batch_dims"]),
    ("transpose", &["permutation"]),
    (
        "triangular_solve",
        &["left_side lower unit_diagonal transpose_a"],
    ),
];

const CONVOLUTION: &str = "#conv window_strides padding lhs_dilation rhs_dilation window_reversal feature_group_count \
                           batch_group_count precision_config";

const GATHER_BATCHES: &str = "operand_batching_dims start_indices_batching_dims";

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn every_op_of_stablehlo_has_a_version() {
        let versioned = VHLO_OPS
            .iter()
            .filter_map(|op| Some(op.name.strip_prefix("vhlo.")?.rsplit_once("_v")?.0));
        let stablehlo_ops = crate::dialect::OPS
            .iter()
            .filter_map(|op| op.name.strip_prefix("stablehlo."));
        assert_eq!(
            versioned.collect::<BTreeSet<_>>(),
            stablehlo_ops.chain(["call", "func"]).collect()
        );
    }
}
