//! The ops of `com.microsoft`, which ONNX Runtime's optimiser and quantizer write.
//!
//! Their specification is short, so where it is silent they do what ONNX Runtime does on a CPU.

mod attention;
mod fused;
mod quantized;

use super::Rule::*;
use super::{ANY, Definition, activation, op, quantized as standard, recurrent};

const CHANNELS_POOL: &str =
    "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides";

#[rustfmt::skip]
pub const OPS: &[Definition] = &[
    // Several ops in one.
    op("BiasAdd", 3, "", One(|n| Ok(n.input(0)? + n.input(1)? + n.input(2)?))),
    op("BiasGelu", 2, "", Binary(|x, bias| activation::exact_gelu(x + bias))),
    op("BiasSplitGelu", 2, "", One(fused::bias_split_gelu)),
    op("EmbedLayerNormalization", 9, "epsilon mask_index_type", Many(fused::embed)),
    op("FastGelu", 2, "", Unary(|n, x| activation::tanh_gelu(fused::plus(x, n.optional(1))))),
    op("FusedConv", 4,
       "activation activation_params auto_pad dilations group kernel_shape pads strides",
       One(fused::conv)),
    op("FusedGemm", 3,
       "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
       One(fused::gemm)),
    op("FusedMatMul", 2, "alpha transA transB transBatchA transBatchB", One(fused::matmul)),
    op("Gelu", 1, "", Unary(|_, x| activation::exact_gelu(x))),
    op("QuickGelu", 1, "alpha", Unary(|n, x| activation::swish(x, n.real_or("alpha", 1.702)))),
    op("SkipLayerNormalization", 5, "epsilon", Many(fused::skip_layer)),
    op("SkipSimplifiedLayerNormalization", 4, "epsilon", Many(fused::skip_simplified)),

    // Attention.
    op("Attention", 6,
       "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes scale \
        unidirectional",
       Many(attention::attention)),
    op("GroupQueryAttention", 12,
       "causal do_rotary k_quant_type kv_num_heads local_window_size num_heads qk_norm_epsilon \
        qk_output rotary_interleaved scale sliding_window_cache smooth_softmax softcap \
        v_quant_type",
       Many(attention::group_query)),
    op("MultiHeadAttention", 8, "mask_filter_value num_heads scale unidirectional",
       Many(attention::multi_head)),
    op("QAttention", 9,
       "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
       Many(attention::quantized)),
    op("RotaryEmbedding", 4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
       One(attention::rotary_embedding)),

    // Quantization.
    op("DequantizeLinear", 3, "axis", One(standard::dequantize_linear)),
    op("DynamicQuantizeLSTM", 12,
       "activation_alpha activation_beta activations clip direction hidden_size input_forget",
       Many(recurrent::quantized_lstm)),
    op("DynamicQuantizeMatMul", 5, "", One(quantized::dynamic_matmul)),
    op("GatherBlockQuantized", 4, "bits block_size gather_axis quantize_axis",
       One(quantized::gather_blocks)),
    op("MatMulIntegerToFloat", 7, "", One(quantized::matmul_to_float)),
    op("MatMulNBits", 6, "K N accuracy_level bits block_size weight_prepacked",
       One(quantized::matmul_bits)),
    op("QGemm", 9, "alpha transA transB", One(quantized::gemm)),
    op("QLinearAdd", 8, "", One(|n| quantized::binary(n, "add"))),
    op("QLinearAveragePool", 5, CHANNELS_POOL, One(quantized::average_pool)),
    op("QLinearConcat", ANY, "axis", One(quantized::concat)),
    op("QLinearGlobalAveragePool", 5, "channels_last", One(quantized::global_average_pool)),
    op("QLinearLeakyRelu", 5, "alpha", One(quantized::leaky_relu)),
    op("QLinearMul", 8, "", One(|n| quantized::binary(n, "multiply"))),
    op("QLinearSigmoid", 5, "", One(|n| quantized::unary(n, |x| Ok(x.sigmoid())))),
    op("QLinearSoftmax", 5, "axis opset", One(quantized::softmax)),
    op("QLinearWhere", 9, "", One(quantized::choose)),
    op("QuantizeLinear", 3, "axis", One(standard::quantize_linear)),
];
