"""`torch.compile(backend="tenon")`: weights, sizes, memory, randomness, refusals and the cache."""

import copy
import gc
import subprocess
import sys
import tomllib
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import torch
from torch import nn
from torch._dynamo.exc import BackendCompilerFailed

import tenon

from .common import Block, Cache, assert_same, compiled


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)


def test_the_package_declares_the_entry_point_that_is_tested():
    project = tomllib.loads((Path(__file__).parents[4] / "pyproject.toml").read_text())["project"]
    tested = entry_points(group="torch_dynamo_backends")["tenon"].value
    assert project["entry-points"]["torch_dynamo_backends"] == {"tenon": tested}


def test_a_second_process_needs_no_import_and_no_export():
    assert_same(compiled(lambda x: x.sin() + 1)(torch.zeros(2)), torch.ones(2))
    script = """if True:
        import sys, torch
        print(torch.compile(lambda x: x.sin() + 1, backend="tenon")(torch.zeros(2)), "onnxscript" in sys.modules)
    """
    assert python(script).stdout == "tensor([1., 1.]) False\n"


def test_tenon_does_not_import_pytorch_and_names_what_is_missing(program):
    script = f"""if True:
        import sys
        from tenon import *
        compile({program!r})
        assert "torch" not in sys.modules
        sys.modules["onnxscript"] = None
        compile("model.pt2")
    """
    assert python(script).stderr.endswith("needs onnxscript: pip install 'tenon[torch]'\n")


def test_the_cache_tells_graphs_apart_and_not_weights(compilations):
    x = torch.randn(3)
    for scale, table in [(2.0, [1.0, 2, 3]), (2.0, [4.0, 5, 6]), (2.0000005, [1.0, 2, 3])]:
        torch.compiler.reset()
        function = eval(f"lambda x: x * {scale} * torch.tensor({table})")
        assert_same(compiled(function)(x), function(x), rtol=0, atol=0)
    assert len(compilations) == 2


def step(model, fused=False):
    model.weight.grad = torch.ones_like(model.weight)
    torch.optim.SGD(model.parameters(), lr=0.5, fused=fused).step()


KNOWN_CHANGES = [
    step,
    lambda model: step(model, fused=True),
    lambda model: model.load_state_dict(nn.Linear(256, 128).state_dict()),
    lambda model: setattr(model.weight, "data", torch.randn(128, 256) / 16),
    lambda model: setattr(model, "weight", nn.Parameter(torch.randn(128, 256) / 16)),
]


@pytest.mark.parametrize("freezing", [False, True])
def test_results_follow_the_weights(freezing, compilations):
    model, x = nn.Linear(256, 128), torch.randn(4, 256) / 16
    early_view = model.bias.detach().numpy()
    hidden_changes = [
        lambda model: model.weight.data.mul_(2),
        lambda model: model.weight.detach().numpy().fill(0.25),
        lambda model: early_view.fill(3),
    ]
    fast = compiled(model, freezing=freezing)
    with torch.no_grad():
        for change in [lambda model: None, *KNOWN_CHANGES, *([] if freezing else hidden_changes)]:
            change(model)
            assert_same(fast(x), model(x))
        other = nn.Linear(256, 128)
        assert_same(compiled(other, freezing=freezing)(x), other(x))
        assert_same(fast(x), model(x))
    assert len(compilations) == 1
    assert ("--external-parameters" in compilations[0]) == freezing


@torch.no_grad()
def test_frozen_weights_go_with_their_model():
    model = nn.Linear(256, 128)
    compiled(lambda model, x: model(x), freezing=True)(model, torch.randn(4, 256))
    memory = weakref.ref(model.weight.untyped_storage())
    del model
    gc.collect()
    assert memory() is None


@pytest.mark.parametrize(("dynamic", "modules"), [(None, 2), (True, 1)])
@torch.no_grad()
def test_one_module_serves_other_sizes(dynamic, modules, compilations):
    model = Block()
    fast = compiled(model, dynamic=dynamic)
    for shape in [(2, 5), (3, 7), (6, 11), (4, 4)]:
        ids = torch.randint(20, shape)
        assert_same(fast(ids), model(ids))
    assert len(compilations) == modules
    for token in (20, -1):
        with pytest.raises(tenon.ExecutionError, match="embedding"):
            fast(torch.full((3, 7), token))


def test_numbers_pass_in_and_out():
    def function(x, count, shift, scale):
        return x.repeat(count) * scale + shift // 2, torch.arange(count), x.shape[0] * count, x * x.shape[0] ** -0.5

    fast = compiled(function, dynamic=True)
    for args in [(torch.randn(4), 3, -7, 0.5), (torch.randn(5), 2, 9, 0.1)]:
        assert_same(fast(*args), function(*args))


def test_a_number_has_the_precision_of_its_tensor():
    def function(x, half):
        return x / x.shape[0] ** 0.5, x[0].item() / 3, half / 65536, half * 1e5

    args = torch.randn(7, dtype=torch.float64), torch.tensor([0.5, 0.01], dtype=torch.float16)
    assert_same(compiled(function, dynamic=True)(*args), function(*args), rtol=1e-14, atol=0)
    with pytest.raises(BackendCompilerFailed, match="float64 and a computed float"):
        compiled(lambda x: x * (x.shape[0] / (x.shape[0] + 2)), dynamic=True)(args[0])


def test_graph_breaks_and_sizes_that_depend_on_data():
    def function(x):
        y = x * 2
        return y[y > 0] + 1 if y.sum() > 0 else y - 1

    for x in (torch.tensor([3.0, -1, 2]), torch.tensor([-3.0, -1, 2])):
        assert_same(compiled(function, fullgraph=False)(x), function(x))

    def whole(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), x[x > 0] * 2

    for x in (torch.tensor([3.0, -1, 2]), torch.tensor([-3.0, -1, 2])):
        assert_same(compiled(whole)(x), whole(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_share_memory_as_in_eager_mode(dynamic):
    def function(x):
        y = x + 1
        return x, x[1:].t(), y, y, y[:, 1], x + 1, x.clone()

    def outcome(function):
        x = torch.arange(20.0).view(4, 5)[1:]
        results = function(x)
        for position, result in enumerate(results):
            result += 10**position
        return x, results

    assert_same(outcome(compiled(function, dynamic=dynamic)), outcome(function), check_stride=True)


def test_strides_are_those_of_eager_mode():
    def function(image, a, b, c):
        pooled = nn.functional.adaptive_avg_pool2d(image, 1)
        return image.relu(), pooled, a * 2, b + c, (a + 1).as_strided((2, 2), (1, 2), 1)

    image = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    args = image, torch.randn(3, 4).t(), torch.randn(6, 8)[::2, 1:5], torch.randn(4).expand(3, 4)
    assert_same(compiled(function)(*args), function(*args), check_stride=True)


def test_arguments_and_buffers_are_changed_in_place():
    def function(model, x):
        x[:, 1:3] = x[:, :1] * 2
        return model(x)

    ours, theirs, fast = Cache(), Cache(), compiled(function, freezing=True)
    for _ in range(3):
        x = torch.randn(1, 4)
        y = x.clone()
        assert_same((fast(ours, x), x, ours.state_dict()), (function(theirs, y), y, theirs.state_dict()))


def test_each_type_passes():
    def function(*tensors):
        return [torch.cat([one, one * one]) for one in tensors]

    types = [torch.bfloat16, torch.float16, torch.float64, torch.bool, torch.uint8, torch.int64, torch.complex64]
    tensors = [torch.tensor([0, 1.5, 3]).to(dtype) for dtype in types] + [torch.tensor([2**31]), torch.ones(0, 2)]
    assert_same(compiled(function)(*tensors), function(*tensors))


def test_arguments_are_not_copied():
    from tenon._torch.tensors import to_array

    for x in (nn.Parameter(torch.ones(3)), torch.ones(3, dtype=torch.bfloat16)):
        assert to_array(x).ctypes.data == x.data_ptr()
        assert x.untyped_storage().resizable()


def test_threads_call_at_once():
    model = nn.Linear(64, 64).requires_grad_(False)
    fast, inputs = compiled(model), torch.randn(64, 8, 64).unbind()
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(fast, inputs)), list(map(model, inputs)))


def test_random_numbers_are_those_of_eager_mode():
    def function(x):
        return nn.functional.dropout(x * 2, 0.25), torch.randn_like(x), torch.rand(len(x)), torch.rand(len(x))

    fast, x = compiled(function, dynamic=True), torch.ones(100)
    draws = []
    for one in (fast, function):
        torch.manual_seed(1)
        draws.append([one(x), one(x)])
    assert_same(*draws)


def test_draws_follow_their_probabilities():
    fast = compiled(lambda weights: (torch.multinomial(weights, 1), torch.bernoulli(weights)))
    weights = torch.tensor([0.1, 0.0, 0.9])
    classes, coins = fast(weights.repeat(10_000, 1))
    assert_same(classes.flatten().bincount() / 10_000, weights, atol=0.02, rtol=0)
    assert_same(coins.mean(0), weights, atol=0.02, rtol=0)
    with pytest.raises(tenon.ExecutionError, match="not negative"):
        fast(-weights.repeat(10_000, 1))


def test_all_unsupported_ops_are_named():
    def function(x):
        return torch.linalg.eigvalsh(x), torch.special.bessel_j0(x)

    with pytest.raises(BackendCompilerFailed, match=r"(?s)_linalg_eigh.*bessel_j0.*torch.linalg.eigvalsh\(x\)"):
        compiled(function)(torch.eye(3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frozen": True}, "no option 'frozen'"),
        ({"flags": ["--nonsense"]}, "nonsense"),
        ({"flags": ["--donate=0:0"]}, "would change the arguments"),
        ({"device": "abacus"}, "abacus"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(BackendCompilerFailed, match=message):
        compiled(lambda x: x + 1, **options)(torch.ones(2))


@torch.no_grad()
def test_it_runs_on_each_device(device):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.ReLU()), torch.randn(2, 8)
    assert_same(compiled(copy.deepcopy(model), device=device, freezing=True)(x), model(x))
