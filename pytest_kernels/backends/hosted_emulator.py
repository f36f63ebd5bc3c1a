"""The emulator for a test that calls host functions. Its buffers lie in their process."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_kernels.backends import host_failures
from pytest_kernels.backends.byte_states import contents_of, explained
from pytest_kernels.backends.launch_relay import LaunchRelay
from pytest_kernels.backends.protocol import Contents, HostCall, Layout, Returned
from pytest_kernels.device.program import HostFunction
from pytest_kernels.emulator.machine.launches import LaunchRequest, judge_launch
from pytest_kernels.findings import KernelFault, SetupError, SpecError, Waiver
from pytest_kernels.standin.emulation import Emulation
from pytest_kernels.standin.function_host import Ended, FunctionHost, Hung


class HostedMemory:
    def __init__(self, host: FunctionHost, layout: Layout, values: NDArray[Any] | None) -> None:
        self.layout, self._host = layout, host
        # A stopped process can still show its buffers, and one that has ended cannot.
        self.is_usable = self.is_readable = True
        *outer, columns = layout.shape
        rows, size = math.prod(outer), layout.dtype.itemsize
        self._pitch = (columns + layout.pad) * size
        data = None if values is None else np.ascontiguousarray(values, layout.dtype).tobytes()
        shape = rows, columns * size, self._pitch
        fits = max(*shape, rows * self._pitch) < 2**63
        self._address: int = fits and host.ask(
            "allocate", layout.name, *shape, layout.read_only, data
        )
        if not self._address:
            raise SpecError(f"`{layout.name}` is too large: {rows * self._pitch} bytes")

    @property
    def address(self) -> int:
        self._require(self.is_usable)
        return self._address

    def read(self, index: tuple[Any, ...] = (...,)) -> Contents:
        self._require(self.is_readable)
        shape, dtype = self.layout.shape, self.layout.dtype
        keys = [*index[:-1], *[slice(None)] * len(shape)]
        kept = [range(size)[key] for size, key in zip(shape, keys, strict=False)]
        counts = [len(each) for each in kept if isinstance(each, range)]
        if not all(counts):
            return Contents(np.empty(counts, dtype))
        # Only the rows and columns between the first and the last wanted element are fetched.
        ends = [(each[0], each[-1]) if isinstance(each, range) else (each, each) for each in kept]
        top, bottom = (self._row([pick(pair) for pair in ends[:-1]]) for pick in (min, max))
        left, width = min(ends[-1]), (abs(ends[-1][1] - ends[-1][0]) + 1) * dtype.itemsize
        start = top * self._pitch + left * dtype.itemsize
        data, states = self._host.ask("read", self._address, start, bottom - top + 1, width)

        steps = [width * math.prod(shape[axis + 1 : -1]) for axis in range(len(shape) - 1)]
        pairs = zip(kept, [*steps, dtype.itemsize], strict=True)
        strides = [each.step * step for each, step in pairs if isinstance(each, range)]
        offset = (self._row([first for first, _ in ends[:-1]]) - top) * width
        offset += (ends[-1][0] - left) * dtype.itemsize
        values = np.ndarray(counts, dtype, data, offset, strides).copy()
        if states is not None:
            states = np.ndarray([*counts, dtype.itemsize], np.uint8, states, offset, [*strides, 1])
        return contents_of(values, states)

    def explain(self, index: tuple[int, ...]) -> KernelFault:
        size = self.layout.dtype.itemsize
        offset = self._row(index[:-1]) * self._pitch + index[-1] * size
        finding = self._host.ask("explain", self._address, offset, size)
        return explained(self._host.session.responder.message(finding), self.layout.name, index)

    def free(self) -> None:
        if self.is_usable:
            self._host.send("free", self._address)
        self.is_usable = self.is_readable = False

    def _row(self, index: Sequence[int]) -> int:
        row = 0
        for at, size in zip(index, self.layout.shape, strict=False):
            row = row * size + at
        return row

    def _require(self, is_there: bool) -> None:
        if not is_there:
            raise SetupError(
                f"`{self.layout.name}` is lost: an earlier failure in this test ended the process"
                " of its host functions. Only buffers that are created after that can be used."
            )


class HostedEmulator:
    """`function` is any that the run's toolchain has built."""

    def __init__(self, emulation: Emulation, function: HostFunction) -> None:
        if function.loader is None:
            raise SetupError("this host code was built by a run on a GPU, so build it again")
        self._emulation = emulation
        self._host = FunctionHost(function.loader, self._emulation)
        self._memories: dict[int, HostedMemory] = {}
        # What the process has been sent: the ids of kernels, and the numbers of their modules.
        self._kernels: set[int] = set()
        self._modules: dict[Hashable, int] = {}
        self._is_stopped = False

    def allocate(self, layout: Layout, values: NDArray[Any] | None) -> HostedMemory:
        with self._running(f"the allocation of `{layout.name}`"):
            memory = HostedMemory(self._host, layout, values)
        self._memories[memory.address] = memory
        return memory

    def launch(self, request: LaunchRequest) -> frozenset[Waiver]:
        kernel = request.kernel
        emulation = replace(
            self._emulation,
            waivers=tuple(request.waivers),
            timeout=request.timeout,
            predicts_timeout=request.predicts_timeout,
            wants_counts=request.counts is not None,
        )

        def run() -> Any:
            is_known = kernel.id in self._kernels
            self._kernels.add(kernel.id)
            with self._running(kernel.code.name):
                return self._host.ask(
                    *(
                        "launch",
                        emulation.launch_settings(),
                        kernel.id,
                        None if is_known else kernel.description(),
                    ),
                    self._modules.setdefault(kernel.code.module, len(self._modules)),
                    list(request.symbols.items()),
                    *(request.grid, request.block, request.arguments),
                    *(request.shared, request.cooperative),
                )

        with self._running(kernel.code.name):
            self._host.supervisor.configure(emulation)
            session = self._host.session
        session.loader.add_kernel(kernel)
        return judge_launch(request, session.responder, run)

    def call(self, call: HostCall, arguments: bytes, launch_seconds: float) -> Returned:
        function, host, name = call.function, self._host, call.function.request.entry
        launches = LaunchRelay(call.observer)
        emulation = replace(
            self._emulation,
            folder=function.request.folder,
            waivers=call.waivers,
            timeout=launch_seconds,
            predicts_timeout=call.is_costly,
            checked_irs=function.library.checked_irs,
            checks_problem=function.library.checks_problem,
            built=function.library,
            wants_counts=call.wants_counts,
            on_launch_start=launches.start if call.observer.is_timed else None,
            on_launch=launches.end,
            events=call.events,
        )
        blocks = {each.key: each.image for each in call.host_addresses}
        with self._running(name, call.timeout), contextlib.closing(launches):
            request = _request(call, arguments, blocks, host.changed_environment())
            host.supervisor.configure(emulation)
            reply = host.ask("call", emulation.launch_settings(), request, timeout=call.timeout)
        if isinstance(reply, str):
            raise SetupError(f"cannot load the host code of `{name}`: {reply}")
        result, error_name, contents, freed = reply
        for image, data in zip(blocks.values(), contents, strict=True):
            image[:] = np.frombuffer(data, np.uint8)
        for address in freed:
            text = f"`{name}` freed `{self._memories[address].layout.name}`, which its caller owns"
            if not host.session.responder.waives("use-after-free", ()):
                raise KernelFault("use-after-free", f"use after free: {text}")
        waived = frozenset(host.supervisor.waived)
        if call.events:
            # The buffers that the test makes next have their events already.
            host.supervisor.configure(replace(emulation, events=None))
        return Returned(result, error_name, waived, frozenset(host.supervisor.notes))

    def reset(self) -> bool:
        """Returns False, and closes, if no new process can be had."""
        for memory in self._memories.values():
            memory.is_usable = memory.is_readable = False
        self._memories.clear()
        self._kernels.clear()
        self._modules.clear()
        self._is_stopped = False
        try:
            self._host.renew()
        except SetupError:
            self.close()
            return False
        return True

    def close(self) -> None:
        self._host.close()

    @contextlib.contextmanager
    def _running(self, name: str, timeout: float = 0) -> Iterator[None]:
        """Provides a live process, shows what it prints, and notes how it fails."""
        if self._is_stopped:
            self.reset()
        stderr = functools.cache(self._host.stderr.take)
        try:
            yield
        except Ended as ending:
            self.reset()
            raise host_failures.ended(name, ending.status, stderr()) from None
        except Hung:
            self.reset()
            raise host_failures.hung(name, timeout) from None
        except SpecError:
            raise
        except BaseException as error:
            if error not in self._host.supervisor.errors:
                # After ctrl-C, the reply would be taken for that of the next request.
                self.reset()
                raise
            self._is_stopped = True
            for memory in self._memories.values():
                memory.is_usable = False
            raise
        finally:
            sys.stdout.write(self._host.stdout.take())
            sys.stderr.write(stderr())


def _request(
    call: HostCall,
    arguments: bytes,
    blocks: dict[int, NDArray[np.uint8]],
    environment: object,
) -> dict[str, object]:
    function = call.function
    return {
        "library": bytes(function.library.path),
        "folder": bytes(function.request.folder),
        "working_folder": bytes(Path.cwd()),
        "environment": environment,
        "symbol": function.symbol,
        "arguments": arguments,
        "offsets": [parameter.offset for parameter in function.parameters],
        "result_size": function.result.size if function.result else 0,
        "returns_error": function.returns_error,
        "streams": call.streams,
        "blocks": [(key, image.tobytes()) for key, image in blocks.items()],
        "host_pointers": [(each.at, each.key, each.offset) for each in call.host_addresses],
    }
