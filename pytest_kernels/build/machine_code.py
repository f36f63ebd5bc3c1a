"""Builds assembly, or stores a code object. One record serves every kernel of the file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pytest_kernels.build.binary import metadata_types
from pytest_kernels.build.binary.elf import Elf
from pytest_kernels.build.compilation import Compilation, CompilerRun, FrontEndResult
from pytest_kernels.build.compilers.amd import assembler, assembly_lines, code_object, images
from pytest_kernels.build.diagnostics import Diagnostic
from pytest_kernels.build.toolchain import Translation
from pytest_kernels.build.translation_unit import errors, generate
from pytest_kernels.coverage.assembly import map_lines
from pytest_kernels.cxx.find import is_assembly
from pytest_kernels.cxx.mangling import demangle, kernel_name
from pytest_kernels.cxx.syntax.sources import Sources
from pytest_kernels.device.instance import Probed, Request, Symbol
from pytest_kernels.findings import BuildError, SetupError, suggest

# A file with more kernels than this is recorded only for those that were asked for.
_MOST_UNASKED = 512
_MOST_NAMED = 8
_DESCRIPTOR = re.compile(r"^\s*\.amdhsa_kernel\s+([\w.$]+)(?!\S)", re.MULTILINE)


class MachineCodeCompilation(Compilation):
    _lines: Path | None = None

    def _run_compiler(self, requests: Sequence[Request]) -> CompilerRun | None:
        job = self._job
        source = generate.relative(self._source, job.settings.folder)
        if not is_assembly(self._source):
            return CompilerRun(self._unbundle(source), assembler_includes=())
        made = assembler.assemble(job, source, self._requests[0].defines, self._cache.checks)
        self._note_files(self._source, made.translation)
        self._lines = made.lines
        return CompilerRun(made.translation, assembler_includes=made.text.names)

    def _unbundle(self, source: str) -> Translation:
        name, output = self._source.name, self._job.scratch / "unit.co"
        try:
            image = self._source.read_bytes()
            output.write_bytes(images.code_object_for(image, name, self._job.settings.arch))
        except (ValueError, SetupError) as error:
            text = f"cannot read {name}: {error}" if isinstance(error, ValueError) else str(error)
            return Translation(None, (Diagnostic("error", text, source, printed=text),), (source,))
        return Translation(output, (), (source,))

    def _failures(self, requests: list[Request], front: FrontEndResult) -> dict[int, str]:
        found = [each.diagnostic for each in front.errors]
        return {n: errors.explain(request, found, ()) for n, request in enumerate(requests)}

    def _assemble(
        self, requests: list[Request], front: FrontEndResult, translated: Path
    ) -> set[int]:
        try:
            kernels = {each[".name"]: each for each in code_object.kernel_metadata(translated)}
        except ValueError as error:
            raise BuildError(f"cannot read {self._source.name}: {error}") from None
        names = kernels if len(kernels) <= _MOST_UNASKED else ()
        everything = [*requests, *(replace(requests[0], entry=n, symbols=()) for n in names)]
        elf, results = Elf(translated), {}
        files = self._all_files() if is_assembly(self._source) else []
        idle_defines = generate.idle_defines(requests[0], files)
        for number, request in enumerate(everything):
            try:
                results[number] = _describe(request, kernels, elf) | {"idle_defines": idle_defines}
            except BuildError as error:
                results[number] = {"error": errors.failure(request, str(error))}
        stored = {"code_object": translated, "assembly_lines": self._lines}
        data = dict.fromkeys(("bitcode", "ir", "checked_ir")) | {
            part: file and file.name for part, file in stored.items()
        }
        self._publish(
            everything, front.origin, results, data, filter(None, stored.values()), self._probed()
        )
        return set(range(len(requests)))

    def _probed(self) -> Probed | None:
        if not (self._cache.probes and self._lines):
            return None
        chains = assembly_lines.load(self._lines).values()
        lines = [(file, line) for chain in chains for file, line, _, _ in chain]
        folder = self._job.settings.folder
        sources = Sources(folder, (file for file in dict(lines) if (folder / file).is_file()))
        (map_file := self._job.scratch / "probes.json").write_bytes(
            map_lines(lines, sources).to_bytes()
        )
        return Probed(map_file)


def kernel_names(source: Path) -> list[str]:
    """The kernels that a file seems to hold. No assembler runs, so a macro may hide some."""
    image = source.read_bytes()
    if is_assembly(source):
        return list(dict.fromkeys(_DESCRIPTOR.findall(image.decode(errors="replace"))))
    try:
        objects = images.code_objects(image).values()
        return list({name: 0 for each in objects for name in code_object.read_kernels(each)})
    except ValueError as error:
        raise BuildError(f"cannot read {source.name}: {error}") from None


def _describe(request: Request, kernels: dict[str, Any], elf: Elf) -> dict[str, Any]:
    if not kernels:
        raise BuildError("it describes no kernel; a runtime needs an `.amdgpu_metadata` block")
    name = _symbol_named(request.entry.removesuffix(".kd"), list(kernels), "kernel")
    kernel = kernels[name]
    if elf.address(kernel[".symbol"]) is None:
        raise BuildError(
            f"the metadata names the descriptor `{kernel['.symbol']}`, but no `.amdhsa_kernel`"
            " block defines it"
        )
    info = code_object.kernel_info(kernel)
    try:
        parameters = metadata_types.parameters(kernel)
    except ValueError as error:
        raise BuildError(str(error)) from None
    return {
        "linkage_name": name,
        "parameters": parameters,
        "symbols": {symbol: asdict(_variable(symbol, elf)) for symbol in request.symbols},
        "resources": asdict(info.resources),
        "wave_size": info.wave_size,
        "warnings": [],
    }


def _variable(written: str, elf: Elf) -> Symbol:
    sizes = {name: len(place) for name, place, _ in elf.data() if elf.address(name)}
    name = _symbol_named(written, [each for each in sizes if not each.endswith(".kd")], "variable")
    return Symbol(name, sizes[name])


def _symbol_named(written: str, symbols: Sequence[str], noun: str) -> str:
    """A C++ symbol may also be named as its source does, with or without its parameters."""
    if written in symbols:
        return written
    wanted = "".join(written.split())
    spellings = {each: (kernel_name(each), demangle(each)) for each in symbols}
    found = [each for each in symbols if wanted in (s.replace(" ", "") for s in spellings[each])]
    if len(found) > 1:
        raise BuildError(f"`{written}` is overloaded; name one of {', '.join(found)}")
    if not found:
        hint = suggest(written, (names[0] for names in spellings.values()))
        if len(symbols) > _MOST_NAMED and not hint.endswith("?"):
            hint = f"; it has {len(symbols)}, such as {', '.join(symbols[:2])}"
        raise BuildError(f"there is no {noun} `{written}`{hint}")
    return found[0]
