"""A model as a file: its names, the forms of its constants, its external data, and bad input."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tenon

from .models import compiled, parse, results, session

WEIGHTS = np.arange(600, dtype=np.float32).reshape(2, 300)


def refusal(source, kind="invalid"):
    with pytest.raises(tenon.CompileError) as caught:
        tenon.compile(source.SerializeToString() if isinstance(source, onnx.ModelProto) else source)
    assert caught.value.kind == kind, caught.value
    return str(caught.value)


def test_inputs_and_outputs_keep_their_names():
    model = parse("float[batch,2] a, float[batch,2] b", "y = Sub(a, b)")
    model.graph.input[1].name = model.graph.node[0].input[1] = 'é "b":0'
    model.graph.output.extend([model.graph.input[0], model.graph.output[0]])
    main = compiled(model)
    assert [argument.name for argument in main.arguments] == ["a", 'é "b":0']
    assert main.arguments[0].size_names == ("batch", None)
    assert [result.name for result in main.results] == ["y", "a", "y"]
    given = {'é "b":0': np.float32([[1, 1]]), "a": np.float32([[3, 5]])}
    assert np.concatenate(results(main, given)).tolist() == [[2, 4], [3, 5], [2, 4]]
    with pytest.raises((tenon.Error, TypeError, ValueError), match="batch"):
        main(np.ones((1, 2), np.float32), np.ones((3, 2), np.float32))


def test_nodes_come_in_any_order_and_unused_ones_may_be_anything():
    model = parse("float[n] x, float[2] w", "y = Neg(t) unused = NoSuchOp(x) t = Add(x, w)", w=np.float32([1, 2]))
    assert compiled(model)(np.float32([1])).tolist() == [-2, -3]


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"])
def test_an_index_out_of_range_fails_only_that_call(op, device):
    operands = "x, i" if op.startswith("Gather") else "x, i, x"
    model = parse("float[n,1] x, int64[n,1] i", f"[pick] y = {op}({operands})")
    main, x = compiled(model, device), np.float32([[1], [2], [3]])
    for index in (3, -4, 2**40):
        with pytest.raises(
            tenon.Error, match=f"'pick' .{op}.: the index {index} is out of range for an axis of size 3"
        ):
            main(x, np.int64([[0], [index], [1]]))
    assert main(x, np.int64([[2], [-2], [0]])).ravel().tolist() == [3, 2, 1]


def test_sizes_that_do_not_broadcast_fail_the_call():
    main = compiled(parse("float[n] a, float[m] b", "[sum] y = Add(a, b)"))
    with pytest.raises(tenon.Error, match="'sum' .Add.: a size of 3 cannot be broadcast to 2"):
        main(np.ones(2, np.float32), np.ones(3, np.float32))


@pytest.mark.parametrize("length", [3, 301])
def test_constants_that_are_listed_or_raw(length):
    types = (
        "FLOAT DOUBLE FLOAT16 BFLOAT16 FLOAT8E4M3FN INT4 UINT4 INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 BOOL"
    )
    tensors = []
    for name in types.split():
        code = getattr(TensorProto, name)
        elements = (np.arange(length) % 7 - (0 if name[0] == "U" else 3)).astype(helper.tensor_dtype_to_np_dtype(code))
        tensors += [helper.make_tensor(name, code, [length], elements), numpy_helper.from_array(elements, f"raw{name}")]
    model = parse("", " ".join(f"y{at} = Cast<to=1>({tensor.name})" for at, tensor in enumerate(tensors)))
    model.graph.initializer.extend(tensors)
    for tensor, result in zip(tensors, results(compiled(model), {}), strict=True):
        assert result.tolist() == numpy_helper.to_array(tensor).astype(np.float32).tolist(), tensor.name


def with_sparse(indices):
    model = parse("float[n,1] x", "y = Add(x, w)")
    parts = numpy_helper.from_array(np.float32([5, 7]), "w"), numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 30]))
    return model


@pytest.mark.parametrize("indices", [[1, 32], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    model, given = with_sparse(indices), {"x": np.float32([[1], [2]])}
    assert compiled(model)(**given).tolist() == session(model).run(None, given)[0].tolist()


def test_a_sparse_index_out_of_range():
    assert "the initializer 'w': the index 60 is out of range" in refusal(with_sparse([1, 60]))


def test_all_unsupported_ops_are_listed_at_once():
    body = """[first] a = Frobnicate(x) [second] b = Frobnicate(a) [third] c = ms.BeamSearch(b)
        y = If<then_branch = g () => (t) { [inner] t = Relu<leak=1>(c) }, else_branch = g () => (t) { t = Neg(c) }>(f)"""
    assert [
        line.partition("error: ")[2] for line in refusal(parse("float x, bool f", body), "unsupported").splitlines()
    ] == [
        "node 'first' (Frobnicate) and 1 more: the op Frobnicate of ai.onnx, opset 21, is not supported",
        "node 'third' (BeamSearch): the op BeamSearch of com.microsoft, opset 1, is not supported",
        "node 'inner' (Relu): the op Relu of ai.onnx, opset 21, is not supported with the attribute 'leak'",
    ]


@pytest.mark.parametrize(
    ("inputs", "body", "kind", "message"),
    [
        ("float x", "a = Add(x, b) b = Neg(a) y = Neg(b)", "invalid", "the graph has a cycle"),
        ("float x", "y = Add(x, z)", "invalid", "nothing defines the value 'z'"),
        ("float x", "y = Neg(x) y = Abs(x)", "invalid", "'y' is defined twice"),
        ("float x", "y = Add(x, 1)", "invalid", "elements of f32 and of i64 must have one type"),
        ("float[2] x", "y = Gather(x, 2)", "invalid", "the index 2 is out of range for an axis of size 2"),
        ("float[2] x", "y = Softmax<axis=1>(x)", "invalid", "there is no axis 1 in a tensor of rank 1"),
        ("int32[2] x", "[root] y = Sqrt(x)", "invalid", "'root' (Sqrt)"),
        ("string[2] x", "y = Identity(x)", "unsupported", "the input 'x': tensors of strings are not supported"),
        ("float[2] x, int64[n] s", "y = Reshape(x, s)", "unsupported", "the length of a list of sizes must be known"),
        ("float x", "y = Expand(x, [1073741824, 1073741824])", "overlimit", "over 2^48 elements"),
        ("", f"y = Unsqueeze(1, {list(range(65))})", "overlimit", "a rank of 65 is over the limit of 64"),
    ],
)
def test_a_bad_graph_is_refused(inputs, body, kind, message):
    assert message in refusal(parse(inputs, body), kind)


def test_a_file_that_is_cut_short_or_is_no_model(tmp_path):
    path, whole = tmp_path / "model.onnx", parse("float[2,300] x", "y = Add(x, w)", w=WEIGHTS).SerializeToString()
    for length in (1, 2, 40, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert "this is not a whole ONNX model" in refusal(path)
    path.write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(path)
    path.write_bytes(b"")
    assert "the file is empty" in refusal(path)


def nested(depth):
    """Built in place, since the parser and the copying of messages have a limit of their own."""
    model = parse("float x, bool c", "y = Neg(x)")
    node = model.graph.node[0]
    for level in range(depth):
        node.op_type, node.input[0] = "If", "c"
        for side in ("else", "then"):
            graph = node.attribute.add(name=f"{side}_branch", type=onnx.AttributeProto.GRAPH).g
            graph.output.add(name=f"{side}{level}")
            inner = graph.node.add(op_type="Neg", input=["x"], output=[f"{side}{level}"])
        node = inner
    return model


def test_graphs_are_nested_up_to_a_limit():
    assert compiled(nested(30))(np.float32(2), np.True_) == -2
    for depth in (31, 40):
        assert "nested more than 30 deep" in refusal(nested(depth), "overlimit")


def test_functions_that_never_end():
    def function(name, body):
        return f'<domain: "local", opset_import: ["": 21, "local": 1]> {name} (a) => (b) {{ {body} }}'

    recursive = parse("float x", "y = local.F(x)", functions=function("F", "b = local.F(a)"))
    assert "or one calls itself" in refusal(recursive, "overlimit")
    doubling = [function(f"F{at}", f"t = local.F{at + 1}(a) b = local.F{at + 1}(t)") for at in range(60)]
    model = parse("float x", "y = local.F0(x)", functions=" ".join([*doubling, function("F60", "b = Neg(a)")]))
    # Each node's place repeats the names of its callers, so a long one reaches the limit soon.
    model.graph.node[0].name = "n" * 100_000
    assert "with its functions and loops written out, the model takes over" in refusal(model, "overlimit")


def save_with_data(path, location, **entries):
    """A model whose weights start 4 bytes into the file at `location`."""
    model = parse("float[1] x", "y = Add(x, w)")
    tensor = model.graph.initializer.add(name="w", data_type=1, dims=[2, 300], data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, "offset": 4, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def save_data(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(4) + WEIGHTS.tobytes())
    return path


def has_its_weights(path):
    return (tenon.compile(path).main(np.float32([1])) == WEIGHTS + 1).all()


def test_external_data_in_the_folder_or_below_it(tmp_path, monkeypatch):
    save_data(tmp_path / "below/data")
    (tmp_path / "link").symlink_to("below/data")
    assert has_its_weights(save_with_data(tmp_path / "a.onnx", "./below/data", length=2400))
    save_with_data(tmp_path / "b.onnx", "link")
    monkeypatch.chdir(tmp_path)
    assert has_its_weights("b.onnx")


def test_external_data_in_a_hugging_face_cache(tmp_path):
    save_data(tmp_path / "blobs/1")
    save_with_data(tmp_path / "blobs/2", "model.onnx_data")
    (snapshot := tmp_path / "snapshots/main/onnx").mkdir(parents=True)
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/1")
    (snapshot / "model.onnx").symlink_to("../../../blobs/2")
    assert has_its_weights(snapshot / "model.onnx")


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("../outside/data", {}, "with no '..' and no absolute path"),
        ("../model/data", {}, "with no '..' and no absolute path"),
        ("{folder}/model/data", {}, "with no '..' and no absolute path"),
        ("link", {}, "a link that leads out of the model's folder"),
        ("linked_folder/data", {}, "a link that leads out of the model's folder"),
        ("missing", {}, "cannot read its data in 'missing'"),
        (".", {}, "which is not a file"),
        ("data", {"offset": 8}, "the file may be cut short"),
        ("data", {"offset": 2**64 - 1}, "the file may be cut short"),
        ("data", {"offset": -1}, "the offset of its data is '-1'"),
        ("data", {"length": 8}, "its shape needs 2400 bytes, and it has 8"),
    ],
)
def test_external_data_that_is_refused(location, entries, message, tmp_path):
    save_data(tmp_path / "model/data")
    (tmp_path / "model/link").symlink_to(save_data(tmp_path / "outside/data"))
    (tmp_path / "model/linked_folder").symlink_to(tmp_path / "outside")
    refused = refusal(save_with_data(tmp_path / "model/model.onnx", location.format(folder=tmp_path), **entries))
    assert "the initializer 'w'" in refused and message in refused


def test_external_data_needs_the_path_of_the_model(tmp_path):
    assert "must be given by its path" in refusal(save_with_data(tmp_path / "model.onnx", "data").read_bytes())
