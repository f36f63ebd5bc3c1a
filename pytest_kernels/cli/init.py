"""`pytest-kernels init`."""

from __future__ import annotations

import argparse
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import pytest

from pytest_kernels.build.builder import Builder
from pytest_kernels.build.portable_flags import portable_flags
from pytest_kernels.cli import project
from pytest_kernels.cli.draft import Draft, Template
from pytest_kernels.cxx.declarations import Declaration, declarations
from pytest_kernels.device.instance import Instance, Request
from pytest_kernels.findings import BuildError, SetupError, SpecError, suggest
from pytest_kernels.plugin.options import SETTINGS
from pytest_kernels.plugin.options.parsers import read_flags


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> int:
    add = parser.add_argument
    add("source", type=Path, metavar="FILE.hip")
    add("kernel", nargs="?", help="a name, or an entry such as 'gemm<float, 16>' (default: first)")
    add("-o", "--output", type=Path, metavar="SPEC", help="default: FILE_kernelspec.py beside it")
    add("--flags", default="", help="what the source needs, such as --flags='-I ../include'")
    options, others = parser.parse_known_args(argv)
    source: Path = options.source
    found = list(declarations(source.read_text("utf-8-sig", errors="replace")))
    for each in found:
        print(f"{source}:{each.line}: {each}")
    # Many folders have a main.hip, and pytest refuses two modules of one name.
    stem = re.sub(
        r"\W", "_", source.absolute().parent.name if source.stem == "main" else source.stem
    )
    output: Path = options.output or source.with_name(f"{stem}_kernelspec.py")
    if os.path.lexists(output):
        raise SetupError(f"{output} exists, and is left as it is; name another with --output")
    declared = _chosen(found, options.kernel, source)
    folder = output.absolute().parent
    flags = portable_flags(
        tuple(read_flags(shlex.split(options.flags), Path.cwd())), folder, Path(folder.anchor)
    )
    flags = tuple(re.sub(r"^(-I)?\./(?=\.\.)", r"\1", flag) for flag in flags)
    template = Template(declared)

    def build(session: pytest.Session) -> Instance | BuildError | SetupError:
        settings = session.config.stash[SETTINGS]
        choice = settings.choice
        builder = Builder(
            project.builddir(session), choice.toolchain(settings.hipcc, settings.nvcc)
        )
        everything = (*flags, *settings.flags)
        try:
            return builder.get(
                Request(
                    source.absolute(), template.guess, choice.targets[0].arch, folder, everything
                )
            )
        except (BuildError, SetupError) as error:
            return error

    instance = project.ask(build, others, collects=False)
    if isinstance(instance, BuildError):
        advice = "init takes flags as --flags='-I DIR -DNAME'"
        if "<" in template.guess:
            advice += f", and an instance that compiles after the file: '{template.guess}'"
        raise BuildError(f"{instance}\n{advice}")
    if isinstance(instance, SetupError):
        raise instance
    text = Draft(declared, template, instance.parameters).text(
        os.path.relpath(source, folder), flags
    )
    with output.open("x", encoding="utf-8") as file:
        file.write(text)
    print(f"wrote {output} for {declared.name}; fill in each TODO, then run pytest")
    if len(found) > 1 and not options.kernel:
        print("for another kernel, give its name after the file's")
    return 0


def _chosen(found: Sequence[Declaration], wanted: str | None, source: Path) -> Declaration:
    if wanted is None:
        if not found:
            raise SpecError(
                f"{source} shows no `__global__` function; name one that a macro or a header"
                " defines after the file's name"
            )
        return found[0]
    for each in found:
        if f"::{each.name}".endswith(f"::{wanted}"):
            return each
    near = suggest(wanted, [each.name for each in found])
    if "<" not in wanted and near.endswith("?"):
        raise SpecError(f"{source} has no kernel `{wanted}`{near}")
    # The compiler is the judge of an entry that is spelt out.
    return Declaration(wanted, 0, (), ())
