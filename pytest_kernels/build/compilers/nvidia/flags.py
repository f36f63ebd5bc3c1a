"""Sorts out a kernel's flags for nvcc. They may be written for nvcc or for hipcc."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_kernels.build.toolchain import DEFAULT_FLAGS

SEARCH_OPTIONS = ("-I", "-iquote", "-isystem", "-idirafter")
_PREPROCESSOR = (*SEARCH_OPTIONS, "-D", "-U", "-include", "-imacros")
_SHORT_NAMES = {
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--pre-include": "-include",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--std": "-std",
    "--relocatable-device-code": "-rdc",
    "--device-c": "-dc",
    "--gpu-architecture": "-arch",
    "--generate-code": "-gencode",
    "--gpu-code": "-code",
}
# The target decides the architecture.
_ARCHITECTURE = ("-arch", "-gencode", "-code")
# The value of one of these options is for another program, so it is not translated.
_FORWARDING = (
    *("-Xptxas", "-Xcompiler", "-Xcudafe", "-Xcicc", "-Xfatbin", "-Xnvlink", "-Xlinker"),
    *("--ptxas-options", "--compiler-options", "--nvlink-options", "--linker-options"),
)
_DROPPED_WITH_VALUE = (
    *("-mllvm", "-Xclang", "-x", "--x", "-o", "--output-file", "-MF", "-MT", "--optimize"),
    *("-keep-dir", "--keep-dir", "-dopt", "--dopt", "--Werror", "-cudart", "--cudart"),
)
_VALUED = (*_PREPROCESSOR, *_ARCHITECTURE, *_FORWARDING, *_DROPPED_WITH_VALUE, "-std", "-rdc")
# `-Werror` takes one of these from nvcc, and no value from clang.
_WARNINGS = re.compile(
    r"((all-warnings|cross-execution-space-call|reorder|default-stream-launch|missing-launch-bounds"
    r"|ext-lambda-captures-this|deprecated-declarations),?)+"
)
_EQUIVALENTS = {
    "-ffast-math": "--use_fast_math",
    "-ffp-contract=off": "--fmad=false",
    "-fgpu-flush-denormals-to-zero": "--ftz=true",
    "-fcuda-flush-denormals-to-zero": "--ftz=true",
    "-fno-hip-fp32-correctly-rounded-divide-sqrt": "--prec-div=false",
}
# The options for warnings, debugging and tuning, and those that choose what is written.
_DROPPED = re.compile(
    r"-W.*|-w|-R.*|-g.*|-O.*|-m(?!axrregcount).*|-ffp-contract=.*|-f(no-)?(gpu|hip|unroll|slp)-.*"
    r"|-G|--(device-)?debug|-c|--compile|-dc|-MM?D|--?(keep|save-temps|ptx|cubin)|-dlto"
)
_ONLY_FOR_NVCC = re.compile(
    r"--?(use_fast_math|expt-[\w-]+|extended-lambda|gencode|generate-code|gpu-architecture|rdc|dc"
    r"|relocatable-device-code|maxrregcount|fmad|ftz|prec-(div|sqrt)|default-stream|Xptxas|Xcudafe"
    r"|ptxas-options|forward-unknown-[\w-]+|arch=(sm|compute)_\w+)(=.*)?"
)


@dataclass(frozen=True)
class Flags:
    nvcc: tuple[str, ...]
    # Preprocessor options with their values. They bypass nvcc, which would hand them to a shell.
    preprocessor: tuple[tuple[str, str], ...]
    # The architectures that the flags name.
    archs: tuple[str, ...] = ()
    # Whether device code in one source may use that of another.
    is_relocatable: bool = False

    @property
    def search_dirs(self) -> list[str]:
        return [value for option, value in self.preprocessor if option in SEARCH_OPTIONS]


def is_only_for_nvcc(word: str) -> bool:
    return bool(_ONLY_FOR_NVCC.fullmatch(word))


def sort(flags: Sequence[str]) -> Flags:
    nvcc, preprocessor, archs, standard, is_relocatable = [], [], [], "", False
    for option, value in options((*DEFAULT_FLAGS, *flags)):
        if option in _PREPROCESSOR:
            preprocessor.append((option, value))
        elif option in _FORWARDING:
            nvcc += [option, value]
        elif option in _ARCHITECTURE:
            archs += [f"sm_{each}" for each in re.findall(r"(?:sm|compute)_(\d+a?)", value)]
        elif option == "-std":
            standard = f"-std={value.replace('gnu++', 'c++')}"
        elif option in ("-rdc", "-dc", "-fgpu-rdc"):
            is_relocatable = value != "false"
        elif option in _EQUIVALENTS:
            nvcc.append(_EQUIVALENTS[option])
        elif not (option in _VALUED or _DROPPED.fullmatch(option) or _WARNINGS.fullmatch(option)):
            nvcc.append(option)
    return Flags((standard, *nvcc), tuple(preprocessor), tuple(archs), is_relocatable)


def options(flags: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each option that we know by its short name, with its value. Other words have no value."""
    words = iter(flags)
    for word in words:
        name, equals, value = word.partition("=")
        name = _SHORT_NAMES.get(name, name)
        if name in _VALUED:
            yield name, value if equals else next(words, "")
        elif joined := next(filter(word.startswith, _PREPROCESSOR), None):
            yield joined, word.removeprefix(joined)
        else:
            yield _SHORT_NAMES.get(word, word), ""
