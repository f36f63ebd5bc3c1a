"""Checks that every name a spec uses exists, and that every axis it gives is used."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Iterator

from pytest_kernels.findings import suggest
from pytest_kernels.spec import cpp, dtypes
from pytest_kernels.spec.call_by_name import parameters
from pytest_kernels.spec.definition import Definition, names_in, takes_everything, takes_names
from pytest_kernels.spec.error_origin import keyword_error
from pytest_kernels.spec.exploration import HARD_INPUTS, INPUT_SEED
from pytest_kernels.spec.op import Op

_PROVIDED = ("rng", "target", "gpu")


def wanted_axes(spec: Definition) -> set[str]:
    """Every axis that some part of the spec or its op refers to."""
    op = spec.op
    names = {*spec.arguments, *op.defaults, *_tensor_axes(op)}
    names |= names_in(
        [*_kernels_callables(spec), *_ops_callables(spec), op.bound, op.cases, op.needs, op.tiling]
    )
    names |= names_in(op.defaults.values())
    for _, template in _templates(spec):
        names |= cpp.fields(template)
    return names - {
        *op.tensors,
        *_PROVIDED,
        "tier",
        "given",
        "used",
        "expected",
        "None",
        *_launched(spec),
    }


def check_given(spec: Definition, given: Collection[str], keyword: str) -> None:
    """Reject an axis with a reserved name, or an unused one that looks like a misspelling."""
    wanted = wanted_axes(spec)
    for axis in given:
        if axis in spec.op.tensors or axis in _PROVIDED:
            what = "a tensor" if axis in spec.op.tensors else "a value that callables receive"
            raise keyword_error(keyword, f"the axis `{axis}` has the name of {what}; rename it")
    for axis in idle_axes(spec, [axis for axis in given if axis not in (HARD_INPUTS, INPUT_SEED)]):
        # `n2` is not a misspelling of `n`, nor is `out_dtype` of `dtype`.
        others = wanted - {axis.rstrip("0123456789"), axis.rpartition("_")[2]}
        if difflib.get_close_matches(axis.lower(), [name.lower() for name in others], n=1):
            raise keyword_error(keyword, f"nothing uses the axis `{axis}`{suggest(axis, others)}")


def idle_axes(spec: Definition, given: Collection[str]) -> list[str]:
    """The axes in `given` that nothing uses. They only repeat a case with other random inputs."""
    # A callable with `**keywords` may use any axis. A suite's callables are not counted here,
    # because a suite declares its axes.
    if takes_everything(
        [*_kernels_callables(spec), *(() if spec.op.cases else _ops_callables(spec))]
    ):
        return []
    wanted = wanted_axes(spec)
    return [axis for axis in given if axis not in wanted]


def check_references(spec: Definition, axes: Collection[str]) -> None:
    """Check that each name in the spec's templates, `args`, `launch` and `run` exists."""
    for keyword, template in _templates(spec):
        for name in sorted(cpp.fields(template) - {*axes, "target"}):
            raise keyword_error(
                keyword, f"`{keyword}` names `{name}`, which is not an axis{suggest(name, axes)}"
            )
    known = {*axes, *spec.op.tensors, *(["stream"] if spec.takes_stream else [])}
    for name in spec.arguments:
        if name not in known and name != "None":
            raise keyword_error(
                "args", f"`args` names `{name}`, which is unknown{suggest(name, known)}"
            )
    for name in sorted({*known, *_PROVIDED}.intersection(_launched(spec))):
        keyword, noun = ("host", "function") if name in spec.hosts else ("entry", "kernel")
        raise keyword_error(
            keyword,
            f"`run` cannot receive a {noun} as `{name}`, because that name is taken; "
            f'write {keyword}={{"other_name": …}}',
        )
    for keyword in ("source", "args", "launch", "run"):
        function = getattr(spec.kernel, keyword)
        scope = {*known, "rng", "target", *_launched(spec)}
        scope |= {"gpu"} if keyword == "run" or spec.hosts else set()
        scope = {*axes, "target"} if keyword == "source" else scope
        for name in _required(function) if takes_names(function) else ():
            if name not in scope:
                hint = suggest(name, scope)
                raise keyword_error(
                    keyword, f"`{keyword}` asks for `{name}`, which is unknown{hint}"
                )


def _launched(spec: Definition) -> Collection[str]:
    """The names of the kernels and host functions that `run` receives."""
    return [*spec.entries, *spec.hosts] if spec.kernel.run else ()


def _required(function: Callable[..., object]) -> list[str]:
    return [
        name
        for name, each in parameters(function).items()
        if each.default is each.empty and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]


def _templates(spec: Definition) -> Iterator[tuple[str, str]]:
    yield from (("entry", template) for template in spec.entries.values())
    yield from (("host", template) for template in spec.hosts.values())
    yield from (("defines", value) for value in spec.defines.values())
    yield from (("flags", flag) for flag in spec.flags)


def _kernels_callables(spec: Definition) -> tuple[object, ...]:
    kernel = spec.kernel
    limits = (kernel.budget or {}).values()
    return kernel.args, kernel.launch, kernel.run, kernel.where, kernel.key, kernel.source, *limits


def _ops_callables(spec: Definition) -> Iterator[object]:
    yield from (spec.op.reference, spec.op.check)
    for tensor in spec.op.tensors.values():
        yield from (*tensor.dims, tensor.dtype, tensor.init, tensor.pad)


def _tensor_axes(op: Op) -> Iterator[str]:
    for tensor in op.tensors.values():
        yield from (dim for dim in (*tensor.dims, tensor.pad) if isinstance(dim, str))
        if isinstance(tensor.dtype, str) and not dtypes.is_name(tensor.dtype):
            yield tensor.dtype
