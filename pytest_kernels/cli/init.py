"""`pytest-kernels init`: lists a source's kernels, and writes a first spec for one."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Sequence
from pathlib import Path

from pytest_kernels.cli import trial
from pytest_kernels.cli.draft import Draft, Template
from pytest_kernels.cli.program_draft import with_program
from pytest_kernels.cxx.declarations import Declaration, launchers
from pytest_kernels.cxx.find import is_machine_code
from pytest_kernels.cxx.programs import program_libraries
from pytest_kernels.cxx.scan import function_name
from pytest_kernels.device.program import HostFunction
from pytest_kernels.findings import SetupError, SpecError, suggest


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> int:
    add = parser.add_argument
    add("source", type=Path, metavar="FILE")
    add(
        "kernel",
        nargs="?",
        help="a kernel or a launcher, such as gemm or 'gemm<float, 16>' (default: the first"
        " launcher, or else the first kernel)",
    )
    add(
        "-o",
        "--output",
        type=Path,
        metavar="SPEC",
        help="the spec file to write (default: FILE_kernelspec.py beside the source)",
    )
    trial.add_options(parser)
    options, others = parser.parse_known_args(argv)
    source: Path = options.source
    code = "" if is_machine_code(source) else source.read_text("utf-8-sig", errors="replace")
    found = trial.kernels_in(source)
    hosts = list(launchers(code))
    for each in found:
        print(f"{source}:{each.line}: {each}" if each.line else f"{source}: {each.name}")
    for each in hosts:
        print(f"{source}:{each.line}: launcher {each}")
    # Many folders have a main.hip, and pytest refuses two modules with the same name.
    stem = re.sub(
        r"\W", "_", source.absolute().parent.name if source.stem == "main" else source.stem
    )
    output: Path = options.output or source.with_name(f"{stem}_kernelspec.py")
    if os.path.lexists(output):
        raise SetupError(
            f"{output} exists and was not overwritten; name another file with --output"
        )
    folder = output.absolute().parent
    attempt = trial.Trial(source, folder, options)
    flags = attempt.flags
    if attempt.database:
        print(f"took the source's flags from {os.path.relpath(attempt.database)}")
    relative = os.path.relpath(source, folder)
    libraries = None if options.kernel else program_libraries(code)
    if libraries is not None and not (found or hosts):
        _write(output, with_program("", relative, flags, libraries))
        print(f"wrote {output} for the whole program; run pytest")
        return 0
    declared, instance = attempt.build(_candidates(found, hosts, options.kernel, source), others)
    template = Template(declared)
    text = Draft(declared, template, instance.parameters, isinstance(instance, HostFunction)).text(
        relative, flags
    )
    _write(output, text if libraries is None else with_program(text, relative, flags, libraries))
    print(f"wrote {output} for {declared.name}; fill in each TODO, then run pytest")
    if libraries is not None:
        print("it also has a `Program`, which tests the whole program and needs no reference")
    if len(found) + len(hosts) > 1 and not options.kernel:
        print("for another kernel or launcher, give its name after the file name")
    return 0


def _write(output: Path, text: str) -> None:
    with output.open("x", encoding="utf-8") as file:
        file.write(text)


def _candidates(
    kernels: Sequence[Declaration], hosts: Sequence[Declaration], wanted: str | None, source: Path
) -> list[trial.Candidate]:
    """What to try in turn. A launcher may take what no spec can give."""
    if wanted is None and hosts:
        return [(hosts[0], True), *((kernel, False) for kernel in kernels[:1])]
    chosen = _chosen([*kernels, *hosts], wanted, source)
    names = {each.name.rpartition("::")[2] for each in hosts}
    return [(chosen, function_name(chosen.name) in names)]


def _chosen(found: Sequence[Declaration], wanted: str | None, source: Path) -> Declaration:
    if wanted is None:
        if not found:
            noun = "kernel" if is_machine_code(source) else "`__global__` function"
            raise SpecError(
                f"found no {noun} in {source}; if a macro or a header defines the"
                " kernel, give its name after the file name"
            )
        return found[0]
    for each in found:
        if f"::{each.name}".endswith(f"::{wanted}"):
            return each
    near = suggest(wanted, [each.name for each in found])
    if "<" not in wanted and near.endswith("?"):
        raise SpecError(f"{source} has no kernel `{wanted}`{near}")
    # The entry may have template arguments or come from a header, so let the compiler check it.
    return Declaration(wanted, 0, (), ())
