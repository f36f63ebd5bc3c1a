"""Describes built host code as JSON data, and makes a program or a function from that data."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_kernels.build import instance_json
from pytest_kernels.build.binary import signature
from pytest_kernels.build.binary.elf import Elf
from pytest_kernels.build.cache.store import Record
from pytest_kernels.build.translation_unit.generate import entry_variable, idle_defines
from pytest_kernels.cxx.scan import function_name, parameter_names
from pytest_kernels.device.instance import CScalar, CStruct, CType, Parameter, Request
from pytest_kernels.device.program import BuiltProgram, HostFunction
from pytest_kernels.findings import BuildError

_ERROR_TYPES = ("hipError_t", "cudaError", "cudaError_t")
# gcc leaves out the namespace.
_NO_RESULT = ("pytest_kernels::NoResult", "NoResult")
_SHARED_LIBRARY = re.compile(r".*\.so(\.\d+)*")
# The compiler cannot list the members of `dim3`, because it has a constructor.
_DIM3 = CStruct(tuple((at, CScalar("uint32", 4)) for at in (0, 4, 8)), 12)


def describe(
    request: Request, number: int, library: Elf | None, files: Sequence[Path]
) -> dict[str, Any]:
    """Returns the JSON data of a function in `library`, or of an executable if that is None."""
    data: dict[str, Any] = {"idle_defines": idle_defines(request, files)}
    if library is None:
        return data
    symbol = entry_variable(number)
    result, *types = signature.read(library, library.address(f"{symbol}_type") or 0).parts
    names = parameter_names(files, function_name(request.entry), len(types))
    parameters = list(zip(names, types, strict=True))
    return data | {"symbol": symbol, "result": result, "parameters": parameters}


def built(request: Request, record: Record, key: str) -> BuiltProgram | HostFunction | BuildError:
    data: Mapping[str, Any] = record.data["instances"][key]
    if "error" in data:
        return BuildError(data["error"])
    path = record.directory / record.data["program"]
    loader = record.directory / record.data["loader"] if record.data["loader"] else None
    checked_irs = tuple(record.directory / name for name in record.data["checked_irs"])
    shared = filter(_SHARED_LIBRARY.fullmatch, record.data["user"]["digests"])
    probed = instance_json.probed(record)
    program = BuiltProgram(
        request=request,
        path=path,
        checked_irs=checked_irs,
        checks_problem=record.data["checks_problem"],
        toolchain=record.data["toolchain"],
        shared_libraries=tuple(request.folder / name for name in shared),
        idle_defines=tuple((name, near) for name, near in data["idle_defines"]),
        probed=probed,
        files=(path, *checked_irs, *filter(None, [loader]), *(probed.files if probed else ())),
    )
    _allow_execution(loader or path)
    if not request.entry:
        return program
    parameters, offset = [], 0
    for position, (name, stored) in enumerate(data["parameters"], 1):
        node = signature.Node(*stored)
        parameters.append(Parameter(name or f"arg{position}", node.spelling, _ctype(node), offset))
        offset += node.size
    result = signature.Node(*data["result"])
    return HostFunction(
        request=request,
        library=program,
        symbol=data["symbol"],
        parameters=tuple(parameters),
        result=None if result.spelling in _NO_RESULT else _ctype(result),
        returns_error=result.spelling in _ERROR_TYPES,
        loader=loader,
    )


def _ctype(node: signature.Node) -> CType:
    return _DIM3 if node.spelling == "dim3" else signature.ctype(node)


def _allow_execution(path: Path) -> None:
    """A build directory that has been through a zip file has lost its permissions."""
    if not os.access(path, os.X_OK):
        with contextlib.suppress(OSError):
            path.chmod(path.stat().st_mode | 0o111)
