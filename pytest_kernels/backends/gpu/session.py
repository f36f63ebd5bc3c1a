"""The GPU state in one child process: buffers, modules, and the current test's history."""

from __future__ import annotations

import copy
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_kernels.backends.gpu import faults, host_functions
from pytest_kernels.backends.gpu.child import Child
from pytest_kernels.backends.gpu.driver import DriverError
from pytest_kernels.backends.gpu.guarded_buffer import GuardedBuffer
from pytest_kernels.backends.gpu.host_calls import CallReply, CallStep
from pytest_kernels.backends.gpu.modules import Modules, Values
from pytest_kernels.backends.gpu.pool import Pool
from pytest_kernels.backends.protocol import Contents, Dispatch, HostCall
from pytest_kernels.build.builder import Builder
from pytest_kernels.device.instance import CPointer
from pytest_kernels.findings import KernelFault
from pytest_kernels.spec import structs

# An element is reported as unwritten after this many bytes, summed over replays, match the poison.
# A kernel whose results vary from run to run could match a byte or two by chance.
_POISON_BYTES_TO_MATCH = 8
_MOST_SAVED_BYTES = 1 << 30
# Checked memory up to this size is downloaded in the launch's own message, within its timeout.
_MOST_BYTES_WITH_LAUNCH = 8 << 20
# A buffer of this size is cleared before each timed launch. That empties the caches, and keeps the
# GPU busy until the launch is queued, so that the host's latency is not timed.
_FLUSH_BYTES = 256 << 20


@dataclass(frozen=True)
class _RecordedLaunch:
    dispatch: Dispatch
    arguments: bytes


@dataclass(frozen=True)
class _RecordedCall:
    call: HostCall
    step: CallStep
    result: bytes


class Session:
    """Any method may raise DriverError, after which the child process must be replaced."""

    def __init__(self, child: Child, builder: Builder, values: Values) -> None:
        self.child = child
        self._pool = Pool(child)
        self._modules = Modules(child, builder, values)
        self._live: list[GuardedBuffer] = []
        self._history: list[GuardedBuffer | _RecordedLaunch | _RecordedCall] = []
        self._has_functions = False
        # For each pointer that a function returned, the one that it returned in the last replay.
        self._moved: dict[int, int] = {}
        # Replays start from these values. After a fault, a new session begins in mid-test.
        self._first_values = copy.deepcopy(values)

    def place(self, buffer: GuardedBuffer) -> None:
        buffer.address = self._pool.take(buffer.extent) - buffer.start
        buffer.upload(self.child)
        self._live.append(buffer)
        self._history.append(buffer)

    def release(self, buffer: GuardedBuffer) -> None:
        self._live.remove(buffer)
        self._pool.give_back(buffer.address + buffer.start)

    def launch(self, dispatch: Dispatch, arguments: bytes) -> tuple[float, list[KernelFault]]:
        """Returns the GPU time and the buffer checks' findings. Raises if the launch fails."""
        launch = _RecordedLaunch(dispatch, arguments)
        self._history.append(launch)
        try:
            seconds = self._run(launch, self._live)
        except KernelFault:
            self._history.pop()
            raise
        sys.stdout.write(self.child.stdout.take())
        sys.stderr.write(self.child.stderr.take())
        entry = dispatch.instance.request.entry
        return seconds, [f for buffer in self._live for f in buffer.findings(self.child, entry)]

    def call(self, call: HostCall, arguments: bytes) -> tuple[CallReply, list[KernelFault]]:
        """Returns what the child saw, and the findings. Raises if the call does not return."""
        child, step = self.child, host_functions.step_of(call, arguments)
        reply = self._call(call, step)
        self._history.append(_RecordedCall(call, step, reply.result))
        sys.stdout.write(child.stdout.take())
        sys.stderr.write(child.stderr.take())
        for buffer in self._live:
            buffer.watch(child)
        child.send()
        found = [f for b in self._live for f in b.findings(child, call.function.request.entry)]
        return reply, [*host_functions.unread_errors(call, reply), *found]

    def read(self, buffer: GuardedBuffer, index: tuple[Any, ...]) -> Contents:
        values = buffer.read(self.child, index)
        if not buffer.poisoned or not (candidates := buffer.holds_poison(values, index)).any():
            return Contents(values)
        unwritten = self._confirm(buffer, index, candidates)
        return Contents(values, unwritten if unwritten.any() else None)

    def time(self, repeats: int) -> list[float]:
        """Replays the test `repeats` times, and returns the total launch time of each replay."""
        flush = self.child.call("allocate", _FLUSH_BYTES)
        # A freed buffer's memory may have been reused, and then inputs must be uploaded again.
        all_live = sum(isinstance(step, GuardedBuffer) for step in self._history) == len(self._live)
        samples = [self._replay(0, flush, keeps_inputs=all_live) for _ in range(repeats)]
        self.child.call("free", flush)
        return samples

    def reset(self) -> None:
        self._live.clear()
        self._history.clear()
        self._first_values = {}
        self._modules.reset()
        self._pool.trim()
        self.child.send()
        if not self._unload_functions():
            self.child.kill()

    def _unload_functions(self) -> bool:
        """Returns whether their static and device variables are gone."""
        had_functions, self._has_functions = self._has_functions, False
        self._moved.clear()
        return not had_functions or bool(self.child.call("unload_functions"))

    def _call(self, call: HostCall, step: CallStep) -> CallReply:
        child, self._has_functions = self.child, True
        moved = host_functions.with_moved_pointers(
            step.arguments, call.returned_pointers, self._moved
        )
        try:
            reply: CallReply = child.call(
                "call", replace(step, arguments=moved), timeout=call.timeout
            )
        except DriverError as error:
            child.kill()
            stdout, stderr = child.stdout.take(), child.stderr.take()
            sys.stdout.write(stdout)
            sys.stderr.write(stderr)
            raise faults.call_error(error, call, stdout, stderr) from None
        return reply

    def _replay_call(self, recorded: _RecordedCall, flush: int | None) -> float:
        step = (
            recorded.step if flush is None else replace(recorded.step, flush=(flush, _FLUSH_BYTES))
        )
        reply = self._call(recorded.call, step)
        if isinstance(recorded.call.function.result, CPointer):
            first, now = (int.from_bytes(r, "little") for r in (recorded.result, reply.result))
            self._moved[first] = now
        return sum(launch.seconds or 0 for launch in reply.launches)

    def _run(
        self, launch: _RecordedLaunch, watched: list[GuardedBuffer], flush: int | None = None
    ) -> float:
        child, dispatch = self.child, launch.dispatch
        instance = dispatch.instance
        kernel = self._modules.prepare(instance, dispatch.symbols)
        size = self._modules.watched_bytes(instance)
        size += sum(stop - start for buffer in watched for start, stop in buffer.watched())
        with_launch = size <= _MOST_BYTES_WITH_LAUNCH and child.has_room(size)
        if not with_launch:
            child.send()
        shape = dispatch.grid, dispatch.block, dispatch.shared, dispatch.cooperative
        offsets = [parameter.offset for parameter in instance.parameters]
        if flush is not None:
            child.queue("clear", flush, _FLUSH_BYTES)
        child.queue("launch", kernel, shape, launch.arguments, offsets)
        if with_launch:
            self._watch(dispatch, watched)
        seconds = self._await(dispatch)
        if not with_launch:
            self._watch(dispatch, watched)
            child.send()
        return seconds

    def _watch(self, dispatch: Dispatch, buffers: list[GuardedBuffer]) -> None:
        for buffer in buffers:
            buffer.watch(self.child)
        self._modules.watch(dispatch.instance)

    def _await(self, dispatch: Dispatch) -> float:
        child = self.child
        child.queue("wait")
        try:
            seconds: float = child.call("elapsed", timeout=dispatch.timeout)
        except DriverError as error:
            if error.kind == "bad-launch":
                # Copies queued before the refused launch may still be reading the staging area.
                child.call("wait")
            else:
                child.kill()
            stdout = child.stdout.take()
            sys.stdout.write(stdout)
            raise faults.launch_error(
                error, dispatch.instance.request, dispatch.timeout, stdout, child.stderr.take()
            ) from None
        return seconds

    def _confirm(
        self, buffer: GuardedBuffer, index: tuple[Any, ...], candidates: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Replays the test with different poison, and returns the elements that hold that too.

        A kernel may have written the first poison's bits on purpose.
        """
        child, values = self.child, self._modules.values
        small = [each for each in self._live if each.extent <= _MOST_SAVED_BYTES]
        places = [(each.address + each.start, each.extent) for each in small]
        saved, saved_values = [child.fetch(*place) for place in places], copy.deepcopy(values)
        for variant in range(1, max(2, _POISON_BYTES_TO_MATCH // _narrowest(buffer.layout.dtype))):
            self._replay(variant)
            candidates &= buffer.holds_poison(buffer.read(child, index, fresh=True), index, variant)
            if not candidates.any():
                break
        if len(small) < len(self._live):
            self._replay(0)
        for (address, _), data in zip(places, saved, strict=True):
            child.upload(address, data)
        values.clear()
        values.update(saved_values)
        return candidates

    def _replay(self, variant: int, flush: int | None = None, keeps_inputs: bool = False) -> float:
        seconds = 0.0
        self._modules.reset()
        self._modules.values.update(copy.deepcopy(self._first_values))
        self._unload_functions()
        for step in self._history:
            if isinstance(step, _RecordedLaunch):
                seconds += self._run(step, [], flush)
            elif isinstance(step, _RecordedCall):
                seconds += self._replay_call(step, flush)
            elif not (keeps_inputs and step.layout.read_only):
                step.upload(self.child, variant)
        self.child.stdout.take()
        self.child.stderr.take()
        return seconds


def _narrowest(dtype: np.dtype[Any]) -> int:
    return min((field.dtype.itemsize for field in structs.fields(dtype)), default=dtype.itemsize)
