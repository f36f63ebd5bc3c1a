"""How a worker and its child wait for each other."""

from __future__ import annotations

import os
import select
import time

# Waking a core from sleep takes longer than a small kernel does, so both ends first stay awake.
_AWAKE_SECONDS = 0.003
_LONGEST_POLL_MS = 2**31 - 1


def is_ready(poller: select.poll, timeout: float) -> bool:
    """Waits for at most `timeout` seconds."""
    deadline = time.monotonic() + _AWAKE_SECONDS
    while time.monotonic() < deadline:
        if poller.poll(0):
            return True
        os.sched_yield()
    return bool(poller.poll(min(1000 * timeout, _LONGEST_POLL_MS)))
