"""Runs many command lines under one `pytest-kernels run`, which is slow to start."""

import json
import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "pytest_kernels"]
# Runs each line of its input as arguments, and writes the output and the status to a file.
DRIVER = 'ulimit -c 0; while read words; do { ./$words; echo $?; } >"$words.out" 2>&1 <&-; done'


def run_lines(folder, options, lines, **environment):
    """The output and then the status of each command line, and the report of them all."""
    subprocess.run(
        [*COMMAND, "run", *options, "--json=report.json", "sh", "-c", DRIVER],
        input="".join(f"{line}\n" for line in lines),
        cwd=folder,
        env={**os.environ, **environment},
        text=True,
        timeout=300,
    )
    outputs = {line: (folder / f"{line}.out").read_text() for line in lines}
    return outputs, json.loads((folder / "report.json").read_text())
