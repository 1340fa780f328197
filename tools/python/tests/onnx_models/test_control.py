"""Branches, loops, local functions and sequences."""

import numpy as np
import pytest

import tenon

from .models import LAST, Case, between, compiled, formula, parse, results

FUNCTIONS = """
<domain: "local", opset_import: ["": 21]>
Scaled <factor: float = 2.0, axis> (x, bias) => (r, s) {
    f = Constant<value_float: float = @factor>() r = Mul(x, f) s = Softmax<axis: int = @axis>(x)
}
<domain: "local", opset_import: ["": 21, "local": 1]>
Twice <factor> (x, c) => (r) {
    a, unused = local.Scaled<factor: float = @factor, axis = 0>(x)
    r = If(c) <then_branch = g () => (t) { t = Concat<axis=0>(a, x) },
               else_branch = g () => (e) { e, s = local.Scaled<factor: float = @factor, axis = 0>(a) }>
}"""
IS_ODD = formula("n % 2")

# fmt: off
CASES = {
    "arms_of_other_sizes": Case("float[n,m] x, bool c", """
        y0, y1 = If<then_branch = g () => (a, b) { a = Concat<axis=0>(x, x) b = NonZero(x) },
                    else_branch = g () => (a, b) { a = Slice(x, [1], [3]) b = Identity(pair) }>(c)
        s = Shape(y0) y2 = ConstantOfShape(s) y3 = ReduceSum(y0, [0])""", c=IS_ODD, pair=np.int64([[1], [2]])),
    "branch_on_a_size": Case("float[n,m] x, float[k] w", """
        n = Shape<end=1>(x) c = Equal(n, [2])
        y = If<then_branch = g () => (a) { p = Reshape(x, [2,-1]) a = Add(p, w) },
               else_branch = g () => (a) { a = Transpose(x) }>(c)""", sizes=[(2, 3, 3), (2, 3, 1), (3, 2, 5), (0, 1, 4)]),
    "nested_branches": Case("float[n] x, bool c, bool d", """
        y = If<then_branch = g () => (a) {
                   t = Neg(x)
                   a = If<then_branch = g () => (b) { b = Concat<axis=0>(t, x) },
                          else_branch = g () => (b) { b = Identity(t) }>(d) },
               else_branch = g () => (a) <float[2] own = {1, 2}> { a = Identity(own) }>(c)""",
        sizes=[(n,) for n in range(6)], c=IS_ODD, d=formula("n > 2")),
    "counted_loop": Case("float[n,m] x, float[m] h", """
        s = Shape(x) n = Gather(s, 0)
        y0, y1 = Loop<body = g (int64 i, bool c, float[m] a) => (bool d, float[m] b, float[m] o) {
            d = Identity(c) r = Gather(x, i) b = Add(a, r) o = Mul(b, r) }>(n, "", h)""", least=1),
    "no_trips": Case("float[3] x, float[n] t", """
        n = Size(t)
        y0, y1, y2, y3 = Loop<body = g (int64 i, bool c, float[3] a, float[3] e) => (bool d, b, f, float[3] o, int64 p) {
            d = Identity(c) b = Neg(a) f = Abs(e) o = Add(a, e) p = Identity(i) }>(n, "", x, x)"""),
    "body_that_demands_a_count": Case("float[n] x", """
        n = Size(x)
        y = Loop<body = g (int64 i, bool c) => (bool d, float[3] o) { d = Identity(c) o = Reshape(x, [3]) }>(n, "")""",
        sizes=[(3,), (0,)]),
    "growing_state": Case("float[n,2] x, int64 k", """
        y0, y1 = Loop<body = g (int64 i, bool c, float[?,2] a, float[?,2] e) => (bool d, b, f) {
            d = Identity(c) t = Neg(a) b = Concat<axis=0>(t, x) f = Identity(a) }>(k, "", x, x)""", k=between(-1, 4)),
    "shrinking_state": Case("float[n] x", f"""
        n = Size(x) go = Greater(n, 1)
        y = Loop<body = g (int64 i, bool c, float[?] a) => (bool d, b) {{
            l = Slice(a, [1], [{LAST}]) r = Slice(a, [0], [-1]) b = Sub(l, r) s = Size(b) d = Greater(s, 1)
        }}>("", go, x)"""),
    "loop_on_data": Case("float[n,2] x, float limit", f"""
        y0, y1, y2 = Loop<body = g (int64 i, bool c, float a) => (bool d, float b, float[n,2] o, int64 p) {{
            b = Add(a, 1.0) d = Less(b, limit) o = Mul(x, b) p = Identity(i) }}>({LAST}, on, 0.0)""",
        on=True, limit=formula("n * 5")),
    "count_and_condition": Case("float[n] x, int64[1] k", """
        n = Size(x)
        y0, y1 = Loop<body = g (int64[1] i, bool[1] c, float[n] a) => (bool[1] d, b, int64[2] o) {
            b = Add(a, a) d = Less(i, n) o = Concat<axis=0>(i, i) }>(k, on, x)""", on=[True], k=formula("3")),
    "outputs_sized_by_data": Case("int64[n] x", """
        y = Loop<body = g (int64 i, bool c) => (bool d, o) { d = Identity(c) p = NonZero(x) o = Add(p, i) }>(3, "")"""),
    "nested_loops": Case("float[n,m] x", """
        s = Shape(x) n = Gather(s, 0) e = Constant<value = float[0] {}>()
        y = Loop<body = g (int64 i, bool c, float[?] all) => (bool d, next) {
            d = Identity(c) row = Gather(x, i) count = Add(i, 1)
            last, sums = Loop<body = g (int64 j, bool c2, float a) => (bool d2, float b, float o) {
                d2 = Identity(c2) sum = ReduceSum<keepdims=0>(row) r = Mod(j, 2) odd = Equal(r, 1)
                b = If<then_branch = g () => (t) { t = Add(a, sum) }, else_branch = g () => (t) { t = Neg(a) }>(odd)
                o = Identity(b) }>(count, "", 1.0)
            next = Concat<axis=0>(all, sums) }>(n, "", e)"""),
    "scan": Case("float[n,t] x, float[t,n] z, float[n] h", """
        y0, y1, y2 = Scan<num_scan_inputs=2, scan_input_axes=[1,0], scan_input_directions=[0,1],
            scan_output_axes=[-1,0], scan_output_directions=[1,0],
            body = g (float[n] a, float[n] u, float[n] v) => (b, o, p) {
                t = Mul(u, v) b = Add(a, t) o = Neg(b) p = ReduceMax(b) }>(h, x, z)""", least=1),
    "scan_of_opset_8": Case("float[n,t,2] x, float[n,2] h", """
        y0, y1 = Scan<num_scan_inputs=1, directions=[1], body = g (float[2] a, float[2] u) => (float[2] b, float[2] o) {
            b = Add(a, u) o = Neg(b) }>("", h, x)""", opset=8, least=1),
    "functions": Case("float[n,m] x, bool c", """
        y0, y1 = local.Scaled<axis=1>(x) y2 = local.Twice<factor=3.0>(x, c)""", c=IS_ODD, functions=FUNCTIONS),
    "sequences": Case("float[n,3] x, float[m,1] z, int64 i", """
        s = SplitToSequence<axis=1>(x) t = SequenceInsert(s, z, 1) u = SequenceErase(t) y0 = SequenceLength(u)
        v = SequenceMap<body = g (float[?,1] a, float[n,3] w) => (float[?,1] b) { b = Neg(a) }>(u, x)
        y1 = ConcatFromSequence<axis=0>(v) y2 = SequenceAt(s, i) y3 = ConcatFromSequence<axis=0, new_axis=1>(s)
        o = Optional(z) y4 = OptionalHasElement(o) y5 = OptionalGetElement(o)""", least=1, i=between(-3, 3)),
    "loop_that_appends": Case("float[n] x", """
        e = SequenceEmpty()
        s = Loop<body = g (int64 i, bool c, a) => (bool d, b) {
            d = Identity(c) end = Unsqueeze(i, [0]) t = Slice(x, [0], end) b = SequenceInsert(a, t) }>(4, on, e)
        y = ConcatFromSequence<axis=0>(s)""", on=True),
    "loop_that_reads_a_sequence": Case("float[n] x, float[m] z", """
        s = SequenceConstruct(x, z)
        y = Loop<body = g (int64 i, bool c) => (bool d, o) {
            d = Identity(c) t = SequenceAt(s, i) o = ReduceSum(t) }>(2, on)""", on=True),
    "sequence_inside_a_loop": Case("float[n,2] x, int64 k", """
        y = Loop<body = g (int64 i, bool c, float[n,2] a) => (bool d, b) {
            d = Less(i, k) s = SplitToSequence<axis=1>(a) t = ConcatFromSequence<axis=1>(s) b = Add(t, x) }>(9, on, x)""",
        on=True, least=1),
    "sequence_from_a_branch": Case("float[n] x, float[m] z, bool c", """
        s = If<then_branch = g () => (a) { a = SequenceConstruct(x, z) },
               else_branch = g () => (a) { a = SequenceConstruct(z, z) }>(c)
        y = SequenceAt(s, 0)""", c=IS_ODD),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_one_module_serves_all_sizes(name):
    CASES[name].check()


@pytest.mark.parametrize("name", ["arms_of_other_sizes", "loop_on_data", "growing_state"])
def test_on_vulkan(name):
    CASES[name].check("vulkan")


def test_an_invalid_arm_fails_only_the_calls_that_take_it():
    body = """y = If<then_branch = g () => (a) { a = Reshape(x, [2,2]) },
                     else_branch = g () => (a) { a = Neg(x) }>(c)"""
    main, x = compiled(parse("float[3] x, bool c", body)), np.float32([1, 2, 3])
    with pytest.raises(tenon.Error, match=r"\(Reshape\): a tensor of 3 elements cannot take the shape \[2, 2\]"):
        main(x, np.True_)
    assert main(x, np.False_).tolist() == [-1, -2, -3]


def test_what_an_arm_demands_of_a_size_holds_only_inside_it():
    body = """y0 = If<then_branch = g () => (a) { a = Reshape(x, [3]) },
                      else_branch = g () => (a) { a = Neg(x) }>(c) y1 = Shape(x) y2 = Shape(y0)"""
    given = {"x": np.float32([1, 2]), "c": np.False_}
    assert np.concatenate(results(compiled(parse("float[n] x, bool c", body)), given)).tolist() == [-1, -2, 2, 2]


def test_the_outputs_of_all_trips_must_have_one_shape():
    body = """y = Loop<body = g (int64 i, bool c) => (bool d, o) { d = Identity(c) o = Range(-1, i, 1) }>(k, "")"""
    main = compiled(parse("int64 k", body))
    with pytest.raises(tenon.Error, match="a size of a loop's output changes from 1 to 2"):
        main(np.int64(2))
    assert main(np.int64(1)).tolist() == [[-1]]


def test_a_sequence_gives_a_result_for_each_of_its_tensors():
    main = compiled(parse("float[2,n] x", "y = SplitToSequence<keepdims=0>(x)"))
    assert [result.name for result in main.results] == ["y.0", "y.1"]
    assert [row.tolist() for row in main(np.float32([[1], [2]]))] == [[1], [2]]
