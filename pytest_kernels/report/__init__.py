"""The text that a run prints and the files that it writes."""

import os


def can_redraw(descriptor: int) -> bool:
    """Whether a person watches this output, so that a line of progress may be drawn in place."""
    return os.isatty(descriptor) and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"
