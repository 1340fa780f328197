"""Arguments by name."""

import pickle

import jax
import numpy as np
import pytest

import tenon

PROGRAM = """
func.func @main(%a: tensor<?xf32> {tenon.name = "values", tenon.sizes = ["batch"]}, %b: tensor<?xf32> {tenon.name = "b.0"})
    -> (tensor<?xf32> {tenon.name = "difference"}) {
  %0 = stablehlo.subtract %a, %b : tensor<?xf32>
  return %0 : tensor<?xf32>
}
"""
A, B = np.float32([5, 7]), np.float32([1, 2])


@pytest.fixture(scope="module")
def main():
    return tenon.compile(PROGRAM).main


def test_keywords_come_in_any_order_after_the_positions(main):
    for result in (main(A, **{"b.0": B}), main(**{"b.0": B}, values=A), main.execute(**{"b.0": B}, values=A)):
        assert np.asarray(result).tolist() == [4, 5]


def test_a_type_has_names_and_is_still_a_pair(main):
    first = pickle.loads(pickle.dumps(main.arguments[0]))
    assert (first.name, first.size_names, first) == ("values", ("batch",), ((None,), np.float32))
    assert (main.results[0].name, main.results[0].size_names) == ("difference", (None,))


@pytest.mark.parametrize(
    ("values", "named", "message"),
    [
        ((A,), {"c": B}, "@main has no argument 'c'"),
        ((A,), {"values": B}, r"argument 0 \('values'\) of @main is given twice"),
        ((), {"values": A}, r"nothing is given for argument 1 \('b.0'\)"),
        ((A, B, B), {"values": A}, "takes 2 arguments, and got 4"),
        ((A,), {"b.0": "text"}, r"argument 1 \('b.0'\) of @main: a str is not"),
        ((A,), {"b.0": np.int32([1, 2])}, r"argument 1 \('b.0'\) of @main is 2xi32"),
    ],
)
def test_mistakes_are_named(main, values, named, message):
    with pytest.raises(TypeError, match=message):
        main(*values, **named)


@pytest.mark.parametrize("shapes", [None, "n"])
def test_the_cache_tells_apart_functions_that_differ_only_in_their_names(shapes):
    specs = jax.export.symbolic_args_specs((A, B), shapes)
    forward, backward = (tenon.jit(f).compile(*specs).main for f in (lambda a, b: a - b, lambda b, a: b - a))
    assert (forward(a=A, b=B).tolist(), backward(a=A, b=B).tolist()) == ([4, 5], [-4, -5])
