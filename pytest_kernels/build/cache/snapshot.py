"""Works out a build's inputs: the files that the compiler read, and those that it looked for."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from pytest_kernels.build.digests import Digests, Inputs, stamp
from pytest_kernels.build.link_flags import SplitFlags
from pytest_kernels.build.portable_flags import portable_path
from pytest_kernels.build.toolchain import INCLUDE, CompileJob, search_path
from pytest_kernels.cxx import header_queries
from pytest_kernels.cxx.lexer import without_comments
from pytest_kernels.cxx.scan import scan

# The assembler reads these files later, and lists none of them.
_ASSEMBLER_INCLUDE = re.compile(r'(?<![\w)\]])\.(?:incbin|include)\s+\\?"')


@dataclass(frozen=True)
class Snapshot:
    # The project's own files, which are checked even where no compiler is installed.
    user: Inputs
    system: Inputs
    # Why these may not be all the inputs, if they may not.
    unverifiable: str
    # The digest of each header that the environment's search path supplies, by its included name.
    # It is empty for one that the project asks for and that the path could yet supply.
    environment_headers: Mapping[str, str]


def user_files(job: CompileJob, files: Iterable[str], store: Path) -> list[str]:
    others = _prefixes((*job.installation.system_dirs, str(INCLUDE), str(store)))
    return [name for name in files if not name.startswith(others)]


def take(
    job: CompileJob,
    read: Iterable[str],
    started: int,
    store: Path,
    checkout: Path | None,
    digest: Digests,
    assembler_includes: Sequence[str] | None = None,
) -> Snapshot:
    """`read` is the compiler's list of dependencies, and `started` the ctime of its start.

    `assembler_includes` are the names that an assembly source includes, whose files are in `read`.
    """
    folder, tools = job.settings.folder, job.installation
    read = list(dict.fromkeys(read))
    # A flag may also name a file that the compiler writes, such as a report.
    named = [name for name in tools.user_files if name not in read]
    written = [name for name in named if (stamp(folder / name) or (0,))[0] >= started]
    texts = dict(_texts(folder, read))
    definitions = _definitions(tools.options)
    queries = header_queries.find({**texts, "the flags": definitions})
    # Our headers are identified with our code, and generated files by the request.
    files = [name for name in read if not name.startswith((f"{INCLUDE}/", f"{store}/"))]
    files = [name for name in files if not _is_generated(folder, name, store)]
    user = user_files(job, files, store)
    system = sorted(set(files) - set(user))
    doubts = [
        *(f"the flag `{flag}` reads files that are not listed" for flag in tools.opaque_flags),
        *(f"a flag names `{name}`, which changed during the build" for name in written),
        *(f"the compiler lists `{name}`, which is no file" for name in files if name not in texts),
        *(f"{file} computes a header's name: `{line}`" for file, line in queries.unresolved),
        *(
            f"{name} includes a file in assembly"
            for name in user
            if assembler_includes is None and _includes_in_assembly(texts.get(name, ""))
        ),
    ]
    own_text = "".join([definitions, *(texts.get(name, "") for name in user)])
    asked = [name for name in queries.headers if name in own_text]

    # A new file also changes the build if it appears where the compiler looked for a header.
    names = {*scan(folder / name for name in user).includes, *queries.headers, *tools.forced}
    names |= {*(assembler_includes or ()), *(name for name in user if not name.startswith("/"))}
    for prefix in _prefixes((*tools.user_dirs, *tools.system_dirs)):
        names |= {name.removeprefix(prefix) for name in files if name.startswith(prefix)}
    # The compiler looks for a forced include where it runs, and for others beside the includer.
    user_dirs = [os.curdir, *tools.user_dirs, *_parents(user)]
    system_dirs = [*tools.system_dirs, *_parents(system)]
    user += (name for name in named if name not in written)
    user += _libraries_in(checkout, job) if checkout else ()

    def portable(paths: Sequence[str], as_named: list[str]) -> list[str]:
        # A relative name survives a move of the checkout. A copy of the checkout may still be
        # compiled with the absolute one, so a run that compiles checks that too.
        moved = [portable_path(path, folder, checkout) if checkout else path for path in paths]
        as_named += {*paths} - {*moved}
        return moved

    user, user_dirs = portable(user, system), portable(user_dirs, system_dirs)
    return Snapshot(
        Inputs.record(folder, user, user_dirs, names, digest),
        Inputs.record(folder, system, system_dirs, names, digest),
        next(iter(doubts), ""),
        _environment_headers(job, read, asked, digest),
    )


def with_libraries(
    taken: Snapshot,
    folder: Path,
    read: Iterable[str],
    flags: SplitFlags,
    store: Path,
    digest: Digests,
) -> Snapshot:
    """Adds the files that the linker read, and those that it would have preferred."""
    dirs = [*flags.library_dirs, *filter(None, os.environ.get("LIBRARY_PATH", "").split(":"))]
    files = [name for name in read if not name.startswith(f"{store}/")]

    def is_users(name: str) -> bool:
        return not name.startswith("/") or name in flags.linker or name.startswith(_prefixes(dirs))

    def extended(inputs: Inputs, files: Iterable[str], dirs: Iterable[str]) -> Inputs:
        names = [*inputs.names, *flags.library_names]
        return Inputs.record(
            folder, [*inputs.digests, *files], [*inputs.dirs, *dirs], names, digest
        )

    user = list(filter(is_users, files))
    system = [name for name in files if name not in user]
    return replace(
        taken,
        user=extended(taken.user, user, dirs),
        system=extended(taken.system, system, _parents(system)),
    )


def in_search_path(name: str, folder: Path) -> Path | None:
    """The header of this name that the environment's search path supplies."""
    return next(filter(Path.is_file, (folder / each / name for each in search_path())), None)


def _is_generated(folder: Path, name: str, store: Path) -> bool:
    """Whether a relative name leads to a source in the build directory."""
    return "/records/" in name and (folder / name).resolve().is_relative_to(store.resolve())


def _includes_in_assembly(text: str) -> bool:
    # The first search spares most files the removal of their comments.
    return bool(
        _ASSEMBLER_INCLUDE.search(text) and _ASSEMBLER_INCLUDE.search(without_comments(text))
    )


def _libraries_in(checkout: Path, job: CompileJob) -> list[str]:
    """The files that the driver takes from a folder of the checkout that a flag names."""
    named = {Path(flag.rpartition("=")[2]) for flag in job.settings.flags}
    return [
        name
        for name in job.installation.files
        if Path(name).parent in named and Path(name).resolve().is_relative_to(checkout.resolve())
    ]


def _environment_headers(
    job: CompileJob, read: Sequence[str], asked: Iterable[str], digest: Digests
) -> Mapping[str, str]:
    prefixes = _prefixes(set(search_path()) & set(job.installation.user_dirs))
    unread = {
        name: in_search_path(name, job.settings.folder)
        for name in asked
        if not any(f"/{file}".endswith(f"/{name}") for file in read)
    }
    return {name: (path and digest(path)) or "" for name, path in unread.items()} | {
        name.removeprefix(prefix): digest(job.settings.folder / name) or ""
        for name in read
        for prefix in prefixes
        if name.startswith(prefix)
    }


def _prefixes(dirs: Iterable[str]) -> tuple[str, ...]:
    return tuple({f"{form}/" for name in dirs for form in (name, os.path.normpath(name))})


def _parents(files: Iterable[str]) -> set[str]:
    return {name.rpartition("/")[0] or os.curdir for name in files}


def _texts(folder: Path, files: Iterable[str]) -> Iterator[tuple[str, str]]:
    for name in files:
        with contextlib.suppress(OSError):
            yield name, (folder / name).read_text("utf-8-sig", "replace")


def _definitions(options: Sequence[str]) -> str:
    """The `-D` options, as the directives that they stand for."""
    macros = [value for option, value in pairwise(options) if option == "-D"]
    macros += [option[2:] for option in options if option.startswith("-D")]
    return "".join(f"#define {macro.replace('=', ' ', 1)}\n" for macro in macros)
