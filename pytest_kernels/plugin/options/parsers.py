"""Parsers of option values. Paths are relative to `base`, and a bad value raises ValueError."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_kernels import cpu_share
from pytest_kernels.build.portable_flags import PATH_FLAGS
from pytest_kernels.findings import suggest
from pytest_kernels.tools import SAMPLER, TOOLS, Sampling


class Shard(NamedTuple):
    number: int
    total: int

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


def read_path(text: str, base: Path) -> Path | None:
    """An empty text, as from an unset shell variable, means the default rather than `base`."""
    return base / Path(text).expanduser() if text else None


def read_program(text: str, base: Path) -> str | None:
    return str(base / Path(text).expanduser()) if os.sep in text else text or None


def read_level(text: str, _: Path) -> str:
    from pytest_kernels.device import levels

    if (level := text.strip().lower()) not in levels.NAMES:
        raise ValueError(f"unknown level `{text}`{suggest(text, levels.NAMES)}")
    return level


def read_flags(flags: Sequence[str], base: Path) -> list[str]:
    """Makes include paths absolute, because each kernel is built in its own folder."""
    result: list[str] = []
    for previous, flag in zip([None, *flags], flags, strict=False):
        if previous == "-include" and not (base / flag).exists():
            result.append(flag)  # The compiler searches the include path for this header.
        elif previous in PATH_FLAGS:
            result.append(str(base / flag))
        elif flag.startswith("-I") and flag != "-I":
            result.append(f"-I{base / flag[2:]}")
        else:
            result.append(flag)
    return result


def read_overrides(texts: Sequence[str], _: Path) -> list[tuple[str, list[str]]]:
    pairs = []
    for text in texts:
        axis, _equals, rest = (part.strip() for part in text.partition("="))
        values = [value.strip() for value in rest.split(",")]
        if not (axis.isidentifier() and all(values)) or set(rest) & set("()[]"):
            raise ValueError(
                f"`{text}` is not an axis with values, such as `n=1,1000` or `tile=16x16x16`"
            )
        pairs.append((axis, _canonical(axis, values)))
    return pairs


def _canonical(axis: str, values: list[str]) -> list[str]:
    if not axis.endswith("dtype"):
        return values
    from pytest_kernels.spec import dtypes

    return list(map(dtypes.canonical, values)) if dtypes.is_dtype_axis(axis) else values


def read_switch(value: object, _: Path) -> bool:
    return bool(value)


def read_shard(text: str, _: Path) -> Shard | None:
    if not text:
        return None
    index, _slash, count = (part.strip() for part in text.partition("/"))
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise ValueError(f"`{text}` is not a shard such as `2/4`; shards are counted from 1")
    return Shard(int(index), int(count))


def read_integer(text: object, _: Path) -> int:
    try:
        return int(str(text))
    except ValueError:
        raise ValueError(f"`{text}` is not an integer") from None


def read_count(text: object, base: Path) -> int:
    if (count := read_integer(text, base)) < 0:
        raise ValueError(f"`{text}` is not a number of cases, 0 or more")
    return count


def read_threads(text: object, _: Path) -> int | None:
    return cpu_share.read_threads(text)


def read_timeout(text: object, _: Path) -> float:
    try:
        seconds = float(str(text))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError(f"`{text}` is not a positive number of seconds")
    return seconds


def read_file(text: str, base: Path) -> Path | None:
    path = read_path(text, base)
    if path and path.is_dir():
        raise ValueError(f"{path} is a directory; name a file")
    return path


def read_repeats(text: object, base: Path) -> int:
    if (count := read_integer(text, base)) < 3:
        raise ValueError("a median and a spread need 3 or more timed runs")
    return count


def read_percent(text: object, _: Path) -> float:
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%?", str(text))
    if match is None:
        raise ValueError(f"`{text}` is not a percentage of 0 or more")
    return float(match[1])


def read_tool_names(text: str, _: Path) -> list[str]:
    names, known = text.lower().replace(",", " ").split(), [*TOOLS, SAMPLER]
    for name in names:
        if name not in known:
            raise ValueError(f"there is no tool `{name}`{suggest(name, known)}")
    return names


def read_sampling(text: str, base: Path) -> Sampling:
    if text.endswith("%") and (percent := read_percent(text, base)) <= 100:
        return Sampling(percent=percent)
    if text.isdecimal() and int(text):
        return Sampling(every=int(text))
    raise ValueError(f"`{text}` is not a sampling rate such as `10` (every tenth launch) or `25%`")


def read_pattern(text: str, _: Path) -> re.Pattern[str] | None:
    try:
        return re.compile(text) if text else None
    except re.error as error:
        raise ValueError(f"`{text}` is not a valid regular expression: {error}") from None
