"""How PyTorch is to rewrite ops as simpler ones while it traces.

PyTorch's own decompositions are preferred to the ONNX exporter's rules for the same ops. Those serve inference on
common models, and some leave out an argument or a result that only a gradient needs. The table does not consult the
exporter, which takes seconds to load and is not needed for a graph that is in the cache.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

from . import corrections, draws, gradients, transformer

aten = torch.ops.aten

# The ops that PyTorch could decompose, but which are better left to the exporter: they are primitive, or Tenon does
# more with the whole, or the decomposition writes in place.
KEPT = """
    _log_softmax _native_batch_norm_legit_no_training _scaled_dot_product_flash_attention_for_cpu _softmax _to_copy
    _unsafe_index.Tensor _unsafe_index_put _unsafe_view abs acos acosh add.Scalar add.Tensor addmm alias amax amin any
    any.dim any.dims arange arange.start arange.start_step as_strided_scatter asin asinh atan atanh bitwise_and.Scalar
    bitwise_and.Scalar_Tensor bitwise_and.Tensor bitwise_left_shift.Scalar_Tensor bitwise_left_shift.Tensor
    bitwise_left_shift.Tensor_Scalar bitwise_not bitwise_or.Scalar bitwise_or.Scalar_Tensor bitwise_or.Tensor
    bitwise_right_shift.Scalar_Tensor bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar bitwise_xor.Scalar
    bitwise_xor.Scalar_Tensor bitwise_xor.Tensor cat ceil clamp clamp.Tensor clone col2im complex constant_pad_nd cos
    cosh cumsum detach diagonal div.Scalar div.Scalar_mode div.Tensor div.Tensor_mode embedding empty_like empty_strided
    eq.Scalar eq.Tensor erf exp exp2 expand fill.Scalar fill.Tensor flip floor floor_divide fmod.Scalar fmod.Tensor full
    ge.Scalar ge.Tensor gelu grid_sampler_2d gt.Scalar gt.Tensor hardtanh index_select isinf isnan le.Scalar le.Tensor
    lift_fresh log log10 log2 logical_and logical_not logical_or logical_xor lt.Scalar lt.Tensor max_pool2d_with_indices
    max_pool3d_with_indices maximum mean mean.dim minimum mul.Scalar mul.Tensor ne.Scalar ne.Tensor neg new_empty
    new_empty_strided new_full new_ones new_zeros ones ones_like permute polar pow.Scalar pow.Tensor_Scalar
    pow.Tensor_Tensor prod prod.dim_int reciprocal reflection_pad1d reflection_pad2d reflection_pad3d relu
    remainder.Scalar remainder.Scalar_Tensor remainder.Tensor repeat replication_pad1d replication_pad2d
    replication_pad3d round round.decimals rsqrt select_scatter sigmoid sin sinh slice.Tensor slice_scatter
    split_with_sizes sqrt squeeze.dim sub.Scalar sub.Tensor sum sum.dim_IntList t tan tanh transpose.int tril triu trunc
    unbind.int unfold unsqueeze view where.self zeros zeros_like
"""


@functools.cache
def kept() -> set[torch._ops.OpOverload]:
    names = (name.partition(".") for name in KEPT.split())
    return {getattr(getattr(aten, packet), overload or "default") for packet, _, overload in names}


def may_decompose(op: Any) -> bool:
    """PyTorch draws the random numbers of a whole op, so that they are those of eager mode."""
    return (
        isinstance(op, torch._ops.OpOverload) and op not in kept() and (op._can_decompose() or not draws.is_random(op))
    )


@functools.cache
def table() -> dict[Any, Callable[..., Any]]:
    rules = {op: rule for op, rule in decomposition_table.items() if may_decompose(op)}
    return rules | corrections.RULES | draws.RULES | gradients.RULES | transformer.RULES
