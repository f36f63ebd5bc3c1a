"""Runs numpy models of kernels through an op's cases, as the plugin runs real kernels."""

import ast
import contextlib
import copy
import os
import pickle

import numpy as np

from pytest_kernels.check.problem import Problem
from pytest_kernels.device.archs import modelled_target
from pytest_kernels.findings import KernelFault, SpecError
from pytest_kernels.spec.call_by_name import call
from pytest_kernels.spec.dtypes import numpy_dtype

TARGET = modelled_target("gfx90a")
# A longer hunt for false alarms and misses: MODEL_SEEDS=100 pytest tests/check tests/ops
SEEDS = range(int(os.environ.get("MODEL_SEEDS", "2")))
_MOST_RECENT = 32
_recent = {}


def complete(op, axes, strict=True):
    """Unless `strict`, less the defaults that need an axis which is missing."""
    axes = dict(axes)
    for name, default in op.defaults.items():
        if name not in axes:
            scope = {**axes, "target": TARGET}
            with contextlib.suppress(*([] if strict else [SpecError])):
                axes[name] = call(default, scope, name) if callable(default) else default
    return axes


def cases(op, tier="smoke", used=(), **given):
    known = complete(op, given, strict=False)
    scope = {**known, "tier": tier, "target": TARGET, "given": set(given), "used": set(used)}
    return [{**given, **case} for case in (call(op.cases, scope, "cases") if op.cases else [{}])]


def problem(op, seed=0, **axes):
    return Problem(op, complete(op, axes), TARGET, seed)


def failures(op, model, seeds=(0,), tier="smoke", used=(), **given):
    """The findings of `model`, which takes axes and tensors in their own types by name."""
    found = []
    for seed in seeds:
        for case, axes, problems in _problems(op, seed, tier, used, given):
            try:
                for each in problems:
                    _run(model, axes, each)
            except KernelFault as fault:
                found.append(f"{case}: {fault}")
    return found


def _problems(op, seed, tier, used, given):
    """Each case with its problem and probes. Many models are judged on the same ones."""
    key = op, seed, pickle.dumps((tier, used, given))
    if key not in _recent:
        found = []
        for number, case in enumerate(cases(op, tier, used, **given)):
            made = problem(op, 1000 * seed + number, **case)
            found.append((case, complete(op, case), (made, *made.probes(None))))
        _recent[key] = found
        if len(_recent) > _MOST_RECENT:
            del _recent[next(iter(_recent))]
    return _recent[key]


def _run(model, axes, made):
    values = {name: copy.copy(data.values) for name, data in made.tensors.items()}
    [(name, output)] = [item for item in made.tensors.items() if item[1].is_output]
    with np.errstate(all="ignore"):
        result = np.asarray(call(model, {**axes, **values}, "model")).astype(output.dtype)
    made.verify({name: result}, None)


def failed_inputs(findings):
    """The `inputs` of the cases that gave these findings."""
    failed = (ast.literal_eval(each.partition("}")[0] + "}") for each in findings)
    return {case.get("inputs", "random") for case in failed}


def working(x):
    """In the type that a kernel computes in."""
    return x.astype(np.float64 if x.dtype == np.float64 else np.float32)


def rounded(x, dtype):
    return x.astype(numpy_dtype(dtype, TARGET.fnuz)).astype(x.dtype)


def truncated(x, bits):
    """Rounded toward zero, to `bits` bits of significand."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.trunc(fraction * 2.0**bits), exponent - bits).astype(x.dtype)


def in_order(terms, axis=-1):
    """A sum with one rounding a term; numpy's own is pairwise."""
    return np.cumsum(terms, axis, dtype=terms.dtype).take(-1, axis)
