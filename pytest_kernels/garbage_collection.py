"""Keeps Python's garbage collector from walking, again and again, objects that are all in use."""

from __future__ import annotations

import atexit
import contextlib
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """For imports in the user's process, whose own objects must stay collectable."""
    loaded = len(sys.modules)
    with paused():
        yield
        # This moves every object to the oldest generation, unless it would undo the user's freeze.
        if len(sys.modules) > loaded and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()


@contextlib.contextmanager
def starting_up() -> Iterator[None]:
    """For the imports of a process of our own. Later collections skip all that exists by then."""
    loaded = len(sys.modules)
    with paused():
        yield
        if len(sys.modules) > loaded:
            gc.freeze()
            # Frozen objects may come to hold others that must be finalised, such as the core's.
            atexit.register(gc.unfreeze)
