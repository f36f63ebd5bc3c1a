"""Writes the text of a `Program` for a source that has `main` or GoogleTest cases."""

from __future__ import annotations

import json
from collections.abc import Sequence


def with_program(spec: str, source: str, flags: Sequence[str], libraries: Sequence[str]) -> str:
    """Adds the `Program` to the text of a spec file, which may be empty."""
    keywords = {"source": source, "flags": flags, "libraries": libraries}
    what = (
        "Each GoogleTest case of the program is one test."
        if libraries
        else "This test passes if the program exits with 0 and has no finding. It may take `args=`."
    )
    lines = [
        f"# {what}",
        "whole_program = Program(",
        *(
            f"    {keyword}={json.dumps(value, ensure_ascii=False)},"
            for keyword, value in keywords.items()
            if value
        ),
        ")",
    ]
    if spec:
        head = spec.replace(" Out, Scratch", " Out, Program, Scratch", 1)
    else:
        head = "from pytest_kernels import Program\n"
    return "\n".join([head, *lines, ""])
