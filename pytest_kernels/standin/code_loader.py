"""Answers one process's questions about device code: its modules, kernels and variables."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from pytest_kernels.emulator.machine.loader import LoadedKernel
from pytest_kernels.emulator.machine.responder import Responder
from pytest_kernels.standin import properties
from pytest_kernels.standin.client import Client
from pytest_kernels.standin.modules import Module, Modules


class CodeLoader:
    """`responder` receives the notes about the code that is loaded."""

    QUESTIONS: ClassVar[frozenset[str]] = frozenset(
        "load_module load_kernel load_variable load_managed_variables compile_source"
        " resources resident_blocks".split()
    )

    def __init__(self, client: Client, modules: Modules, responder: Responder) -> None:
        self._client, self._modules, self._responder = client, modules, responder

    def add_kernel(self, kernel: LoadedKernel) -> None:
        self._modules.kernels[kernel.id] = kernel

    def load_module(self, image: bytes, origin: str) -> int:
        number = self._modules.load(image, origin, self._client.target)
        self._responder.notes |= self._modules[number].notes
        return number

    def load_kernel(self, module: int, linkage_name: str) -> dict[str, Any] | None:
        if (kernel := self._modules[module].kernel(linkage_name)) is None:
            return None
        self.add_kernel(kernel)
        self._responder.notes.update(self._responder.notes_about(kernel))
        return kernel.description()

    def load_variable(self, module: int, linkage_name: str) -> bytes | None:
        return self._modules[module].variable(linkage_name)

    def load_managed_variables(self, module: int) -> list[bytes]:
        return self._modules[module].managed_variables()

    def compile_source(
        self,
        name: bytes,
        text: bytes,
        folder: bytes,
        headers: Sequence[tuple[bytes, bytes]],
        options: Sequence[bytes],
        expressions: Sequence[bytes],
    ) -> tuple[bytes, bytes, Sequence[str]]:
        """Compiles a program of hiprtc. Gives the log, the code object and the lowered names."""
        from pytest_kernels.build.runtime_compilation import RuntimeSource, compile_at_run_time

        source = RuntimeSource(
            os.fsdecode(name),
            text,
            Path(os.fsdecode(folder)),
            {os.fsdecode(header): content for header, content in headers},
            tuple(map(os.fsdecode, options)),
            tuple(map(os.fsdecode, expressions)),
        )
        result = compile_at_run_time(
            source, self._client.target.arch, self._client.emulation.builder
        )
        return os.fsencode(result.log), result.code, result.names

    def resources(self, number: int) -> tuple[int, int, int]:
        code = self._modules.kernels[number].code
        ptx_arch = code.module.ptx_arch if isinstance(code.module, Module) else 0
        return code.resources.vgprs, code.resources.private_bytes, ptx_arch

    def resident_blocks(self, number: int, threads: int, lds_bytes: int) -> int:
        kernel = self._modules.kernels[number].code
        return properties.resident_blocks(self._client.target, kernel, threads, lds_bytes)
