"""Assembles a source into a code object, with hipcc's own clang."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_kernels.build import diagnostics
from pytest_kernels.build.compilers import command_files, process
from pytest_kernels.build.compilers.amd import assembly_lines, assembly_text
from pytest_kernels.build.compilers.amd.assembly_text import AssemblyText
from pytest_kernels.build.toolchain import CompileJob, Translation

# A run's flags are meant for HIP too, so only those that concern assembly are taken.
_FOR_PREPROCESSOR = re.compile(r"-(?:[DUI]|include|imacros|isystem|iquote|idirafter)(.*)")
_FOR_ASSEMBLER = re.compile(r"-(?:Xassembler|Xlinker|mllvm|I)(.*)|-W[al],.*|-mcode-object-.*")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:include|define|undef|if|ifn?def|error)\b.*", re.M)
_INTEGER = re.compile(r"-?(0[xX][\da-fA-F]+|\d+)")
_TARGET = re.compile(r'\s*\.amdgcn_target\s+"[\w-]*?-(gfx[\w-]+)((?::\w+[+-])*)"')
_VERSION_DIRECTIVE = re.compile(r"\s*\.amdhsa_code_object_version\s+([45])\s*")
_METADATA_VERSION = re.compile(r"amdhsa\.version:[\s\[-]*1[\s,-]+(\d)")
_UNDEFINED = re.compile(r"undefined (?:\w+ )?symbol: (\S+)|against symbol '?([\w.$]+)")


@dataclass(frozen=True)
class Assembled:
    translation: Translation
    text: AssemblyText
    # The file that `assembly_lines.load` reads.
    lines: Path | None = None


def assemble(
    job: CompileJob, source: str, defines: Sequence[tuple[str, str]], wants_lines: bool
) -> Assembled:
    """`source` is relative to the job's folder."""
    search = [*job.installation.user_dirs, *_assemblers_dirs(job)]
    text = AssemblyText(job.settings.folder, search)
    written = assembly_text.read(job.settings.folder / source)
    macros = [f"-D{name}={value}" for name, value in defines if _is_macro(name, written)]
    has_macro_flags = any(not flag.startswith("-I") for flag in _flags(job, _FOR_PREPROCESSOR)[::2])
    read: Sequence[str] = [source]
    # The preprocessor would join a comment that ends in a backslash with the next line.
    if macros or has_macro_flags or source.endswith(".S") or _DIRECTIVE.search(written):
        step = _preprocess(job, source, macros)
        if step.output is None:
            return Assembled(step, text)
        read = step.dependencies or read
        text.add(source, assembly_text.read(step.output), is_preprocessed=True)
    else:
        text.add(source, written)
    options = [*_target_options(job, text), *_symbol_options(defines)]
    options += (f"-I{each}" for each in (os.path.dirname(source) or os.curdir, *search))  # noqa: PTH120
    output, printed = _link(job, text.lines, "unit", options)
    found = tuple(_at_users_lines(printed, job.scratch / "unit.s", text, failed=not output))
    files = None if text.has_unknown_includes else (*read, *text.files)
    assembled = Assembled(Translation(output, found, files), text)
    if not (output and wants_lines):
        return assembled
    marked, _ = _link(job, list(assembly_lines.marked(text)), "marked", options)
    table = marked and assembly_lines.store(text, output, marked, job.scratch / "lines.json")
    return replace(assembled, lines=table)


def _flags(job: CompileJob, pattern: re.Pattern[str]) -> list[str]:
    """The flags that match, as pairs of an option and its value, which may be empty."""
    words = iter(command_files.with_option_files(job.settings.flags, job.settings.folder))
    matches = filter(None, map(pattern.fullmatch, words))
    return [word for m in matches for word in (m[0], next(words, "") if m[1] == "" else "")]


def _assemblers_dirs(job: CompileJob) -> list[str]:
    lists = (flag for flag in _flags(job, _FOR_ASSEMBLER) if flag.startswith("-Wa,"))
    return [name for flag in lists for name in re.findall(r",-I,?([^,]+)", flag)]


def _is_macro(name: str, text: str) -> bool:
    """A name that `.ifdef` tests must reach the assembler, which knows it as a symbol."""
    word = re.escape(name)
    is_tested = re.search(rf"^\s*\.if(n|not)?def\s+{word}\b", text, re.M)
    return not is_tested or any(
        re.search(rf"\b{word}\b", each) for each in _DIRECTIVE.findall(text)
    )


def _symbol_options(defines: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Files that `.include` reads are not preprocessed, so whole numbers are symbols too."""
    for name, value in defines:
        number = {"true": "1", "false": "0"}.get(value, value)
        if name.isidentifier() and _INTEGER.fullmatch(number):
            yield f"-Wa,-defsym,{name}={number}"


def _target_options(job: CompileJob, text: AssemblyText) -> list[str]:
    """The assembler refuses a source whose features differ from those of its options."""
    arch, version = job.settings.arch, ""
    targets = filter(None, map(_TARGET.match, text.statements))
    features = next((found[2] for found in targets if found[1] == arch), "")
    for index, statement in enumerate(text.statements):
        if found := _VERSION_DIRECTIVE.fullmatch(statement):  # older assemblers lack it
            version, text.lines[index], text.statements[index] = found[1], "", ""
    if not version and (found := _METADATA_VERSION.search("\n".join(text.statements))):
        version = "4" if int(found[1]) < 2 else "5"
    return [f"-mcpu={arch}{features}", *([f"-mcode-object-version={version}"] if version else [])]


def _clang(job: CompileJob, *words: str) -> tuple[bool, str]:
    command = [
        *(job.installation.files[0], "-target", "amdgcn-amd-amdhsa", "-nogpulib"),
        *("-fno-crash-diagnostics", "-fno-color-diagnostics", "-Wno-unused-command-line-argument"),
        *filter(None, words),
    ]
    return process.run(command, job.settings.folder, job.timeout, {})


def _preprocess(job: CompileJob, source: str, macros: Sequence[str]) -> Translation:
    output, listing = job.scratch / "preprocessed.s", job.scratch / "unit.d"
    listing.unlink(missing_ok=True)
    succeeded, printed = _clang(
        job,
        *(f"-mcpu={job.settings.arch}", "-E", "-x", "assembler-with-cpp"),
        # The source's own `#define` would win, so every value of an axis would test one kernel.
        "-Werror=macro-redefined",
        *(*macros, *_flags(job, _FOR_PREPROCESSOR)),
        *("-MD", "-MF", str(listing), "-MT", "x", f"./{source}", "-o", str(output)),
    )
    return Translation(
        output if succeeded else None,
        diagnostics.parse(printed, failed=not succeeded),
        command_files.dependencies(listing) if listing.exists() else None,
    )


def _link(
    job: CompileJob, lines: Sequence[str], name: str, options: Sequence[str]
) -> tuple[Path | None, str]:
    source, output = job.scratch / f"{name}.s", job.scratch / f"{name}.co"
    assembly_text.write(source, lines)
    words = [*options, *_flags(job, _FOR_ASSEMBLER), "-Wl,--no-undefined"]
    succeeded, printed = _clang(job, *words, "-x", "assembler", str(source), "-o", str(output))
    return output if succeeded else None, printed


def _at_users_lines(
    printed: str, unit: Path, text: AssemblyText, failed: bool
) -> Iterator[diagnostics.Diagnostic]:
    def place(index: int) -> str:
        return "{}:{}".format(*text.origins[min(index, len(text.origins) - 1)])

    printed = re.sub(rf"{re.escape(str(unit))}:(\d+)", lambda m: place(int(m[1]) - 1), printed)
    for item in diagnostics.parse(printed, failed):
        if not item.file and (found := _UNDEFINED.search(item.text)):
            # The linker knows no lines.
            name = found[1] or found[2]
            word = re.compile(rf"(?<![\w.$]){re.escape(name)}(?![\w.$])")
            index = next((n for n, each in enumerate(text.statements) if word.search(each)), 0)
            message = f"{place(index)}: error: `{name}` is not defined\n{text.lines[index]}"
            yield from diagnostics.parse(message, failed)
        elif "target id" in item.text and (found := _TARGET.search(item.printed)):
            advice = f'run it with --kernel-arch={found[1]}, or give its spec archs=["{found[1]}"]'
            yield replace(item, printed=f"{item.printed}\n{advice}")
        else:
            yield item
