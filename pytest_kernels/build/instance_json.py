"""Describes a built instance as JSON data, and makes an `Instance` from that data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pytest_kernels.build.binary import signature
from pytest_kernels.build.binary.elf import Elf
from pytest_kernels.build.cache.store import Record
from pytest_kernels.build.compilers.amd.code_object import read_kernels
from pytest_kernels.build.toolchain import Binary
from pytest_kernels.build.translation_unit.generate import entry_variable, idle_defines
from pytest_kernels.cxx.mangling import base_name, demangle
from pytest_kernels.cxx.scan import parameter_names
from pytest_kernels.device.archs import vendor_of
from pytest_kernels.device.instance import (
    Instance,
    Parameter,
    Probed,
    Request,
    Resources,
    Symbol,
)
from pytest_kernels.findings import BuildError

_FILES = ("code_object", "bitcode", "ir", "checked_ir", "assembly_lines")


def describe(
    request: Request, number: int, binary: Binary, elf: Elf, files: Sequence[Path]
) -> dict[str, Any]:
    """Returns an instance's JSON data.

    Raises BuildError if the entry is not a kernel, or a symbol is not a writable device variable.
    """
    variable = entry_variable(number)
    name = next((name for name in _pointees(elf, variable) if name in binary.kernels), None)
    if name is None:
        raise BuildError("the entry is not a `__global__` function")
    info, types = binary.kernels[name], _type(elf, variable).parts
    if len(info.parameters) != len(types):
        raise BuildError("the parameters in the code object do not match the kernel's C++ type")
    places = list(info.parameters)
    if not all(known for known, _ in places):
        # The compiler gives no name for some parameters, such as structs, so read the source.
        written = parameter_names(files, base_name(name), len(places))
        places = [(known or written[i], offset) for i, (known, offset) in enumerate(places)]
    return {
        "linkage_name": name,
        "parameters": [[*place, node] for place, node in zip(places, types, strict=True)],
        "symbols": {
            symbol: _symbol(elf, symbol, entry_variable(number, index))
            for index, symbol in enumerate(request.symbols)
        },
        "resources": asdict(info.resources),
        "wave_size": info.wave_size,
        "idle_defines": idle_defines(request, files),
        "warnings": [],  # version 1 of the format has this field, and release 0.1.0 reads it
    }


def _pointees(elf: Elf, variable: str) -> list[str]:
    address = elf.address(variable)
    return [] if address is None else elf.names(elf.word(address))


def _type(elf: Elf, variable: str) -> signature.Node:
    return signature.read(elf, elf.address(f"{variable}_type") or 0)


def _named(linkage_names: Sequence[str], symbol: str) -> list[str]:
    """The variables that `symbol` names, in full or else without their outer namespaces."""
    wanted = "".join(symbol.split()).removeprefix("::")
    spelt = {name: "".join(demangle(name).split()) for name in linkage_names}
    exact = [name for name, text in spelt.items() if text == wanted]
    found = exact or [name for name, text in spelt.items() if text.endswith(f"::{wanted}")]
    if len(found) > 1:
        choices = ", ".join(sorted(spelt[name] for name in found))
        raise BuildError(f"symbol `{symbol}` needs its full name, which is one of {choices}")
    return found


def _symbol(elf: Elf, symbol: str, variable: str) -> dict[str, Any]:
    has_pointer = elf.address(variable) is not None
    names = _pointees(elf, variable) if has_pointer else _named(elf.managed_variables(), symbol)
    pointer = _type(elf, variable) if names else None
    if pointer is None or pointer.kind == signature.Kind.STRUCT:
        raise BuildError(f"symbol `{symbol}` is not a `__device__` or `__constant__` variable")
    if pointer.kind == signature.Kind.CONST_POINTER:
        raise BuildError(
            f"symbol `{symbol}` is const, so the compiler may use its initial value in place of"
            " the one that is set; remove the `const`"
        )
    (node,) = signature.parts(pointer)
    return asdict(Symbol(names[0], node.size, signature.element(node)))


def _wave_size(request: Request, record: Record, linkage_name: str) -> int:
    """Finds the wave size of an instance whose record, from release 0.1.0, does not state it."""
    if vendor_of(request.arch) == "nvidia":
        return 32
    return read_kernels(record.directory / record.data["code_object"])[linkage_name].wave_size


def describe_probed(probed: Probed | None) -> dict[str, Any]:
    """A record's data about the files of `probed`."""
    if probed is None:
        return {}
    return {"probed": {"files": [file.name for file in probed.files], "problem": probed.problem}}


def probed(record: Record) -> Probed | None:
    if (data := record.data.get("probed")) is None:
        return None
    files = [record.directory / name for name in data["files"]]
    return Probed(files[0], tuple(files[1:])) if files else Probed(problem=data["problem"])


def instance(request: Request, record: Record, key: str) -> Instance | BuildError:
    data: Mapping[str, Any] = record.data["instances"][key]
    if "error" in data:
        return BuildError(data["error"])
    parameters = []
    for position, (name, offset, stored) in enumerate(data["parameters"], 1):
        node = signature.Node(*stored)
        parameters.append(
            Parameter(name or f"arg{position}", node.spelling, signature.ctype(node), offset)
        )
    # Release 0.1.0 stored only the bitcode.
    ir, checked = record.data.get("ir") or record.data["bitcode"], record.data.get("checked_ir")
    lines = record.data.get("assembly_lines")
    with_probes = probed(record)
    files = [record.directory / name for name in map(record.data.get, _FILES) if name]
    return Instance(
        request=request,
        linkage_name=data["linkage_name"],
        parameters=tuple(parameters),
        symbols={name: Symbol(**fields) for name, fields in data["symbols"].items()},
        resources=Resources(**data["resources"]),
        wave_size=data.get("wave_size") or _wave_size(request, record, data["linkage_name"]),
        code_object=record.directory / record.data["code_object"],
        ir=record.directory / ir if ir else None,
        idle_defines=tuple((name, near) for name, near in data["idle_defines"]),
        toolchain=record.data["toolchain"],
        checked_ir=record.directory / checked if checked else None,
        checks_problem=record.data.get("checks_problem", ""),
        predates_checks="checked_ir" not in record.data,
        assembly_lines=record.directory / lines if lines else None,
        probed=with_probes,
        files=(*files, *(with_probes.files if with_probes else ())),
    )
