"""Explains why a prebuilt directory has no usable instance for a request."""

from __future__ import annotations

from functools import cached_property

from pytest_kernels.build.cache.lookup import Cache
from pytest_kernels.build.cache.store import Record
from pytest_kernels.build.translation_unit import generate
from pytest_kernels.device.instance import Request


class MissExplainer:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def explain(self, request: Request) -> str:
        what = f"{request.title} for {request.arch}"
        store = self._cache.store
        names = store.candidates(self._cache.key(request))
        records = list(filter(None, map(store.load, names)))
        for record in records:
            if reason := record.data.get("unverifiable"):
                return (
                    f"{what} may be stale: {reason}\n"
                    "  such an instance is built in every run, so --kernel-no-build cannot use it"
                )
        return (
            f"{what} {self._why(request, names, records)}\n"
            f"  --kernel-no-build uses only the instances in {store.root.parent};"
            " build this one with --kernel-build-only"
        )

    def _why(self, request: Request, names: list[str], records: list[Record]) -> str:
        """`names` are the request's candidates, and `records` those of them that are intact."""
        store = self._cache.store
        for record in records:
            if change := self._change(record, request):
                return f"is stale: {change}"
            if record.data.get("is_for_gpu_only"):
                return "was built by a run on a GPU, without the emulator's checks"
            if self._cache.probes and not record.data.get("is_for_coverage"):
                return "was built without --kernel-cov"
        if any((store.root / "records" / name).exists() for name in names):
            return "is damaged, or was only partly copied"
        source = generate.relative(request.source, request.folder)
        alike = self._index.get((source, request.entry), [])
        same_arch = [record for record in alike if record.data["arch"] == request.arch]
        changes = [self._change(record, request) for record in same_arch]
        if changes and all(changes):
            return f"is stale: {changes[0]}"
        if changes:
            return "is missing: it was built with other flags, defines or symbols"
        archs = sorted({record.data["arch"] for record in alike})
        return f"is missing: it was built only for {', '.join(archs)}" if archs else "is missing"

    def _change(self, record: Record, request: Request) -> str | None:
        if record.data["run"]:
            return "its build failed"
        return self._cache.user_change(record, request.folder)

    @cached_property
    def _index(self) -> dict[tuple[str, str], list[Record]]:
        """The records of each source and entry."""
        index: dict[tuple[str, str], list[Record]] = {}
        for record in self._cache.store.records():
            for instance in record.data.get("instances", {}).values():
                index.setdefault((record.data["source"], instance["entry"]), []).append(record)
        return index
