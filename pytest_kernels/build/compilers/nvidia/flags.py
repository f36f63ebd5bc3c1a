"""Translates a kernel's flags, which are written for hipcc, for nvcc."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_kernels.build.toolchain import DEFAULT_FLAGS

_SEARCH = ("-I", "-iquote", "-isystem", "-idirafter")
_PREPROCESSOR = (*_SEARCH, "-D", "-U", "-include", "-imacros")
# The word after one of these options is for another program, so it is not translated.
_FORWARDING = ("-Xptxas", "-Xcompiler", "-Xcudafe", "-Xcicc")
_CLANG_FORWARDING = ("-mllvm", "-Xclang")
_EQUIVALENTS = {
    "-ffast-math": "--use_fast_math",
    "-ffp-contract=off": "--fmad=false",
    "-fgpu-flush-denormals-to-zero": "--ftz=true",
    "-fcuda-flush-denormals-to-zero": "--ftz=true",
    "-fno-hip-fp32-correctly-rounded-divide-sqrt": "--prec-div=false",
}
# Clang's options for warnings, debugging and tuning, which are dropped for nvcc.
_DROPPED = re.compile(
    r"-W.*|-w|-R.*|-g.*|-O.*|-m(?!axrregcount).*|-ffp-contract=.*|-f(no-)?(gpu|hip|unroll|slp)-.*"
)


@dataclass(frozen=True)
class Flags:
    nvcc: tuple[str, ...]
    # Preprocessor options with their values. They bypass nvcc, which would hand them to a shell.
    preprocessor: tuple[tuple[str, str], ...]

    @property
    def search_dirs(self) -> list[str]:
        return [value for option, value in self.preprocessor if option in _SEARCH]


def sort(flags: Sequence[str]) -> Flags:
    nvcc, preprocessor, standard = [], [], ""
    words = iter((*DEFAULT_FLAGS, *flags))
    for word in words:
        if option := next(filter(word.startswith, _PREPROCESSOR), None):
            preprocessor.append((option, word.removeprefix(option) or next(words, "")))
        elif word in _FORWARDING:
            nvcc += [word, next(words, "")]
        elif word in _CLANG_FORWARDING:
            next(words, "")
        elif word.startswith(("-std=", "--std=")):
            standard = word.replace("gnu++", "c++")
        elif word in _EQUIVALENTS or not _DROPPED.fullmatch(word):
            nvcc.append(_EQUIVALENTS.get(word, word))
    return Flags((standard, *nvcc), tuple(preprocessor))
