"""Tracebacks that show only the user's code."""

from __future__ import annotations

import os
import sysconfig
from pathlib import Path
from types import TracebackType

_OURS = f"{Path(__file__).parent.parent}{os.sep}"
_LIBRARIES = (
    "<frozen ",
    "<string>",
    *(f"{sysconfig.get_path(name)}{os.sep}" for name in ("stdlib", "purelib", "platlib")),
)


def is_users_file(file: str) -> bool:
    return not file.startswith((_OURS, *_LIBRARIES))


def users_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Returns a traceback of only the user's frames, and those of libraries that they call."""
    kept, in_users_code = [], False
    while traceback:
        frame = traceback.tb_frame
        file = frame.f_code.co_filename
        if file.startswith(_OURS) or _is_runner(frame.f_globals.get("__name__", "")):
            in_users_code = False
        elif in_users_code or not file.startswith(_LIBRARIES):
            in_users_code = True
            kept.append(traceback)
        traceback = traceback.tb_next
    result = None
    for each in reversed(kept):
        result = TracebackType(result, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return result


def hide_ours(error: BaseException) -> None:
    """Removes the plugin's frames from an error and its causes.

    A cause that has no frame in the user's code is dropped.
    """
    error.__traceback__ = users_frames(error.__traceback__)
    seen = {id(error)}
    while cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        if id(cause) in seen:
            return
        seen.add(id(cause))
        cause.__traceback__ = users_frames(cause.__traceback__)
        if cause.__traceback__ is None:
            error.__cause__ = None  # Setting `__cause__` also suppresses `__context__`.
            return
        error = cause


def _is_runner(module: str) -> bool:
    return module.partition(".")[0] in ("_pytest", "pluggy")
