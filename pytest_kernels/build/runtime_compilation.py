"""Compiles a source that a running program hands to hiprtc, through the cache."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_kernels.build.builder import Builder
from pytest_kernels.build.cache.lookup import Cache, build_version
from pytest_kernels.build.compilers.amd import code_object, embedding, hiprtc
from pytest_kernels.build.digests import digest_json, stamp
from pytest_kernels.build.toolchain import (
    CompileJob,
    CompilerDied,
    CompileSettings,
    TranslationUnit,
)
from pytest_kernels.findings import BuildError, SetupError

_SOURCES = "sources"
_UNNAMED = "CompileSource"
# Findings cite no line of a file in such a folder.
_BUILTIN_HEADER = "hip/amd_detail/hiprtc_runtime.h"


@dataclass(frozen=True)
class RuntimeSource:
    """A program of hiprtc. Relative paths in `options` are relative to `folder`."""

    name: str
    text: bytes
    folder: Path
    # The text of each header, by the name that includes it.
    headers: Mapping[str, bytes] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    expressions: tuple[str, ...] = ()


@dataclass(frozen=True)
class RuntimeResult:
    log: str
    # The code object, with embedded IR. It is empty if the source does not compile.
    code: bytes = b""
    # The linkage name of each of the expressions.
    names: tuple[str, ...] = ()


def compile_at_run_time(source: RuntimeSource, arch: str, builder: Builder) -> RuntimeResult:
    """Compiles for `arch`, unless the options name another. Raises SetupError or NotEmulated."""
    options = hiprtc.read_options(source.options, arch)
    try:
        return _compile(source, options, builder.cache)
    except BuildError as error:
        return RuntimeResult(f"{error}\n")
    except CompilerDied as death:
        raise SetupError(f"cannot compile {source.name or _UNNAMED} for hiprtc: {death}") from None
    except OSError as error:
        directory = builder.cache.store.root.parent
        raise SetupError(f"cannot write to build directory {directory}: {error.strerror}") from None


def _compile(source: RuntimeSource, options: hiprtc.Options, cache: Cache) -> RuntimeResult:
    flags = options.flags
    main = f"{_SOURCES}/{Path(source.name).name.strip('.') or _UNNAMED}"
    files = {_header_path(name): text for name, text in source.headers.items()}
    files[main] = source.text + os.fsencode(hiprtc.name_variables(source.expressions)) + b"\n"
    if options.wants_header:
        tools = cache.installation(CompileSettings(options.arch, (), source.folder))
        header = hiprtc.builtin_header(tools)
        files[_BUILTIN_HEADER] = header or hiprtc.ORDINARY_HEADERS
        flags = (*hiprtc.BUILTIN_FLAGS, *flags) if header else flags
    directory = cache.store_files(files)
    includes = (str(directory / _BUILTIN_HEADER),) if options.wants_header else ()
    unit = TranslationUnit(includes, directory / main, directory / _SOURCES, None)
    settings = CompileSettings(options.arch, flags, source.folder)
    key = digest_json("hiprtc", build_version(), str(unit.main), options.arch, flags)
    with cache.store.lock(key):
        if record := cache.find(key, settings):
            code = (record.directory / record.data["code_object"]).read_bytes()
            return RuntimeResult(record.data["log"], code, tuple(record.data["names"]))
        with cache.store.scratch(key) as scratch:
            job = CompileJob(settings, cache.compiler(settings)[0], scratch, cache.timeout)
            return _build(cache, key, job, unit, len(source.expressions))


def _build(
    cache: Cache, key: str, job: CompileJob, unit: TranslationUnit, expressions: int
) -> RuntimeResult:
    started = (stamp(job.scratch) or (0,))[0]
    translation = cache.toolchain(job.settings.arch).translate(job, unit)
    messages = (each for item in translation.diagnostics for each in (item, *item.notes))
    log = "".join(f"{message.printed}\n" for message in messages)
    log = log.replace(f"{unit.shims}{os.sep}", "")
    if translation.output is None:
        return RuntimeResult(log)
    output = job.scratch / "unit.co"
    if problem := code_object.run_clang(job, translation.output, output, *embedding.KEEP_BITCODE):
        return RuntimeResult(f"{log}{problem}\n")
    code = output.read_bytes()
    names = hiprtc.lowered_names(code, expressions)
    if origin := cache.snapshot(job, translation.dependencies or (), started):
        data: dict[str, Any] = {**origin, "code_object": output.name, "log": log, "names": names}
        cache.store.publish([key], data, [output], job.scratch)
    return RuntimeResult(log, code, tuple(names))


def _header_path(name: str) -> str:
    path = os.path.normpath(name)
    if Path(path).is_absolute() or Path(path).parts[:1] in ((), (os.pardir,)):
        raise BuildError(f"error: the header's name `{name}` leads outside the program's folder")
    return f"{_SOURCES}/{path}"
