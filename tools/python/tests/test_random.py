"""`stablehlo.rng` gives new numbers at each use, and the same sequence in each process."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np

import tenon

PROGRAM = """
func.func @main() -> tensor<4xf32> {
  %low = stablehlo.constant dense<0.0> : tensor<f32>
  %high = stablehlo.constant dense<1.0> : tensor<f32>
  %shape = stablehlo.constant dense<4> : tensor<1xi64>
  %0 = stablehlo.rng %low, %high, %shape, distribution = UNIFORM : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
"""


def test_each_op_trip_and_call_has_its_own_numbers(run):
    @jax.jit
    def draw():
        return jax.lax.rng_uniform(np.int32(0), np.int32(2**31 - 1), (2,))

    def repeat(function, count):
        return jax.lax.scan(lambda _, i: (None, function(i)), None, jnp.arange(count))[1]

    def nested():
        inner = lambda i: jax.lax.cond(i % 2 == 0, draw, lambda: draw() + 1)
        unrolled = jax.lax.fori_loop(0, 2, lambda _, x: x ^ draw(), jnp.zeros(2, jnp.int32))
        return jnp.concat([draw(), draw(), unrolled, repeat(lambda _: repeat(inner, 4), 3).ravel()])

    numbers = np.concatenate([run(nested), run(nested)])
    assert len(set(numbers)) == len(numbers) == 60


def test_the_widest_range(run):
    numbers = run(lambda: jax.lax.rng_uniform(np.float32(-3e38), np.float32(3e38), (1000,)))
    assert 400 < (numbers > 0).sum() < 600 and np.isfinite(numbers).all()


def test_loops_of_scf_draw_anew():
    module = tenon.compile(
        PROGRAM.replace("@main", "private @draw")
        + """
        func.func @main() -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %two = arith.constant 2 : index
          %none = stablehlo.constant dense<0.0> : tensor<4xf32>
          %for:2 = scf.for %i = %zero to %two step %one iter_args(%a = %none, %b = %none)
              -> (tensor<4xf32>, tensor<4xf32>) {
            %new = func.call @draw() : () -> tensor<4xf32>
            scf.yield %b, %new : tensor<4xf32>, tensor<4xf32>
          }
          %while:3 = scf.while (%i = %zero, %a = %none, %b = %none)
              : (index, tensor<4xf32>, tensor<4xf32>) -> (index, tensor<4xf32>, tensor<4xf32>) {
            %go = arith.cmpi slt, %i, %two : index
            scf.condition(%go) %i, %a, %b : index, tensor<4xf32>, tensor<4xf32>
          } do {
          ^bb0(%i: index, %a: tensor<4xf32>, %b: tensor<4xf32>):
            %new = func.call @draw() : () -> tensor<4xf32>
            %next = arith.addi %i, %one : index
            scf.yield %next, %b, %new : index, tensor<4xf32>, tensor<4xf32>
          }
          return %for#0, %for#1, %while#1, %while#2 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
        }"""
    )
    assert len(set(np.concatenate(module.main()))) == 16


def test_calls_differ_and_processes_do_not():
    module = tenon.compile(PROGRAM)
    assert len({module.main().tobytes() for _ in range(5)}) == 5

    script = f"import tenon; module = tenon.compile({PROGRAM!r}); print(module.main(), module.main())"
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert first == second
