"""Gathers the probes that one process's launches reach, over all of its builds."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from pytest_kernels.coverage.data import Coverage, FileCoverage, Item
from pytest_kernels.coverage.probe_map import ProbeMap
from pytest_kernels.device.instance import Instance
from pytest_kernels.device.program import BuiltProgram
from pytest_kernels.findings import SourceLine

# An item, with the path and the digest of its file.
_Key = tuple[Path, str, Item]


class Probes:
    """The probes of one build. All builds share `known`, the items that have been reached."""

    def __init__(
        self, probe_map: ProbeMap, folder: Path, known: set[_Key], notes: set[str]
    ) -> None:
        self._map, self._folder, self._known, self._notes = probe_map, folder, known, notes
        self._paths = {file: self._path(file) for file in probe_map.digests}
        self._reached: set[int] = set()
        self._keys: dict[int, list[_Key]] = defaultdict(list)
        for file, item, probe, _ in probe_map.entries:
            self._keys[probe].append((self._paths[file], probe_map.digests[file], item))

    def can_add(self, probes: Iterable[int] | None = None) -> bool:
        """Whether reaching one of `probes`, or of all, would add to the coverage."""
        keys = (self._keys.get(probe, ()) for probe in (self._keys if probes is None else probes))
        return not all(map(self._known.issuperset, keys))

    def add(self, probes: Iterable[int]) -> None:
        for probe in set(probes) - self._reached:
            self._reached.add(probe)
            self._known.update(self._keys.get(probe, ()))

    def add_lines(self, lines: Iterable[SourceLine]) -> None:
        """For assembly, whose lines are known without probes."""
        ran = {
            (os.path.realpath(path), line) for path, line in {(at.path, at.line) for at in lines}
        }
        self.add(
            n for n, [(path, _, item), *_] in self._keys.items() if (str(path), item.line) in ran
        )

    def note(self, text: str) -> None:
        self._notes.add(text)

    def coverage(self) -> Coverage:
        probe_map, reached = self._map, set(self._reached)
        for statement, probes in probe_map.foldable:
            if statement in self._reached and self._reached.isdisjoint(probes):
                reached.update(probes)
        files: dict[Path, FileCoverage] = {}
        for file, item, probe, gate in probe_map.entries:
            if gate is None or gate in reached:
                found = files.setdefault(self._paths[file], FileCoverage(probe_map.digests[file]))
                found.add([(item, probe in reached)])
        unmeasured = {(self._path(file), why) for file, why in probe_map.unmeasured}
        return Coverage(files, unmeasured, set(probe_map.notes))

    def _path(self, file: str) -> Path:
        return Path(os.path.normpath(self._folder / file))


class Recorder:
    def __init__(self) -> None:
        self._builds: dict[tuple[Path, Path], Probes] = {}
        self._known: set[_Key] = set()
        self._rest = Coverage()

    def add_build(self, built: Instance | BuiltProgram) -> None:
        """Makes a build's code count as missed until it runs, or says why it cannot be measured."""
        request, probed = built.request, built.probed
        if probed and probed.map:
            self.probes(probed.map, request.folder)
            return
        why = (
            probed.problem if probed else "it is a code object, or assembly whose lines are unknown"
        )
        for source in request.linked or [request.source]:
            self.leave_out(source, why)

    def probes(self, map_file: Path, folder: Path) -> Probes:
        if (map_file, folder) not in self._builds:
            probe_map = ProbeMap.from_bytes(map_file.read_bytes())
            probes = Probes(probe_map, folder.resolve(), self._known, self._rest.notes)
            self._builds[map_file, folder] = probes
        return self._builds[map_file, folder]

    def leave_out(self, file: Path, reason: str) -> None:
        self._rest.unmeasured.add((file.resolve(), reason))

    def coverage(self) -> Coverage:
        merged = Coverage()
        for part in (*(probes.coverage() for probes in self._builds.values()), self._rest):
            for path in merged.merge(part):
                merged.notes.add(
                    f"{path.name} changed during the run, so only its last text counts"
                )
        return merged
