"""`sampler`: passes only some launches on to the other tools."""

from __future__ import annotations

import random

from pytest_kernels.runtime.events import Fence, KernelLaunch, Listener, Listeners, Span, TestSpan
from pytest_kernels.tools import Sampling


class Sampler(Listeners):
    def __init__(self, sampling: Sampling, *listeners: Listener) -> None:
        super().__init__(*listeners)
        self._sampling = sampling
        self._random = random.Random()
        self._seen = 0
        # Whether the current launch is passed on. Its fence and its end follow the same choice.
        self._is_chosen = False

    def begin(self, span: Span) -> None:
        if isinstance(span, TestSpan):
            # Reseed for each test, so that the choice does not depend on which worker runs it.
            self._random.seed(f"{self._sampling.seed} {span.name.partition('::')[2]}")
        elif isinstance(span, KernelLaunch):
            self._is_chosen = self._choose(span.name)
        if self._passes(span):
            super().begin(span)

    def end(self, span: Span) -> None:
        if self._passes(span):
            super().end(span)

    def _passes(self, span: Span) -> bool:
        return self._is_chosen or not isinstance(span, KernelLaunch | Fence)

    def _choose(self, name: str) -> bool:
        sampling = self._sampling
        if sampling.names and not sampling.names.search(name):
            return False
        self._seen += 1
        return self._seen % sampling.every == 0 and self._random.random() * 100 < sampling.percent
