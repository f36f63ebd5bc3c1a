"""What the emulator needs to know about a compiled kernel, however it was built."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_kernels.cxx.find import is_machine_code
from pytest_kernels.device import stored_ir
from pytest_kernels.device.archs import vendor_of
from pytest_kernels.device.instance import Instance, Resources
from pytest_kernels.emulator.machine.probed import ProbedCode
from pytest_kernels.findings import SetupError

# Returns the bytes that are cached under a name. On a miss, the callback makes them.
Cached = Callable[[str, Callable[[], bytes]], bytes]


@dataclass(frozen=True)
class KernelCode:
    # The kernel and its file, as messages name them.
    name: str
    origin: str
    linkage_name: str
    wave_size: int
    resources: Resources
    # The offset and the size of each parameter in the argument block.
    parameters: Sequence[tuple[int, int]]
    # Relative file names in the line tables are relative to this folder.
    folder: Path
    # Kernels share their device variables if this is equal.
    module: Hashable
    # These return IR as text. They are called only if a lowered program is not in the cache.
    # Machine code that the user supplies has none.
    ir: Callable[[], bytes] | None
    checked_ir: Callable[[], bytes] | None
    cached: Cached
    # The compiler's error, if the checked IR could not be made.
    checks_problem: str = ""
    # Returns the stored `Disassembly`, if the code is AMD's.
    disassembly: Callable[[], bytes] | None = None
    # The source that was built, if there is only one.
    source: Path | None = None
    # It is set in a run that measures coverage.
    probed: ProbedCode | None = None


def code_of(
    instance: Instance, cached: Cached, disassembly: Callable[[], bytes] | None = None
) -> KernelCode:
    request, checked = instance.request, instance.checked_ir

    def text(ir: Path | None) -> bytes:
        if ir is None:
            raise SetupError(
                f"an earlier release of pytest-kernels built {request.title}, and kept no PTX,"
                " which the emulator needs; build it again, or run it on a GPU"
            )
        if stored_ir.is_bitcode(ir):
            return cached("ir", lambda: stored_ir.disassemble(ir.read_bytes()))
        return stored_ir.load(ir)

    return KernelCode(
        name=request.entry,
        origin=request.source.name,
        linkage_name=instance.linkage_name,
        wave_size=instance.wave_size,
        resources=instance.resources,
        parameters=[(each.offset, each.type.size) for each in instance.parameters],
        folder=request.folder,
        module=(request.source, request.flags, request.defines),
        ir=None if is_machine_code(request.source) else functools.partial(text, instance.ir),
        checked_ir=functools.partial(text, checked) if checked else None,
        cached=cached,
        checks_problem=instance.checks_problem,
        disassembly=disassembly if vendor_of(request.arch) == "amd" else None,
        source=request.source,
    )
