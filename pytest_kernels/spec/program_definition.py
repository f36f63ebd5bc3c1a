"""Validates a `Program`'s keywords, and fills in its templates for each case."""

from __future__ import annotations

import dataclasses
import math
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_kernels.cxx.find import find_sources
from pytest_kernels.device.archs import Target
from pytest_kernels.device.program import ProgramRequest
from pytest_kernels.findings import Waiver, suggest
from pytest_kernels.spec import cpp
from pytest_kernels.spec.definition import (
    KEYWORD_TYPES,
    arch_patterns,
    check_spelling,
    check_types,
    matches_arch,
    names_in,
    takes_everything,
)
from pytest_kernels.spec.error_origin import in_keyword, keyword_error
from pytest_kernels.spec.keywords import read_defines, read_flags, read_waivers
from pytest_kernels.spec.metrics import check_budget
from pytest_kernels.spec.outline import first_batch, no_case
from pytest_kernels.spec.program import Program
from pytest_kernels.spec.space import Case, Space
from pytest_kernels.spec.tiers import Overrides, axis_names, read_tiers

_TYPES = {
    **{name: KEYWORD_TYPES[name] for name in ("where", "ctypes", "archs", "budget")},
    "source": (str | os.PathLike | list | tuple, "a path or a list of paths"),
    "executable": (str | os.PathLike, "a path"),
    "libraries": (str | list | tuple, 'a list such as ["gtest", "gtest_main"]'),
    "args": (str | list | tuple, 'a list such as ["--size", "{n}"]'),
    "timeout": (int | float, "a number of seconds"),
}
_ONLY_FOR_SOURCES = ("flags", "defines", "libraries", "ctypes")


@dataclass(frozen=True, eq=False)
class ProgramDefinition:
    name: str
    program: Program
    folder: Path
    # A program has either `sources` or the template of an `executable`.
    sources: tuple[Path, ...]
    executable: str | None
    flags: tuple[str, ...]
    defines: Mapping[str, str]
    libraries: tuple[str, ...]
    arguments: tuple[str, ...]
    ctypes: Mapping[str, str]
    archs: tuple[str, ...] | None
    waivers: Mapping[Waiver, str]

    def supports(self, arch: str) -> bool:
        return matches_arch(self.archs, arch)

    def request(self, case: Case, run_flags: Sequence[str]) -> ProgramRequest | None:
        """What must be built for the case, which is nothing for an `executable`."""
        if not self.sources:
            return None
        return ProgramRequest(
            sources=self.sources,
            arch=case.target.arch,
            folder=self.folder,
            flags=(*(_fill("flags", flag, case, self.ctypes) for flag in self.flags), *run_flags),
            defines=tuple(
                (name, _fill("defines", value, case, self.ctypes))
                for name, value in self.defines.items()
            ),
            libraries=tuple(_fill("libraries", each, case, {}) for each in self.libraries),
        )

    def executable_of(self, case: Case) -> Path:
        assert self.executable is not None
        return self.folder / _fill("executable", self.executable, case, {})

    def arguments_of(self, case: Case) -> list[str]:
        """A command line is not C++, so a dtype is written there by its name."""
        return [_fill("args", each, case, {}) for each in self.arguments]

    def space(self, targets: Sequence[Target], overrides: Overrides) -> Space:
        """Applies `--kernel-set`, and raises for a mistake that affects every case."""
        program = self.program
        axes = axis_names(read_tiers(program.smoke, program.extended, {}))
        applied = {axis: texts for axis, texts in overrides.items() if axis in axes}
        tiers = read_tiers(program.smoke, program.extended, applied)
        for tier, grids in tiers.items():
            if "target" in axis_names({tier: grids}):
                raise keyword_error(tier, "the axis name `target` is reserved; rename it")
        for keyword, template in self._templates():
            for name in sorted(cpp.fields(template) - {*axes, "target"}):
                problem = f"`{keyword}` names `{name}`, which is not an axis{suggest(name, axes)}"
                raise keyword_error(keyword, problem)
        space = Space(tiers, where=program.where)
        supported = [target for target in targets if self.supports(target.arch)]
        if supported and first_batch(space, supported) == []:
            raise no_case(self.name, program.where, tiers, applied)
        return space

    def idle_axes(self, space: Space) -> list[str]:
        """The axes that nothing uses. They only repeat a test."""
        callables = [self.program.where, *(self.program.budget or {}).values()]
        used = names_in(callables).union(*(cpp.fields(each) for _, each in self._templates()))
        axes = [] if takes_everything(callables) else axis_names(space.tiers)
        return [axis for axis in axes if axis not in used]

    def _templates(self) -> Iterator[tuple[str, str]]:
        yield from (("flags", each) for each in self.flags)
        yield from (("defines", each) for each in self.defines.values())
        yield from (("libraries", each) for each in self.libraries)
        yield from (("args", each) for each in self.arguments)
        yield "executable", self.executable or ""


def define_program(name: str, program: Program) -> ProgramDefinition:
    """Raises `SpecError` for the first keyword that is wrong."""
    _check_keywords(program)
    folder = program.origin.path.parent
    with in_keyword("source"):
        sources = () if program.source is None else find_sources(folder, program.source)
    with in_keyword("budget"):
        check_budget(program.budget or {})
    with in_keyword("flags"):
        flags = read_flags(program.flags or ())
    with in_keyword("defines"):
        defines = read_defines(program.defines or {})
    with in_keyword("ctypes"):
        ctypes = cpp.read_ctypes(program.ctypes or {})
    with in_keyword("allow"):
        waivers = read_waivers(program.allow or {})
    return ProgramDefinition(
        name=name,
        program=program,
        folder=folder,
        sources=sources,
        executable=None if program.executable is None else os.fspath(program.executable),
        flags=flags,
        defines=defines,
        libraries=_words("libraries", program.libraries),
        arguments=_words("args", program.args),
        ctypes=ctypes,
        archs=arch_patterns(program.archs),
        waivers=waivers,
    )


def _check_keywords(program: Program) -> None:
    keywords = [field.name for field in dataclasses.fields(Program) if field.init]
    check_spelling(program, keywords, "Program(source=…)")
    check_types(program, _TYPES)
    if program.source is None and program.executable is None:
        raise keyword_error("", "`Program` needs `source=` to build, or `executable=` to run")
    if program.source is not None and program.executable is not None:
        raise keyword_error("executable", "give only one of `source` and `executable`")
    for name in _ONLY_FOR_SOURCES if program.source is None else ():
        if getattr(program, name):
            raise keyword_error(name, f"`{name}` has no effect, as an `executable` is not built")
    if program.timeout is not None and not 0 < program.timeout < math.inf:
        raise keyword_error("timeout", "`timeout` must be a positive number of seconds")


def _words(keyword: str, written: str | Sequence[object] | None) -> tuple[str, ...]:
    """Reads a list of words, or splits a string as a shell would."""
    try:
        words = shlex.split(written) if isinstance(written, str) else written or ()
    except ValueError as error:
        raise keyword_error(keyword, f"`{keyword}` cannot be split into words: {error}") from None
    for word in words:
        if not isinstance(word, str | os.PathLike | int | float) or "\0" in str(word):
            raise keyword_error(keyword, f"`{keyword}` contains {word!r}, which is not a word")
    return tuple(os.fspath(w) if isinstance(w, os.PathLike) else cpp.to_cpp(w) for w in words)


def _fill(keyword: str, template: str, case: Case, ctypes: Mapping[str, str]) -> str:
    with in_keyword(keyword):
        return cpp.fill(template, {**case.axes, "target": case.target}, ctypes, keyword)
