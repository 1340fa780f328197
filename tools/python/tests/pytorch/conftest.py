import pytest
import torch


@pytest.fixture(autouse=True)
def fresh_dynamo():
    """Past its limit of recompilations, Dynamo would run a function in eager mode, and a test would prove nothing."""
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True):
        yield
