"""The files in which a build keeps the LLVM IR or the PTX that the emulator runs.

They hold the text that the compiler itself printed, since no older LLVM can read its bitcode.
"""

from __future__ import annotations

import functools
import gzip
from pathlib import Path

from pytest_kernels.findings import SetupError

# nvcc puts $PWD before each relative file name in PTX. With this name for the folder that it runs
# in, the PTX holds nothing that changes when the checkout moves.
OWN_FOLDER = "/proc/self/cwd"


def store(printed: Path) -> Path:
    """Compresses the text into a new file beside it, and returns that."""
    text = printed.read_bytes()
    if text.startswith(b"; ModuleID"):  # this comment holds a path in the build directory
        text = text.partition(b"\n")[2]
    stored = printed.with_name(f"{printed.name}.gz")
    stored.write_bytes(gzip.compress(text, compresslevel=3, mtime=0))
    return stored


@functools.lru_cache(maxsize=2)
def load(stored: Path) -> bytes:
    """Cached, because a stored file never changes, and the instances of a batch share it."""
    return gzip.decompress(stored.read_bytes())


def is_bitcode(stored: Path) -> bool:
    """Release 0.1.0 stored only bitcode."""
    return stored.suffix == ".bc"


def disassemble(bitcode: bytes) -> bytes:
    # llvmlite is slow to import, and only a build directory from release 0.1.0 needs it.
    from llvmlite import binding

    # Without this option LLVM verifies the module, and aborts the process on an intrinsic whose
    # signature has changed since the compiler's version.
    binding.set_option("", "-disable-auto-upgrade-debug-info")
    try:
        module = binding.parse_bitcode(bitcode, binding.create_context())
    except RuntimeError as error:
        raise SetupError(
            "an earlier release of pytest-kernels built this kernel, and llvmlite cannot read "
            f"its bitcode ({str(error).splitlines()[-1]}); build it again"
        ) from None
    with module:
        return str(module).encode()
