"""The GPU behind the double. As on a real one, an allocation's bounds are all that it knows."""

import ctypes
import functools
import io
import os
import re
import struct
import sys
from pathlib import Path

import msgpack
from elftools.elf.elffile import ELFFile

from pytest_kernels.build import disassemblies
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.amd.code_object import read_target
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.device.instance import CStruct, Instance, Parameter, Request, Resources
from pytest_kernels.emulator.machine.code import code_of
from pytest_kernels.emulator.machine.launches import LaunchRequest, Machine, resident_blocks
from pytest_kernels.emulator.machine.loader import LoadedKernel
from pytest_kernels.findings import KINDS, KernelFault, Waiver
from pytest_kernels.standin.emulation import Emulation
from pytest_kernels.standin.modules import Module as EmbeddedModule

# What hardware cannot see.
UNSEEN = [Waiver(kind) for kind in set(KINDS) - {"out-of-bounds", "trap", "hang"}]
BUILDS = Path(os.environ["HIP_DOUBLE_BUILDS"])


class Device:
    def __init__(self, target):
        self.target = target
        self.machine = Machine(target)
        self.buffers = {}
        self.modules = 0

    @property
    def used(self):
        return sum(len(buffer.data()) for buffer in self.buffers.values())

    def allocate(self, size):
        buffer = self.machine.allocate("an allocation", 1, size, size)
        buffer.all_defined = buffer.unchecked = True
        self.buffers[buffer.address] = buffer
        return buffer

    def free(self, address):
        if buffer := self.buffers.pop(address, None):
            self.machine.device.free(buffer)
        return buffer is not None

    def host_address(self, address, size):
        for start, buffer in self.buffers.items():
            if start <= address <= start + len(buffer.data()) - size:
                return buffer.data().ctypes.data + address - start
        return None

    def resident(self, threads, lds_bytes):
        return resident_blocks(self.target, threads, lds_bytes)


class Module:
    """Each one that is loaded has variables of its own. Only global symbols can be looked up."""

    def __init__(self, image, device):
        self.image, self.device = image, device
        device.modules += 1
        self.name = Path(f"/module-{device.modules}")
        file = ELFFile(io.BytesIO(image))
        notes = (note for part in file.iter_sections("SHT_NOTE") for note in part.iter_notes())
        metadata = next(msgpack.unpackb(n["n_descdata"]) for n in notes if n["n_type"] == 32)
        self.arch = re.search(r"gfx[\w-]+", read_target(image))[0]
        self.kernels = {kernel[".name"]: kernel for kernel in metadata["amdhsa.kernels"]}
        self.exported, self.ready = {}, {}
        symbols = file.get_section_by_name(".symtab").iter_symbols()
        self.local = {symbol.name for symbol in symbols if symbol["st_info"]["bind"] == "STB_LOCAL"}
        for symbol in file.get_section_by_name(".dynsym").iter_symbols():
            ours = symbol.name.startswith("pytest_kernels") or symbol.name.endswith(".kd")
            if symbol["st_info"]["type"] == "STT_OBJECT" and not ours:
                section, size = file.get_section(symbol["st_shndx"]), symbol["st_size"]
                start = symbol["st_value"] - section["sh_addr"]
                self.exported[symbol.name] = device.allocate(size)
                self.exported[symbol.name].write(0, section.data()[start : start + size])
        # ROCm gives a managed variable new memory with its initial value, and finds it by name.
        for name, initial in list(self.exported.items()):
            if (plain := name.removesuffix(".managed")) != name:
                device.free(self.exported[plain].address)
                self.exported[plain] = device.allocate(len(initial.data()))
                self.exported[plain].write(0, initial.data().tobytes())

    @classmethod
    def from_bundle(cls, address, device):
        """The module of a fat binary in this process's memory."""
        at, images = address + 32, []
        for _ in range(int.from_bytes(ctypes.string_at(address + 24, 8), "little")):
            offset, size, length = struct.unpack("<3Q", ctypes.string_at(at, 24))
            images.append(ctypes.string_at(address + offset, size))
            at += 24 + length
        module = cls(max(images, key=len), device)
        emulation = Emulation(device.target, Builder(BUILDS, Hipcc(None)), Path.cwd())
        module.kernel = EmbeddedModule(module.image, "host code", device.target, emulation).kernel
        return module

    def unload(self):
        for buffer in self.exported.values():
            self.device.free(buffer.address)

    def run(self, name, grid, block, arguments, shared, cooperative):
        """The kind of fault, or None."""
        kernel, machine = self.kernel(name), self.device.machine
        pairs = [
            (self.exported[variable[0]].data(), machine.variable(kernel, index).data())
            for index, variable in enumerate(kernel.program.variables)
            if variable[0] in self.exported
        ]
        for ours, theirs in pairs:
            theirs[:] = ours
        try:
            machine.launch(
                LaunchRequest(kernel, grid, block, arguments, shared, cooperative, {}, UNSEEN, 1e6)
            )
        except KernelFault as fault:
            if said := re.search(r"\S+:\d+: .*ssertion.*", str(fault)):
                print(said[0], file=sys.stderr)
            return fault.kind
        for ours, theirs in pairs:
            ours[:] = theirs
        return None

    def kernel(self, name):
        if name not in self.ready:
            metadata, path = self.kernels[name], self.path()
            parameters = tuple(
                Parameter("", "", CStruct(None, argument[".size"]), argument[".offset"])
                for argument in metadata.get(".args", ())
                if "hidden" not in argument[".value_kind"]
            )
            resources = Resources(0, 0, 0, metadata[".group_segment_fixed_size"], 0, 1024)
            ir = path.with_suffix(".ll.gz")
            request = Request(self.name if ir.exists() else path, name, self.arch, Path.cwd())
            lanes = metadata[".wavefront_size"]
            instance = Instance(request, name, parameters, {}, resources, lanes, path, ir)
            builder = Builder(BUILDS, Hipcc(None))
            cached = functools.partial(builder.derived, instance)
            disassembly = functools.partial(disassemblies.of_instance, instance, builder)
            self.ready[name] = LoadedKernel(
                code_of(instance, cached, disassembly), self.device.target
            )
        return self.ready[name]

    def path(self):
        for folder, _, names in os.walk(BUILDS):
            for path in (Path(folder, name) for name in names if name.endswith(".co")):
                is_stored = "scratch" not in path.relative_to(BUILDS).parts
                if is_stored and path.read_bytes().startswith(self.image):
                    return path
        raise LookupError(f"this code object is not in {BUILDS}")
