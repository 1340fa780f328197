//! The ops of the default domain: each with the number of its inputs, its attributes and its rule.
//!
//! A rule serves every opset, so a row has the attributes of all versions of its op.

use super::Rule::*;
use super::*;
use crate::build::{Combiner, Origin};

const CAST: &str = "to saturate round_mode";
const CONV: &str = "auto_pad dilations group kernel_shape pads strides";
const POOL: &str =
    "auto_pad ceil_mode count_include_pad dilations kernel_shape p pads storage_order strides";
const REDUCE: &str = "axes keepdims noop_with_empty_axes";
const RECURRENT: &str = "activation_alpha activation_beta activations clip direction hidden_size \
                         input_forget layout linear_before_reset";
const RANDOM: &str = "dtype high low mean scale seed shape";
const WINDOW: &str = "output_datatype periodic";

#[rustfmt::skip]
pub const OPS: &[Definition] = &[
    // Arithmetic.
    op("Abs", 1, "", Unary(arithmetic::abs)),
    op("Acos", 1, "", Map("chlo.acos")),
    op("Acosh", 1, "", Map("chlo.acosh")),
    op("Add", 2, "", Zip("add")),
    op("Asin", 1, "", Map("chlo.asin")),
    op("Asinh", 1, "", Map("chlo.asinh")),
    op("Atan", 1, "", Map("chlo.atan")),
    op("Atanh", 1, "", Map("chlo.atanh")),
    op("Ceil", 1, "", Map("ceil")),
    op("Clip", 3, "max min", One(arithmetic::clip)),
    op("Cos", 1, "", Map("cosine")),
    op("Cosh", 1, "", Map("chlo.cosh")),
    op("Div", 2, "", Zip("divide")),
    op("Erf", 1, "", Map("chlo.erf")),
    op("Exp", 1, "", Map("exponential")),
    op("Expm1", 1, "", Map("exponential_minus_one")),
    op("Floor", 1, "", Map("floor")),
    op("Log", 1, "", Map("log")),
    op("Log1p", 1, "", Map("log_plus_one")),
    op("Max", ANY, "", One(|n| arithmetic::chain(n, "maximum"))),
    op("Mean", ANY, "", One(arithmetic::mean)),
    op("Min", ANY, "", One(|n| arithmetic::chain(n, "minimum"))),
    op("Mod", 2, "fmod", One(arithmetic::modulo)),
    op("Mul", 2, "", Zip("multiply")),
    op("Neg", 1, "", Map("negate")),
    op("Pow", 2, "", Binary(arithmetic::power)),
    op("Reciprocal", 1, "", Unary(|_, x| 1.0 / x)),
    op("Round", 1, "", Map("round_nearest_even")),
    op("Sign", 1, "", Unary(arithmetic::sign)),
    op("Sin", 1, "", Map("sine")),
    op("Sinh", 1, "", Map("chlo.sinh")),
    op("Sqrt", 1, "", Map("sqrt")),
    op("Sub", 2, "", Zip("subtract")),
    op("Sum", ANY, "", One(|n| arithmetic::chain(n, "add"))),
    op("Tan", 1, "", Map("tan")),

    // Comparisons, logic and bits.
    op("And", 2, "", Zip("and")),
    op("BitShift", 2, "direction", One(arithmetic::shift)),
    op("BitwiseAnd", 2, "", Zip("and")),
    op("BitwiseNot", 1, "", Map("not")),
    op("BitwiseOr", 2, "", Zip("or")),
    op("BitwiseXor", 2, "", Zip("xor")),
    op("Equal", 2, "", Binary(|x, y| x.eq(y))),
    op("Greater", 2, "", Binary(|x, y| x.gt(y))),
    op("GreaterOrEqual", 2, "", Binary(|x, y| x.ge(y))),
    op("IsInf", 1, "detect_negative detect_positive", Unary(arithmetic::is_infinite)),
    op("IsNaN", 1, "", Unary(|_, x| x.is_nan().with_origin(Origin::IsNan, x))),
    op("Less", 2, "", Binary(|x, y| x.lt(y))),
    op("LessOrEqual", 2, "", Binary(|x, y| x.le(y))),
    op("Not", 1, "", Map("not")),
    op("Or", 2, "", Zip("or")),
    op("Where", 3, "", One(arithmetic::choose)),
    op("Xor", 2, "", Zip("xor")),

    // Activations.
    op("Celu", 1, "alpha", Unary(activation::celu)),
    op("Elu", 1, "alpha", Unary(activation::elu)),
    op("GeGLU", 2, "approximate", One(activation::geglu)),
    op("Gelu", 1, "approximate", One(activation::gelu)),
    op("Hardmax", 1, "axis", One(activation::hardmax)),
    op("HardSigmoid", 1, "alpha beta", Unary(activation::hard_sigmoid)),
    op("HardSwish", 1, "", Unary(activation::hard_swish)),
    op("LeakyRelu", 1, "alpha", Unary(|n, x| activation::leaky(x, n.real_or("alpha", 0.01)))),
    op("LogSoftmax", 1, "axis", One(activation::log_softmax)),
    op("Mish", 1, "", Unary(|_, x| x.widely(|x| x * activation::softplus(x).tanh()))),
    op("PRelu", 2, "", Binary(|x, slope| activation::leaky(x, slope))),
    op("Relu", 1, "", Unary(|_, x| x.max(0))),
    op("Selu", 1, "alpha gamma", Unary(activation::selu)),
    op("Shrink", 1, "bias lambd", Unary(activation::shrink)),
    op("Sigmoid", 1, "", Map("logistic")),
    op("Softmax", 1, "axis", One(activation::softmax)),
    op("Softplus", 1, "", Unary(|_, x| x.widely(activation::softplus))),
    op("Softsign", 1, "", Unary(|_, x| x.widely(activation::softsign))),
    op("SwiGLU", 2, "alpha", One(activation::swiglu)),
    op("Swish", 1, "alpha", Unary(|n, x| activation::swish(x, n.real_or("alpha", 1.0)))),
    op("Tanh", 1, "", Map("tanh")),
    op("ThresholdedRelu", 1, "alpha", Unary(|n, x| x.gt(n.real_or("alpha", 1.0)).select(x, 0))),

    // Types.
    op("BitCast", 1, "to", One(cast::bitcast)),
    op("Cast", 1, CAST, One(cast::cast)),
    op("CastLike", 2, CAST, One(cast::cast_like)),

    // New tensors.
    op("Bernoulli", 1, "dtype seed", One(creation::bernoulli)),
    op("Constant", 0, "sparse_value value value_float value_floats value_int value_ints",
       One(creation::constant)),
    op("ConstantOfShape", 1, "value", One(creation::constant_of_shape)),
    op("Dropout", 3, "ratio seed", Many(creation::dropout)),
    op("EyeLike", 1, "dtype k", One(creation::eye_like)),
    op("Multinomial", 1, "dtype sample_size seed", One(creation::multinomial)),
    op("OneHot", 3, "axis", One(creation::one_hot)),
    op("RandomNormal", 0, RANDOM, One(creation::random_normal)),
    op("RandomNormalLike", 1, RANDOM, One(creation::random_normal)),
    op("RandomUniform", 0, RANDOM, One(creation::random_uniform)),
    op("RandomUniformLike", 1, RANDOM, One(creation::random_uniform)),
    op("Range", 3, "stash_type", One(creation::range)),
    op("Trilu", 2, "upper", One(creation::triangle)),

    // Shapes and layouts.
    op("Concat", ANY, "axis", One(layout::concat)),
    op("DepthToSpace", 1, "blocksize mode", One(layout::depth_to_space)),
    op("Expand", 2, "", One(layout::expand)),
    op("Flatten", 1, "axis", One(layout::flatten)),
    op("Identity", 1, "", Values(|n| Ok(vec![n.value(0)]))),
    op("Reshape", 2, "allowzero", One(layout::reshape)),
    op("Shape", 1, "end start", Unary(layout::shape)),
    op("Size", 1, "", Unary(|_, x| x.count().to_tensor())),
    op("SpaceToDepth", 1, "blocksize mode", One(layout::space_to_depth)),
    op("Squeeze", 2, "axes", One(layout::squeeze)),
    op("Tile", 2, "", One(layout::tile)),
    op("Transpose", 1, "perm", One(layout::transpose)),
    op("Unsqueeze", 2, "axes", One(layout::unsqueeze)),

    // Slices and padding.
    op("CenterCropPad", 2, "axes", One(slicing::center_crop_pad)),
    op("Pad", 4, "mode pads value", One(slicing::pad)),
    op("Slice", 5, "axes ends starts", One(slicing::slice)),
    op("Split", 2, "axis num_outputs split", Many(slicing::split)),

    // Indexing.
    op("Gather", 2, "axis", One(indexing::gather)),
    op("GatherElements", 2, "axis", One(indexing::gather_elements)),
    op("GatherND", 2, "batch_dims", One(indexing::gather_nd)),
    op("ReverseSequence", 2, "batch_axis time_axis", One(indexing::reverse_sequence)),
    op("Scatter", 3, "axis", One(indexing::scatter_elements)),
    op("ScatterElements", 3, "axis reduction", One(indexing::scatter_elements)),
    op("ScatterND", 3, "reduction", One(indexing::scatter_nd)),
    op("TensorScatter", 3, "axis mode", One(indexing::tensor_scatter)),

    // Selections, whose sizes may depend on data.
    op("Compress", 2, "axis", One(selection::compress)),
    op("NonMaxSuppression", 5, "center_point_box", One(selection::non_max_suppression)),
    op("NonZero", 1, "", Unary(selection::non_zero)),
    op("TfIdfVectorizer", 1,
       "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes \
        pool_int64s weights",
       One(ngrams::vectorize)),
    op("TopK", 2, "axis k largest sorted", Many(selection::top_k)),
    op("Unique", 1, "axis sorted", Many(selection::unique)),

    // Reductions and scans.
    op("ArgMax", 1, "axis keepdims select_last_index", One(|n| reduction::arg(n, Combiner::Max))),
    op("ArgMin", 1, "axis keepdims select_last_index", One(|n| reduction::arg(n, Combiner::Min))),
    op("CumProd", 2, "exclusive reverse", One(|n| reduction::running(n, Combiner::Multiply))),
    op("CumSum", 2, "exclusive reverse", One(|n| reduction::running(n, Combiner::Add))),
    op("LogCumSumExp", 1, "axis", One(reduction::running_log_sum_exp)),
    op("ReduceL1", 2, REDUCE, One(reduction::l1)),
    op("ReduceL2", 2, REDUCE, One(reduction::l2)),
    op("ReduceLogSum", 2, REDUCE, One(reduction::log_sum)),
    op("ReduceLogSumExp", 2, REDUCE, One(reduction::log_sum_exp)),
    op("ReduceMax", 2, REDUCE, One(|n| reduction::plain(n, Combiner::Max))),
    op("ReduceMean", 2, REDUCE, One(reduction::mean)),
    op("ReduceMin", 2, REDUCE, One(|n| reduction::plain(n, Combiner::Min))),
    op("ReduceProd", 2, REDUCE, One(|n| reduction::plain(n, Combiner::Multiply))),
    op("ReduceSum", 2, REDUCE, One(|n| reduction::plain(n, Combiner::Add))),
    op("ReduceSumSquare", 2, REDUCE, One(reduction::sum_square)),

    // Products.
    op("Det", 1, "", One(product::determinant)),
    op("Einsum", ANY, "equation", One(einsum::einsum)),
    op("Gemm", 3, "alpha beta transA transB", One(product::gemm)),
    op("GroupedMatMul", 4, "transB", One(product::grouped)),
    op("MatMul", 2, "", One(product::matmul)),

    // Convolutions and pools.
    op("AveragePool", 1, POOL, One(|n| pool::average(n, n.ranked(0, 3..)?))),
    op("CausalConvWithState", 4, "activation dilation", Many(convolution::causal)),
    op("Col2Im", 3, "dilations pads strides", One(convolution::columns_to_image)),
    op("Conv", 3, CONV, One(convolution::conv)),
    op("ConvTranspose", 3,
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
       One(convolution::transposed)),
    op("GlobalAveragePool", 1, "", Unary(|_, x| pool::global_average(x))),
    op("GlobalLpPool", 1, "p", One(pool::global_lp)),
    op("GlobalMaxPool", 1, "", Unary(|_, x| x.reduce_keeping(Combiner::Max, &pool::spatial(x)))),
    op("LpPool", 1, POOL, One(pool::lp)),
    op("MaxPool", 1, POOL, Many(pool::max)),
    op("MaxRoiPool", 2, "pooled_shape spatial_scale", One(pool::max_of_regions)),
    op("MaxUnpool", 3, "kernel_shape pads strides", One(pool::unpool)),

    // Resampling.
    op("AffineGrid", 2, "align_corners", One(sampling::affine_grid)),
    op("DeformConv", 5, "dilations group kernel_shape offset_group pads strides",
       One(sampling::deform_conv)),
    op("GridSample", 2, "align_corners mode padding_mode", One(sampling::grid_sample)),
    op("Resize", 4,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside \
        extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
       One(resize::resize)),
    op("RoiAlign", 3,
       "coordinate_transformation_mode mode output_height output_width sampling_ratio \
        spatial_scale",
       One(sampling::roi_align)),
    op("Upsample", 2, "mode scales", One(resize::resize)),

    // Normalizations and losses.
    op("BatchNormalization", 5, "epsilon momentum spatial training_mode",
       Many(normalization::batch)),
    op("GroupNormalization", 3, "epsilon num_groups stash_type", One(normalization::group)),
    op("InstanceNormalization", 3, "epsilon", One(normalization::instance)),
    op("LayerNormalization", 3, "axis epsilon stash_type", Many(normalization::layer)),
    op("LpNormalization", 1, "axis p", One(normalization::lp)),
    op("LRN", 1, "alpha beta bias size", One(normalization::local_response)),
    op("MeanVarianceNormalization", 1, "axes epsilon", One(normalization::mean_variance)),
    op("NegativeLogLikelihoodLoss", 3, "ignore_index reduction", One(loss::likelihood)),
    op("RMSNormalization", 2, "axis epsilon stash_type", One(normalization::root_mean_square)),
    // ONNX Runtime's tools write this name in the default domain.
    op("SimplifiedLayerNormalization", 2, "axis epsilon stash_type",
       One(normalization::root_mean_square)),
    op("SoftmaxCrossEntropyLoss", 3, "ignore_index reduction", Many(loss::cross_entropy)),

    // Sequence models.
    op("Attention", 7,
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode \
        right_window_size scale softcap softmax_precision",
       Many(attention::attention)),
    op("GRU", 6, RECURRENT, Many(|n| recurrent::run(n, recurrent::GRU))),
    op("LinearAttention", 6, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
       Many(linear_attention::linear_attention)),
    op("LSTM", 8, RECURRENT, Many(|n| recurrent::run(n, recurrent::LSTM))),
    op("RNN", 6, RECURRENT, Many(|n| recurrent::run(n, recurrent::RNN))),
    op("RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim",
       One(attention::rotary_embedding)),

    // Signals.
    op("BlackmanWindow", 1, WINDOW, One(|n| signal::window(n, [0.42, 0.5, 0.08]))),
    op("DFT", 3, "axis inverse onesided", One(signal::dft)),
    op("HammingWindow", 1, "alpha beta output_datatype periodic", One(signal::hamming)),
    op("HannWindow", 1, WINDOW, One(|n| signal::window(n, [0.5, 0.5, 0.0]))),
    op("MelWeightMatrix", 5, "output_datatype", One(signal::mel_weights)),
    op("STFT", 4, "onesided", One(signal::stft)),

    // Quantization.
    op("ConvInteger", 4, CONV, One(quantized::conv_integer)),
    op("DequantizeLinear", 3, "axis block_size output_dtype", One(quantized::dequantize_linear)),
    op("DequantizePacked", 1, "format output_dtype shape", One(packing::dequantize)),
    op("DynamicQuantizeLinear", 1, "", Many(|n| Ok(quantized::dynamic(n.input(0)?).into()))),
    op("MatMulInteger", 4, "", One(quantized::matmul_integer)),
    op("Pack", 1, "axis bits group_size output_type radix", One(packing::pack)),
    op("QLinearConv", 9, CONV, One(quantized::conv)),
    op("QLinearMatMul", 8, "", One(quantized::matmul)),
    op("QuantizeLinear", 3, "axis block_size output_dtype precision saturate",
       One(quantized::quantize_linear)),
    op("Unpack", 2, "axis bits group_size radix", One(packing::unpack)),

    // Control flow, sequences and optional values.
    op("ConcatFromSequence", 1, "axis new_axis", One(sequence::concat)),
    op("If", 1, "else_branch then_branch", Values(control::branch)),
    op("Loop", ANY, "body", Values(control::repeat)),
    op("Optional", 1, "type", Values(|n| Ok(vec![n.value(0)]))),
    op("OptionalGetElement", 1, "", Values(sequence::optional_element)),
    op("OptionalHasElement", 1, "", One(sequence::has_element)),
    op("Scan", ANY,
       "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes \
        scan_output_directions",
       Many(control::scan)),
    op("SequenceAt", 2, "", One(sequence::at)),
    op("SequenceConstruct", ANY, "", Values(|n| Ok(sequence::of(n.all()?)))),
    op("SequenceEmpty", 0, "dtype", Values(|_| Ok(sequence::of(Vec::new())))),
    op("SequenceErase", 2, "", Values(sequence::erase)),
    op("SequenceInsert", 3, "", Values(sequence::insert)),
    op("SequenceLength", 1, "", One(sequence::length)),
    op("SequenceMap", ANY, "body", Values(sequence::map)),
    op("SplitToSequence", 2, "axis keepdims", Values(sequence::split)),
];
