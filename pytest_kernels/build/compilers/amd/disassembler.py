"""Turns a code object into a `Disassembly`, with LLVM's disassembler and symbolizer."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from pytest_kernels.build.binary.elf import Elf
from pytest_kernels.build.binary.sections import section_range
from pytest_kernels.build.compilers import llvm_tools, process
from pytest_kernels.build.compilers.amd import code_object, images
from pytest_kernels.build.toolchain import CompilerDied
from pytest_kernels.device.disassembly import DataObject, Disassembly, KernelEntry, Line, Place
from pytest_kernels.findings import SetupError

_T = TypeVar("_T")

_INSTRUCTION = re.compile(r"^\s+(\S.*?)\s*// ([\dA-F]{12}):((?: [\dA-F]{8})+)", re.MULTILINE)
_POSITION = re.compile(r"^(.*):(\d+):(\d+)$", re.MULTILINE)
_ACC_CD = 0x80
_DESCRIPTOR_BYTES = 64
_ENTRY_OFFSET = slice(16, 24)


def disassemble(
    image: bytes,
    origin: str,
    clang: Path | None,
    timeout: float,
    assembly_lines: Mapping[int, Sequence[Place]],
) -> Disassembly:
    """LLVM's tools are sought beside `clang` first. `origin` names the code object in messages."""
    with tempfile.TemporaryDirectory() as name:
        tools = _Tools(Path(name), origin, clang, timeout)
        (Path(name) / "unit.co").write_bytes(image)
        found = tools.instructions(next(iter(images.code_objects(image))))
        has_lines = section_range(image, ".debug_line") is not None
        compiled = tools.positions(found) if has_lines else [()] * len(found)
    places: dict[tuple[Place, ...], int] = {(): 0}
    lines: dict[int, Line] = {}
    written: Sequence[Place] = ()
    for (address, (encoding, text)), chain in zip(found.items(), compiled, strict=True):
        written = assembly_lines.get(address, written)
        lines[address] = Line(encoding, text, places.setdefault((*written, *chain), len(places)))
    elf = Elf(image)
    return Disassembly(
        lines=lines,
        places=list(places),
        functions=elf.functions(),
        kernels=dict(_kernels(image, elf)),
        objects=_objects(elf),
        printf_formats=code_object.printf_formats(image),
    )


class _Tools:
    def __init__(self, folder: Path, origin: str, clang: Path | None, timeout: float) -> None:
        self._folder, self._origin, self._clang, self._timeout = folder, origin, clang, timeout

    def instructions(self, arch: str) -> dict[int, tuple[bytes, str]]:
        def read(printed: str) -> dict[int, tuple[bytes, str]] | None:
            if "is not a recognized processor" in printed:
                return None
            lines = {}
            for text, address, words in _INSTRUCTION.findall(printed):
                encoding = bytes.fromhex("".join(reversed(words.split())))[::-1]
                lines[int(address, 16)] = encoding, _corrected(text, encoding, arch)
            return lines

        return self._ask("llvm-objdump", ["-d", "-z", f"--mcpu={arch}", "unit.co"], read)

    def positions(self, addresses: Iterable[int]) -> list[tuple[Place, ...]]:
        """The line of each address, and then those of the calls that it is inlined at."""
        words = list(map(hex, addresses))
        (self._folder / "addresses").write_text("\n".join(words))

        def read(printed: str) -> list[tuple[Place, ...]] | None:
            answers = printed.split("\n\n")[:-1]
            chains = {answer: tuple(_chain(answer)) for answer in set(answers)}
            return [chains[each] for each in answers] if len(answers) == len(words) else None

        options = ["--obj=unit.co", "--inlines", "--functions=none", "@addresses"]
        return self._ask("llvm-symbolizer", options, read) if words else []

    def _ask(self, tool: str, options: Sequence[str], read: Callable[[str], _T | None]) -> _T:
        """The answer of the first copy of the tool that is new enough."""
        tried = list(llvm_tools.installed(tool, self._clang))
        for path in tried:
            with contextlib.suppress(CompilerDied, SetupError):
                # With this variable, the tools would ask a server for debug information.
                command, environment = [path, *options], {"DEBUGINFOD_URLS": ""}
                succeeded, printed = process.run(command, self._folder, self._timeout, environment)
                if succeeded and (answer := read(printed)) is not None:
                    return answer
        problem = f"{' and '.join(tried)} cannot read it" if tried else f"{tool} is not installed"
        raise SetupError(
            f"cannot read the machine code of {self._origin}: {problem}; name the hipcc that built"
            f" it with --hipcc (in pytest, --kernel-hipcc), and install the {tool} of its LLVM"
        )


def _corrected(text: str, encoding: bytes, arch: str) -> str:
    """For gfx940, LLVM 15 prints an MFMA's result and C as AGPRs, whatever its ACC_CD bit says."""
    if not (arch == "gfx940" and text.startswith("v_mfma")) or encoding[1] & _ACC_CD:
        return text
    result, a, b, c = text.split(", ", 3)
    return ", ".join((result.replace(" a[", " v["), a, b, re.sub(r"^a\[", "v[", c)))


def _chain(answer: str) -> Iterator[Place]:
    for file, line, column in _POSITION.findall(answer):
        if file != "??":
            yield os.path.normpath(file), int(line), int(column), ""


def _kernels(image: bytes, elf: Elf) -> Iterator[tuple[str, KernelEntry]]:
    for kernel in code_object.kernel_metadata(image):
        if (address := elf.address(kernel[".symbol"])) is None:
            continue
        descriptor = elf.read(address, _DESCRIPTOR_BYTES)
        start = address + int.from_bytes(descriptor[_ENTRY_OFFSET], "little", signed=True)
        arguments = ((a[".value_kind"], a[".offset"], a[".size"]) for a in kernel.get(".args", ()))
        hidden = [each for each in arguments if each[0].startswith("hidden_")]
        size = kernel[".kernarg_segment_size"]
        yield kernel[".name"], KernelEntry(start, descriptor, size, hidden)


def _objects(elf: Elf) -> list[DataObject]:
    objects, pointers = [], sorted(elf.pointers.items())
    for name, place, is_constant in elf.data():
        if not name.endswith(".kd"):
            initial = elf.read(place.start, len(place)) if place else b""
            within = [(at - place.start, target) for at, target in pointers if at in place]
            initial = initial if any(initial) else b""
            objects.append(DataObject(name, place.start, len(place), is_constant, initial, within))
    return sorted(objects, key=lambda each: each.address)
