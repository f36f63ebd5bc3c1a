"""The coverage of an assembly source, which needs no probes: every instruction has a line."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_kernels.coverage.data import LINE, Item, text_digest
from pytest_kernels.coverage.exclusions import read_exclusions
from pytest_kernels.coverage.probe_map import Entry, ProbeMap
from pytest_kernels.cxx.syntax.sources import Sources


def map_lines(lines: Iterable[tuple[str, int]], sources: Sources) -> ProbeMap:
    """`lines` are those that emit code or data. Each instruction's stands for a probe."""
    probe_map = ProbeMap()
    contents = {file: text.encode("latin-1") for file, text in sources.texts.items()}
    texts = {file: content.splitlines() for file, content in contents.items()}
    excluded = {file: read_exclusions(sources, file, is_assembly=True).lines for file in texts}
    for file, line in sorted({(sources.file(name), line) for name, line in lines}):
        written = b"".join(texts.get(file, ())[line - 1 : line]).partition(b"//")[0]
        words = [word for word in written.split() if not word.endswith(b":")]
        if words and not words[0].startswith(b".") and line not in excluded[file]:
            probe_map.entries.append(Entry(file, Item(LINE, line), len(probe_map.entries), None))
            probe_map.digests[file] = probe_map.digests.get(file) or text_digest(contents[file])
    return probe_map
