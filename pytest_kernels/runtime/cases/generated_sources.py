"""Calls a spec's `source`, and gives the files that hold its result."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pytest_kernels.build.binary import bundle
from pytest_kernels.build.binary.sections import ELF_MAGIC
from pytest_kernels.cxx.find import find_sources
from pytest_kernels.device.archs import vendor_of
from pytest_kernels.findings import SpecError
from pytest_kernels.spec.call_by_name import call
from pytest_kernels.spec.definition import Definition

# Takes contents by their file names, and returns the folder that holds them.
StoreFiles = Callable[[Mapping[str, bytes]], Path]

_DIRECTIVE = re.compile(rb"^\s*\.(amd(hsa|gpu|gcn)_\w+|text|globl|include|macro)\b(?!\s*=)", re.M)
_FILE_NAME = re.compile(r"[^\n;{}]*\.\w+")


def generate(
    spec: Definition, scope: Mapping[str, Any], store: StoreFiles
) -> tuple[tuple[Path, ...], tuple[str, ...]]:
    """Returns the sources, and the flags with which they find headers beside the spec."""
    assert callable(spec.kernel.source)
    result = call(spec.kernel.source, scope, "source")
    is_name = isinstance(result, str) and _FILE_NAME.fullmatch(result)
    if is_name or isinstance(result, os.PathLike | list | tuple):
        return find_sources(spec.folder, result), ()
    if not (isinstance(result, str | bytes) and result.strip()):
        raise SpecError(f"`source` must return a source's text or a path, not {result!r}")
    content = result.encode(errors="surrogateescape") if isinstance(result, str) else result
    name = spec.name + _suffix(content, scope["target"].arch)
    return (store({name: content}) / name,), ("-I.",)


def _suffix(content: bytes, arch: str) -> str:
    if content.startswith(ELF_MAGIC) or bundle.is_bundle(content):
        return ".co"
    if _DIRECTIVE.search(content) and not re.search(rb"__global__\s+\w", content):
        return ".s"
    return ".cu" if vendor_of(arch) == "nvidia" else ".hip"
