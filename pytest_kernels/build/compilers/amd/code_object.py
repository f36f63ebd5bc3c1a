"""Compiles bitcode to an AMD code object, and reads the code object's metadata."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from pytest_kernels.build import diagnostics
from pytest_kernels.build.binary.elf import Elf
from pytest_kernels.build.compilers import process
from pytest_kernels.build.compilers.amd import exports
from pytest_kernels.build.compilers.bisect import rejected_entries
from pytest_kernels.build.toolchain import Binary, CompileJob, KernelInfo
from pytest_kernels.build.translation_unit.generate import entry_variable
from pytest_kernels.device import stored_ir
from pytest_kernels.device.instance import Resources
from pytest_kernels.findings import BuildError

_METADATA_NOTE = 32
# The low byte of the ELF header's flags, and its values from LLVM's AMDGPUUsage.
_PROCESSOR_BYTE = 48
_PROCESSORS = {
    int(number, 16): f"gfx{name}"
    for number, name in re.findall(
        r"(\w+)=(\S+)",
        "2c=900 2d=902 2e=904 2f=906 30=908 31=909 32=90c 33=1010 34=1011 35=1012 36=1030 37=1031 "
        "38=1032 39=1033 3d=1035 3e=1034 3f=90a 40=940 41=1100 42=1013 43=1150 44=1103 45=1036 "
        "46=1101 47=1102 48=1200 4a=1151 4b=941 4c=942 4e=1201 4f=950 51=9-generic "
        "52=10-1-generic 53=10-3-generic 54=11-generic 55=1152 58=1153 59=12-generic "
        "5f=9-4-generic",
    )
}
_NAME = r'@("[^"]+"|[\w.$]+)'
_KERNEL = re.compile(rf"^(define [^@\n]*amdgpu_kernel [^@\n]*{_NAME}.*\{{\n)(?s:.*?)^\}}$", re.M)


def assemble(job: CompileJob, bitcode: Path, entries: int) -> Binary:
    output, printed = job.scratch / "unit.co", job.scratch / "unit.ll"
    # The front end could print the text itself, but text lacks the order of each value's uses, on
    # which the back end's choices depend.
    if problem := run_clang(job, bitcode, printed, "-S", "-emit-llvm"):
        return Binary(None, rejected=dict.fromkeys(range(entries), problem))
    rejected: dict[int, str] = {}
    source = printed
    if run_clang(job, bitcode, output):
        bisection = _Bisection(job, printed, output, entries)
        rejected, source = bisection.run(), bisection.module
    if len(rejected) < entries and (problem := _export_variables(job, source, output)):
        rejected = dict.fromkeys(range(entries), problem) | rejected
    if len(rejected) == entries:
        return Binary(None, rejected=rejected)
    return Binary(output, read_kernels(output), rejected, stored_ir.store(printed), bitcode)


def _export_variables(job: CompileJob, source: Path, output: Path) -> str | None:
    if not (hidden := exports.hidden_variables(output)):
        return None
    module = job.scratch / "exported.ll"
    module.write_text(exports.export(source.read_text("latin-1"), hidden), "latin-1")
    return run_clang(job, module, output)


def run_clang(
    job: CompileJob, source: Path, output: Path, *options: str, optimises: bool = False
) -> str | None:
    """Runs clang on IR, and returns its errors, if any."""
    command = [
        job.installation.files[0],
        *("-target", "amdgcn-amd-amdhsa", f"-mcpu={job.settings.arch}", "-O3", "-nogpulib"),
        *_backend_flags(job.settings.flags),
        *(() if optimises else ("-Xclang", "-disable-llvm-passes")),
        *("-fno-crash-diagnostics", "-fno-color-diagnostics"),
        *("-fno-discard-value-names", *options, str(source), "-o", str(output)),
    ]
    succeeded, printed = process.run(command, job.settings.folder, job.timeout, {})
    if succeeded:
        return None
    errors = [item for item in diagnostics.parse(printed, True) if item.severity == "error"]
    # Only the first line of a linker error or a crash is kept: the rest is about our own files.
    return "\n".join(e.printed if e.file else e.printed.partition("\n")[0] for e in errors)


def link_modules(job: CompileJob, modules: Sequence[Path]) -> Path:
    """Links IR text. Raises BuildError if that fails."""
    if len(modules) == 1:
        return modules[0]
    output = job.scratch / "linked.ll"
    llvm_link = Path(job.installation.files[0]).with_name("llvm-link")
    command = [str(llvm_link), "-S", *map(str, modules), "-o", str(output)]
    succeeded, printed = process.run(command, job.settings.folder, job.timeout, {})
    if not succeeded:
        raise BuildError(printed.partition("\n")[0])
    return output


def _backend_flags(flags: Sequence[str]) -> list[str]:
    return [
        flag
        for previous, flag in pairwise(("", *flags))
        if previous == "-mllvm"
        or re.match(r"-O|-m(llvm$|code-object|(no-)?(wavefront|cumode))", flag)
    ]


class _Bisection:
    """Finds the entries that fail in the back end.

    Each attempt empties the other kernels in the IR, so the front end need not run again.
    """

    def __init__(self, job: CompileJob, printed: Path, output: Path, entries: int) -> None:
        self._job, self._output, self._entries = job, output, entries
        self.module = job.scratch / "bisect.ll"
        self._text = printed.read_text("latin-1")
        self._names: dict[int, str] = {}

    def run(self) -> dict[int, str]:
        for number in range(self._entries):
            found = re.search(rf"^@{entry_variable(number)} = .*?{_NAME}", self._text, re.M)
            self._names[number] = found[1] if found else ""
        return rejected_entries(self._names, self._attempt)

    def _attempt(self, numbers: list[int]) -> str | None:
        wanted = {self._names[number] for number in numbers}
        text = _KERNEL.sub(lambda m: m[0] if m[2] in wanted else m[1] + "  ret void\n}", self._text)
        for number in self._names.keys() - numbers:
            pointer = rf"^(@{entry_variable(number)} = .*?(?:constant|global) (?:ptr|i8\*)) .*"
            text = re.sub(pointer, r"\1 null", text, count=1, flags=re.M)
        self.module.write_text(text, "latin-1")
        return run_clang(self._job, self.module, self._output)


def read_kernels(code_object: Path | bytes) -> dict[str, KernelInfo]:
    """Raises ValueError if the code object is damaged."""
    return {kernel[".name"]: kernel_info(kernel) for kernel in kernel_metadata(code_object)}


def kernel_metadata(code_object: Path | bytes) -> list[dict[str, Any]]:
    """Raises ValueError unless each kernel has the fields that a runtime needs."""
    try:
        kernels = [kernel for note in _metadata(code_object) for kernel in note["amdhsa.kernels"]]
        for kernel in kernels:
            _ = kernel[".name"], kernel[".symbol"], kernel[".kernarg_segment_size"]
            kernel_info(kernel)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"its metadata is damaged ({error})") from None
    return kernels


def printf_formats(code_object: bytes) -> list[tuple[int, bytes]]:
    """The hash and text of each constant format string of a buffered `printf`."""
    entries = (each for note in _metadata(code_object) for each in note.get("amdhsa.printf", ()))
    found = (re.fullmatch(r"0:0:([\da-f]+),(.*)", str(each), re.DOTALL) for each in entries)
    return [(int(each[1], 16), each[2].encode(errors="surrogateescape")) for each in found if each]


def read_target(code_object: bytes) -> str:
    """The target, such as `amdgcn-amd-amdhsa--gfx90a:xnack-`."""
    for note in _metadata(code_object):
        if "amdhsa.target" in note:
            return str(note["amdhsa.target"])
    # Handwritten metadata seldom names it.
    if processor := _PROCESSORS.get(code_object[_PROCESSOR_BYTE]):
        return f"amdgcn-amd-amdhsa--{processor}"
    raise ValueError("its metadata names no target, and its header names an unknown one")


def _metadata(code_object: Path | bytes) -> list[dict[str, Any]]:
    """Each part of a link has its own note."""
    import msgpack
    from elftools.common.exceptions import ELFError

    try:
        # A tool's own entries, such as Tensile's `custom.config`, may have numbers as keys.
        notes = Elf(code_object).notes(_METADATA_NOTE)
        return [msgpack.unpackb(note, strict_map_key=False) for note in notes]
    except (ELFError, TypeError, ValueError, IndexError, OverflowError) as error:
        raise ValueError(f"it is truncated or damaged ({error})") from None


def kernel_info(kernel: Mapping[str, Any]) -> KernelInfo:
    resources = Resources(
        vgprs=kernel[".vgpr_count"],
        sgprs=kernel[".sgpr_count"],
        spills=kernel.get(".vgpr_spill_count", 0) + kernel.get(".sgpr_spill_count", 0),
        lds_bytes=kernel[".group_segment_fixed_size"],
        private_bytes=kernel[".private_segment_fixed_size"],
        max_block=kernel[".max_flat_workgroup_size"],
    )
    arguments = [a for a in kernel.get(".args", ()) if not a[".value_kind"].startswith("hidden_")]
    # Clang adds a suffix such as `.coerce` to a parameter that it passes as another type.
    parameters = [(a.get(".name", "").partition(".")[0], a[".offset"]) for a in arguments]
    sizes = [argument[".size"] for argument in arguments]
    return KernelInfo(resources, parameters, kernel[".wavefront_size"], sizes)
