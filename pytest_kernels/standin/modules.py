"""The device code that supervised programs have loaded, lowered as they ask for it."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from pytest_kernels.build.compilers.nvidia.ptx import with_names_of
from pytest_kernels.build.digests import digest_bytes, digest_json
from pytest_kernels.build.embedded import read_embedded
from pytest_kernels.cxx.mangling import kernel_name
from pytest_kernels.device import levels, stored_ir
from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.front_ends import lower_variable, lower_variable_of_machine_code
from pytest_kernels.emulator.machine.code import KernelCode
from pytest_kernels.emulator.machine.loader import LoadedKernel, lowering_version
from pytest_kernels.emulator.machine.probed import ProbedCode
from pytest_kernels.emulator.program import Unsupported, pack, unpack
from pytest_kernels.findings import NotEmulated, SetupError
from pytest_kernels.standin import messages
from pytest_kernels.standin.emulation import Emulation

_KEPT_MODULES = 8
_UNIT = re.compile(rb"!DICompileUnit\(.*?file: (!\d+)")
_KERNEL = re.compile(
    rb'^(?:define [^@\n]*amdgpu_kernel [^@\n]*@"?|[.\w ]*\.entry )([^"(\s]+)', re.MULTILINE
)
_PTX_FILE = re.compile(rb'^\s*\.file\s+\d+ "(?:[^"]*/)?([^"]*)"', re.MULTILINE)


class Module:
    """One fat binary or code object, for one target."""

    def __init__(self, image: bytes, origin: str, target: Target, emulation: Emulation) -> None:
        self._origin, self._target, self._emulation = Path(origin).name, target, emulation
        self._path = emulation.folder / origin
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
            probed=self._probed(linkage_name),
        )

    def _probed(self, linkage_name: str) -> ProbedCode | None:
        recorder, built = self._emulation.builder.coverage, self._emulation.built
        if recorder is None:
            return None
        probed = built.probed if built and built.path.name == self._origin else None
        if built and probed and probed.map and linkage_name in (found := self._probed_irs):
            probes = recorder.probes(probed.map, built.request.folder)
            file = probed.irs[found[linkage_name]]
            return ProbedCode(file, functools.partial(self._probed_ir, file), probes)
        if probed is None:
            recorder.leave_out(self._path, "pytest-kernels did not build it from its sources")
        elif built and probed.irs:
            reason = f"`{kernel_name(linkage_name)}` is missing from its build with probes"
            recorder.leave_out(built.request.source, reason)
        return None

    @functools.cached_property
    def _probed_irs(self) -> dict[str, int]:
        """The index of each kernel's IR with probes."""
        assert self._emulation.built
        assert self._emulation.built.probed
        files = self._emulation.built.probed.irs
        key = digest_json("probed", [file.parent.name for file in files])
        return self._matched(key, map(self._probed_ir, files))

    def _probed_ir(self, file: Path) -> bytes:
        text = stored_ir.load(file)
        if not self.ptx_arch:
            return text
        return with_names_of(self._ir().decode("latin-1"), text.decode("latin-1")).encode("latin-1")

    def _matched(self, key: str, texts: Iterable[bytes]) -> dict[str, int]:
        """The index of each kernel's text. Two sources may have kernels of one name."""

        def match() -> bytes:
            sources = _sources(self._ir())
            units = [
                (len(_sources(t) & sources), n, _KERNEL.findall(t)) for n, t in enumerate(texts)
            ]
            alike = (unit for unit in sorted(units) if unit[0])
            return pack({name.decode(): index for _, index, names in alike for name in names})

        return dict(unpack(self._code.cached(key, match)))

    @functools.cached_property
    def _checked_digests(self) -> list[str]:
        return [digest_bytes(path.read_bytes()) for path in self._emulation.checked_irs]

    @functools.cached_property
    def _checked_irs(self) -> dict[str, int]:
        """The index of each kernel's checked IR."""
        if not (self._checked_digests and self._uses_ir):
            return {}
        key = digest_json("checked", self._checked_digests)
        return self._matched(key, map(stored_ir.load, self._emulation.checked_irs))


@functools.lru_cache(maxsize=2)
def _text(read: Callable[[], bytes]) -> bytes:
    """Cached, because a program tends to use several kernels of a module in turn."""
    return read()


def _sources(ir: bytes) -> set[bytes]:
    """The main file of each translation unit in a module, or the name of every file in PTX."""
    pattern = rb'\n%s = !DIFile\(filename: "(.*?)"'
    files = (re.search(pattern % node, ir) for node in _UNIT.findall(ir))
    return {os.path.normpath(found[1]) for found in files if found} or {*_PTX_FILE.findall(ir)}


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
        built = emulation.checked_irs, emulation.built and emulation.built.probed
        key = digest_bytes(image), target, emulation.folder, built, emulation.level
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
