"""Every TOSA op against `reference.py`, with default flags, on the processor and on Vulkan.

`TENON_TOSA_SEED=N` draws other data, and then runs every case in every form on both.
"""

import itertools
import os
import re
from pathlib import Path

import numpy as np
import pytest

import tenon

from . import program
from .cases import FAMILIES, identities

SEED = os.environ.get("TENON_TOSA_SEED")
DEVICES = ["local-task", "vulkan"]
# Lavapipe is slow to compile a kernel. It gets the first case of each op, and then one in so many.
VULKAN_STRIDE = 7


def draw(family):
    with np.errstate(all="ignore"):
        return list(family(np.random.default_rng(int(SEED or 0))))


def choose_forms(family, cases, device):
    """The forms in which each case is run. Without a seed they take turns, since all of them would take minutes."""
    with_arguments = itertools.cycle(form for form in program.FORMS if form != "constants")
    seen_ops = set()
    for position, case in enumerate(cases):
        if SEED:
            yield list(program.FORMS)
        elif device != "vulkan":
            yield ["constants", next(with_arguments)]
        elif family is identities or case.op not in seen_ops or position % VULKAN_STRIDE == 0:
            yield [next(with_arguments)]
        else:
            yield []
        seen_ops.add(case.op)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_results_are_the_specified_ones(family, device):
    if not any(name.startswith(device) for name in tenon.devices()):
        pytest.skip(f"there is no device {device}")
    cases = draw(family)
    uses = {
        f"{case.op}_{position}_{form}": (case, form)
        for position, (case, forms) in enumerate(zip(cases, choose_forms(family, cases, device), strict=True))
        for form in forms
    }
    functions = {name: program.function(name, case, form) for name, (case, form) in uses.items()}
    module = tenon.compile("".join(text for text, _ in functions.values()), device)

    failures = []
    for name, (text, arguments) in functions.items():
        with np.errstate(all="ignore"):
            mismatch = program.mismatch(uses[name][0], module[name](*arguments))
        if mismatch:
            failures.append(f"@{name} {mismatch}\n{re.sub('dense<[^>]{80,}>', 'dense<...>', text)}")
    assert not failures, "\n".join(failures)


def test_every_op_with_a_rule_has_a_case():
    table = Path(__file__).parents[4] / "plugins/tosa/src/rules/mod.rs"
    with_rule = set(re.findall(r'^ +"tosa\.(\w+)" =>', table.read_text(), re.MULTILINE))
    with_case = {case.op for family in FAMILIES for case in draw(family)}
    # Constants are in every case. Control flow is in `lit-tests/plugins/tosa`.
    assert with_rule - with_case == {"const", "cond_if", "while_loop"}
