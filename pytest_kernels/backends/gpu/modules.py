"""Loaded code objects, and their device variables.

Each code object has its own copy of a source's variables. A test's values are kept here, and
copied into whichever code object is launched next.
"""

from __future__ import annotations

import functools
import io
import json
import re
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_kernels.backends.gpu.child import STAGING_BYTES, Child
from pytest_kernels.build.builder import Builder
from pytest_kernels.device.instance import Instance
from pytest_kernels.findings import SetupError

_LOADED_MODULES = 32
_WRITABLE = re.compile(r"\.(data|bss|nv\.global|nv\.global\.init)")
# Symbols of the generated translation unit, and the compilers' own tables and strings.
_NOT_THE_USERS = re.compile(r"pytest_kernels_\d|__(hip|cuda|nv|ockl|ocml|unnamed)|[$.]")


@dataclass
class Changes:
    """What one test has done to the variables of one source."""

    # The new value of each changed variable, by linkage name. It may cover only the first bytes.
    values: dict[str, bytes] = field(default_factory=dict)
    # `by_kernel` means that a kernel may have written a variable, and `lost` that the child
    # process has died since then.
    by_kernel: bool = False
    lost: bool = False


# The key is the source, flags and defines, as on the emulator.
Values = dict[object, Changes]


@dataclass
class _Variable:
    address: int
    initial: bytes
    held: bytes


@dataclass
class _Module:
    name: str
    # The names of the variables that a kernel may write.
    writable: list[str]
    kernels: set[str] = field(default_factory=set)
    # A variable that the driver cannot find maps to None.
    variables: dict[str, _Variable | None] = field(default_factory=dict)
    launched: bool = False

    @property
    def needs_reload(self) -> bool:
        return self.launched and any(self.variables.get(name) is None for name in self.writable)


class Modules:
    def __init__(self, child: Child, builder: Builder, values: Values) -> None:
        self.values = values
        self._child = child
        self._builder = builder
        self._loaded: OrderedDict[Path, _Module] = OrderedDict()

    def prepare(self, instance: Instance, symbols: Mapping[str, bytes]) -> tuple[str, str]:
        """Loads the kernel, sets its variables, and returns its module and linkage names."""
        module, changes = self._module(instance), changes_of(self.values, instance)
        values = changes.values
        if instance.linkage_name not in module.kernels:
            self._child.call("prepare", module.name, instance.linkage_name)
            module.kernels.add(instance.linkage_name)
        for symbol, data in symbols.items():
            name = instance.symbols[symbol].linkage_name
            if self._variable(module, name) is None:
                raise SetupError(f"the GPU's driver cannot find the symbol `{symbol}`")
            values[name] = data + values.get(name, b"")[len(data) :]
        for name in (*module.writable, *values):
            self._variable(module, name)
        for name, variable in module.variables.items():
            if variable:
                data = values.get(name, b"")[: len(variable.initial)]
                if (wanted := data + variable.initial[len(data) :]) != variable.held:
                    self._child.upload(variable.address, wanted)
                    variable.held = wanted
        module.launched = True
        changes.by_kernel |= module.needs_reload
        return module.name, instance.linkage_name

    def watched_bytes(self, instance: Instance) -> int:
        module = self._loaded[instance.code_object]
        return sum(len(each.held) for each in map(module.variables.get, module.writable) if each)

    def watch(self, instance: Instance) -> None:
        """Queues downloads of the variables that a launch may have written."""
        module, changes = self._loaded[instance.code_object], changes_of(self.values, instance)
        for name in module.writable:
            if variable := module.variables[name]:
                for start in range(0, len(variable.held), STAGING_BYTES):
                    size = min(STAGING_BYTES, len(variable.held) - start)
                    receive = functools.partial(_receive, changes, name, variable, start)
                    self._child.download(variable.address + start, size, receive)

    def reset(self) -> None:
        """Resets variables to their initial values.

        A module with a variable that the driver cannot find can be reset only by reloading it.
        """
        self.values.clear()
        surplus = len(self._loaded) - _LOADED_MODULES
        for age, (path, module) in enumerate(list(self._loaded.items())):
            if age < surplus or module.needs_reload:
                self._child.queue("unload", module.name)
                del self._loaded[path]

    def _module(self, instance: Instance) -> _Module:
        path = instance.code_object
        if path not in self._loaded:
            image = path.read_bytes()
            listed = self._builder.derived(instance, "variables 2", lambda: _writable(image))
            exported = json.loads(listed)
            hidden = dict.fromkeys(name for name in exported if not exported[name])
            self._child.call("load", str(path), image)
            self._loaded[path] = _Module(str(path), list(exported), variables=hidden)
        self._loaded.move_to_end(path)
        return self._loaded[path]

    def _variable(self, module: _Module, name: str) -> _Variable | None:
        if name not in module.variables:
            place = self._child.call("variable", module.name, name)
            initial = bytes(self._child.fetch(*place)) if place else b""
            module.variables[name] = _Variable(place[0], initial, initial) if place else None
        return module.variables[name]


def changes_of(values: Values, instance: Instance) -> Changes:
    request = instance.request
    return values.setdefault((request.source, request.flags, request.defines), Changes())


def _receive(
    changes: Changes, name: str, variable: _Variable, start: int, view: memoryview
) -> None:
    data, held = bytes(view), variable.held
    if data != held[start : start + len(data)]:
        changes.values[name] = variable.held = held[:start] + data + held[start + len(data) :]
        changes.by_kernel = True


def _writable(image: bytes) -> bytes:
    """JSON that maps each writable variable to whether it is safe to look up in the driver.

    ROCm can abort when it is asked for a local symbol.
    """
    # The result is cached, so a warm run avoids this slow import.
    from elftools.elf.elffile import ELFFile

    file = ELFFile(io.BytesIO(image))
    sections = list(file.iter_sections())
    wanted = {at for at, section in enumerate(sections) if _WRITABLE.fullmatch(section.name)}
    names = {
        symbol.name: file["e_machine"] != "EM_AMDGPU" or symbol["st_info"]["bind"] != "STB_LOCAL"
        for table in file.iter_sections("SHT_SYMTAB")
        for symbol in table.iter_symbols()  # type: ignore[attr-defined]
        if symbol["st_shndx"] in wanted
        and symbol["st_size"]
        and not _NOT_THE_USERS.match(symbol.name)
    }
    return json.dumps(names).encode()
