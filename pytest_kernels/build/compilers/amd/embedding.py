"""Makes hipcc leave its IR in an ordinary program's code objects, and prints that IR again."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from pytest_kernels.build import diagnostics
from pytest_kernels.build.binary.sections import section
from pytest_kernels.build.compilers import process
from pytest_kernels.build.toolchain import Installation
from pytest_kernels.findings import SetupError

IR_SECTION = ".llvmbc"
# With these, clang copies the bitcode that it is given into the code object.
KEEP_BITCODE = ("-Xclang", "-fembed-bitcode=bitcode")
# The first clang that has -Xoffload-linker.
_OLDEST_CLANG = 15
_FLAGS = (
    # The IR is taken before the link optimises it again, which merges a kernel's LDS arrays.
    *("-foffload-lto", "-Xoffload-linker", "--plugin-opt=-lto-embed-bitcode=post-merge-pre-opt"),
    # The linker keeps the names of values only if it saves some step. This step never happens, so
    # no file is written.
    *("-fno-discard-value-names", "-Xoffload-linker", "--save-temps=import"),
    # -gline-tables-only would override an earlier -g, and -g is slow for device code. Asking for
    # the remarks of a pass that does not exist keeps the lines in the IR at every level.
    *("-Xarch_host", "-g", "-Rpass-missed=pytest-kernels"),
    # A function that ends by calling the runtime would otherwise be missing from the call stack.
    *("-Xarch_host", "-fno-optimize-sibling-calls"),
    # Compiling and linking get the same flags.
    "-Wno-unused-command-line-argument",
)


def embedding_flags(clang_version: int) -> tuple[str, ...]:
    """The flags that a program needs, both to compile and to link, for the emulator to run it."""
    if clang_version < _OLDEST_CLANG:
        raise SetupError(
            f"a program must be built by clang {_OLDEST_CLANG} or later, but hipcc uses"
            f" clang {clang_version}"
        )
    return (*_FLAGS, *shuffle_flags(clang_version))


def shuffle_flags(clang_version: int) -> tuple[str, ...]:
    # Clang 15 assumes that every lane sets a shuffle's argument, and so miscompiles a broadcast.
    # Later versions exempt shuffles, with the attribute `maybe_undef`.
    return ("-Xclang", "-no-enable-noundef-analysis") if clang_version == 15 else ()


def print_ir(code_object: bytes, origin: str, tools: Installation, timeout: float) -> bytes:
    """The embedded IR as text. Only an LLVM as new as the one that wrote it can read it."""
    writer = re.search(rb"LLD ((\d+)[\d.]*)", section(code_object, ".comment") or b"")
    built_by = f"LLVM {writer[1].decode()}" if writer else "an unknown LLVM"

    def unreadable(details: str = "") -> SetupError:
        return SetupError(
            f"{origin} was built by {built_by}, and {tools.version} cannot read its IR{details};"
            " name the hipcc that built it with --hipcc (in pytest, --kernel-hipcc) or $HIPCC"
        )

    if writer and int(writer[2]) > tools.clang_version:
        raise unreadable()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "unit.bc").write_bytes(section(code_object, IR_SECTION) or b"")
        command = [
            *(tools.files[0], "-target", "amdgcn-amd-amdhsa", "-nogpulib", "-S", "-emit-llvm"),
            *("-Xclang", "-disable-llvm-passes", "-fno-discard-value-names"),
            *("-fno-crash-diagnostics", "-fno-color-diagnostics", "unit.bc", "-o", "unit.ll"),
        ]
        succeeded, printed = process.run(command, folder, timeout, {})
        if succeeded:
            return (folder / "unit.ll").read_bytes()
    errors = (item.text for item in diagnostics.parse(printed, True) if item.severity == "error")
    raise unreadable(f" ({next(errors, printed).strip().splitlines()[0]})")
