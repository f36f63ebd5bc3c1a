"""Reads the device code that a program carries, and caches what is derived from it."""

from __future__ import annotations

import contextlib
import gzip
import mmap
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from pytest_kernels.build import disassemblies
from pytest_kernels.build.binary import bundle, fatbin
from pytest_kernels.build.binary.elf import Elf
from pytest_kernels.build.binary.sections import ELF_MAGIC, section_range
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.amd import code_object, embedding, images
from pytest_kernels.build.compilers.nvidia import embedding as nvidia
from pytest_kernels.build.compilers.nvidia import ptx
from pytest_kernels.build.digests import digest_bytes, digest_json
from pytest_kernels.build.toolchain import CompilerDied, KernelInfo
from pytest_kernels.device import levels
from pytest_kernels.device.archs import (
    DEFAULT_CUDA_ARCH,
    vendor_of,
)
from pytest_kernels.device.instance import Resources
from pytest_kernels.findings import SetupError

_FAT_BINARY = ".hip_fatbin"
# This stands for the file's name in a stored message, since the key does not cover that name.
_ORIGIN = "{origin}"


class EmbeddedCode:
    """The code for one architecture in a bundle or a code object."""

    def __init__(self, image: bytes, origin: str, arch: str, builder: Builder) -> None:
        self._image, self._origin, self._arch, self._builder = image, origin, arch, builder
        # The key is part of the stored format: a later release must find what this one stored.
        key = digest_json("embedded", digest_bytes(image), arch)
        self._directory, data = builder.cache.by_content(key, self._describe)
        # The keys are linkage names.
        self.kernels: Mapping[str, KernelInfo] = {
            name: _kernel_info(kernel) for name, kernel in data["kernels"].items()
        }
        self.managed: Sequence[str] = data.get("managed", ())
        self.has_ir: bool = data.get("has_ir", True)
        # These three are for PTX: its architecture, such as 80, whether it has source lines, and
        # why a kernel may be missing from it.
        self.ptx_arch: int = data.get("ptx_arch", 0)
        self.has_lines: bool = data.get("has_lines", True)
        self.problem: str = data.get("problem", "").replace(_ORIGIN, origin)

    def ir(self) -> bytes:
        """The IR as text. Only the first call for an image, in any process, runs a compiler."""
        stored = self.cached("ir.gz", lambda: gzip.compress(self._print(), 1, mtime=0))
        return gzip.decompress(stored)

    def disassembly(self) -> bytes:
        return disassemblies.of_code_object(
            lambda: self._code_object, self._origin, self._builder, self.cached
        )

    def cached(self, name: str, make: Callable[[], bytes]) -> bytes:
        """Caches the result of `make` under `name`, for every image with the same content."""
        if self._directory is None:
            return make()
        return self._builder.cache.store.derived(self._directory, name, make)

    def _describe(self) -> dict[str, Any]:
        with _reading(self._origin):
            has_ir = bool(section_range(self._code_object, embedding.IR_SECTION))
            kernels = code_object.read_kernels(self._code_object)
        return {
            "kernels": {name: asdict(kernel) for name, kernel in kernels.items()},
            "has_ir": has_ir,
            # Few code objects have one, and their symbols are slow to list.
            "managed": Elf(self._code_object).managed_variables()
            if b".managed\0" in self._code_object
            else [],
        }

    @cached_property
    def _code_object(self) -> bytes:
        return images.code_object_for(self._image, self._origin, self._arch)

    def _print(self) -> bytes:
        cache = self._builder.cache
        try:
            tools = cache.installation(disassemblies.ANY_SETTINGS)
            return embedding.print_ir(self._code_object, self._origin, tools, cache.timeout)
        except CompilerDied as death:
            raise SetupError(f"cannot read the IR of {self._origin}: {death}") from None


class _EmbeddedPtx(EmbeddedCode):
    """The PTX for one architecture in a fat binary of nvcc."""

    def _describe(self) -> dict[str, Any]:
        with _reading(self._origin):
            code = self._device_code
            if not code.ptx_arch:
                raise SetupError(code.problem(self._origin))
            text = code.ptx()
            kernels = ptx.read_kernels(text, code.usage())
        return {
            "kernels": {name: asdict(kernel) for name, kernel in kernels.items()},
            "ptx_arch": code.ptx_arch,
            "has_lines": not kernels or ".file" in text,
            "problem": code.problem(_ORIGIN),
        }

    @property
    def _device_code(self) -> nvidia.DeviceCode:
        if vendor_of(self._arch) != "nvidia":
            raise SetupError(
                f"{self._origin} is built for NVIDIA's GPUs, not for {self._arch}; emulate one with"
                f" --arch {DEFAULT_CUDA_ARCH} (in pytest, --kernel-arch)"
            )
        return nvidia.DeviceCode(self._image, self._arch)

    def _print(self) -> bytes:
        return self._device_code.ptx().encode("latin-1")


def read_embedded(image: bytes, origin: str, arch: str, builder: Builder) -> EmbeddedCode:
    """Reads an offload bundle, a code object or a fat binary. `origin` names it in messages.

    Raises SetupError if the image is damaged, or lacks code for `arch`.
    """
    reader = _EmbeddedPtx if fatbin.is_fat_binary(image) else EmbeddedCode
    return reader(image, origin, arch, builder)


@lru_cache(maxsize=8)
def kernels_of(program: Path, arch: str, builder: Builder) -> Mapping[str, KernelInfo]:
    """The kernels of a file in the build directory, where files never change."""
    codes = _codes_of(program, arch, builder)
    return {name: kernel for code in codes for name, kernel in code.kernels.items()}


@lru_cache(maxsize=8)
def store_code(program: Path, arch: str, builder: Builder, level: str) -> None:
    """Caches the code of a file in the build directory, so that emulating it needs no compiler."""
    if vendor_of(arch) == "amd":
        for code in _codes_of(program, arch, builder):
            if code.has_ir:
                code.ir()
            disassemblies.store(code.disassembly, arch, level if code.has_ir else levels.ISA)


def _codes_of(program: Path, arch: str, builder: Builder) -> list[EmbeddedCode]:
    image = program.read_bytes()
    with _reading(program.name):
        bundles = list(bundle.split(image, section_range(image, _FAT_BINARY) or range(0)))
    return [read_embedded(each, program.name, arch, builder) for each in bundles]


def hip_release(builder: Builder) -> tuple[int, ...]:
    """The major and minor version of the compiler's HIP, or nothing if its header is not found."""
    tools = builder.cache.installation(disassemblies.ANY_SETTINGS)
    for folder in (*tools.user_dirs, *tools.system_dirs):
        if (header := Path(folder, "hip/hip_version.h")).is_file():
            numbers = re.findall(rb"define HIP_VERSION_M..OR +(\d+)", header.read_bytes())
            return tuple(map(int, numbers))
    return ()


def architectures(image: bytes, origin: str = "the image") -> list[str]:
    """The architectures that a bundle or a code object is built for, without their features."""
    with _reading(origin):
        if bundle.is_bundle(image):
            return images.architectures_in(bundle.entry_names(image, range(len(image))))
        return list(images.code_objects(image))


def architectures_of(executable: Path) -> list[str]:
    """The architectures of an executable's or a library's kernels. Any other file has none."""
    with executable.open("rb") as file:
        if file.read(len(ELF_MAGIC)) != ELF_MAGIC:
            return []
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image, _reading(executable.name):
            if found := section_range(image, _FAT_BINARY):
                return images.architectures_in(bundle.entry_names(image, found))
            ranges = filter(None, (section_range(image, name) for name in fatbin.SECTIONS))
            units = (unit for within in ranges for unit in fatbin.units(image, within))
            return nvidia.architectures([entry for unit in units for entry in unit])


@contextlib.contextmanager
def _reading(origin: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SetupError(f"cannot read the device code of {origin}: {error}") from None


def _kernel_info(stored: Mapping[str, Any]) -> KernelInfo:
    parameters = [(name, offset) for name, offset in stored["parameters"]]
    resources = Resources(**stored["resources"])
    return KernelInfo(resources, parameters, stored["wave_size"], stored["sizes"])
