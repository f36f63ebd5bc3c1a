"""Decides whether a source is emulated as CUDA when no architecture is given.

Whatever builds as HIP is HIP. The text settles nearly every source, and hipcc is asked about the
rest. Answers are kept in the build directory, for other workers and for runs without a compiler.
"""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pytest_kernels.build import dialects
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.cache.lookup import settings_of
from pytest_kernels.build.compilers.nvidia import flags
from pytest_kernels.build.digests import Stamp, digest_json, stamp
from pytest_kernels.build.toolchain import CompileJob, CompilerDied, CompileSettings
from pytest_kernels.build.translation_unit import errors, generate
from pytest_kernels.cxx import cuda
from pytest_kernels.cxx.conditions import Certainty
from pytest_kernels.cxx.find import is_machine_code
from pytest_kernels.cxx.scan import scan
from pytest_kernels.device.archs import DEFAULT_ARCH, DEFAULT_CUDA_ARCH, is_emulated
from pytest_kernels.device.instance import Request
from pytest_kernels.findings import BuildError, SetupError


class _Signs:
    """What the text of a request's source and flags shows of CUDA."""

    def __init__(self, request: Request) -> None:
        read = self._read = dialects.as_hipcc_reads(request.source, request)
        self.files = list(read.files.values())
        self.headers = dialects.cuda_headers(read)
        self.has_hip_header = dialects.has_hip_header(read)
        self.has_nvcc_flags = any(map(flags.is_only_for_nvcc, request.flags))
        # nvcc includes CUDA's runtime itself, so such a file needs no include.
        self.is_bare = request.source.suffix.lower() in cuda.SUFFIXES and not self.has_hip_header
        self.names: set[str] = set()
        if self.is_bare:
            everything = "\n".join([*(text for _, text in read.code), *read.definitions])
            self.names = cuda.names_in(everything) - read.macros.keys()
        self.has_ptx = self.is_bare and cuda.has_ptx(self.code)

    @cached_property
    def code(self) -> str:
        return "\n".join(text for how, text in self._read.code if how >= Certainty.LIKELY)

    @property
    def has_any(self) -> bool:
        return bool(self.headers or self.names or self.has_ptx or self.has_nvcc_flags)

    @property
    def is_plain(self) -> bool:
        """Whether hardly any hipcc could build the source."""
        own = (how for name, how in self.headers.items() if not name.startswith("thrust/"))
        return self.has_ptx or self.has_nvcc_flags or max(own, default=0) >= Certainty.LIKELY

    @property
    def suggest_cuda(self) -> bool:
        return self.is_plain or (self.has_any and not self.has_hip_header)


class CudaDetection:
    def __init__(self, builder: Builder) -> None:
        self._builder, self._cache = builder, builder.cache
        self._known: dict[tuple[Request, bool], tuple[bool, dict[Path, Stamp | None]]] = {}

    def arch_of(self, request: Request, asks: bool = True) -> str:
        """The architecture to emulate. Unless `asks`, this is a guess that starts no compiler."""
        request = self._builder.portable(replace(request, entry="", arch=DEFAULT_ARCH, symbols=()))
        sources = [each for each in request.linked or [request.source] if not is_machine_code(each)]
        if not any(self._is_cuda(replace(request, source=each), asks) for each in sources):
            return DEFAULT_ARCH
        named = list(filter(is_emulated, flags.sort(request.flags).archs))
        return named[0] if named and DEFAULT_CUDA_ARCH not in named else DEFAULT_CUDA_ARCH

    def _is_cuda(self, request: Request, asks: bool) -> bool:
        known = self._known.get((request, asks))
        if known is None or any(stamp(file) != then for file, then in known[1].items()):
            signs = _Signs(request)
            stamps = {file: stamp(file) for file in signs.files}
            is_cuda = (signs.has_any or signs.is_bare) and self._decide(request, signs, asks)
            known = self._known[request, asks] = is_cuda, stamps
        return known[0]

    def _decide(self, request: Request, signs: _Signs, asks: bool) -> bool:
        cache = self._cache
        has_hipcc, has_nvcc = (
            cache.compiles and cache.toolchain(arch).is_installed
            for arch in (DEFAULT_ARCH, DEFAULT_CUDA_ARCH)
        )
        if has_hipcc and not (signs.has_any and asks):
            return signs.suggest_cuda
        # The key is part of the stored format: a later release must find what this one stored.
        key = digest_json("is CUDA", cache.digest(request.source), request.flags, request.defines)
        if has_hipcc:
            # A hipcc that does not work cannot tell.
            with contextlib.suppress(SetupError, BuildError, CompilerDied, OSError):
                return self._with_hipcc(request, signs, key)
        elif has_nvcc:
            is_cuda = signs.suggest_cuda or signs.is_bare
            return self._remember(key, is_cuda) if asks else is_cuda
        elif stored := cache.stored_by_content(key):
            return bool(stored["is_cuda"])
        # A build directory without an answer is from a release in which every source was HIP.
        return signs.suggest_cuda if cache.compiles else signs.is_plain

    def _with_hipcc(self, request: Request, signs: _Signs, key: str) -> bool:
        cache = self._cache
        tools = cache.installation(CompileSettings(DEFAULT_ARCH, (), request.folder))
        dirs = [request.folder / name for name in (*tools.user_dirs, *tools.system_dirs)]
        # A wrapper script may add imitations of CUDA's headers, and ROCm has its own Thrust.
        absent = [how for name, how in signs.headers.items() if not _supplies(dirs, name)]
        if Certainty.CERTAIN in absent or signs.has_ptx:
            return self._remember(key, True)
        if not (absent or signs.names or signs.has_nvcc_flags):
            return self._remember(key, False)
        try:
            compiler = cache.compiler(settings_of(request))[1]
        except BuildError:
            return self._remember(key, signs.suggest_cuda)
        exact = digest_json(key, compiler, [cache.digest(file) for file in signs.files])
        _, data = cache.by_content(exact, lambda: {"is_cuda": self._compile(request, signs)})
        return self._remember(key, bool(data["is_cuda"]))

    def _compile(self, request: Request, signs: _Signs) -> bool:
        """Whether hipcc stumbles over something of CUDA's."""
        cache, settings = self._cache, settings_of(request)
        with tempfile.TemporaryDirectory() as scratch:
            job = CompileJob(settings, cache.installation(settings), Path(scratch), cache.timeout)
            head = generate.head(job, [replace(request, linked=())], scan(signs.files), ())
            unit = generate.write(job, head, request.source, (), None, ())
            with unit.main.open("a") as main:
                main.writelines(_lookups(signs))
            result = cache.toolchain(DEFAULT_ARCH).translate(job, unit)
        found = [each for each in result.diagnostics if each.severity == "error"]
        if missing := next(filter(None, map(errors.missing_header, found)), None):
            return cuda.is_cuda_header(missing) or signs.suggest_cuda
        quoted = {word for each in found for word in re.findall(r"'(\w+)'", each.text)}
        has_toolkit = any(file.endswith(cuda.TOOLKIT_HEADER) for file in result.dependencies or ())
        return bool(quoted & signs.names or (found and has_toolkit))

    def _remember(self, key: str, is_cuda: bool) -> bool:
        self._cache.by_content(digest_json(key, is_cuda), lambda: {"is_cuda": is_cuda}, alias=key)
        return is_cuda


def _supplies(dirs: Iterable[Path], header: str) -> bool:
    return any(os.path.isfile(each / header) and not cuda.is_toolkit(each) for each in dirs)  # noqa: PTH113


def _lookups(signs: _Signs) -> Iterable[str]:
    """Code that names each intrinsic, since a call in a template is looked up only when used."""
    for name in sorted(cuda.names_in(signs.code) & signs.names):
        is_declared = re.search(rf"\b(?!return\b|else\b)\w+\s+{name}\s*\(", signs.code)
        if name.startswith("__") and not is_declared:
            yield f"#ifndef {name}\nnamespace pytest_kernels {{ using ::{name}; }}\n#endif\n"
