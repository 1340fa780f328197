"""All that the package asks of JAX, which is imported only by way of this file."""

import hashlib
import io
from collections.abc import Callable
from typing import Any

import numpy as np

try:
    import jax
except ImportError as error:
    raise ImportError("this part of Tenon needs JAX: pip install jax") from error

# JAX has no public names for these two. The first is all the settings that a trace depends on.
from jax._src.config import trace_context
from jax._src.core import trace_state_clean as is_outside_transformations
from jax.extend.mlir import passmanager
from jax.interpreters import mlir
from jax.tree_util import tree_flatten

from ._arrays import NUMBERS, to_numpy

__all__ = ["is_outside_transformations", "jax", "trace_context", "tree_flatten"]

Conversion = Callable[[Any], Any]


def export(jitted: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Whatever device Tenon compiles for, its input is what JAX makes for a CPU.

    JAX refuses the custom calls that a later JAX may not read. That does not matter to an export that is compiled at
    once, and the compiler refuses by name those that it does not serve.
    """
    any_custom_call = jax.export.DisabledSafetyCheck.custom_call("ALL")
    return jax.export.export(jitted, platforms=["cpu"], disabled_checks=[any_custom_call])(*args, **kwargs)


def with_plain_signature(exported: Any) -> Any:
    """The same program, taking each leaf of its arguments and nothing else.

    JAX leaves out the arguments that a function does not use, and adds one that chooses among several platforms.
    """
    if len(exported.module_kept_var_idx) == len(exported.in_avals) and len(exported.platforms) == 1:
        return exported
    args, kwargs = exported.in_tree.unflatten([specification(aval) for aval in exported.in_avals])
    platform = "cpu" if "cpu" in exported.platforms else exported.platforms[0]
    again = jax.export.export(
        jax.jit(exported.call, keep_unused=True), platforms=[platform], disabled_checks=exported.disabled_safety_checks
    )
    return again(*args, **kwargs)


def digest(exported: Any) -> str:
    """A hash of the program without its locations, which change whenever a line above the function does."""
    with mlir.make_ir_context():
        module, bytecode = exported.mlir_module(serialized=False), io.BytesIO()
        passmanager.PassManager.parse("builtin.module(strip-debuginfo)").run(module.operation)
        module.operation.write_bytecode(bytecode)
    return hashlib.sha256(bytecode.getbuffer()).hexdigest()


def describe(leaves: list[Any]) -> tuple[Any, ...]:
    """A key that tells apart all leaves that JAX would. Those of other libraries are replaced by NumPy's arrays."""
    key: list[Any] = []
    for position, leaf in enumerate(leaves):
        if type(leaf) is np.ndarray:
            key.append((leaf.shape, leaf.dtype))
        elif type(leaf) in NUMBERS:
            key.append(type(leaf))
        elif isinstance(leaf, jax.Array):
            key.append(leaf.aval)
        elif isinstance(leaf, jax.ShapeDtypeStruct):
            key.append(leaf)
        else:
            try:
                # As for JAX, a member of an IntEnum is a number, though not a weak one.
                array = np.asarray(leaf) if isinstance(leaf, int | float | complex) else to_numpy(leaf)
            except TypeError as error:
                raise TypeError(f"{error}; name such an argument in static_argnums or static_argnames") from None
            leaves[position] = array
            key.append((array.shape, array.dtype))
    return tuple(key)


def specification(leaf: Any) -> Any:
    """Only the type, so that a trace knows nothing of the device that holds the leaf."""
    aval = leaf if isinstance(leaf, jax.core.ShapedArray | jax.ShapeDtypeStruct) else jax.typeof(leaf)
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


def argument_conversion(leaf: Any, aval: Any) -> Conversion | None:
    """What makes the module's argument of a leaf of this kind, if it is not one already."""
    dtype = aval.dtype
    if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        return lambda key: np.asarray(jax.random.key_data(key))
    if dtype == jax.dtypes.float0:
        return lambda _: np.zeros(aval.shape, bool)
    if type(leaf) is np.ndarray and leaf.dtype == dtype:
        return None
    # Without jax_enable_x64, this is where 64 bits become 32.
    return lambda leaf: np.asarray(leaf, dtype)


def result_conversion(aval: Any) -> Conversion | None:
    """What makes JAX's result of the module's, where NumPy has no such type."""
    if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key):
        return lambda data: jax.random.wrap_key_data(data, dtype=aval.dtype)
    if aval.dtype == jax.dtypes.float0:
        return lambda data: np.zeros(data.shape, aval.dtype)
    return None
