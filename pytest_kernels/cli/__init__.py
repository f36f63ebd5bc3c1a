"""The `pytest-kernels` command.

Each subcommand is a module with `main(parser, argv) -> int`, imported only when it is named. It
adds its arguments to `parser`. If it raises BuildError, SetupError, SpecError or OSError, the
message is printed without a traceback.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from pytest_kernels import garbage_collection
from pytest_kernels.findings import BuildError, SetupError, SpecError, suggest

PROGRAM = "pytest-kernels"
COMMANDS = {
    "doctor": "show the compilers, GPUs and cache, and what to do about anything missing",
    "init": "list the kernels of a source, and write a first spec for one",
    "list": "print the cases, instances and generated files of a selection",
    "run": "run a program, and those that it starts, on the emulator",
    "flags": "print the flags that a project's own build needs for the emulator",
    "coverage": "combine the coverage data of several runs, and report on it",
    "mutate": "put bugs into the kernels, and show those that the tests miss",
    "cache": "show the size of a build directory, or prune it",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    if words and words[0] in COMMANDS:
        return _run_command(words[0], words[1:])
    parser = _parser()
    options = parser.parse_args(words)
    if options.cmake_dir:
        print(Path(__file__).parent.with_name("cmake"))
        return 0
    if options.command is None:
        parser.print_help(sys.stderr)
        return 2
    if options.command not in COMMANDS:
        parser.error(f"unknown command `{options.command}`{suggest(options.command, COMMANDS)}")
    return _run_command(options.command, options.arguments)


def _run_command(module: str, arguments: Sequence[str]) -> int:
    own = _Parser(prog=f"{PROGRAM} {module}", description=COMMANDS[module], allow_abbrev=False)
    try:
        with garbage_collection.starting_up():
            command = importlib.import_module(f"{__name__}.{module}")
        return int(command.main(own, arguments))
    except BrokenPipeError:  # The reader has exited, as `| head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (BuildError, SetupError, SpecError, OSError) as error:
        print(f"{own.prog}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")


def _parser() -> argparse.ArgumentParser:
    import importlib.metadata  # It is slow to import, and `run` must start quickly.

    commands = "".join(f"\n  {name:<10}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog=PROGRAM,
        usage=f"{PROGRAM} [--version] [--cmake-dir] COMMAND [--help] ...",
        description=f"Helper commands for the pytest-kernels plugin.\n\ncommands:{commands}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    version = f"{PROGRAM} {importlib.metadata.version(PROGRAM)}"
    parser.add_argument("--version", action="version", version=version)
    parser.add_argument(
        "--cmake-dir", action="store_true", help="print the directory of the CMake module"
    )
    parser.add_argument("command", nargs="?", help=argparse.SUPPRESS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser
