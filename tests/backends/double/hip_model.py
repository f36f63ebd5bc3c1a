"""What the double of libamdhip64 does. It refuses what ROCm refuses, and runs on the emulator.

HIP_DOUBLE_CARDS  the machine's GPUs, as in `gfx90a,gfx1030`
HIP_DOUBLE_BUILDS the build directory, where each code object has its IR beside it
HIP_DOUBLE_FAULTS `abort`, as ROCm 6 does; `error`, as ROCm 7 does, for an error that never clears
                  unless it is told to abort; or `early`, for the same from the launch call itself
HIP_DOUBLE_GIB    the memory of a card, 8 by default
HIP_DOUBLE_LOG    a file that gets a line for each call
"""

import ctypes
import itertools
import math
import os
import resource
import struct
import sys
import time
import traceback
from pathlib import Path

from pytest_kernels import garbage_collection
from pytest_kernels.device.archs import modelled_target, runs_on

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONFIGURATION = 1, 2, 9
NO_DEVICE, INVALID_DEVICE, INVALID_IMAGE, NO_BINARY, INVALID_HANDLE = 100, 101, 200, 209, 400
NOT_FOUND, NOT_READY, ILLEGAL_ADDRESS, LAUNCH_FAILURE, TOO_LARGE = 500, 600, 700, 719, 720
MEMORY_BYTES = int(os.environ.get("HIP_DOUBLE_GIB", "8")) << 30
MAX_GRID = (2**31 - 1, 65536, 65536)
FAULTS = os.environ.get("HIP_DOUBLE_FAULTS", "abort")


class Refused(Exception):
    pass


def require(condition, code=INVALID_VALUE):
    if not condition:
        raise Refused(code)


def store(address, layout, *values):
    require(address)
    data = struct.pack(layout, *values)
    ctypes.memmove(address, data, len(data))


def rocm_7_aborts():
    """The condition in `callbackQueue` and `BackendErrorCallBackHandler` of rocdevice.cpp."""
    dumps_core = resource.getrlimit(resource.RLIMIT_CORE)[0] != 0
    return dumps_core or os.environ.get("HIP_SKIP_ABORT_ON_GPU_ERROR") == "0"


def visible_cards():
    """ROCr filters first, and HIP picks among what is left. A bad index ends a list."""
    cards = list(enumerate(filter(None, os.environ["HIP_DOUBLE_CARDS"].split(","))))
    hip = os.environ.get("HIP_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES"))
    for listed in (os.environ.get("ROCR_VISIBLE_DEVICES"), hip):
        if listed is not None:
            known = {str(index): card for index, card in enumerate(cards)}
            cards = [known[word] for word in itertools.takewhile(known.get, listed.split(","))]
    return cards


class Runtime:
    """Copies and launches wait in a queue, so a missing synchronization shows."""

    def __init__(self):
        self.cards = visible_cards()
        self.card = self.cards[0] if self.cards else None
        self.handles = {}
        self.numbers = itertools.count(0x1000, 16)
        self.queue = []
        self.sticky = self.last_error = 0
        # The image and name of each registered kernel, and the handle of each image's module.
        self.functions, self.modules = {}, {}
        self._device = None

    @property
    def device(self):
        with garbage_collection.starting_up():
            from hip_device import Device  # Counting the cards needs no emulator.

        self._device = self._device or Device(modelled_target(self.card[1]))
        return self._device

    def issue(self, address, kind, value):
        number = next(self.numbers)
        self.handles[kind, number] = value
        store(address, "Q", number)

    def held(self, kind, number):
        require((kind, number) in self.handles, INVALID_HANDLE)
        return self.handles[kind, number]

    def hipGetDeviceCount(self, count):
        store(count, "i", len(self.cards))
        require(self.cards, NO_DEVICE)

    def hipGetDevicePropertiesR0600(self, address, ordinal):
        """The offsets are those of hipDeviceProp_t in ROCm 6."""
        require(ordinal < len(self.cards), INVALID_DEVICE)
        number, arch = self.cards[ordinal]
        target = modelled_target(arch)
        store(address, "1472s", b"HIP double")
        store(address + 296, "Q", target.lds_bytes)
        store(address + 308, "i", target.wave_size)
        store(address + 320, "7i", 1024, 1024, 1024, 1024, *MAX_GRID)
        store(address + 388, "i", target.cus)
        store(address + 584, "3i", number, 0, 0)
        store(address + 1160, "256s", f"{arch}:sramecc+:xnack-".encode())

    def hipSetDevice(self, ordinal):
        require(ordinal < len(self.cards), INVALID_DEVICE)
        self.card = self.cards[ordinal]

    def hipDeviceSynchronize(self):
        queue, self.queue = self.queue, []
        for work in queue:
            work()

    def hipMalloc(self, pointer, size):
        require(self.device.used + size <= MEMORY_BYTES, OUT_OF_MEMORY)
        store(pointer, "Q", self.device.allocate(size).address)

    def hipFree(self, pointer):
        self.hipDeviceSynchronize()
        require(self.device.free(pointer))

    def hipHostRegister(self, host, size, flags):
        require(host and size and flags < 16)

    def hipMemcpyHtoDAsync(self, device, host, size, stream):
        at = self.mapped(device, host, size, stream)
        self.queue.append(lambda: ctypes.memmove(at, host, size))

    def hipMemcpyDtoHAsync(self, host, device, size, stream):
        at = self.mapped(device, host, size, stream)
        self.queue.append(lambda: ctypes.memmove(host, at, size))

    def hipMemsetAsync(self, device, value, size, stream):
        at = self.mapped(device, True, size, stream)
        self.queue.append(lambda: ctypes.memset(at, value, size))

    def hipRuntimeGetVersion(self, version):
        store(version, "i", 60_241_134)

    def mapped(self, device, host, size, stream):
        self.check_stream(stream)
        at = self.device.host_address(device, size)
        require(at and host)
        return at

    def hipModuleLoadData(self, module, image):
        from hip_device import Module

        require(image and ctypes.string_at(image, 4) == b"\x7fELF", INVALID_IMAGE)
        start, size, count = struct.unpack_from("<Q10xHH", ctypes.string_at(image, 64), 40)
        loaded = Module(ctypes.string_at(image, start + size * count), self.device)
        require(runs_on(loaded.arch, self.card[1]), NO_BINARY)
        self.issue(module, "module", loaded)

    def hipModuleUnload(self, module):
        self.held("module", module).unload()
        del self.handles["module", module]

    def hipModuleGetFunction(self, function, module, name):
        loaded, name = self.held("module", module), ctypes.string_at(name).decode()
        require(name in loaded.kernels, NOT_FOUND)
        self.issue(function, "function", (module, name))

    def hipModuleGetGlobal(self, pointer, size, module, name):
        variables, name = self.held("module", module).exported, ctypes.string_at(name).decode()
        if name in self.held("module", module).local:
            os.abort()  # As ROCm does for a name that it lists and its loader cannot find.
        require(name in variables, NOT_FOUND)
        store(pointer, "Q", variables[name].address)
        store(size, "Q", len(variables[name].data()))

    def hipModuleLaunchKernel(self, *arguments):
        require(not arguments[-1])
        require(all(g <= most for g, most in zip(arguments[1:4], MAX_GRID, strict=True)))
        self.launch(*arguments[:-1], cooperative=False)

    def hipExtModuleLaunchKernel(self, function, tx, ty, tz, bx, by, bz, *rest):
        require(min(bx, by, bz) > 0, INVALID_CONFIGURATION)
        require(not any(rest[3:]) and not (tx % bx or ty % by or tz % bz))
        self.launch(function, tx // bx, ty // by, tz // bz, bx, by, bz, *rest[:3], False)

    def hipModuleLaunchCooperativeKernel(self, *arguments):
        self.launch(*arguments, cooperative=True)

    def launch(self, function, gx, gy, gz, bx, by, bz, shared, stream, params, cooperative):
        number, name = self.held("function", function)
        module, grid, block = self.held("module", number), (gx, gy, gz), (bx, by, bz)
        kernel, threads = module.kernels[name], math.prod(block)
        lds = shared + kernel[".group_segment_fixed_size"]
        self.check_stream(stream)
        require(min(*grid, *block) > 0 and lds <= self.device.target.lds_bytes)
        require(threads <= 1024)
        require(all(g * b < 2**32 for g, b in zip(grid, block, strict=True)), INVALID_CONFIGURATION)
        require(threads <= kernel[".max_flat_workgroup_size"], LAUNCH_FAILURE)
        require(not cooperative or math.prod(grid) <= self.device.resident(threads, lds), TOO_LARGE)
        arguments = self.arguments(kernel, params)
        self.queue.append(
            lambda: self.run(module, name, grid, block, arguments, shared, cooperative)
        )
        if FAULTS == "early":
            self.hipDeviceSynchronize()

    def arguments(self, kernel, params):
        """Each is read as the code object's metadata describes it."""
        explicit = [a for a in kernel.get(".args", ()) if "hidden" not in a[".value_kind"]]
        require(params or not explicit)
        block = bytearray()
        for position, argument in enumerate(explicit):
            at = ctypes.c_uint64.from_address(params + 8 * position).value
            require(at)
            data = ctypes.string_at(at, argument[".size"])
            if argument[".value_kind"] == "global_buffer" and any(data):
                require(self.device.host_address(int.from_bytes(data, "little"), 0))
            block += bytes(argument[".offset"] - len(block)) + data
        return bytes(block)

    def run(self, module, *launch):
        kind = module.run(*launch)
        while kind == "hang":
            time.sleep(60)
        if kind is None:
            return
        if FAULTS != "abort" and not rocm_7_aborts():
            self.sticky = LAUNCH_FAILURE if kind == "trap" else ILLEGAL_ADDRESS
            raise Refused(self.sticky)
        words = "Memory access fault by GPU node-1 on address (nil). Reason: Page not present."
        if kind == "trap":
            words = "Queue aborting with error : HSA_STATUS_ERROR_EXCEPTION: code: 0x1016"
        print(words, file=sys.stderr)
        os.abort()

    def hipEventCreate(self, event):
        self.issue(event, "event", {})

    def hipEventRecord(self, event, stream):
        held = self.held("event", event)
        held["time"] = None
        self.queue.append(lambda: held.update(time=time.perf_counter()))

    def hipEventElapsedTime(self, milliseconds, start, stop):
        events = self.held("event", start), self.held("event", stop)
        require(all(events), INVALID_HANDLE)
        require(all(event["time"] for event in events), NOT_READY)
        store(milliseconds, "f", 1000 * (events[1]["time"] - events[0]["time"]))

    def hipEventDestroy(self, event):
        self.held("event", event)
        del self.handles["event", event]

    def hipGetLastError(self):
        error, self.last_error = self.last_error, 0
        return error

    def hipPeekAtLastError(self):
        return self.last_error

    def hipGetDevice(self, device):
        store(device, "i", self.cards.index(self.card))

    def hipDeviceGetAttribute(self, value, attribute, ordinal):
        multiprocessor_count = 63
        require(attribute == multiprocessor_count)
        store(value, "i", modelled_target(self.cards[ordinal][1]).cus)

    def check_stream(self, stream):
        """All streams share one queue."""
        require(not stream or self.held("stream", stream))

    def hipStreamCreate(self, stream):
        self.issue(stream, "stream", True)

    def hipStreamDestroy(self, stream):
        self.check_stream(stream)
        del self.handles["stream", stream]

    def hipStreamSynchronize(self, stream):
        self.check_stream(stream)
        self.hipDeviceSynchronize()

    def hipStreamIsCapturing(self, stream, status):
        self.check_stream(stream)
        store(status, "i", 0)

    def hipMemcpyAsync(self, to, source, size, kind, stream):
        require(kind in (1, 2))
        (self.hipMemcpyHtoDAsync, self.hipMemcpyDtoHAsync)[kind - 1](to, source, size, stream)

    def hipRegisterFunction(self, image, function, name):
        self.functions[function] = image, name

    def hipUnregisterFatBinary(self, image):
        if image in self.modules:
            self.hipModuleUnload(self.modules.pop(image).value)

    def hip_double_name(self, function, name):
        store(name, "Q", self.functions[function][1])

    def hipLaunchKernel(self, function, *launch):
        from hip_device import Module

        image, name = self.functions[function]
        if image not in self.modules:
            self.modules[image] = ctypes.c_uint64()
            loaded = Module.from_bundle(image, self.device)
            self.issue(ctypes.addressof(self.modules[image]), "module", loaded)
        handle = ctypes.c_uint64()
        self.hipModuleGetFunction(ctypes.addressof(handle), self.modules[image].value, name)
        self.launch(handle.value, *launch, cooperative=False)


RUNTIME = Runtime()


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64), ctypes.c_int)
def dispatch(name, arguments, count):
    try:
        if log := os.environ.get("HIP_DOUBLE_LOG"):
            with Path(log).open("a") as file:
                print(os.getpid(), RUNTIME.card and RUNTIME.card[0], name.decode(), file=file)
        require(not RUNTIME.sticky, RUNTIME.sticky)
        return getattr(RUNTIME, name.decode().lstrip("_"))(*arguments[:count]) or 0
    except Refused as refusal:
        RUNTIME.last_error = refusal.args[0]
        return refusal.args[0]
    except BaseException:
        traceback.print_exc()
        os._exit(70)


LIBRARY = ctypes.CDLL("libamdhip64.so")
ctypes.c_void_p.in_dll(LIBRARY, "hip_double_model").value = ctypes.cast(
    dispatch, ctypes.c_void_p
).value
