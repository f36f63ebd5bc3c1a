"""Runs matrix builtins on operands that are laid out as matrix_layouts.txt says."""

import re
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

FOLDER = Path(__file__).parent
SLOT = 128
FLOATS = {
    "f64": np.float64,
    "f32": np.float32,
    "xf32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
}
FNUZ = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}


class Layout:
    """`matrix[layout.index]` is what the lanes hold, as [lane, element]."""

    def __init__(self, text, axes):
        lane_bits, element_bits = (re.findall("..", part) for part in text.split("/"))
        grid = np.indices((1 << len(lane_bits), 1 << len(element_bits)))
        index = {axis: np.zeros_like(grid[0]) for axis in axes}
        for numbers, bits in zip(grid, (lane_bits, element_bits), strict=True):
            for at, (axis, bit) in enumerate(bits):
                if axis != "-":
                    index[axis] |= (numbers >> at & 1) << int(bit)
        self.index = tuple(index.values())
        self.shape = tuple(int(numbers.max()) + 1 for numbers in self.index)


@dataclass(frozen=True)
class Instruction:
    name: str
    a: Layout
    b: Layout
    d: Layout
    formats: tuple[str, str, str]  # of A, B and D

    @property
    def is_sparse(self):
        return self.a.shape[2] != self.b.shape[1]

    @property
    def is_half_used(self):
        """Whether D takes one half of each register."""
        return self.d.index[0].size > np.prod(self.d.shape)

    def call(self, *modifiers):
        """In C++. `x` holds a sparse A's picks."""
        operands = ["a", "b", "c", *["x"] * self.is_sparse]
        if self.formats[0].startswith("iu"):
            a_signed, b_signed, clamp = modifiers or (1, 1, 0)
            operands, modifiers = [a_signed, "a", b_signed, *operands[1:]], [clamp]
        elif "mfma" in self.name or self.is_half_used:
            modifiers = modifiers or [0] * (1 if self.is_half_used else 3 - self.is_sparse)
        return f"{self.name}({', '.join(map(str, [*operands, *modifiers]))})"


def _read_layouts():
    found = {}
    for line in (FOLDER / "matrix_layouts.txt").read_text().splitlines():
        if line.startswith("A"):
            layouts = list(map(Layout, line.split()[1::2], ("bik", "bkj", "bij")))
        elif line.startswith(" "):
            archs, names = map(str.split, line.split(":"))
            for name in names:
                d, *inputs = re.findall(r"(?<![a-z])(?:bf|fp|xf|iu|f|i)\d+", name)
                instruction = Instruction(name, *layouts, (inputs[0], inputs[-1], d))
                for arch in archs:
                    found.setdefault(arch, {})[name] = instruction
    return found


INSTRUCTIONS = _read_layouts()


def bits_of(format):
    return int(re.search(r"\d+", format)[0])


def float_type(format, arch):
    return FNUZ[format] if format in FNUZ and arch in ("gfx940", "gfx942") else FLOATS[format]


def pack(held, format, arch):
    """[lane, element] as [lane, byte]."""
    held = np.ascontiguousarray(held, float_type(format, arch) if format in FLOATS else np.int64)
    bits = np.unpackbits(held[..., None].view(np.uint8), axis=-1, bitorder="little")
    data = np.packbits(bits[..., : bits_of(format)].reshape(len(held), -1), 1, bitorder="little")
    return np.pad(data, ((0, 0), (0, SLOT - data.shape[1])))


class Calls:
    """One kernel that makes any of the calls, so that they share a compile."""

    def __init__(self, gpu, folder, calls):
        self.gpu, self.calls = gpu, list(dict.fromkeys(calls))
        cases = "".join(
            f"case {n}: return each_lane(operands, d, [](auto a, auto b, auto c, auto x, auto y) "
            f"{{ return __builtin_amdgcn_{call}; }});\n"
            for n, call in enumerate(self.calls)
        )
        self.source = folder / f"calls_{gpu.target.arch}.hip"
        self.source.write_text(
            f'#include "{FOLDER / "matrix_calls.h"}"\n'
            "__global__ __launch_bounds__(64) void call(int n, const void* operands, void* d) {\n"
            f"switch (n) {{\n{cases}}}}}\n"
        )
        self._kernel = gpu.kernel(self.source, "call")

    def launch(self, call, operands, threads=None):
        lanes = self.gpu.target.wave_size
        d = self.gpu.inout(np.zeros((lanes, SLOT), np.uint8))
        self._kernel.launch(self.calls.index(call), operands, d, grid=1, block=threads or lanes)
        return d

    def pack(self, instruction, a, b, c, *others):
        """The operands' bytes. `others` are pairs of [lane, element] and a format."""
        layouts = instruction.a, instruction.b, instruction.d
        held = [matrix[layout.index] for matrix, layout in zip((a, b, c), layouts, strict=True)]
        pairs = [*zip(held, instruction.formats, strict=True), *others]
        return np.stack([pack(*pair, self.gpu.target.arch) for pair in pairs])

    def multiply(self, instruction, call, *operands):
        """D as [lane, element]."""
        d = self.launch(call, self.pack(instruction, *operands)).numpy()
        held = d.view(FLOATS.get(instruction.formats[2], np.int32))
        return held[:, : instruction.d.index[0].shape[1]].astype(np.float64)

    def copy_where(self, source, target, wanted):
        kernel = self.gpu.kernel(self.source, "copy_where")
        kernel.launch(source, target, wanted, grid=wanted.size // SLOT, block=SLOT)
        return target
