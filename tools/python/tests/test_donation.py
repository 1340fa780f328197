"""Donated arguments are updated in place, and nothing that a caller can still see is."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

ZEROS, ROW = np.zeros((8, 4), np.float32), np.arange(1, 5, dtype=np.float32)


def write(cache, position, row):
    return jax.lax.dynamic_update_slice(cache, row[None], (position, 0))


def with_rows(*positions):
    cache = ZEROS.copy()
    cache[list(positions)] = ROW
    return cache


def address(buffer):
    return np.asarray(buffer).ctypes.data


@pytest.fixture(scope="module")
def step():
    return tenon.jit(write, donate_argnums=0, cache=False)


@pytest.mark.parametrize("donation", [{"donate_argnums": np.int64(0)}, {"donate_argnames": "cache"}])
@pytest.mark.parametrize("make", [np.array, jnp.array])
def test_a_loop_stays_in_one_buffer_and_spares_the_first_array(donation, make, compilations):
    step, first = tenon.jit(write, **donation, cache=False), make(ZEROS)
    cache = step(first, 0, ROW)
    start = address(cache)
    for position in (2, 5):
        cache = step(cache, position, ROW)
        assert address(cache) == start
    assert len(compilations) == 1
    cache = step(row=ROW, position=6, cache=cache)
    assert address(cache) == start
    assert_array_equal(cache, with_rows(0, 2, 5, 6))
    assert_array_equal(first, ZEROS)


def test_a_donated_buffer_is_gone_and_a_kept_one_is_not(device):
    step = tenon.jit(write, donate_argnums=0, device=device)
    old = step(ZEROS, 1, ROW)
    branch = step(old.kept(), 2, ROW)
    assert not old.is_donated()
    new = step(old, 3, ROW)
    assert old.is_donated()
    assert repr(old) == f"<tenon.Buffer 8x4xf32 on {device}, donated>"
    uses = [np.asarray, np.from_dlpack, tenon.to_device, lambda old: old + 1]
    for use in [*uses, lambda old: step(old, 0, ROW), lambda old: step(old.kept(), 0, ROW)]:
        with pytest.raises(ValueError, match="the buffer was donated to @main"):
            use(old)
    assert_array_equal(branch, with_rows(1, 2))
    assert_array_equal(step(new, 4, ROW), with_rows(1, 3, 4))


@pytest.mark.parametrize(
    "view",
    [np.asarray, np.from_dlpack, jax.dlpack.from_dlpack, lambda cache: cache[:], lambda cache: cache.data],
)
def test_what_a_view_can_see_is_never_written(step, view):
    cache = step(ZEROS, 1, ROW)
    seen = view(cache)
    assert_array_equal(step(step(cache, 2, ROW), 3, ROW), with_rows(1, 2, 3))
    assert cache.is_donated()
    assert_array_equal(seen, with_rows(1))


def test_a_buffer_is_donated_once_and_may_be_read_beside(device):
    both = tenon.jit(lambda a, b: (a + b[::-1], b * 2), donate_argnums=(0, 1), device=device)
    assert both.compile(ROW, ROW).main.donations == {0: 0, 1: 1}
    buffer = tenon.to_device(ROW, device)
    with pytest.raises(ValueError, match=r"argument 1 \('b'\) of @main: the buffer is also donated as argument 0"):
        both(buffer, buffer)
    with pytest.raises(ValueError, match=r"argument 1 \('b'\) of @main is 3xf32"):
        both.compile(ROW, ROW).main(buffer, ROW[:3])
    assert_array_equal(both(buffer, buffer.kept()), [ROW + ROW[::-1], ROW * 2])


def test_of_threads_that_donate_one_buffer_one_has_it(step):
    def attempt(cache, position):
        try:
            return [(position, step(cache, position, ROW))]
        except ValueError:
            return []

    with ThreadPoolExecutor(4) as threads:
        for _ in range(30):
            attempts = threads.map(attempt, [tenon.to_device(ZEROS)] * 4, range(4))
            [(position, cache)] = [won for attempt in attempts for won in attempt]
            assert_array_equal(cache, with_rows(position))


def test_a_module_gives_arrays_for_arrays_and_writes_none(step):
    main, array = step.compile(ZEROS, 0, ROW).main, ZEROS.copy()
    result = main(array, 1, ROW)
    assert type(result) is np.ndarray
    main(result, 2, ROW)
    assert_array_equal([array, result], [ZEROS, with_rows(1)])


def test_a_training_loop_gives_jaxs_results():
    def train(state, x):
        key, other = jax.random.split(state["key"])
        loss, slope = jax.value_and_grad(lambda w: ((w - x) ** 2).sum())(state["w"])
        return {"key": key, "w": state["w"] - slope / 4, "bits": state["bits"] ^ jax.random.bits(other)}, loss

    def run(jit):
        state, step = (
            {"key": jax.random.key(0), "w": np.zeros(4, np.float32), "bits": np.uint32(0)},
            jit(train, donate_argnums=0),
        )
        for _ in range(3):
            state, loss = step(state, ROW)
        return state["w"].tolist(), int(state["bits"]), f"{loss:.4f}"

    assert run(tenon.jit) == run(jax.jit)


def test_inside_jaxs_transformations_nothing_is_donated(step):
    cache = jnp.zeros((2, 8, 4))
    assert_array_equal(jax.vmap(step, (0, 0, None))(cache, np.int32([1, 2]), ROW), [with_rows(1), with_rows(2)])
    assert not cache.is_deleted()


@pytest.mark.parametrize("platforms", [["cpu"], ["cuda", "cpu"]])
def test_an_export_keeps_its_donations(platforms):
    function = jax.jit(lambda unused, pair: (pair[0] + 1, pair[1] * 2), donate_argnums=1)
    exported = jax.export.export(function, platforms=platforms)(ROW, (ROW, ZEROS))
    assert tenon.compile(exported).main.donations == {1: 0, 2: 1}


@pytest.mark.parametrize("shape", [(), (7,), (131, 257)])
def test_an_elementwise_step_overwrites_its_state(device, shape):
    def momentum(state, slope):
        speed = state["speed"] / 2 + slope.T
        return {"speed": speed, "weights": state["weights"] - speed}, speed * speed

    # Small whole numbers and halves, so that every step is exact.
    slope = np.random.default_rng(0).integers(-4, 5, shape[::-1]).astype(np.float32)
    expected = {"speed": np.ones(shape, np.float32), "weights": np.ones(shape, np.float32)}
    step, state = tenon.jit(momentum, donate_argnums=0, device=device), expected
    addresses = set()
    for _ in range(3):
        (state, squares), (expected, expected_squares) = step(state, slope), momentum(expected, slope)
        jax.tree.map(assert_array_equal, (state, squares), (expected, expected_squares))
        addresses.add((address(state["speed"]), address(state["weights"])))
    assert len(addresses) == 1 or device != "local-task"


@pytest.mark.parametrize(
    "function",
    [lambda w, g: w - w.T, lambda w, g: w - w[::-1], lambda w, g: w - w[:1], lambda w, g: w - g @ g],
    ids=["transposed", "reversed", "broadcast", "product"],
)
def test_a_step_that_reads_its_state_elsewhere_sees_the_old_one(device, function):
    w, g = np.random.default_rng(0).integers(-4, 5, (2, 131, 131)).astype(np.float32)
    assert_array_equal(
        tenon.jit(function, donate_argnums=0, device=device)(tenon.to_device(w, device), g), function(w, g)
    )
