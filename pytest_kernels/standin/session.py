"""Sets up one process's stand-in runtime, and passes each question to the part that answers it."""

from __future__ import annotations

from typing import Any, ClassVar

from pytest_kernels.build.embedded import hip_release
from pytest_kernels.device.archs import launch_limits
from pytest_kernels.emulator.machine.launches import hardware_of
from pytest_kernels.emulator.program import pack, unpack
from pytest_kernels.standin import properties
from pytest_kernels.standin.client import Client
from pytest_kernels.standin.code_loader import CodeLoader
from pytest_kernels.standin.emulation import Emulation
from pytest_kernels.standin.modules import Modules
from pytest_kernels.standin.notifier import Notifier
from pytest_kernels.standin.responder import ClientResponder

DEVICES = 2
MEMORY_BYTES = 16 << 30


class Session:
    """`sessions` holds the supervisor's sessions by their numbers, and this one adds itself."""

    QUESTIONS: ClassVar[frozenset[str]] = frozenset(
        "hello share_of_threads is_before_hip_5_3 decode keeps_arguments".split()
    )

    def __init__(
        self, pid: int, emulation: Emulation, modules: Modules, sessions: list[Session]
    ) -> None:
        self.client = Client(pid, emulation)
        self.responder = ClientResponder(self.client, modules.kernels)
        self.loader = CodeLoader(self.client, modules, self.responder)
        self._notifier = Notifier(self.client, modules.kernels, self.responder)
        self.configure(emulation)
        self._sessions, self._number = sessions, len(sessions)
        sessions.append(self)
        self.is_connected = True

    def configure(self, emulation: Emulation) -> None:
        self.client.emulation = emulation
        self.responder.start_over(
            emulation.waivers, emulation.timeout, emulation.predicts_timeout, emulation.on_progress
        )

    def answer(self, question: bytes) -> bytes:
        name, *arguments = unpack(question)
        parts = self, self.client, self.responder, self.loader, self._notifier
        (part,) = (part for part in parts if name in part.QUESTIONS)
        return pack(getattr(part, name)(*arguments))

    def hello(self, parent: int | None) -> dict[str, Any]:
        """Gives the `Settings` of library/supervisor.h. `parent` is set in a forked process."""
        self.client.identify(None if parent is None else self._sessions[parent].client)
        target, emulation = self.client.target, self.client.emulation
        limits = launch_limits(target.arch)
        return {
            "session": self._number,
            "hardware": hardware_of(target),
            "devices": DEVICES,
            "properties": properties.device_properties(target),
            "wave_size": target.wave_size,
            "memory_bytes": MEMORY_BYTES,
            "largest_grid": limits.grid,
            "largest_block": limits.block,
            "most_threads": limits.threads or 2**64 - 1,
            **emulation.launch_settings(),
        }

    def share_of_threads(self) -> int:
        processes = sum(session.is_connected for session in self._sessions)
        return max(1, self.client.emulation.cpu_threads // processes)

    def is_before_hip_5_3(self) -> bool:
        return (0,) < hip_release(self.client.emulation.builder) < (5, 3)

    def decode(self, code: bytes, address: int) -> dict[str, Any]:
        from pytest_kernels.standin.instructions import decode

        return decode(code, address)

    def keeps_arguments(self, code: bytes) -> bool:
        from pytest_kernels.standin.instructions import keeps_arguments

        return keeps_arguments(code)
