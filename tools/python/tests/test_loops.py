"""Loops give what XLA gives, whichever of their parts move out, update in place or become one kernel.

Most programs are on integers, so that they must agree exactly.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tenon

rng = np.random.default_rng(0)


def integers(*shape, low=-50, high=50):
    return rng.integers(low, high, shape, np.int32)


def floats(*shape):
    return rng.standard_normal(shape, np.float32)


def compiled(run, function, *examples, shapes=None):
    specs = jax.export.symbolic_args_specs(examples, shapes)
    return tenon.compile(jax.export.export(jax.jit(function))(*specs), run.device).main


def assert_same(got, expected, tolerance=0.0):
    for own, other in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(own, other, rtol=tolerance, atol=tolerance)


def check(run, function, *arguments, tolerance=0.0):
    assert_same(run(function, *arguments), jax.jit(function)(*arguments), tolerance)


def collatz_steps(start):
    step = lambda s: (jnp.where(s[0] % 2 == 0, s[0] // 2, 3 * s[0] + 1), s[1] + 1)
    return lax.while_loop(lambda s: s[0] > 1, step, (start, 0))[1]


@pytest.mark.parametrize("steps", [0, 1, 90])
def test_branches_update_a_table_or_pass_it_on(run, steps):
    def function(table, kinds, places, steps):
        def step(i, state):
            table, total = state
            at = places[i]
            branches = [
                lambda: (table.at[at].add(total), total + 1),
                lambda: (table, total + table[at]),
                lambda: (table.at[at].set(table[i]).at[i].set(table[at]), total),
                lambda: (table.at[jnp.stack([at, i, at])].add(i), total),
            ]
            return lax.switch(kinds[i], branches)

        return lax.fori_loop(0, steps, step, (table, 1)), table

    # Some places are outside the table.
    check(run, function, integers(100), integers(90, low=0, high=4), integers(90, low=-120, high=120), np.int32(steps))


def test_the_old_table_is_read_after_its_update(run):
    def step(i, state):
        table, total = state
        new = lax.cond(total % 2 == 0, lambda: table.at[i].add(3), lambda: table)
        return new, total + table[new[i] % 80] + table[i]

    check(run, lambda table: lax.fori_loop(0, 80, step, (table, 0)), integers(80))


def test_an_inner_loop_updates_the_table_of_the_outer(run):
    def insert(i, a):
        is_larger = lambda s: (s[0] > 0) & (s[1][s[0] - 1] > a_i)
        a_i = a[i]
        j, a = lax.while_loop(is_larger, lambda s: (s[0] - 1, s[1].at[s[0]].set(s[1][s[0] - 1])), (i, a))
        return a.at[j].set(a_i)

    x = integers(70)
    assert_same(run(lambda a: lax.fori_loop(1, 70, insert, a), x), np.sort(x))


def test_a_step_reads_one_element_of_a_long_row(run):
    function = lambda rows: lax.scan(lambda at, row: (row[at], row[at + 1]), 3, rows, reverse=True)
    check(run, function, integers(30, 90, low=-100, high=100))


def test_a_scan_of_dynamic_length(run):
    function = lambda x: lax.scan(lambda c, x: (c // 2 + x, jnp.stack([c, x])), 1, x)
    main = compiled(run, function, integers(5), shapes=["n"])
    for length in [1, 2, 131]:
        x = integers(length)
        assert_same(main(x), jax.jit(function)(x))


@pytest.mark.parametrize("shape", [(8,), (91,), (9, 21)])
def test_members_of_a_batch_stop_at_different_steps(run, shape):
    function = jnp.vectorize(collatz_steps)
    check(run, function, integers(*shape, low=0, high=12))
    check(run, function, np.ones(shape, np.int32))


def test_a_batch_of_scans_with_an_inner_loop_and_a_shared_output(run):
    def scan(x):
        step = lambda c, s: (jnp.stack([c[1], (c[0] + collatz_steps(s[0])) % 17]), (c[0], s[1] * 2))
        return lax.scan(step, jnp.array([1, 2]), (x, jnp.arange(70)))

    check(run, jax.vmap(scan, out_axes=(0, (0, None))), integers(37, 70, low=0, high=5))


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: x.sum(0),
        lambda x: x[::-1],
        lambda x: x.T,
        lambda x: x[3],
        lambda x: x[x[:, 0] % 16],
        lambda x: jnp.roll(x, 1, 0),
    ],
)
def test_rows_that_depend_on_each_other_are_no_batch(run, mix):
    check(run, lambda x: lax.fori_loop(0, 20, lambda i, x: (x + mix(x) + i) % 101, x), integers(16, 16))


def test_small_factorisations_in_a_loop(run):
    def step(_, a):
        gram = a @ a.T
        lu, pivots, _ = lax.linalg.lu(a)
        solutions = [
            lax.linalg.triangular_solve(gram, a, left_side=left, lower=lower, transpose_a=transpose, unit_diagonal=unit)
            for left, lower, transpose, unit in [
                (True, True, False, False),
                (True, False, True, True),
                (False, True, True, False),
                (False, False, False, False),
            ]
        ]
        return None, (lu, pivots, jnp.linalg.cholesky(gram - 0.5 * jnp.eye(3)), solutions)

    a = floats(24, 3, 3) + 2 * np.eye(3, dtype=np.float32)[::-1]
    a[0, :, 0] = 0
    function = lambda a: lax.scan(step, None, a)[1]
    check(run, function, a, tolerance=2e-3)
    check(run, jax.vmap(function), a.reshape(12, 2, 3, 3), tolerance=2e-3)


@pytest.mark.parametrize("steps", [0, 3])
def test_what_a_loop_does_not_change(run, steps):
    function = lambda a, x, steps: lax.fori_loop(0, steps, lambda i, x: ((a.T @ a) @ x + jnp.sort(a[0]) + i) % 97, x)
    arguments = integers(9, 70), integers(70), np.int32(steps)
    check(run, function, *arguments)
    assert_same(run(function, *arguments, shapes=["m, n", "n", ""]), jax.jit(function)(*arguments))


def test_a_rejection_sampler(run):
    """Its inner loops give other values than they take, so they cannot be stopped and started again."""
    check(run, lambda key, a: jax.random.gamma(key, a), jax.random.PRNGKey(3), np.float32([0.5, 2, 7]), tolerance=1e-4)


def test_a_long_inner_loop_whose_test_computes_what_its_body_uses(run):
    def search(total, limit):
        mixed = lambda s: s[0] * 7 + s[1] % 5
        _, count, _ = lax.while_loop(
            lambda s: mixed(s) < limit, lambda s: (s[0] + 1, s[1] + mixed(s) % 3, s[2] + 2), (0, total % 4, 0)
        )
        return total + count, count

    check(run, lambda limits: lax.scan(search, 0, limits), np.int32([0, 90, 70_000, 28_672]))


@pytest.mark.parametrize("shapes", [None, ("n, m", "")])
@pytest.mark.parametrize("steps", [0, 1, 2, 7])
@pytest.mark.parametrize("test_reads_state", [False, True])
def test_a_stencil_takes_any_number_of_steps(run, shapes, steps, test_reads_state):
    def step(xp, state):
        grid, before, count = state
        return (xp.roll(grid, 1, 0) * 3 + xp.roll(grid, -1, 1) + before) % 101, grid, count + 1

    def function(grid, steps):
        def goes_on(state):
            return state[2] < steps + (state[0].max() > 100 if test_reads_state else 0)

        return lax.while_loop(goes_on, lambda state: step(jnp, state), (grid, grid * 2, 0))

    grid = np.random.default_rng(0).integers(0, 101, (130, 90), np.int32)
    expected = grid, grid * 2, 0
    for _ in range(steps):
        expected = step(np, expected)
    for got, wanted in zip(run(function, grid, np.int32(steps), shapes=shapes), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
