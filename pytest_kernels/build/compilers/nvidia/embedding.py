"""Makes nvcc leave its PTX in an ordinary program, and picks the PTX that a GPU would compile."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from pytest_kernels.build.binary import fatbin
from pytest_kernels.build.compilers.nvidia import cubin, linking
from pytest_kernels.build.toolchain import Installation
from pytest_kernels.device.archs import is_emulated


def embedding_flags(archs: Sequence[str], tools: Installation) -> tuple[str, ...]:
    """The flags that a program needs, both to compile and to link, for the emulator to run it."""
    # Unlike -arch, these add to what the project asks for.
    codes = [
        f"-gencode=arch=compute_{arch[3:]},code={kind}_{arch[3:]}"
        for arch in archs
        for kind in ("sm", "compute")
    ]
    runtime = shared_runtime(tools)
    linked = ["-cudart", "shared"]
    if runtime and not runtime.with_name("libcudart.so").exists():
        # NVIDIA's Python packages have the library only under its full name.
        linked = ["-cudart", "none", f"-L{runtime.parent}", f"-l:{runtime.name}"]
    return (*codes, *linked, "-lineinfo", "-g", f"-Xcompiler={','.join(keeping_calls(tools))}")


def keeping_calls(tools: Installation) -> tuple[str, ...]:
    """The host compiler's options with which a call stack gives the right lines.

    Otherwise a function that ends in a launch is missing, and gcc merges launches that end alike.
    In DWARF 5, binutils takes the user's file for the temporary one that nvcc gives to gcc.
    """
    is_clang = any("clang" in Path(file).name for file in tools.files)
    for_gcc = () if is_clang else ("-fno-crossjumping", "-fno-tree-tail-merge", "-gdwarf-4")
    return ("-fno-optimize-sibling-calls", *for_gcc)


def shared_runtime(tools: Installation) -> Path | None:
    """The toolkit's libcudart, by its soname, unless the system keeps that elsewhere."""
    for headers in map(Path, tools.system_dirs):
        if (headers / "cuda_runtime_api.h").is_file():
            found = headers.resolve().parent.glob("lib*/libcudart.so.*")
            return min(found, key=lambda file: (len(file.name), file), default=None)
    return None


def architectures(entries: Sequence[fatbin.Entry]) -> list[str]:
    """Those of the PTX, or of the machine code if there is no PTX."""
    with_ptx = [entry for entry in entries if entry.kind == fatbin.PTX]
    return list(dict.fromkeys(entry.arch for entry in with_ptx or entries))


class DeviceCode:
    """One source's fat binary, or that of a link and then those of its inputs."""

    def __init__(self, image: bytes, arch: str) -> None:
        self._image, self._arch, self._number = image, arch, int(re.sub(r"\D", "", arch))
        self._linked, *inputs = fatbin.units(image, range(len(image)))
        self._units = [(unit, self._choose(unit)) for unit in inputs or [self._linked]]

    @property
    def ptx_arch(self) -> int:
        """Such as 80 for compute_80, or 0 if no PTX suits the architecture."""
        return next((entry.number for _, entry in self._units if entry), 0)

    def problem(self, origin: str) -> str:
        """Why some or all of the kernels cannot be emulated, or an empty string."""
        unit = next((unit for unit, chosen in self._units if not chosen), None)
        if unit is None:
            return ""
        build = f"build it with the flags that `pytest-kernels flags --arch {self._arch}` prints"
        archs = [entry.arch for entry in unit if entry.kind == fatbin.PTX]
        if not archs:
            return f"{origin} has device code with no PTX, which the emulator needs; {build}"
        known = next(filter(is_emulated, archs), None)
        choose = f"emulate that with --arch {known} (in pytest, --kernel-arch), or " * bool(known)
        return f"{origin} has PTX for {', '.join(archs)}, not for {self._arch}; {choose}{build}"

    def ptx(self) -> str:
        texts = (fatbin.contents(self._image, entry) for _, entry in self._units if entry)
        return linking.link([text.rstrip(b"\0").decode("latin-1") for text in texts])

    def usage(self) -> dict[str, cubin.Usage]:
        """What each kernel uses, if there is machine code that the architecture would run."""
        usable = [
            entry
            for entry in self._linked
            if entry.kind == fatbin.CUBIN
            and self._number // 10 * 10 <= entry.number <= self._number
        ]
        best = max(usable, key=lambda entry: entry.number, default=None)
        return cubin.read_usage(fatbin.contents(self._image, best)) if best else {}

    def _choose(self, unit: Sequence[fatbin.Entry]) -> fatbin.Entry | None:
        usable = [
            entry
            for entry in unit
            if entry.kind == fatbin.PTX
            and (entry.number == self._number or not entry.is_for_one_chip)
            and entry.number <= self._number
        ]
        return max(usable, key=lambda entry: (entry.number, entry.is_for_one_chip), default=None)
