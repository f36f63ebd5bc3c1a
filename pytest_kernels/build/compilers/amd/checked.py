"""Adds the checks to the front end's output, and optimises it into the checked IR."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_kernels.build.checks.instrument import FRONT_END_OPTIONS, instrument
from pytest_kernels.build.compilers.amd.code_object import link_modules, run_clang
from pytest_kernels.build.toolchain import Checked, CompileJob
from pytest_kernels.device import stored_ir
from pytest_kernels.findings import BuildError

_AUTO_INIT = "-ftrivial-auto-var-init="
_FIRST_WITH_FLEXIBLE_ARRAYS = 16


def clang_version(job: CompileJob) -> int:
    return job.installation.clang_version


def front_end_options(job: CompileJob) -> list[str]:
    # The front end's output is optimised later whatever the user's level, and -O0 would forbid it.
    options = ["-O2", "-disable-llvm-passes", "-w", *FRONT_END_OPTIONS]
    if clang_version(job) >= _FIRST_WITH_FLEXIBLE_ARRAYS:
        # These clangs otherwise let a struct's last array have any length, whatever it declares.
        options.append("-fstrict-flex-arrays=1")
    return [o for o in options if not (o.startswith(_AUTO_INIT) and _sets_variables(job))]


def _sets_variables(job: CompileJob) -> bool:
    chosen = [option for option in job.installation.options if option.startswith(_AUTO_INIT)]
    return bool(chosen) and not chosen[-1].endswith("=uninitialized")


def optimise(job: CompileJob, modules: Sequence[Path]) -> Checked:
    is_needed = False
    for module in modules:
        try:
            text, has_checks = instrument(module.read_text("latin-1"), _sets_variables(job))
        except (ValueError, LookupError) as error:  # the text may be from a newer LLVM
            return Checked(problem=f"cannot read the compiler's IR ({error})")
        # Unoptimised code needs the checked kernel for its shuffles, even if it has no other check.
        is_needed |= has_checks or "ds.bpermute" in text
        module.write_text(text, "latin-1")
    if not is_needed:
        return Checked()
    try:
        module = link_modules(job, modules)
    except BuildError as error:
        return Checked(problem=str(error))
    # Not unrolling would save a third of the checks' build time, but make screens much slower.
    options = ["-O2", "-fno-vectorize", "-fno-slp-vectorize", "-S", "-emit-llvm"]
    options += ["-mllvm", "-amdgpu-internalize-symbols"]
    # That pass answers `llvm.objectsize` with the whole variable's size, whatever the offset.
    options += ["-mllvm", "-disable-promote-alloca-to-vector"]
    output = job.scratch / "checked.ll"
    if (problem := run_clang(job, module, output, *options, optimises=True)) is not None:
        return Checked(problem=problem.partition("\n")[0])
    return Checked(stored_ir.store(output))
