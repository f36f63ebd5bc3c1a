"""The NVIDIA toolchain: nvcc makes PTX, using our headers in place of HIP's, and then a cubin."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Sequence
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_kernels.build.compilers import command_files, linker, process
from pytest_kernels.build.compilers.executable import Executable
from pytest_kernels.build.compilers.nvidia import (
    driver_commands,
    embedding,
    flags,
    linking,
    messages,
    ptx,
)
from pytest_kernels.build.compilers.nvidia.mirror import Mirror
from pytest_kernels.build.toolchain import (
    INCLUDE,
    Binary,
    Checked,
    CompileJob,
    CompileSettings,
    Installation,
    Translation,
    TranslationUnit,
)
from pytest_kernels.device import stored_ir
from pytest_kernels.device.program import LINKER_INPUT
from pytest_kernels.device.stored_ir import OWN_FOLDER
from pytest_kernels.findings import BuildError, SetupError

if TYPE_CHECKING:
    from pytest_kernels.cxx.syntax import Node
    from pytest_kernels.cxx.syntax.sources import Sources

_HOW_TO_GET = (
    "run `pip install 'pytest-kernels[cuda]'`, install the CUDA toolkit,"
    " or give nvcc's path with --kernel-nvcc or $NVCC"
)
# HIP lets device code call constexpr functions, and host code write device lambdas.
_OUR_FLAGS = ("--expt-relaxed-constexpr", "--extended-lambda", "-Wno-deprecated-gpu-targets")
_PLATFORM_MACROS = ("__HIP_PLATFORM_NVIDIA__", "__HIP_PLATFORM_NVCC__")
_MACROS = ("__HIPCC__", "__HIP_DEVICE_COMPILE__", *_PLATFORM_MACROS)
# The start of a translation unit that has a pass for the host too.
_BOTH_PASSES = """\
#define __HIPCC__ 1
#ifdef __CUDA_ARCH__
#define __HIP_DEVICE_COMPILE__ 1
#endif
"""
# The calls that host_support.h wraps.
_WRAPPED = (
    *("cudaLaunchKernel", "__cudaLaunchKernel", "cudaLaunchCooperativeKernel"),
    *("cudaGetLastError", "cudaPeekAtLastError", "cudaMalloc", "cudaFree"),
    "__cudaPopCallConfiguration",
)
_USUAL_PLACE = "/usr/local/cuda/bin/nvcc"
_NO_HOST_COMPILER = re.compile(r"^(gcc|g\+\+): No such file|cannot execute .cc1plus", re.M)
_SEARCH_LIST = re.compile(r"#include <\.\.\.> search starts here:\n(.*?)End of search list", re.S)
_ABSENT_DIR = re.compile(r'ignoring nonexistent directory "(.*)"')


class Nvcc:
    """Builds with nvcc.

    `path` is a file or a command. The default is $NVCC, or else `nvcc` on PATH or in $CUDA_HOME,
    or else the one in NVIDIA's Python package.
    """

    name, vendor = "nvcc", "nvidia"

    def __init__(self, path: str | None = None) -> None:
        wanted = path or os.environ.get("NVCC") or _installed() or "nvcc"
        self._program = Executable(wanted, "CUDA", _HOW_TO_GET)

    @property
    def is_installed(self) -> bool:
        return self._program.exists

    def describe(self) -> str:
        return str(self._program)

    def inspect(self, settings: CompileSettings, timeout: float) -> Installation:
        _, version = process.run(
            [str(self._program.path), "--version"], settings.folder, timeout, {}
        )
        release = re.search(r"release [\d.]+, V[\d.]+", version)
        if release is None:
            details = f":\n{version.strip()[-1000:]}" if version.strip() else ""
            raise SetupError(f"{self._program.path} does not work as a CUDA compiler{details}")
        source = ["-x", "cu", os.devnull, "-o", os.devnull]
        succeeded, output = self._run(settings, ["-Xcompiler", "-v", "-E", *source], timeout)
        search = _SEARCH_LIST.search(output)
        if not succeeded and _NO_HOST_COMPILER.search(output):
            raise SetupError(f"{self._program.path} needs g++ on PATH (`apt install g++`)")
        if not succeeded or search is None:
            errors = [line for line in output.splitlines() if re.search("error|fatal", line)]
            details = "\n".join(errors) or output.strip()[-1000:]
            raise BuildError(
                f"{self._program.path} rejects the architecture {settings.arch} or the flags:\n"
                f"{details}"
            )
        _, steps = self._run(settings, ["--dryrun", "-cubin", *source], timeout)
        searched = [*map(str.strip, search[1].splitlines()), *_ABSENT_DIR.findall(output)]
        return driver_commands.installation(
            f"nvcc {release[0]}", steps, searched, self._program.path, settings
        )

    def precompile(self, job: CompileJob, header: Path, for_host: bool) -> Translation | None:
        return None

    def translate(self, job: CompileJob, unit: TranslationUnit) -> Translation:
        return self._device_pass(job, unit, job.scratch / "unit.ptx", "-ptx", "-lineinfo")

    def emit_ir(self, job: CompileJob, *units: TranslationUnit) -> Path:
        output, texts = job.scratch / "probed.ptx", []
        mode = ["-rdc=true"] if flags.sort(job.settings.flags).is_relocatable else []
        for unit in units:
            made = self._device_pass(job, unit, output, "-ptx", "-lineinfo", "-w", *mode)
            if made.output is None:
                raise BuildError(made.first_error)
            texts.append(ptx.with_stable_names(output.read_text("latin-1")))
        output.write_text(linking.link(texts), "latin-1")
        return stored_ir.store(output)

    def read_syntax(
        self, job: CompileJob, unit: TranslationUnit, sources: Sources, libraries: Sequence[str]
    ) -> list[Node]:
        from pytest_kernels.cxx.syntax import from_tokens, preprocessed

        made = self._device_pass(job, unit, job.scratch / "unit.ii", "-E", "-Xcompiler", "-dD")
        if made.output is None:
            raise BuildError(made.first_error)
        tokens = preprocessed.users_tokens(made.output.read_bytes().decode("latin-1"), sources)
        return from_tokens.device_functions(tokens, sources)

    def _device_pass(
        self, job: CompileJob, unit: TranslationUnit, output: Path, *mode: str
    ) -> Translation:
        listing, mirror = job.scratch / "unit.d", Mirror(job, unit)
        listing.unlink(missing_ok=True)
        forced = ["cuda_runtime.h", *map(mirror.file, unit.includes), str(unit.main)]
        options = [
            ("-I", str(unit.shims)),
            *_own_macros(unit, _MACROS),
            ("-include", forced[0]),
            *mirror.options(flags.sort(job.settings.flags).preprocessor),
            *_own_headers(unit),
            *(("-include", file) for file in forced[1:]),
            # gcc would otherwise list a header by a link's target, and miss a change of the link.
            ("-MD", "-MTx", "-fno-canonical-system-headers"),
            ("-MF", str(listing)),
        ]
        # nvcc hands its arguments to a shell, so it is given only paths that need no quoting.
        with command_files.plain_directory() as temporary:
            (temporary / "unit.cu").touch()
            arguments = [*_for_host_compiler(options, temporary), *mode, f"{temporary}/unit.cu"]
            arguments += ["-o", f"{temporary}/unit.ptx"]
            succeeded, printed = self._run(job.settings, arguments, job.timeout, temporary)
            if succeeded := succeeded and listing.exists():
                shutil.move(temporary / "unit.ptx", output)
        files = command_files.dependencies(listing) if listing.exists() else None
        return Translation(
            output if succeeded else None,
            messages.parse(printed, not succeeded, job.settings.folder),
            files and tuple(mirror.original(n) for n in files if n != f"{temporary}/unit.cu"),
        )

    def add_checks(self, job: CompileJob, *units: TranslationUnit) -> Checked:
        return Checked()

    def assemble(self, job: CompileJob, translated: Path, entries: int) -> Binary:
        return ptx.assemble(partial(self._ptxas, job), translated, entries)

    def compile_object(self, job: CompileJob, unit: TranslationUnit) -> Translation:
        listing, output, folder = (
            job.scratch / "unit.d",
            job.scratch / "unit.o",
            job.settings.folder,
        )
        listing.unlink(missing_ok=True)
        # nvcc gives these options to the host's compiler again after preprocessing, so files are
        # included by the unit's text instead.
        sorted_flags = flags.sort(job.settings.flags)
        given, mirror = sorted_flags.preprocessor, Mirror(job, unit)
        forced = [value for option, value in given if option in ("-include", "-imacros")]
        options = [
            ("-I", str(unit.shims)),
            *_own_macros(unit, _PLATFORM_MACROS),
            *mirror.options(pair for pair in given if pair[0] not in ("-include", "-imacros")),
            *_own_headers(unit),
            (f"-fdebug-prefix-map={OWN_FOLDER}=.",),
            embedding.keeping_calls(job.installation),
            # A unique symbol would keep a library loaded, and its static variables with it.
            ("-fPIC", "-fno-gnu-unique", "-fno-canonical-system-headers", "-O2", "-g1"),
        ]
        names = [folder / name if (folder / name).is_file() else name for name in forced]
        names += [*(folder / name for name in unit.includes), unit.main]
        text = "".join(f'#include "{mirror.file(str(name))}"\n' for name in names)
        with command_files.plain_directory() as temporary:
            suffix = ".c" if unit.is_c else ".cpp" if unit.is_host_only else ".cu"
            main = temporary / f"unit{suffix}"
            main.write_bytes(
                os.fsencode(text if unit.is_c or unit.is_cuda else _BOTH_PASSES + text)
            )
            arguments = [*_for_host_compiler(options, temporary), "-lineinfo", "-c", str(main)]
            arguments += ["-MD", "-MF", f"{temporary}/unit.d", "-o", f"{temporary}/unit.o"]
            if sorted_flags.is_relocatable:
                arguments.append("-rdc=true")
            succeeded, printed = self._run(job.settings, arguments, job.timeout, temporary)
            if (temporary / "unit.d").exists():
                shutil.move(temporary / "unit.d", listing)
            if succeeded := succeeded and listing.exists():
                shutil.move(temporary / "unit.o", output)
        files = command_files.dependencies(listing) if listing.exists() else None
        return Translation(
            output if succeeded else None,
            messages.parse(printed, not succeeded, folder),
            files and tuple(mirror.original(file) for file in files if file != str(main)),
        )

    def link(
        self,
        job: CompileJob,
        objects: Sequence[Path],
        flags: Sequence[str],
        output: Path,
        is_library: bool = False,
    ) -> Translation:
        words = ["--trace", *_linker_words(flags)]
        # The emulator can replace only a shared runtime.
        runtime = embedding.shared_runtime(job.installation)
        if runtime:
            words = [_in_toolkit(word, runtime.parent) for word in words]
            words += ["-rpath", str(runtime.parent)]
            flags = [*flags, f"-L{runtime.parent}"]
        if is_library:
            words += ["--no-undefined", "-Bsymbolic", *(f"--wrap={name}" for name in _WRAPPED)]
        with command_files.plain_directory() as temporary:
            copies = [f"{temporary}/{number}.o" for number in range(len(objects))]
            for original, copy in zip(objects, copies, strict=True):
                shutil.copy(original, copy)
            # The host's compiler expands this file, in place of the value of one `-Xlinker`.
            quoted = map(command_files.quoted, words)
            (temporary / "options").write_bytes(b"\n-Xlinker ".join(quoted))
            arguments = [*copies, "-Xlinker", f"@{temporary}/options", "-o", f"{temporary}/linked"]
            # These go to that compiler, which would otherwise put its own directories first.
            dirs = (command_files.quoted(flag) for flag in flags if flag.startswith("-L"))
            (temporary / "dirs").write_bytes(b"\n".join(dirs))
            arguments += ["-Xcompiler", f"@{temporary}/dirs"]
            arguments += ["-cudart=none", f"-l:{runtime.name}"] if runtime else ["-cudart=shared"]
            arguments += ["-shared", "-Xcompiler", "-fPIC"] if is_library else []
            succeeded, printed = self._run(job.settings, arguments, job.timeout, temporary)
            if succeeded:
                shutil.move(temporary / "linked", output)
        lines = [line for line in printed.splitlines() if not _is_temporary(line, temporary)]
        return linker.result(job, output, succeeded, "\n".join(lines))

    def link_loader(self, job: CompileJob, source: Path, output: Path) -> Translation | None:
        with command_files.plain_directory() as temporary:
            shutil.copy(source, temporary / "loader.c")
            arguments = [f"{temporary}/loader.c", "--no-device-link", "-cudart=none", "-ldl"]
            arguments += ["-o", f"{temporary}/linked"]
            succeeded, printed = self._run(job.settings, arguments, job.timeout, temporary)
            if succeeded:
                shutil.move(temporary / "linked", output)
        return linker.result(job, output, succeeded, printed)

    def _ptxas(self, job: CompileJob, text: str, cubin: Path) -> tuple[bool, str]:
        with command_files.plain_directory() as temporary:
            (temporary / "unit.ptx").write_text(text, "latin-1")
            arguments = ["-Xptxas", "-v", "-cubin", f"{temporary}/unit.ptx"]
            arguments += ["-o", f"{temporary}/unit.cubin"]
            succeeded, printed = self._run(job.settings, arguments, job.timeout, temporary)
            if succeeded:
                shutil.move(temporary / "unit.cubin", cubin)
        return succeeded, printed

    def _run(
        self,
        settings: CompileSettings,
        arguments: Sequence[str],
        timeout: float,
        temp: Path | None = None,
    ) -> tuple[bool, str]:
        command = [
            str(self._program.path),
            f"-arch={settings.arch}",
            *flags.sort(settings.flags).nvcc,
            *_OUR_FLAGS,
            *arguments,
        ]
        # We parse gcc's messages, so they must be in English.
        environment = {"TMPDIR": str(temp or "/tmp"), "LC_ALL": "C", "PWD": OWN_FOLDER}
        return process.run(command, settings.folder, timeout, environment)


def _installed() -> str | None:
    home = os.environ.get("CUDA_HOME")
    packaged = (file for entry in sys.path for file in Path(entry).glob("nvidia/cu*/bin/nvcc"))
    places = chain(["nvcc"], [f"{home}/bin/nvcc"] if home else [], packaged, [_USUAL_PLACE])
    return next(filter(None, (shutil.which(str(place)) for place in places)), None)


def _for_host_compiler(options: Sequence[Sequence[str]], temporary: Path) -> list[str]:
    """nvcc's arguments that pass on `options` in a file, where no shell sees them."""
    words = [command_files.quoted(word) for option in options for word in option]
    (temporary / "options").write_bytes(b"\n".join(words))
    return ["-Xcompiler", f"@{temporary}/options"]


def _own_macros(unit: TranslationUnit, of_hip: Sequence[str]) -> list[tuple[str, str]]:
    return [("-D", macro) for macro in (unit.early_macros if unit.is_cuda else of_hip)]


def _own_headers(unit: TranslationUnit) -> list[tuple[str, str]]:
    # Our HIP headers must precede an installed HIP's, whose NVIDIA support lags behind CUDA.
    hip = [] if unit.is_cuda else [("-I", str(driver_commands.HIP_HEADERS))]
    return [*hip, ("-isystem", str(INCLUDE))]


def _linker_words(given: Sequence[str]) -> list[str]:
    """The flags that are for the linker itself, as it spells them."""
    words = []
    for previous, flag in pairwise(("", *given)):
        if flag.startswith("-Wl,"):
            words += flag.split(",")[1:]
        elif previous == "-Xlinker" or flag.startswith("-l") or LINKER_INPUT.fullmatch(flag):
            words.append(flag)
    return words


def _in_toolkit(word: str, libraries: Path) -> str:
    """NVIDIA's Python packages have their shared libraries only under names with versions."""
    word = "-lcudart" if word == "-lcudart_static" else word
    if not re.fullmatch(r"-l\w+", word) or (libraries / f"lib{word[2:]}.so").exists():
        return word
    versions = (file.name for file in libraries.glob(f"lib{word[2:]}.so.*"))
    return next((f"-l:{name}" for name in sorted(versions, key=len)), word)


def _is_temporary(line: str, temporary: Path) -> bool:
    return line.startswith(str(temporary)) and line.endswith(".o")
