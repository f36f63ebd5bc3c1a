"""The builder that tests use while they run on mutants."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_kernels.build.builder import Builder, Built
from pytest_kernels.build.toolchain import Toolchain
from pytest_kernels.device.instance import Request


@functools.cache
def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


@dataclass(frozen=True, eq=False)
class Edits:
    """New texts for some of the user's files, by their real paths."""

    texts: Mapping[Path, str]
    _requests: dict[Request, Request] = field(default_factory=dict)

    def applied_to(self, request: Request, builder: Builder) -> Request:
        if request not in self._requests:
            paths = {name: real(request.folder / name) for name in builder.project_files(request)}
            is_edited = not self.texts.keys().isdisjoint(paths.values())
            edited = ((name, self._bytes(path)) for name, path in paths.items() if is_edited)
            self._requests[request] = replace(request, edited=tuple(edited))
        return self._requests[request]

    def _bytes(self, path: Path) -> bytes:
        return self.texts[path].encode("latin-1") if path in self.texts else path.read_bytes()


class EditingBuilder(Builder):
    """Gives tests the instances of edited sources, without their knowing."""

    def __init__(self, directory: Path, *toolchains: Toolchain, **settings: Any) -> None:
        settings["on_progress"] = None
        super().__init__(directory, *toolchains, **settings)
        self.edits: Edits | None = None
        # What tests have asked for, until the caller resets it.
        self.requested: dict[Request, None] = {}

    def built(self, request: Request) -> Built:
        self.requested[request] = None
        return super().built(self._edited(request))

    def expect(self, edits: Edits, requests: Iterable[Request]) -> None:
        """Has the edited instances built together, in place of any earlier plan."""
        self.edits = edits
        self.forget_plan()
        self.plan(each for each in map(self._edited, requests) if each.edited)

    def _edited(self, request: Request) -> Request:
        return self.edits.applied_to(request, self) if self.edits else request
