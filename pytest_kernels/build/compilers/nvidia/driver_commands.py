"""Reads what `nvcc --dryrun` prints: its variables, and the commands that it would run."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from pytest_kernels.build.compilers.command_files import named_files, with_option_files
from pytest_kernels.build.compilers.nvidia import flags
from pytest_kernels.build.toolchain import INCLUDE, CompileSettings, Installation, search_path

HIP_HEADERS = INCLUDE / "nvidia"
_TEMPORARY_NAME = re.compile(r"tmpxft_[\da-f_-]+")
_OPTION_FILES = ("--options-file", "-optf")
_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


def installation(
    version: str, steps: str, searched: Sequence[str], nvcc: Path, settings: CompileSettings
) -> Installation:
    """`searched` holds the header directories that the host compiler reports."""
    variables = dict(re.findall(r"^#\$ (\w+)=(.*)", steps, re.MULTILINE))
    lines = re.findall(r"^#\$ (?!\w+=)(.*)", _TEMPORARY_NAME.sub("", steps), re.MULTILINE)
    commands = [shlex.split(line) for line in lines]
    path = os.pathsep.join(variables.get(name, "") for name in ("CICC_PATH", "PATH"))
    names = [command[0].removeprefix("$CICC_PATH/") for command in commands]
    programs = filter(None, (shutil.which(name, path=path) for name in ("nvcc", *names)))
    libraries = Path(variables.get("NVVMIR_LIBRARY_DIR", os.devnull)).glob("*.bc")

    stated = [*settings.flags, *(w for v in _FLAG_VARIABLES for w in os.environ.get(v, "").split())]
    stated += [f"@{value}" for option, value in pairwise(stated) if option in _OPTION_FILES]
    stated = with_option_files(stated, settings.folder)
    sorted_flags = flags.sort(stated)
    user_dirs = [*sorted_flags.search_dirs, *search_path()]
    own = {os.path.normpath(name) for name in user_dirs}
    toolkit = shlex.split(f"{variables.get('INCLUDES', '')} {variables.get('SYSTEM_INCLUDES', '')}")
    real = {os.path.realpath(word.removeprefix("-I")) for word in toolkit}
    system_dirs = [
        name
        for name in searched
        if os.path.realpath(name) in real
        or (name.startswith("/") and os.path.normpath(name) not in own)
    ]
    return Installation(
        version=version,
        files=[*dict.fromkeys([str(nvcc), *programs]), *map(str, sorted(libraries))],
        options=[
            *(word for command in commands for word in command),
            *(word for option in sorted_flags.preprocessor for word in option),
            *searched,
        ],
        user_dirs=[
            name for name in dict.fromkeys([*user_dirs, *searched]) if name not in system_dirs
        ],
        system_dirs=[str(HIP_HEADERS), *system_dirs],
        user_files=named_files(stated, settings.folder),
        forced=[
            "cuda_runtime.h",
            *(v for option, v in sorted_flags.preprocessor if option in ("-include", "-imacros")),
        ],
        opaque_flags=[word for word in stated if re.search("-(fplugin|specs|iwithprefix)", word)],
        flag_variables={name: os.environ.get(name, "") for name in _FLAG_VARIABLES},
    )
