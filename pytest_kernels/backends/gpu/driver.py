"""The child process's interface to a vendor's API. Neither it nor a driver imports numpy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

from pytest_kernels.device.archs import Target
from pytest_kernels.device.launch import Dim3


@dataclass(frozen=True)
class Card:
    """One visible GPU."""

    name: str
    # A PCI address or UUID, which is the same in every process, whichever cards it can see.
    identity: str
    target: Target
    driver: str = ""
    # Its position among the GPUs that this process can see.
    ordinal: int = 0


class DriverError(Exception):
    """A driver call failed. `kind` is the kind of finding, or None if no kernel caused the error.

    The child process is replaced after any error whose kind is not `bad-launch`.
    """

    def __init__(self, message: str, kind: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind


class Driver(Protocol):
    """A vendor's API. The constructor takes no arguments. It and all methods may raise DriverError.

    Addresses are ints. Copies, launches and events take effect in the order of the calls, but are
    only certain to be complete when `synchronize` returns.
    """

    def cards(self) -> list[Card]:
        """The visible GPUs, by ordinal. If there are none, the error gives a one-line reason."""

    def open(self, ordinal: int) -> None:
        """Selects a GPU. It is called once, before any of the methods below."""

    def allocate(self, size: int) -> int:
        """Allocates device memory, aligned to 256 bytes."""

    def free(self, address: int) -> None: ...

    def pin(self, host: int, size: int) -> None:
        """Page-locks host memory permanently. This only speeds up copies, so errors are ignored."""

    def upload(self, address: int, host: int, size: int) -> None: ...

    def download(self, host: int, address: int, size: int) -> None: ...

    def clear(self, address: int, size: int) -> None:
        """Sets the bytes to zero."""

    def load(self, image: bytes) -> Any:
        """Loads a module from the bytes of `Instance.code_object`."""

    def unload(self, module: Any) -> None: ...

    def function(self, module: Any, name: str) -> Any: ...

    def variable(self, module: Any, name: str) -> tuple[int, int] | None:
        """The address and size of a device variable, or None if the driver cannot find it."""

    def launch(
        self, function: Any, grid: Dim3, block: Dim3, shared: int, params: int, cooperative: bool
    ) -> None:
        """`params` is the address of an array with a pointer to each argument, or 0 if none."""

    def synchronize(self) -> None:
        """Waits, with no timeout, until all work is done and the kernels' output is written."""

    def event(self) -> Any: ...

    def record(self, event: Any) -> None: ...

    def elapsed(self, start: Any, end: Any) -> float:
        """Seconds between two recorded events, after `synchronize`."""
