"""The `gpu` object of plain tests and of `run=`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pytest_kernels.backends.protocol import Layout
from pytest_kernels.cxx.find import find_sources, source_with
from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import Request
from pytest_kernels.device.launch import Launch
from pytest_kernels.findings import SpecError, Waiver, suggest
from pytest_kernels.runtime.buffer import Buffer
from pytest_kernels.runtime.elements import check_storable, numpy_dtype
from pytest_kernels.runtime.events import Region
from pytest_kernels.runtime.host_arguments import HostValues
from pytest_kernels.runtime.launch_checks import integer
from pytest_kernels.runtime.open_target import OpenTarget
from pytest_kernels.runtime.state import GpuState
from pytest_kernels.spec import dtypes
from pytest_kernels.spec.kernel import Paths
from pytest_kernels.spec.keywords import read_defines, read_flags, read_waivers


@dataclass(frozen=True)
class Preset:
    """Defaults for every kernel of one test: its folder and, in `run=`, the spec's keywords."""

    folder: Path
    flags: tuple[str, ...] = ()
    defines: Mapping[str, str] = field(default_factory=dict)
    ctypes: Mapping[str, str] = field(default_factory=dict)
    waivers: Mapping[Waiver, str] = field(default_factory=dict)


class BuiltKernel:
    def __init__(self, state: GpuState, request: Request, waivers: Sequence[Waiver]) -> None:
        self._state = state
        self._request = request
        self._waivers = waivers

    def launch(
        self,
        *args: object,
        grid: int | Sequence[int] | None = None,
        block: int | Sequence[int] | None = None,
        shared: int = 0,
        cooperative: bool = False,
        symbols: Mapping[str, Any] | None = None,
        **unknown: object,
    ) -> None:
        """Run the kernel and wait for it. `args` are in its order; numpy arrays are read-only."""
        _reject_unknown(unknown, "launch", ("grid", "block", "shared", "cooperative", "symbols"))
        if grid is None or block is None:
            raise SpecError("`launch` needs the keywords `grid=` and `block=`")
        launch = Launch(grid, block, shared, cooperative, {} if symbols is None else symbols)
        self._state.launch(self._request, args, launch, self._waivers)

    def __repr__(self) -> str:
        return f"<kernel {self._request.entry} of {self._request.source.name}>"


class BuiltFunction:
    def __init__(self, state: GpuState, request: Request, waivers: Sequence[Waiver]) -> None:
        self._state = state
        self._request = request
        self._waivers = waivers

    def __call__(self, *args: object, **unknown: object) -> Any:
        """Call the host function, wait for the whole device, and return the function's result."""
        for keyword in unknown:
            raise SpecError(
                f"`{self._request.entry}` takes its arguments by position, not as `{keyword}=`"
            )
        return self._state.call(self._request, args, self._waivers)

    def __repr__(self) -> str:
        return f"<host function {self._request.entry} of {self._request.source.name}>"


class Gpu(HostValues):
    """Builds kernels and holds buffers for one test."""

    def __init__(
        self, state: GpuState, preset: Preset, open_target: OpenTarget | None = None
    ) -> None:
        self._state = state
        self._open_target = open_target
        self._preset = preset

    @property
    def target(self) -> Target:
        """The GPU's properties: `arch`, `wave_size`, `cus` and `lds_bytes`."""
        if self._open_target:
            self._open_target.fix_by_use("`gpu.target`")
        return self._state.target

    def kernel(
        self,
        source: Paths,
        entry: str,
        *,
        flags: str | Sequence[str] = (),
        defines: Mapping[str, object] | None = None,
        allow: Mapping[str, str] | None = None,
        **unknown: object,
    ) -> BuiltKernel:
        """Build the kernel that `entry` names. `source` is relative to the test's file."""
        _reject_unknown(unknown, "gpu.kernel", ("flags", "defines", "allow"))
        if not (isinstance(source, str | os.PathLike | list | tuple) and isinstance(entry, str)):
            raise SpecError(
                "`gpu.kernel` takes a source file's path and a string that names a kernel"
            )
        request = replace(self._request(source, entry, flags, defines), linked=())
        return BuiltKernel(self._state, request, self._build(request, allow))

    def function(
        self,
        source: Paths,
        name: str,
        *,
        flags: str | Sequence[str] = (),
        defines: Mapping[str, object] | None = None,
        allow: Mapping[str, str] | None = None,
        **unknown: object,
    ) -> BuiltFunction:
        """Build the host function `name`. `source` is one path, or a list of those to link."""
        _reject_unknown(unknown, "gpu.function", ("flags", "defines", "allow"))
        is_source = isinstance(source, str | os.PathLike | list | tuple)
        if not (is_source and isinstance(name, str) and name.strip()):
            raise SpecError(
                "`gpu.function` takes a source file's path and a string that names a host function"
            )
        request = self._request(source, name, flags, defines)
        waivers = self._build(request, allow)
        device = self._state.device
        device.backend.expect_calls(device.builder.function(request))
        return BuiltFunction(self._state, request, waivers)

    def _request(
        self,
        source: Paths,
        entry: str,
        flags: str | Sequence[str],
        defines: Mapping[str, object] | None,
    ) -> Request:
        preset = self._preset
        sources = find_sources(preset.folder, source)
        request = Request(
            source=source_with(entry, sources),
            entry=entry,
            arch=self._state.target.arch,
            folder=preset.folder,
            flags=(*preset.flags, *read_flags(flags or ()), *self._state.device.flags),
            defines=tuple({**preset.defines, **read_defines(defines or {})}.items()),
            linked=sources,
        )
        if self._open_target:
            self._open_target.fix_by_source(request)
        return replace(request, arch=self._state.target.arch)

    def _build(self, request: Request, allow: Mapping[str, str] | None) -> tuple[Waiver, ...]:
        """Returns the waivers that apply to what was built."""
        waivers = {**self._preset.waivers, **read_waivers(allow or {})}
        self._state.device.builder.built(request)
        self._state.allowed.update(waivers)
        return tuple(waivers)

    def out(self, shape: int | Sequence[int], dtype: object) -> Buffer:
        """An output buffer, filled with poison. Reading an unwritten element is a finding."""
        sizes = shape if isinstance(shape, Sequence) else np.ravel(shape).tolist()
        dims = tuple(integer(size, "shape") for size in sizes)
        if any(size < 0 for size in dims):
            raise SpecError(f"the shape {dims} has a negative dimension")
        is_numpy = isinstance(dtype, np.dtype)
        if self._open_target and not is_numpy and dtypes.canonical(dtype) in ("fp8", "bf8"):
            self._open_target.fix_by_use("an 8-bit float, whose encoding depends on the GPU,")
        element = dtype if isinstance(dtype, np.dtype) else numpy_dtype(dtype, self._state.target)
        check_storable(element)
        return self._state.buffer(Layout("", dims, element), None)

    def inout(self, array: ArrayLike) -> Buffer:
        """A buffer that starts as a copy of `array`."""
        values = np.array(array, order="C")
        check_storable(values.dtype)
        return self._state.buffer(Layout("", values.shape, values.dtype), values)

    def region(self, name: str) -> AbstractContextManager[None]:
        """A context manager that names part of a test for tools. Regions can be nested."""
        if not isinstance(name, str):
            raise SpecError(f"`gpu.region` takes a string as its name, not {name!r}")
        return self._state.listener.during(Region(name))

    def ctype(self, dtype: object) -> str:
        """The C++ type of a dtype: `__half` for "fp16"."""
        name = dtypes.canonical(dtype)
        return self._preset.ctypes.get(name) or dtypes.ctype(name)

    def __repr__(self) -> str:
        return f"<gpu: {self._state.device.backend.name} as {self._state.target.arch}>"


def _reject_unknown(unknown: Mapping[str, object], function: str, known: Sequence[str]) -> None:
    for keyword in unknown:
        raise SpecError(f"`{function}` has no keyword `{keyword}`{suggest(keyword, known)}")
