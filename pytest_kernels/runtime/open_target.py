"""The target of a plain test in a run that names no architecture. Its first source decides."""

from __future__ import annotations

from collections.abc import Callable

from pytest_kernels.device.archs import vendor_of
from pytest_kernels.device.instance import Request
from pytest_kernels.findings import SpecError
from pytest_kernels.runtime.state import GpuState, SharedDevice


class OpenTarget:
    """`device_of` gives the device for a request's sources, and `likely` guesses the test's."""

    def __init__(
        self,
        state: GpuState,
        device_of: Callable[[Request], SharedDevice],
        likely: Callable[[], SharedDevice],
    ) -> None:
        self._state, self._device_of, self._likely = state, device_of, likely
        # What fixed the target, in the words of the error for a conflict.
        self._cause = ""

    def fix_by_use(self, use: str) -> None:
        """The test is about to learn something of its target, which must then stay as it is."""
        if not self._cause:
            self._state.move_to(self._likely())
            self._cause = f"it used {use} before its first source"

    def fix_by_source(self, request: Request) -> None:
        device, now = self._device_of(request), self._state.target.arch
        wanted = device.backend.target.arch
        if not self._cause:
            self._state.move_to(device)
            self._cause = f"its first source is {request.source.name}"
        elif wanted != now:
            is_cuda = vendor_of(wanted) == "nvidia"
            both = wanted if is_cuda else now
            raise SpecError(
                f"{request.source.name} is {'CUDA' if is_cuda else 'HIP'}, and would run as"
                f" {wanted}, but this test already runs as {now}, because {self._cause}; choose"
                f" one architecture, as with --kernel-arch={both}"
            )
