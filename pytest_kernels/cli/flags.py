"""`pytest-kernels flags`: prints what a project's own build must add for the emulator."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from pytest_kernels.build.compilers.amd.embedding import embedding_flags
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.build.compilers.nvidia import embedding as nvidia
from pytest_kernels.build.compilers.nvidia.nvcc import Nvcc
from pytest_kernels.build.toolchain import CompilerDied, CompileSettings, Installation, Toolchain
from pytest_kernels.device.archs import DEFAULT_ARCH, DEFAULT_CUDA_ARCH, emulated_target, vendor_of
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
    parser.add_argument("--nvcc", metavar="PATH", help="the nvcc that will build the project")
    options = parser.parse_args(argv)
    archs = [arch.strip().lower() for arch in options.arch.split(",") if arch.strip()]
    if options.nvcc and not archs:
        archs = [DEFAULT_CUDA_ARCH]
    if len(set(map(vendor_of, archs))) > 1:
        parser.error("--arch names two vendors, whose compilers take different flags")
    if archs and vendor_of(archs[0]) == "nvidia":
        tools = [_inspect(Nvcc(options.nvcc), arch) for arch in archs]
        print(*nvidia.embedding_flags(list(dict.fromkeys(archs)), tools[0]))
        return 0
    # hipcc finds a GPU's architecture itself. Without one, it may pick a chip that is not modelled.
    if not (archs or _AMD_DRIVER.exists()):
        archs = [DEFAULT_ARCH]
    tools = [_inspect(Hipcc(options.hipcc), arch) for arch in archs or [DEFAULT_ARCH]]
    chosen = (f"--offload-arch={arch}" for arch in dict.fromkeys(archs))
    print(*chosen, *embedding_flags(tools[0].clang_version))
    return 0


def _inspect(compiler: Toolchain, arch: str) -> Installation:
    """Raises an error unless both the emulator and the compiler know the architecture."""
    emulated_target(arch)
    try:
        return compiler.inspect(CompileSettings(arch, (), Path.cwd()), _SECONDS)
    except CompilerDied as death:
        raise SetupError(str(death)) from None
