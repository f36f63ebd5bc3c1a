"""Gives each spec and plain test its targets. With no architecture given, CUDA has its own."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_kernels.backends.select import Choice
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.cuda_detection import CudaDetection
from pytest_kernels.build.embedded import architectures_of
from pytest_kernels.cxx.find import find_sources, sources_named_in
from pytest_kernels.device import archs
from pytest_kernels.device.archs import DEFAULT_ARCH, DEFAULT_CUDA_ARCH, Target, vendor_of
from pytest_kernels.device.instance import Request
from pytest_kernels.findings import SetupError, SpecError
from pytest_kernels.spec.cpp import fill
from pytest_kernels.spec.definition import Definition
from pytest_kernels.spec.program_definition import ProgramDefinition
from pytest_kernels.spec.tiers import combinations, read_tiers, size

# In the order in which they are tried for a spec's `archs`.
_CUDA_ARCHS = (DEFAULT_CUDA_ARCH, *filter(archs.is_emulated, archs.names_of("nvidia")), "sm_90a")


class Targets:
    """`flags` are the compiler flags of the whole run."""

    def __init__(
        self, choice: Choice, flags: tuple[str, ...], builder: Callable[[], Builder]
    ) -> None:
        self._choice, self._flags, self._builder = choice, flags, builder
        # The targets of whatever is not CUDA and has no flags of its own.
        self.default = self._compiled_with(())

    def of_spec(self, spec: Definition | ProgramDefinition) -> tuple[Target, ...]:
        usual = self._compiled_with(spec.flags)
        allowed = list(filter(spec.supports, _CUDA_ARCHS))
        if not (self._choice.emulates_cuda and allowed):
            return usual
        arch = self._arch_of(spec)
        if vendor_of(arch) == "amd" and any(map(spec.supports, archs.names_of("amd"))):
            return usual
        is_allowed = vendor_of(arch) == "nvidia" and spec.supports(arch)
        return (archs.emulated_target(arch if is_allowed else allowed[0]),)

    def of_request(self, request: Request) -> Target:
        return self._target(self._detection.arch_of(request))

    def likely_of_test(self, item: pytest.Item) -> Target:
        """Guesses from the sources that a plain test names, or else that its file names."""
        texts = [repr(getattr(getattr(item, "callspec", None), "params", ""))]
        with contextlib.suppress(OSError, TypeError):
            texts.append(inspect.getsource(getattr(item, "function", item)))  # type: ignore[arg-type]
        named = sources_named_in("\n".join(texts), item.path.parent)[:1] or _named_by(item.path)
        return self._target(self._common_arch(named, item.path.parent, asks=True))

    def likely_of_file(self, path: Path) -> Target:
        """A guess for the plain tests of a file, which starts no compiler."""
        if not self._choice.emulates_cuda:
            return self.default[0]
        return self._target(self._common_arch(_named_by(path), path.parent, asks=False))

    @functools.cached_property
    def _detection(self) -> CudaDetection:
        return CudaDetection(self._builder())

    def _compiled_with(self, flags: Sequence[str]) -> tuple[Target, ...]:
        appended = os.environ.get("HIPCC_COMPILE_FLAGS_APPEND", "").split()
        everything = (*flags, *self._flags, *appended)
        return tuple(target.compiled_with(everything) for target in self._choice.targets)

    def _target(self, arch: str) -> Target:
        return archs.emulated_target(arch) if vendor_of(arch) == "nvidia" else self.default[0]

    def _common_arch(self, sources: Sequence[Path], folder: Path, asks: bool) -> str:
        requests = (Request(each, "", DEFAULT_ARCH, folder, self._flags) for each in sources)
        found = {self._detection.arch_of(request, asks) for request in requests}
        return found.pop() if len(found) == 1 else DEFAULT_ARCH

    def _arch_of(self, spec: Definition | ProgramDefinition) -> str:
        """A spec's first case decides for all. A mistake in it is left for its tests to report."""
        written = spec.kernel if isinstance(spec, Definition) else spec.program
        scope: dict[str, Any] = {**spec.op.defaults} if isinstance(spec, Definition) else {}
        grids = (
            g for each in read_tiers(written.smoke, written.extended, {}).values() for g in each
        )
        scope |= next((axes for grid in grids if size(grid) for axes in combinations(grid)), {})
        scope["target"] = self.default[0]
        if isinstance(spec, ProgramDefinition) and spec.executable is not None:
            return _built_for(spec.folder / _filled(spec.executable, scope, {}))
        if callable(written.source):  # it must not be called for a case that is not selected
            return DEFAULT_ARCH
        if written.source is None:
            return self._common_arch(_named_by(written.origin.path), spec.folder, asks=True)
        try:
            sources = find_sources(spec.folder, written.source)
        except SpecError:
            return DEFAULT_ARCH
        flags = (*(_filled(each, scope, spec.ctypes) for each in spec.flags), *self._flags)
        defines = tuple(
            (name, _filled(text, scope, spec.ctypes)) for name, text in spec.defines.items()
        )
        request = Request(sources[0], "", DEFAULT_ARCH, spec.folder, flags, defines, linked=sources)
        return self._detection.arch_of(request)


def _filled(template: str, scope: Mapping[str, Any], ctypes: Mapping[str, str]) -> str:
    try:
        return fill(template, scope, ctypes, "")
    except SpecError:  # an axis that only the op's own cases have
        return template


def _named_by(file: Path) -> list[Path]:
    try:
        return sources_named_in(file.read_text("utf-8", "replace"), file.parent)
    except OSError:
        return []


def _built_for(executable: Path) -> str:
    with contextlib.suppress(OSError, SetupError):
        found = architectures_of(executable)
        if found and all(vendor_of(arch) == "nvidia" for arch in found):
            return next((arch for arch in _CUDA_ARCHS if arch in found), DEFAULT_CUDA_ARCH)
    return DEFAULT_ARCH
