"""Compiles a build's units once more, with coverage probes in a copy of the user's code."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from pytest_kernels.build.toolchain import (
    CompileJob,
    CompilerDied,
    Toolchain,
    TranslationUnit,
    is_relocatable,
)
from pytest_kernels.build.user_code import UserCode
from pytest_kernels.coverage.instrument import instrument
from pytest_kernels.cxx.syntax import Node
from pytest_kernels.device.instance import Probed
from pytest_kernels.findings import BuildError

Units = Sequence[tuple[CompileJob, TranslationUnit]]


def add_probes(
    toolchain: Toolchain, units: Units, code: UserCode, precompiled: Collection[str]
) -> Probed:
    """A failure here only leaves the build unmeasured. `precompiled` are the prelude's files."""
    try:
        functions = [
            each for _, unit in units for each in code.functions(toolchain, unit, precompiled)
        ]
        try:
            return _compile(toolchain, units, code, functions, has_branches=True)
        except BuildError:  # such as for an operand of `&&` that cannot be copied
            return _compile(toolchain, units, code, functions, has_branches=False)
    except (BuildError, CompilerDied) as error:
        reason = str(error).partition("\n")[0]
        return Probed(problem=f"it does not compile with probes ({reason})")
    except (ValueError, LookupError, RecursionError) as error:  # as from a newer clang
        return Probed(problem=f"its syntax tree cannot be read ({error!r})")


def _compile(
    toolchain: Toolchain, units: Units, code: UserCode, functions: list[Node], has_branches: bool
) -> Probed:
    texts, probe_map = instrument(dict.fromkeys(functions), code.sources, has_branches)
    edited = [(job, replace(unit, edited=code.edited(texts))) for job, unit in units if texts]
    groups = [edited] if edited and is_relocatable(code.job) else [[each] for each in edited]
    irs = []
    for number, group in enumerate(groups):
        ir = toolchain.emit_ir(group[0][0], *(unit for _, unit in group))
        irs.append(ir.rename(ir.with_name(f"{number}-{ir.name}")))
    if not has_branches:
        names = ", ".join(sorted({file.rpartition("/")[2] for file in texts}))
        probe_map.notes.append(f"only lines are measured in {names}: branch probes do not compile")
    (map_file := code.job.scratch / "probes.json").write_bytes(probe_map.to_bytes())
    return Probed(map_file, tuple(irs))
