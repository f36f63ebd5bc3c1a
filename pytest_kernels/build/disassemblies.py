"""Gives the disassembly of a code object, which is made once and cached with the build."""

from __future__ import annotations

import contextlib
import gzip
import os
from collections.abc import Callable
from pathlib import Path

from pytest_kernels.build.builder import Builder
from pytest_kernels.build.cache.lookup import settings_of
from pytest_kernels.build.toolchain import CompileSettings
from pytest_kernels.device import disassembly, levels
from pytest_kernels.device.archs import DEFAULT_ARCH, architecture
from pytest_kernels.device.instance import Instance
from pytest_kernels.findings import BuildError, SetupError

# Any architecture that the compiler knows will do, where nothing is compiled.
ANY_SETTINGS = CompileSettings(DEFAULT_ARCH, (), Path(os.sep))


def store(make: Callable[[], bytes], arch: str, level: str) -> None:
    """Makes a disassembly that a later run at `level` may need where there is no compiler."""
    if level != levels.IR and (row := architecture(arch)) and row.cdna:
        # Few kernels need it at `auto`, and those that do will say why it is missing.
        with contextlib.suppress(*[SetupError] if level == levels.AUTO else []):
            make()


def store_for(instance: Instance, builder: Builder, level: str) -> None:
    level = level if instance.ir else levels.ISA
    store(lambda: of_instance(instance, builder), instance.request.arch, level)


def of_instance(instance: Instance, builder: Builder) -> bytes:
    request = instance.request
    return of_code_object(
        instance.code_object.read_bytes,
        request.source.name,
        builder,
        lambda name, make: builder.derived(instance, name, make),
        settings_of(request),
        instance.assembly_lines,
    )


def of_code_object(
    read: Callable[[], bytes],
    origin: str,
    builder: Builder,
    cached: Callable[[str, Callable[[], bytes]], bytes],
    settings: CompileSettings = ANY_SETTINGS,
    lines: Path | None = None,
) -> bytes:
    """Returns what `Disassembly.from_bytes` reads."""

    def make() -> bytes:
        # These are slow to import, and most runs need no machine code.
        from pytest_kernels.build.compilers.amd import assembly_lines, disassembler

        cache, clang = builder.cache, None
        # Without a compiler, any installed LLVM may do.
        with contextlib.suppress(SetupError, BuildError):
            clang = Path(cache.installation(settings).files[0])
        table = assembly_lines.load(lines) if lines else {}
        made = disassembler.disassemble(read(), origin, clang, cache.timeout, table)
        return gzip.compress(made.to_bytes(), 1, mtime=0)

    return gzip.decompress(cached(f"disassembly {disassembly.FORMAT}", make))
