"""Builds one kernel or launcher of a source that has no spec yet, for `init` and `doctor`."""

from __future__ import annotations

import argparse
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import pytest

from pytest_kernels.build import machine_code
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.vendors import toolchains
from pytest_kernels.build.cuda_detection import CudaDetection
from pytest_kernels.build.portable_flags import portable_flags
from pytest_kernels.cli import compile_commands, project
from pytest_kernels.cli.draft import Template
from pytest_kernels.cxx.declarations import Declaration, declarations
from pytest_kernels.cxx.find import is_machine_code
from pytest_kernels.device.archs import vendor_of
from pytest_kernels.device.instance import Instance, Request
from pytest_kernels.device.program import HostFunction
from pytest_kernels.findings import BuildError, SetupError
from pytest_kernels.plugin.options import SETTINGS
from pytest_kernels.plugin.options.parsers import read_flags

# A kernel or a launcher, and whether it is a launcher.
Candidate = tuple[Declaration, bool]
_FOUND_HEADER = re.compile(r"^a header of that name is in (.*): try flags=", re.MULTILINE)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--flags",
        default="",
        help="compiler flags that the source needs, such as --flags='-I ../include'",
    )
    parser.add_argument(
        "--compile-commands",
        type=Path,
        metavar="FILE",
        help="where to find the source's flags (default: the nearest compile_commands.json)",
    )


def kernels_in(source: Path) -> list[Declaration]:
    if is_machine_code(source):
        return [Declaration(name, 0, (), ()) for name in machine_code.kernel_names(source)]
    return list(declarations(source.read_text("utf-8-sig", "replace")))


class Trial:
    """`folder` is where the spec would lie, and `options` has those of `add_options`."""

    def __init__(self, source: Path, folder: Path, options: argparse.Namespace) -> None:
        self._source, self._folder = source.absolute(), folder
        self._typed = shlex.split(options.flags)
        self.database, found = compile_commands.find_flags(source, options.compile_commands)
        # Paths outside the project, such as /opt/x/include, stay absolute.
        root = os.path.commonpath([folder, self._source, (self.database or source).absolute()])
        typed = tuple(read_flags(self._typed, Path.cwd()))
        flags = portable_flags(tuple(found), folder, Path(root))
        flags += portable_flags(typed, folder, Path(folder.anchor))
        self.flags = tuple(re.sub(r"^(-I)?\./(?=\.)", r"\1", flag) for flag in flags)

    def build(
        self, candidates: Sequence[Candidate], pytest_options: Sequence[str]
    ) -> tuple[Declaration, Instance | HostFunction]:
        """Returns the first candidate that builds, or raises the error of the last."""
        declared, built = project.ask(
            lambda session: self._attempt(session, candidates), pytest_options, collects=False
        )
        if isinstance(built, BuildError):
            raise BuildError(f"{built}\n{self._advice(built, declared)}")
        if isinstance(built, SetupError):
            raise built
        return declared, built

    def _attempt(
        self, session: pytest.Session, candidates: Sequence[Candidate]
    ) -> tuple[Declaration, Instance | HostFunction | BuildError | SetupError]:
        settings, source = session.config.stash[SETTINGS], self._source
        arch, flags = settings.choice.targets[0].arch, (*self.flags, *settings.flags)
        compilers = toolchains(settings.hipcc, settings.nvcc)
        with closing(Builder(project.builddir(session), *compilers)) as builder:
            if settings.choice.emulates_cuda:
                own = CudaDetection(builder).arch_of(Request(source, "", arch, self._folder, flags))
                arch = own if vendor_of(own) == "nvidia" else arch
            for declared, is_host in candidates:
                entry, linked = Template(declared).guess, (source,) if is_host else ()
                request = Request(source, entry, arch, self._folder, flags, linked=linked)
                try:
                    return declared, (builder.function if is_host else builder.get)(request)
                except (BuildError, SetupError) as error:
                    problem = error
        return declared, problem

    def _advice(self, error: BuildError, declared: Declaration) -> str:
        if found := _FOUND_HEADER.search(str(error)):
            flags = shlex.join([*self._typed, "-I", os.path.relpath(found[1])])
            return (
                f"that path is relative to the spec; from here, give --flags={shlex.quote(flags)}"
            )
        advice = "if the source needs compiler flags, give them as --flags='-I DIR -DNAME'"
        if "<" in (guess := Template(declared).guess):
            advice += (
                f"\nif '{guess}' has the wrong template arguments, give an instance that compiles"
                " after the file name"
            )
        return advice
