"""`pytest-kernels flags`: prints what a project's own build must add for the emulator."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from pytest_kernels.build.compilers.amd.embedding import embedding_flags
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.build.toolchain import CompilerDied, CompileSettings
from pytest_kernels.device.archs import DEFAULT_ARCH, modelled_target
from pytest_kernels.findings import SetupError

_SECONDS = 120
_AMD_DRIVER = Path("/dev/kfd")


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> int:
    parser.add_argument(
        "--arch",
        metavar="ARCH[,ARCH…]",
        default="",
        help=f"the architectures to build for (default: the GPU's, or {DEFAULT_ARCH})",
    )
    parser.add_argument("--hipcc", metavar="PATH", help="the hipcc that will build the project")
    options = parser.parse_args(argv)
    archs = [arch.strip().lower() for arch in options.arch.split(",") if arch.strip()]
    # hipcc finds a GPU's architecture itself. Without one, it may pick a chip that is not modelled.
    if not (archs or _AMD_DRIVER.exists()):
        archs = [DEFAULT_ARCH]
    versions = [_clang_version(Hipcc(options.hipcc), arch) for arch in archs or [DEFAULT_ARCH]]
    chosen = (f"--offload-arch={arch}" for arch in dict.fromkeys(archs))
    print(*chosen, *embedding_flags(versions[0]))
    return 0


def _clang_version(hipcc: Hipcc, arch: str) -> int:
    """Raises an error unless both the emulator and the compiler know the architecture."""
    modelled_target(arch)
    try:
        return hipcc.inspect(CompileSettings(arch, (), Path.cwd()), _SECONDS).clang_version
    except CompilerDied as death:
        raise SetupError(str(death)) from None
