"""What the child process asks of a vendor's API. Neither this nor a driver imports numpy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

from pytest_kernels.device.archs import Target
from pytest_kernels.device.launch import Dim3


@dataclass(frozen=True)
class Card:
    """One visible GPU."""

    name: str
    # The same in every process, whichever cards are visible there: a PCI address or a UUID.
    identity: str
    target: Target
    max_grid: Dim3
    max_block: Dim3
    driver: str = ""


class DriverError(Exception):
    """A call failed. `kind` is that of the finding, or None if the kernel is not to blame.

    After any kind but `bad-launch` the child process is replaced.
    """

    def __init__(self, message: str, kind: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind


class Driver(Protocol):
    """Made with no arguments. That, and every method, may raise DriverError.

    Addresses are ints. Copies, launches and events take effect in the order of the calls,
    and need not have done so before `synchronize` returns.
    """

    def cards(self) -> list[Card]:
        """The visible GPUs, by ordinal. Where there is none, the error says why in one line."""

    def open(self, ordinal: int) -> None:
        """Called once, before any method below."""

    def allocate(self, size: int) -> int:
        """Device memory, aligned to 256 bytes."""

    def free(self, address: int) -> None: ...

    def pin(self, host: int, size: int) -> None:
        """Page-lock host memory for good. It only speeds up copies, so its error is ignored."""

    def upload(self, address: int, host: int, size: int) -> None: ...

    def download(self, host: int, address: int, size: int) -> None: ...

    def clear(self, address: int, size: int) -> None:
        """Sets the bytes to zero."""

    def load(self, image: bytes) -> Any:
        """A module, from the bytes of `Instance.code_object`."""

    def unload(self, module: Any) -> None: ...

    def function(self, module: Any, name: str) -> Any: ...

    def variable(self, module: Any, name: str) -> tuple[int, int] | None:
        """The address and size of a device variable, or None if the module shows no such one."""

    def launch(
        self, function: Any, grid: Dim3, block: Dim3, shared: int, params: int, cooperative: bool
    ) -> None:
        """`params` is the address of an array with a pointer to each argument, or 0 if none."""

    def synchronize(self) -> None:
        """Wait for everything, with no deadline. What kernels printed has then been written."""

    def event(self) -> Any: ...

    def record(self, event: Any) -> None: ...

    def elapsed(self, start: Any, end: Any) -> float:
        """Seconds between two recorded events, after `synchronize`."""
