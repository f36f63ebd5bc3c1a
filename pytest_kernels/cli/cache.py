"""`pytest-kernels cache`: shows or prunes a build directory."""

from __future__ import annotations

import argparse
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from pytest_kernels.build.cache import pruning
from pytest_kernels.build.cache.store import Store
from pytest_kernels.build.digests import Digests
from pytest_kernels.cli import project
from pytest_kernels.report.words import count, size

_DAY = 86_400
_DEFAULT_DAYS = 30
_AGES = {"s": 1, "m": 60, "h": 3600, "d": _DAY, "w": 7 * _DAY}
_SIZES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> int:
    parser.add_argument("action", nargs="?", choices=("show", "prune"), default="show")
    add = parser.add_argument
    add(
        "--kernel-builddir",
        type=Path,
        metavar="DIR",
        help="the build directory (default: this project's)",
    )
    add(
        "--older-than",
        type=_quantity(r"([smhdw])", _AGES, "12h or 7d"),
        metavar="AGE",
        help=f"prune builds that no run has used for this long (default: {_DEFAULT_DAYS}d)",
    )
    add(
        "--max-size",
        type=_quantity(r"([kmgt]?)(?:i?b)?", _SIZES, "500M or 2G"),
        metavar="SIZE",
        help="prune the least recently used builds, down to this size",
    )
    add("--all", action="store_true", help="prune every build that no running session uses")
    options = parser.parse_args(argv)
    age, most = options.older_than, 0 if options.all else options.max_size
    if options.action == "show" and (age, most) != (None, None):
        parser.error("--older-than, --max-size and --all apply only to `cache prune`")
    directory = options.kernel_builddir or project.ask(project.builddir, collects=False)
    store = Store(directory, Digests())
    # A directory that the user names must exist, to catch typos. The default may not exist yet.
    if options.kernel_builddir:
        store.require()
    if options.action == "prune" and store.root.is_dir():
        age = _DEFAULT_DAYS * _DAY if (age, most) == (None, None) else age
        pruned = pruning.prune(store, age, most)
        kept = f"; kept {pruned.in_use} in use by a running session" if pruned.in_use else ""
        print(f"removed {count(pruned.removed, 'record')}, {size(pruned.freed)}{kept}")
    print(*describe(store), sep="\n")
    return 0


def describe(store: Store) -> Iterator[str]:
    yield f"{store.root.parent}: {size(pruning.size_of(store.root))}, format {store.root.name}"
    by_arch: dict[str, set[str]] = {}
    for record in store.records():
        for key, instance in record.data.get("instances", {}).items():
            if "error" not in instance:
                by_arch.setdefault(record.data["arch"], set()).add(key)
    for arch, keys in sorted(by_arch.items()):
        yield f"  {count(len(keys), 'instance')} for {arch}"
    if entries := pruning.entries(store):
        idle = max(0, time.time() - entries[-1].used_ns / 1e9) / _DAY
        yield f"  {count(len(entries), 'record')}; the oldest was last used {idle:.1f} days ago"


def _quantity(suffix: str, units: Mapping[str, int], example: str) -> Callable[[str], int]:
    def parse(text: str) -> int:
        match = re.fullmatch(rf"(\d+(?:\.\d+)?) ?{suffix}", text.strip().lower())
        if match is None:
            raise argparse.ArgumentTypeError(f"`{text}` is not a value such as {example}")
        return round(float(match[1]) * units[match[2]])

    return parse
