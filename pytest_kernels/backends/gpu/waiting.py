"""How a worker and its child wait for each other."""

from __future__ import annotations

import os
import select
import time

# Waking a sleeping core takes longer than a small kernel, so both sides spin before they block.
_SPIN_SECONDS = 0.003
_LONGEST_POLL_MS = 2**31 - 1


def is_ready(poller: select.poll, timeout: float) -> bool:
    """Returns whether `poller` becomes ready within `timeout` seconds."""
    deadline = time.monotonic() + _SPIN_SECONDS
    while time.monotonic() < deadline:
        if poller.poll(0):
            return True
        os.sched_yield()
    return bool(poller.poll(min(1000 * timeout, _LONGEST_POLL_MS)))
