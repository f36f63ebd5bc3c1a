"""A form of an instruction, and the kernel that runs it."""

import itertools
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hardware import operands

ARCH = "sm_90"
HEADER = f".version 8.7\n.target {ARCH}\n.address_size 64\n"
SCRATCH_BYTES = 16

_KERNEL = """
.visible .entry {name}(.param .b64 inputs, .param .b64 outputs, .param .b64 spare) {{
.reg .b32 index, block; .reg .b64 from, to, scratch, slot;
mov.u32 index, %tid.x; mov.u32 block, %ctaid.x; mad.lo.u32 index, block, {block}, index;
ld.param.b64 from, [inputs]; mad.wide.u32 from, index, 8, from;
ld.param.b64 to, [outputs]; mad.wide.u32 to, index, 8, to;
{body}
ret;
}}
"""
_CUDA_HEADER = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
using u64 = unsigned long long;
template <class T> __device__ T get(u64 bits) { T x; memcpy(&x, &bits, sizeof x); return x; }
template <class T> __device__ u64 put(T x) { u64 b = 0; memcpy(&b, &x, sizeof x); return b; }
"""
_CUDA_KERNEL = """
extern "C" __global__ void {name}(const u64* inputs, u64* outputs, char*) {{
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  {loads}
  outputs[index] = put<{result}>({text});
}}
"""
_CUDA_TYPES = dict(f16="__half", bf16="__nv_bfloat16", f32="float", f64="double", s32="int")
_CUDA_TYPES |= dict(f16x2="__half2", bf16x2="__nv_bfloat162", u32="unsigned", s64="long long")


@dataclass(frozen=True)
class Form:
    """`text` is PTX that sets the registers d0, d1, ... from a0, a1, ...

    Each thread runs one case. `scratch` points to 16 bytes of global memory of its own.
    """

    text: str
    # The name of each result's kind, and each operand's kind or its name; see `operands.KINDS`.
    results: tuple
    operands: tuple
    # For an approximate form, the difference allowed as a function of (operands, the GPU's result).
    error: Callable | None = None
    # If at least this many operands are NaN, PTX leaves open which NaN a result is.
    open_nans: int | None = None
    cases: int = 2048
    block: int = 256
    # If this is not None, `text` is an expression in CUDA C++, which nvcc builds with these flags.
    nvcc_flags: tuple | None = None
    # It tells apart forms of the same text.
    note: str = ""

    @property
    def name(self):
        return " ".join([*self.text.split(), *(self.nvcc_flags or ()), *self.note.split()])

    @property
    def inputs(self):
        return operands.columns(self.operands, self.cases)

    def kernel(self, name):
        return self._in_ptx(name) if self.nvcc_flags is None else self._in_cuda(name)

    def _in_ptx(self, name):
        lines, stores = [], []
        if "scratch" in self.text:
            lines.append("ld.param.b64 scratch, [spare];")
            lines.append(f"mad.wide.u32 scratch, index, {SCRATCH_BYTES}, scratch;")
        for n, kind in enumerate(self.operands):
            register, at = operands.kind_of(kind).register, f"[from+{8 * self.cases * n}]"
            lines.append(f".reg .{register} a{n};")
            if register == "pred":
                lines.append(f"ld.global.b64 slot, {at}; setp.ne.b64 a{n}, slot, 0;")
            else:
                lines.append(f"ld.global.{register} a{n}, {at};")
        for n, kind in enumerate(self.results):
            register, at = operands.KINDS[kind].register, f"[to+{8 * self.cases * n}]"
            lines.append(f".reg .{register} d{n};")
            if register == "pred":
                stores.append(f"selp.b64 slot, 1, 0, d{n}; st.global.b64 {at}, slot;")
            else:
                stores.append(f"st.global.{register} {at}, d{n};")
        body = "\n".join([*lines, f"{{ {self.text} }}", *stores])
        return _KERNEL.format(name=name, block=self.block, body=body)

    def _in_cuda(self, name):
        types = [_CUDA_TYPES[getattr(kind, "name", kind)] for kind in self.operands]
        loads = "".join(
            f"auto a{n} = get<{type_}>(inputs[index + {n * self.cases}]);"
            for n, type_ in enumerate(types)
        )
        result = _CUDA_TYPES[self.results[0]]
        return _CUDA_KERNEL.format(name=name, loads=loads, result=result, text=self.text)


def spellings(pattern):
    """Expands each `{a,b}` of a pattern. `{.ftz,}` is an optional modifier."""
    parts = [
        part.split(",") if n % 2 else [part] for n, part in enumerate(re.split("[{}]", pattern))
    ]
    return ["".join(choice) for choice in itertools.product(*parts)]


def instruction(name, results, sources, **options):
    """The form of one instruction whose operands are all registers."""
    targets = "|".join(f"d{n}" for n in range(len(results)))
    text = f"{name} {', '.join([targets, *(f'a{n}' for n in range(len(sources)))])};"
    return Form(text, tuple(results), tuple(sources), **options)


def instructions(pattern, signature, **options):
    """A form for each spelling. In `signature`, such as "pred = T T", T is the last type of the
    spelling, and D is the one before it."""
    forms = []
    for name in spellings(pattern):
        types = [part for part in name.split(".") if part in operands.KINDS]
        named = dict(zip("TD", reversed(types), strict=False))
        results, sources = (
            [named.get(k, k) for k in side.split()] for side in signature.split("=")
        )
        forms.append(instruction(name, results, sources, **options))
    return forms


def ptx_of(forms):
    """A module with kernels named form0, form1, ... The forms must have the same `nvcc_flags`."""
    kernels = "".join(form.kernel(f"form{n}") for n, form in enumerate(forms))
    if forms[0].nvcc_flags is None:
        return HEADER + kernels
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "forms.cu").write_text(_CUDA_HEADER + kernels)
        command = ["nvcc", f"-arch={ARCH}", "-ptx", *forms[0].nvcc_flags, "forms.cu"]
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, "forms.ptx").read_text()


def batches(forms, size):
    """Splits forms into lists that can share a module."""
    for flags, group in itertools.groupby(forms, lambda form: form.nvcc_flags):
        group = list(group)
        step = size if flags is None else len(group)
        yield from (group[at : at + step] for at in range(0, len(group), step))
