"""Wraps bodies of instructions into the kernels of one assembly file, and launches them."""

import hashlib
import os
import subprocess
import textwrap

from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.build.toolchain import CompileSettings

POINTERS, NUMBERS = "abcd", "nm"
_PROLOGUE = """\
  s_load_dwordx8 s[8:15], s[0:1], 0
  s_load_dwordx2 s[16:17], s[0:1], 32
  s_waitcnt lgkmcnt(0)"""
_DESCRIPTOR = {
    "user_sgpr_kernarg_segment_ptr": 1,
    "system_sgpr_workgroup_id_y": 1,
    "system_sgpr_workgroup_id_z": 1,
    "kernarg_size": 40,
    "group_segment_fixed_size": 0,
    "private_segment_fixed_size": 0,
    "next_free_vgpr": 256,
    "next_free_sgpr": 96,
    "accum_offset": 128,
    "float_denorm_mode_32": 3,
}
_ARGUMENTS = [
    *(
        f"{{.name: '{n}', .offset: {8 * i}, .size: 8, .value_kind: global_buffer}}"
        for i, n in enumerate(POINTERS)
    ),
    *(
        f"{{.name: '{n}_', .offset: {32 + 4 * i}, .size: 4, .value_kind: by_value}}"
        for i, n in enumerate(NUMBERS)
    ),
]


class Assembly:
    """Each kernel takes the pointers a to d in s[8:15], and the words n and m in s16 and s17.

    s[0:1] points to the arguments, s2 to s4 hold the block's index, and v0 the thread's. A body may
    use v0 to v127 and a0 to a127. `descriptor` sets `.amdhsa_` fields, and None leaves one out.
    """

    def __init__(self, bodies=None, *, preamble="", **descriptor):
        self._preamble, self._descriptor, self._kernels = preamble, descriptor, {}
        self._paths = {}
        for name, body in (bodies or {}).items():
            self.add(name, body)

    def add(self, name, body, *, prologue=_PROLOGUE, **descriptor):
        """Add every kernel before the first launch, so that the assembler runs once."""
        assert name not in self._kernels, name
        fields = {**_DESCRIPTOR, **self._descriptor, **descriptor}
        self._kernels[name] = f"{prologue}\n{textwrap.dedent(body).strip()}", fields
        return name

    def text(self, arch):
        code, entries = [textwrap.dedent(self._preamble)], []
        for name, (body, fields) in self._kernels.items():
            known = {**fields, "accum_offset": None} if arch == "gfx908" else fields
            code += [
                f".text\n.globl {name}\n.p2align 8\n.type {name},@function\n{name}:\n{body}",
                f"  s_endpgm\n.rodata\n.p2align 6\n.amdhsa_kernel {name}",
                *(f"  .amdhsa_{key} {value}" for key, value in known.items() if value is not None),
                ".end_amdhsa_kernel",
            ]
            entries.append(
                f"  - {{.name: '{name}', .symbol: {name}.kd, .kernarg_segment_size: 40,"
                " .kernarg_segment_align: 8, .wavefront_size: 64, .max_flat_workgroup_size: 1024,"
                f" .group_segment_fixed_size: {fields['group_segment_fixed_size']},"
                f" .private_segment_fixed_size: {fields['private_segment_fixed_size']},"
                f" .sgpr_count: 102, .vgpr_count: {fields['next_free_vgpr']},"
                f" .args: [{', '.join(_ARGUMENTS)}]}}"
            )
        metadata = [".amdgpu_metadata", "---", "amdhsa.version: [1, 1]", "amdhsa.kernels:"]
        return "\n".join([*code, *metadata, *entries, "...", ".end_amdgpu_metadata", ""])

    def path(self, gpu):
        text = self.text(gpu.target.arch)
        builddir = gpu._state.device.builder.cache.store.root.parent
        path = builddir / "assembly" / hashlib.sha256(text.encode()).hexdigest()[:16] / "kernels.s"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(str(os.getpid()))
            partial.write_text(text)
            partial.rename(path)
        return path

    def run(self, gpu, name, *buffers, n=0, m=0, grid=1, block=64, shared=0, **options):
        """`options` are those of `gpu.kernel`, such as `allow`."""
        key = gpu.target.arch, len(self._kernels)
        if key not in self._paths:
            self._paths[key] = self.path(gpu)
        pointers = [*buffers, *[None] * (len(POINTERS) - len(buffers))]
        kernel = gpu.kernel(self._paths[key], name, **options)
        kernel.launch(*pointers, n, m, grid=grid, block=block, shared=shared)

    def line_of(self, gpu, name, words):
        """How a finding cites the first line of a kernel that holds `words`."""
        lines = self.text(gpu.target.arch).split("\n")
        start = lines.index(f"{name}:")
        return f"kernels.s:{next(n for n in range(start, len(lines)) if words in lines[n]) + 1}"


def code_object(text, output, arch="gfx90a"):
    """Assembles as a user's own build would, with no debug information."""
    settings = CompileSettings(arch, (), output.parent)
    clang = Hipcc(None).inspect(settings, 60).files[0]
    command = [
        clang,
        "-x",
        "assembler",
        "-target",
        "amdgcn-amd-amdhsa",
        f"-mcpu={arch}",
        "-nogpulib",
    ]
    subprocess.run([*command, "-", "-o", output], input=text.encode(), check=True)
    return output.read_bytes()
