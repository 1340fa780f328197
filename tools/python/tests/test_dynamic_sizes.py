"""One module gives XLA's results at every size, on either side of where its kernels change their way.

The programs are on whole numbers, so that they must agree exactly.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tenon

rng = np.random.default_rng(0)

# Around the vectors of a batch of loops, which have 64, 16, 4 or 1 members.
BATCHES = [1, 3, 4, 7, 16, 23, 64, 87, 1000]


def integers(*shape, low=-50, high=50):
    return rng.integers(low, high, shape, np.int32)


def check(run, function, shapes, calls):
    specs = jax.export.symbolic_args_specs(calls[0], shapes)
    main = tenon.compile(jax.export.export(jax.jit(function))(*specs), run.device).main
    for arguments in calls:
        for own, other in zip(
            jax.tree.leaves(main(*arguments)), jax.tree.leaves(jax.jit(function)(*arguments)), strict=True
        ):
            np.testing.assert_array_equal(own, other, err_msg=str([argument.shape for argument in arguments]))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_over_a_batch(run, reverse):
    def function(factors, terms, first):
        return lax.scan(lambda state, row: (state * row[0] + row[1],) * 2, first, (factors, terms), reverse=reverse)

    calls = [(integers(steps, size), integers(steps, size), integers(size)) for steps in [1, 9] for size in BATCHES]
    check(run, function, ("t, b", "t, b", "b"), calls)


def test_members_with_small_states_of_their_own(run):
    def function(rows, weights):
        return lax.scan(lambda state, row: ((state @ weights + row) % 17,) * 2, rows[0], rows)

    check(run, function, ("t, b, 3", "3, 3"), [(integers(5, size, 3), integers(3, 3)) for size in BATCHES])


def test_members_that_update_a_place_of_their_state(run):
    def function(first, row):
        return lax.fori_loop(
            0, 40, lambda i, state: state.at[:, i % 3].set(row + i).at[:, i % 2].add(state[:, 2]), first
        )

    check(run, function, ("b, 3", "b"), [(integers(size, 3), integers(size)) for size in BATCHES])


def test_members_that_stop_at_different_steps(run):
    def steps(start):
        step = lambda s: (jnp.where(s[0] % 2 == 0, s[0] // 2, 3 * s[0] + 1), s[1] + 1)
        return lax.while_loop(lambda s: s[0] > 1, step, (start, 0))[1]

    check(run, jax.vmap(steps), ("b",), [(integers(size, low=1, high=27),) for size in BATCHES])


@pytest.mark.parametrize("with_count", [False, True])
def test_a_batch_may_have_no_members(run, with_count):
    def function(first, steps):
        count, last = lax.while_loop(lambda s: s[0] < steps, lambda s: (s[0] + 2, s[1] * 3 + s[0]), (0, first[1:]))
        return (last, count) if with_count else last

    check(run, function, ("b", ""), [(integers(size), np.int32(7)) for size in [2, 1, 18]])


def test_a_state_with_two_dynamic_sizes(run):
    def function(first, row):
        return lax.fori_loop(0, 40, lambda i, state: (state * 3 + row + i) % 101, first)

    check(run, function, ("a, b", "b"), [(integers(a, b), integers(b)) for a, b in [(1, 1), (3, 21), (21, 3), (5, 5)]])


def test_members_that_depend_on_each_other(run):
    def function(first):
        return lax.fori_loop(0, 40, lambda i, state: (state[::-1] * 3 + state + i) % 101, first)

    check(run, function, ("b",), [(integers(size),) for size in BATCHES])


@pytest.mark.parametrize("shapes", [("n", "n"), None])
def test_long_reductions_keep_their_last_elements(run, shapes):
    def function(x, y):
        shared = x * y
        return (x * 3 + y).sum(), shared.max(), (shared ^ x).sum(), shared, (x + jnp.arange(x.shape[0])).max()

    lengths = [1, 16383, 16384, 16385, 65536, 100_003] if shapes else [1_000_003]
    check(run, function, shapes, [(integers(length), integers(length)) for length in lengths])


@pytest.mark.parametrize("shapes", [("n, 5", "n, 18"), None])
def test_deep_products_keep_their_last_rows(run, shapes):
    lengths = [1, 511, 512, 513, 1500] if shapes else [20_011]
    check(
        run,
        lambda x, y: (x.T @ y, y.sum(0)),
        shapes,
        [(integers(length, 5), integers(length, 18)) for length in lengths],
    )


@pytest.mark.parametrize("weights", [(2048, 70), (3072, 600), (2053, 40)])
def test_long_weights_take_any_number_of_rows(run, weights):
    weights = integers(*weights, low=-8, high=8).astype(np.float32)
    calls = [(integers(2, rows, len(weights)).astype(np.float32),) for rows in [1, 3, 25, 100]]
    check(run, lambda x: x @ weights + weights[0], (f"b, n, {len(weights)}",), calls)


def test_many_rows_go_by_wide_weights_in_bands(run):
    weights = integers(400, 360, low=-8, high=8).astype(np.float32)
    calls = [(integers(1, rows, 400).astype(np.float32),) for rows in [1, 190, 383, 384, 577, 1001, 2500]]
    check(run, lambda x: x @ weights, ("b, n, 400",), calls)


def test_rows_of_any_length_and_number(run):
    def function(x, row):
        return x + row, x - x.max(1, keepdims=True), x.argmax(1), x.cumsum(1), x.sum()

    sizes = [(1, 1), (5000, 3), (300, 70), (3, 40_000), (40, 3000)]
    check(run, function, ("n, m", "m"), [(integers(n, m), integers(m)) for n, m in sizes])


def test_sorts_are_stable_at_any_length(run):
    calls = [(integers(2, length, low=-300, high=300),) for length in [1, 2, 255, 256, 257, 3000]]
    check(run, lambda x: (x.sort(), x.argsort()), ("2, n",), calls)


def test_short_rows_of_any_number(run):
    check(run, jnp.cross, ("n, 3", "n, 3"), [(integers(size, 3), integers(size, 3)) for size in [*BATCHES, 50_001]])


def test_transposes_with_a_short_side(run):
    check(run, lambda x: x.T, ("n, 12",), [(integers(size, 12),) for size in [*BATCHES, 9001]])


def test_a_gate_from_the_statistics_of_an_image(run):
    def function(image, mix, weights):
        return (image * (image.sum((1, 2)) @ mix % 7)[:, None, None]) @ weights

    # Floats hold these sums exactly.
    small = lambda *shape: integers(*shape, low=-4, high=5).astype(np.float32)
    calls = [(small(size, 7, 7, 72), small(72, 72), small(72, 40)) for size in [1, 3]]
    check(run, function, ("b, 7, 7, 72", "72, 72", "72, 40"), calls)


def test_a_loop_adds_up_outer_products_in_place(run):
    def function(rows, columns):
        step = lambda total, pair: (total + pair[0].T @ pair[1], None)
        return lax.scan(step, jnp.zeros((137, 409), jnp.float32), (rows, columns))[0]

    calls = [tuple(integers(steps, 1, size).astype(np.float32) for size in (137, 409)) for steps in [1, 6]]
    check(run, function, ("t, ...", "t, ..."), calls)
