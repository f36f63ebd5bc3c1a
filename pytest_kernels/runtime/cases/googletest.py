"""Recognises a GoogleTest program, and reads its list of cases and their results.

Both come from its XML report, because a program may print anything on its standard output.
"""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

LIST_CASES = "--gtest_list_tests"
# These would select other cases than those that pytest has selected.
IGNORED_VARIABLES = (
    "GTEST_FILTER",
    "GTEST_FLAGFILE",
    "GTEST_SHARD_INDEX",
    "GTEST_TOTAL_SHARDS",
    "TESTBRIDGE_TEST_ONLY",
)
# A static link has the library's help text. A dynamic link refers to what registers a case, or to
# what runs them all.
_SIGNS = (
    b"--gtest_list_tests",
    b"_ZN7testing8internal23MakeAndRegisterTestInfo",
    b"_ZN7testing8UnitTest3RunEv",
    b"libgtest_main.so",
)


@dataclass(frozen=True)
class Result:
    failures: Sequence[str]
    # The reason, if the case was skipped.
    skip: str | None


def is_googletest(executable: Path) -> bool:
    """Looks at the file without running it, since any other program would start its real work."""
    with executable.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return False
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
            return any(image.find(sign, 0) >= 0 for sign in _SIGNS)


def only(case: str) -> str:
    """The option that selects one case. A filter has no escapes, so `?` stands for `:` and `-`."""
    return f"--gtest_filter={re.sub('[:*-]', '?', case)}"


class Report:
    """An XML report in memory, so that no file is left behind whatever ends the run."""

    def __init__(self) -> None:
        self._descriptor = os.memfd_create("googletest")
        self.option = f"--gtest_output=xml:/proc/{os.getpid()}/fd/{self._descriptor}"

    def close(self) -> None:
        os.close(self._descriptor)

    def cases(self) -> list[str] | None:
        """Each case as `Suite.Name`, or None if the program wrote no report."""
        root = self._root()
        return None if root is None else list(dict.fromkeys(name for name, _ in _cases(root)))

    def result(self, case: str) -> Result | None:
        root = self._root()
        own = None if root is None else dict(_cases(root)).get(case)
        if root is None or own is None:
            return None
        failures = [_failure(each.text or "") for each in root.iter("failure")]
        return Result(failures, _skip_reason(own))

    def _root(self) -> ElementTree.Element | None:
        data = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)
        # GoogleTest copies the bytes of a message, whatever their encoding.
        text = re.sub("[\ufffe\uffff]", "\ufffd", data.decode(errors="replace"))
        try:
            return ElementTree.fromstring(text)
        except ElementTree.ParseError:
            return None


def printed_failures(stdout: str) -> list[str]:
    """The failures that a program printed. The report lacks those of a suite's set-up."""
    found = re.findall(r"^(.*): Failure\n((?:(?!\[[ =-]).*\n)*)", stdout, re.MULTILINE)
    return [_failure(f"{place}\n{message}") for place, message in found]


def _failure(text: str) -> str:
    """Joins the place, which is the first line, to the message."""
    return text.removeprefix("./").strip().replace("\n", ": ", 1)


def _cases(root: ElementTree.Element) -> Iterator[tuple[str, ElementTree.Element]]:
    for suite in root.iter("testsuite"):
        for case in suite.iter("testcase"):
            if case.get("name"):
                yield f"{suite.get('name')}.{case.get('name')}", case


def _skip_reason(case: ElementTree.Element) -> str | None:
    if case.get("status") == "notrun":
        return "disabled in GoogleTest"
    if case.get("result") == "skipped":
        # The first line of the text is the place.
        texts = ((each.text or "").partition("\n")[2].strip() for each in case.iter("skipped"))
        return "; ".join(filter(None, texts)) or "GTEST_SKIP()"
    # After GTEST_SKIP() in an environment, a case counts as completed, but has no starting time.
    if case.get("timestamp", "").startswith(("1969-", "1970-")):
        return "GTEST_SKIP() in a global environment"
    return None
