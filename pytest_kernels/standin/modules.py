"""The device code that supervised programs have loaded, lowered as they ask for it."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path

from pytest_kernels.build.digests import digest_bytes, digest_json
from pytest_kernels.build.embedded import read_embedded
from pytest_kernels.cxx.mangling import kernel_name
from pytest_kernels.device import levels, stored_ir
from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.front_ends import lower_variable, lower_variable_of_machine_code
from pytest_kernels.emulator.machine.code import KernelCode
from pytest_kernels.emulator.machine.loader import LoadedKernel, lowering_version
from pytest_kernels.emulator.program import Unsupported, pack, unpack
from pytest_kernels.findings import NotEmulated, SetupError
from pytest_kernels.standin import messages
from pytest_kernels.standin.emulation import Emulation

_KEPT_MODULES = 8
_UNIT = re.compile(rb"!DICompileUnit\(.*?file: (!\d+)")
_KERNEL = re.compile(rb'^define [^@\n]*amdgpu_kernel [^@\n]*@"?([^"(]+)', re.MULTILINE)


class Module:
    """One fat binary or code object, for one target."""

    def __init__(self, image: bytes, origin: str, target: Target, emulation: Emulation) -> None:
        self._origin, self._target, self._emulation = Path(origin).name, target, emulation
        self._code = read_embedded(image, self._origin, target.arch, emulation.builder)
        self._kernels: dict[str, LoadedKernel] = {}
        self.ptx_arch = self._code.ptx_arch
        self.notes: set[str] = set()
        if not self._code.has_lines:
            self.notes.add(messages.no_lines(self._origin, target.arch))
        if not self._code.has_ir:
            if emulation.level == levels.IR or not target.architecture.cdna:
                raise SetupError(messages.no_ir(self._origin, target.arch))
            if emulation.level == levels.AUTO and self._code.kernels:
                self.notes.add(messages.only_machine_code(self._origin, target.arch))
        self._is_amd = target.architecture.vendor == "amd"
        self._uses_ir = self._code.has_ir and not (self._is_amd and emulation.level == levels.ISA)

    def kernel(self, linkage_name: str) -> LoadedKernel | None:
        if linkage_name not in self._code.kernels and self._code.problem:
            raise SetupError(self._code.problem)
        if linkage_name in self._code.kernels and linkage_name not in self._kernels:
            code, level = self._describe(linkage_name), self._emulation.level
            self._kernels[linkage_name] = LoadedKernel(code, self._target, level)
        return self._kernels.get(linkage_name)

    def variable(self, linkage_name: str) -> bytes | None:
        """A program that has no code, and whose first variable is this one."""

        def lower() -> bytes:
            try:
                if self._uses_ir:
                    program = lower_variable(self._ir(), linkage_name, self._target)
                else:
                    program = lower_variable_of_machine_code(self._disassembly(), linkage_name)
            except Unsupported as reason:
                raise NotEmulated(f"not emulated: {reason}") from None
            return program.to_bytes() if program else b""

        name = f"variable {lowering_version()} {self._uses_ir} {linkage_name}"
        return self._code.cached(name, lower) or None

    def managed_variables(self) -> list[bytes]:
        """The `variable` that holds the value of each `__managed__` variable."""
        return [*filter(None, (self.variable(f"{name}.managed") for name in self._code.managed))]

    def _ir(self) -> bytes:
        return _text(self._code.ir)

    def _disassembly(self) -> bytes:
        return _text(self._code.disassembly)

    def _describe(self, linkage_name: str) -> KernelCode:
        info, checked = self._code.kernels[linkage_name], self._checked_irs.get(linkage_name)
        version = "" if checked is None else self._checked_digests[checked]
        path = None if checked is None else self._emulation.checked_irs[checked]
        return KernelCode(
            name=kernel_name(linkage_name),
            origin=self._origin,
            linkage_name=linkage_name,
            wave_size=info.wave_size,
            resources=info.resources,
            parameters=[(at, n) for (_, at), n in zip(info.parameters, info.sizes, strict=True)],
            folder=self._emulation.folder,
            module=self,
            ir=self._ir if self._code.has_ir else None,
            checked_ir=functools.partial(stored_ir.load, path) if path else None,
            cached=lambda name, make: self._code.cached(f"{name} {version}", make),
            checks_problem=self._emulation.checks_problem,
            disassembly=self._disassembly if self._is_amd else None,
        )

    @functools.cached_property
    def _checked_digests(self) -> list[str]:
        return [digest_bytes(path.read_bytes()) for path in self._emulation.checked_irs]

    @functools.cached_property
    def _checked_irs(self) -> dict[str, int]:
        """The index of each kernel's checked IR. Two sources may have kernels of one name."""

        def match() -> bytes:
            sources = _sources(self._ir())
            found: dict[str, int] = {}
            for index, text in enumerate(map(stored_ir.load, self._emulation.checked_irs)):
                if _sources(text) & sources:
                    found |= {name.decode(): index for name in _KERNEL.findall(text)}
            return pack(found)

        if not (self._checked_digests and self._uses_ir):
            return {}
        return dict(unpack(self._code.cached(digest_json("checked", self._checked_digests), match)))


@functools.lru_cache(maxsize=2)
def _text(read: Callable[[], bytes]) -> bytes:
    """Cached, because a program tends to use several kernels of a module in turn."""
    return read()


def _sources(ir: bytes) -> set[bytes]:
    """The main file of each translation unit in a module."""
    pattern = rb'\n%s = !DIFile\(filename: "(.*?)"'
    files = (re.search(pattern % node, ir) for node in _UNIT.findall(ir))
    return {os.path.normpath(found[1]) for found in files if found}


class Modules:
    """The processes of one supervisor share their modules, and so lower each kernel once."""

    def __init__(self, emulation: Emulation) -> None:
        self.emulation = emulation
        self._numbers: dict[object, int] = {}
        self._modules: list[Module] = []
        self.kernels: dict[int, LoadedKernel] = {}

    def __getitem__(self, number: int) -> Module:
        return self._modules[number]

    def load(self, image: bytes, origin: str, target: Target) -> int:
        emulation = self.emulation
        key = digest_bytes(image), target, emulation.folder, emulation.checked_irs, emulation.level
        if key not in self._numbers:
            self._modules.append(Module(image, origin, target, emulation))
            self._numbers[key] = len(self._modules) - 1
        return self._numbers[key]

    def trim(self) -> None:
        """Bounds the memory that is kept. No process may be using a module."""
        self.kernels.clear()
        if len(self._modules) > _KEPT_MODULES:
            self._modules.clear()
            self._numbers.clear()
