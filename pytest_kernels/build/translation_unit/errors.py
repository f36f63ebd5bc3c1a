"""Traces each diagnostic to an entry of the translation unit, and words the build error."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_kernels.build.diagnostics import Diagnostic
from pytest_kernels.build.toolchain import INCLUDE
from pytest_kernels.build.translation_unit.generate import DEFINES_FILE, ENTRY_FILE
from pytest_kernels.cxx import cuda
from pytest_kernels.cxx.find import find_header_folder
from pytest_kernels.device.archs import DEFAULT_CUDA_ARCH, vendor_of
from pytest_kernels.device.instance import Request
from pytest_kernels.findings import suggest

# As clang and gcc word it.
_MISSING_HEADER = re.compile(r"'([^/].*?)' file not found.*|([^/].*): No such file or directory")
_MOST_ERRORS, _MOST_NOTES, _WIDEST = 3, 4, 400
_INSTANTIATION = re.compile(r"in instantiation of [\w ]+ '")
_UNDECLARED = re.compile(
    r"(?:undeclared identifier|no template named|no member named|unknown type name) '(\w+)'"
)
_KERNEL_NAME = re.compile(r"__global__\b[^;{]*?\b(?!__)(\w+)\s*\((?!\s*\d)")
_FUNCTION_NAME = re.compile(r"[\w>*&]\s+(?!__)(\w+)\s*\([^;{}]*\)[\w\s]*\{")
# The assertion in host_call.h.
_UNPASSABLE = re.compile(r"__is_trivially_copyable\((.*)\)': (a test can pass only .*)")
_VARIABLE_NAME = re.compile(r"__(?:constant|device|managed)__\b[^;(){}=]*?(\w+)\s*[\[;={]")


@dataclass(frozen=True)
class TracedDiagnostic:
    diagnostic: Diagnostic
    # The entry's number, or None for a diagnostic that no entry is known to cause.
    entry: int | None


def attribute(diagnostics: Iterable[Diagnostic]) -> Iterator[TracedDiagnostic]:
    # Clang prints a chain of instantiations only when it differs from the last one printed.
    last: TracedDiagnostic | None = None
    for item in diagnostics:
        entries = [m for part in (item, *item.notes) if (m := ENTRY_FILE.fullmatch(part.file))]
        if entries or any(_INSTANTIATION.match(note.text) for note in item.notes):
            last = TracedDiagnostic(item, int(entries[-1][1]) if entries else None)
            yield last
        elif last and (item.severity != "error" or last.diagnostic.severity == "error"):
            # This diagnostic shares the last chain. An error never shares a warning's: some errors
            # come late and with no chain, and they must not fail a correct entry.
            yield replace(last, diagnostic=item)
        else:
            last = None
            yield TracedDiagnostic(item, None)


def rejected_symbols(requests: Sequence[Request], errors: Iterable[Diagnostic]) -> set[str]:
    """The symbols whose generated lines have an error."""
    places = (ENTRY_FILE.fullmatch(error.file) for error in errors)
    return {requests[int(at[1])].symbols[int(at[2])] for at in places if at and at[2]}


def is_in_our_headers(error: Diagnostic) -> bool:
    ours = f"{INCLUDE}/pytest_kernels/detail/members.h"
    signature = f"{INCLUDE}/pytest_kernels/detail/signature.h"
    # signature.h instantiates the template that a pointer points to, which the user may never do.
    is_in_pointee = error.file != signature and any(n.file == signature for n in error.notes)
    return is_in_pointee or any(part.file == ours for part in (error, *error.notes))


def overridden_defines(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Makes an error of each warning that the source redefines a macro of `defines`.

    The source's `#define` would win, so every value of an axis would test the same kernel.
    """
    advice = "the source overrides this macro of `defines`; put `#ifndef` around its `#define`"
    return [
        replace(item, severity="error", printed=f"{item.printed}\n{advice}", notes=())
        for item in diagnostics
        if "macro redefined" in item.text and any(n.file == DEFINES_FILE for n in item.notes)
    ]


def failure(request: Request, details: str) -> str:
    title = f"{request.title} does not compile for {request.arch}"
    if request.defines:
        title += " with " + ", ".join(f"{name}={value}" for name, value in request.defines)
    lines = [line.removeprefix("./") for line in details.splitlines()]
    shortened = [line if len(line) <= _WIDEST else f"{line[:_WIDEST]}…" for line in lines]
    return "\n".join([f"{title}:", *shortened])


def explain(request: Request, errors: Sequence[Diagnostic], files: Sequence[Path]) -> str:
    """Words the build error. The user's `files` are searched for names to suggest."""
    if where := ENTRY_FILE.fullmatch(errors[0].file):
        # If the first error is in a generated line, the later ones only follow from it.
        text = "\n".join(file.read_text("utf-8", "replace") for file in files if file.is_file())
        if request.linked:
            summary = _about_function(errors[0], text)
        elif where[2] is None:
            summary = _about_entry(errors[0], text)
        else:
            summary = _about_symbol(request.symbols[int(where[2])], errors[0], text)
        return failure(request, "\n".join([summary, *_notes(errors[0])]))
    if request.linked and (unpassable := _UNPASSABLE.search(errors[0].text)):
        return failure(request, f"a parameter has the type `{unpassable[1]}`: {unpassable[2]}")
    real = [error for error in errors if not ENTRY_FILE.fullmatch(error.file)]
    lines = [line for error in real[:_MOST_ERRORS] for line in (error.printed, *_notes(error))]
    if len(real) > _MOST_ERRORS:
        lines.append(f"and {len(real) - _MOST_ERRORS} more errors")
    return failure(request, "\n".join([*lines, *_advice(request, errors[0])]))


def missing_header(error: Diagnostic) -> str | None:
    found = _MISSING_HEADER.fullmatch(error.text)
    return found[1] or found[2] if found else None


def _advice(request: Request, error: Diagnostic) -> list[str]:
    header = missing_header(error)
    is_cudas = cuda.is_cuda_header(header) if header else cuda.names_in(error.text)
    if is_cudas and vendor_of(request.arch) == "amd":
        return [
            "this looks like CUDA, which needs an NVIDIA target: use"
            f' --kernel-arch={DEFAULT_CUDA_ARCH}, or give its spec archs=["sm_*"]'
        ]
    if header and (folder := find_header_folder(header, request.source)):
        flags = json.dumps(["-I", os.path.relpath(folder, request.folder)], ensure_ascii=False)
        return [f"a header of that name is in {folder}: try flags={flags}"]
    if header and (library := cuda.LIBRARY_HEADER.fullmatch(header)):
        name = "nvtx" if library[1] == "nvToolsExt" else library[1]
        package = "nvidia-cudnn-cu13" if name == "cudnn" else f"'cuda-toolkit[{name}]'"
        return [
            f"it belongs to NVIDIA's {name}, which is not installed beside nvcc; for the nvcc of"
            f" the extra `cuda`, run `pip install {package}`"
        ]
    return []


def _notes(error: Diagnostic) -> list[str]:
    generated = ("<entry", "<built-in>", "<scratch space>", str(INCLUDE))
    notes = [note.printed for note in error.notes if not note.file.startswith(generated)]
    return notes[:_MOST_NOTES]


def _about_entry(error: Diagnostic, text: str) -> str:
    if re.search("overloaded function|requires template arguments", error.text):
        return (
            "the entry does not name one kernel: its template arguments are missing or do not "
            "match, or it is overloaded and needs a cast"
        )
    if re.search("is a (private|protected) member", error.text):
        return f'{error.text}; `flags=["-fno-access-control"]` lets a test name it'
    unknown = _UNDECLARED.search(error.text)
    if unknown and "did you mean" not in error.text:
        if unknown[1] in _KERNEL_NAME.findall(text):
            return f"{error.text}; it may be in a namespace, or under an `#if` that needs a define"
        return error.text + suggest(unknown[1], _KERNEL_NAME.findall(text))
    return error.text


def _about_function(error: Diagnostic, text: str) -> str:
    if re.search("global function.* not configured|function call must be configured", error.text):
        return "it is a kernel, not a host function; name it with `entry=` or `gpu.kernel`"
    if re.search("overloaded function|requires template arguments", error.text):
        return (
            "it does not name one function: its template arguments are missing or do not match, "
            "or it is overloaded and needs a cast"
        )
    unknown = _UNDECLARED.search(error.text)
    if unknown and "did you mean" not in error.text:
        names = set(_FUNCTION_NAME.findall(text)) - set(_KERNEL_NAME.findall(text))
        if unknown[1] in names:
            return f"{error.text}; it may be in a namespace, or under an `#if` that needs a define"
        return error.text + suggest(unknown[1], names)
    return error.text


def _about_symbol(symbol: str, error: Diagnostic, text: str) -> str:
    if _UNDECLARED.search(error.text):
        return f"there is no symbol `{symbol}`{suggest(symbol, _VARIABLE_NAME.findall(text))}"
    return f"symbol `{symbol}`: {error.text}"
