"""Assembles PTX into a cubin, and reads each kernel's parameters and resources."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from pytest_kernels.build.compilers.bisect import rejected_entries
from pytest_kernels.build.compilers.nvidia.cubin import Usage
from pytest_kernels.build.toolchain import Binary, KernelInfo
from pytest_kernels.build.translation_unit.generate import entry_variable
from pytest_kernels.cxx.mangling import demangle
from pytest_kernels.device import stored_ir
from pytest_kernels.device.instance import Resources

# An assembler takes PTX and the path of the cubin to write. It returns whether `ptxas -v`
# succeeded, and what it printed.
Assembler = Callable[[str, Path], tuple[bool, str]]

NAME = r"[$A-Za-z_][\w$]*"
_LARGEST_BLOCK = 1024
# Inline assembly may put a `}` on a line of its own, so a kernel ends only at a `}` that is
# followed by a top-level directive or the end of the file.
_KERNEL = re.compile(
    r"(?P<head>\.entry (?P<name>[\w$]+)\((?P<parameters>[^)]*)\)(?P<directives>[^{;]*)\{\n)"
    r".*?(?=^\}\n(?:\s*//[^\n]*\n)*\s*(?:\.(?:visible|weak|entry|func|file|section)\b|\Z))",
    re.M | re.S,
)
_FUNCTION = re.compile(
    rf"^(?:\.\w+ )?\.(?P<kind>entry|func)\s*(?:\([^)]*\)\s*)?(?P<name>{NAME})\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<directives>[^{;]*)(?P<end>[{;])",
    re.M,
)
_SHARED = re.compile(rf"\.shared \.align (\d+) \.[a-z]+(\d+) ({NAME})(?:\[(\d+)\])?;")
_VARIABLE = re.compile(r"^\s*(?:\.\w+ )?\.(?:global|const|shared) [^;]*;", re.M)
_PRIVATE_NAME = re.compile(r"(\d\d)(?=((_INTERNAL_|_GLOBAL__N__)[0-9a-f]{8}_\w+))")
_STABLE_NAMES = {"_INTERNAL_": "9_INTERNAL", "_GLOBAL__N__": "12_GLOBAL__N_1"}
_PARAMETER = re.compile(r"\.param (?:\.align (\d+) )?\.[a-z]+(\d+) [^,\[]*(?:\[(\d+)\])?")
_ERROR = re.compile(
    r"^ptxas (?:.*, line \d+; )?(?:error|fatal) *: (?!Ptx assembly abort)(.*)", re.M
)


def assemble(assembler: Assembler, translated: Path, entries: int) -> Binary:
    text = with_stable_names(translated.read_text("latin-1"))
    cubin = translated.with_suffix(".cubin")
    kernels = {number: _kernel_of(text, number) for number in range(entries)}
    report = ""

    def errors(source: str) -> str | None:
        nonlocal report
        succeeded, report = assembler(source, cubin)
        found = [f"error: {message}" for message in _ERROR.findall(report)]
        return None if succeeded else "\n".join(found) or report.strip() or "ptxas failed"

    def attempt(numbers: list[int]) -> str | None:
        wanted = {kernels[number] for number in numbers}
        return errors(_KERNEL.sub(lambda m: m[0] if m["name"] in wanted else f"{m[1]}ret;\n", text))

    # Only the entries are assembled, since ptxas can take longer than the rest of the build.
    rejected = rejected_entries(kernels, attempt) if attempt(list(kernels)) else {}
    rejected = {n: re.sub(r"\b_Z\w+", lambda m: demangle(m[0]), why) for n, why in rejected.items()}
    if len(rejected) == entries:
        return Binary(None, rejected=rejected)
    infos = {match["name"]: _kernel_info(match, report) for match in _KERNEL.finditer(text)}
    translated.write_text(text, "latin-1")
    return Binary(cubin, infos, rejected, stored_ir.store(translated))


def with_names_of(program: str, stable: str) -> str:
    """Undoes `with_stable_names`, for PTX of the same source as that in a program."""
    names = {m[3]: m[1] + m[2][: int(m[1])] for m in _PRIVATE_NAME.finditer(program)}
    for kind, name in names.items():
        stable = stable.replace(_STABLE_NAMES[kind], name)
    return stable


def with_stable_names(text: str) -> str:
    """Removes the hash of the translation unit that nvcc puts into private names.

    All the translation units of one source share their variables, so the names must agree.
    """
    for length, rest, kind in set(_PRIVATE_NAME.findall(text)):
        text = text.replace(length + rest[: int(length)], _STABLE_NAMES[kind])
    return text


def _kernel_of(text: str, number: int) -> str:
    found = re.search(rf"\b{entry_variable(number)} = ([\w$]+);", text)
    return found[1] if found else ""


def _kernel_info(kernel: re.Match[str], report: str) -> KernelInfo:
    section = report.partition(f"Compiling entry function '{kernel['name']}'")[2]
    section = section.partition("Compiling entry function")[0]

    def figure(unit: str) -> int:
        found = re.search(rf"(\d+) {unit}", section)
        return int(found[1]) if found else 0

    usage = Usage(figure("registers"), figure("bytes stack frame"))
    return _describe(kernel, usage, figure("bytes smem"), figure("bytes spill stores") // 4)


def read_kernels(text: str, usage: Mapping[str, Usage]) -> dict[str, KernelInfo]:
    """The kernels of a program's PTX, without running ptxas."""
    heads = list(_FUNCTION.finditer(text))
    arrays = {
        name: (int(align), int(bits) // 8 * int(count or 1))
        for align, bits, name, count in _SHARED.findall(text)
    }
    wanted = {*arrays, *(head["name"] for head in heads)}
    uses: dict[str, set[str]] = {}
    for head, end in zip(heads, [*(head.start() for head in heads[1:]), None], strict=False):
        if arrays and head["end"] == "{":
            body = _VARIABLE.sub("", text[head.end() : end])
            uses[head["name"]] = wanted.intersection(re.findall(NAME, body))

    def shared_bytes(kernel: str) -> int:
        reached, size = [kernel], 0
        for name in reached:
            reached += uses.get(name, set()).difference(reached)
        for align, count in sorted((arrays[n] for n in reached if n in arrays), reverse=True):
            size += -size % align + count
        return size

    return {
        head["name"]: _describe(head, usage.get(head["name"], Usage()), shared_bytes(head["name"]))
        for head in heads
        if head["kind"] == "entry" and head["end"] == "{"
    }


def _describe(kernel: re.Match[str], usage: Usage, shared: int, spills: int = 0) -> KernelInfo:
    bounds = re.search(r"\.maxntid ([\d, ]+)", kernel["directives"])
    resources = Resources(
        vgprs=usage.registers,
        sgprs=0,
        spills=spills,
        lds_bytes=shared,
        private_bytes=usage.stack_bytes,
        max_block=math.prod(map(int, bounds[1].split(","))) if bounds else _LARGEST_BLOCK,
    )
    places = _places(kernel["parameters"] or "")
    parameters = [("", place.start) for place in places]
    return KernelInfo(resources, parameters, wave_size=32, sizes=[*map(len, places)])


def _places(parameters: str) -> list[range]:
    places, end = [], 0
    for stated, bits, count in _PARAMETER.findall(parameters):
        size = int(bits) // 8
        start = end + -end % int(stated or size)
        end = start + size * int(count or 1)
        places.append(range(start, end))
    return places
