"""The verdicts of compute-sanitizer's tools and of the emulator on the cases of cuda_bugs.cu.

The first needs an NVIDIA GPU. Name `gpu` or `emulator` to get only those columns.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

SOURCE = Path(__file__).with_name("cuda_bugs.cu")
# Each tool gets the options that make it find more bugs.
TOOLS = {
    "memcheck": "--leak-check full --padding 1024 --track-stream-ordered-races all",
    "racecheck": "--racecheck-report all --racecheck-detect-level info",
    "initcheck": "",
    "synccheck": "",
}
NOTHING = "-"
Checker = Callable[..., str]


def output(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300)
    return done.stdout + done.stderr


def build(executable: Path, *flags: str) -> Path:
    subprocess.run(["nvcc", "-w", *flags, SOURCE, "-o", executable], check=True)
    return executable


def alone(executable: Path, *case: str) -> str:
    return NOTHING if "the result is right" in output(executable, *case) else "wrong result"


def sanitize(tool: str, executable: Path, *case: str) -> str:
    text = output("compute-sanitizer", "--tool", tool, *TOOLS[tool].split(), executable, *case)
    count = re.search(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)", text)
    if not count:
        print(text, file=sys.stderr)
        return "the tool failed"
    return "found" if int(count[1]) else NOTHING


def emulate(executable: Path, *case: str) -> str:
    path = executable.with_name("-".join(case) + ".json")
    text = output(sys.executable, "-m", "pytest_kernels", "run", "--json", path, executable, *case)
    report = json.loads(path.read_text())
    if report["findings"]:
        return f"`{report['findings'][0]['kind']}`"
    if report["errors"]:
        return "not emulated"
    return NOTHING if "wrong" in case or "the result is right" in text else "wrong result"


def on_each(check: Checker, version: str, names: list[str]) -> dict[str, str]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(names, pool.map(partial(check, version), names), strict=True))


def on_corrections(check: Checker, names: list[str]) -> dict[str, str]:
    """Runs them one by one only if one run of all reports something, since a start is slow."""
    verdicts = on_each(check, "right", names) if check("right") != NOTHING else {}
    return {name: verdict for name, verdict in verdicts.items() if verdict != NOTHING}


def main(folder: Path, sides: list[str]) -> None:
    checkers: dict[str, Checker] = {}
    if "gpu" in sides:
        executable = build(folder / "native", "-arch=native", "-lineinfo")
        checkers["No tool"] = partial(alone, executable)
        checkers |= {tool: partial(sanitize, tool, executable) for tool in TOOLS}
    if "emulator" in sides:
        flags = output(sys.executable, "-m", "pytest_kernels", "flags", "--arch", "sm_80")
        executable = build(folder / "emulated", *flags.split())
        checkers["pytest-kernels"] = partial(emulate, executable)

    names = re.findall(r"CASE\((\w+)\),", SOURCE.read_text())
    columns = {title: on_each(check, "wrong", names) for title, check in checkers.items()}
    if "gpu" in sides:
        # The optimiser can hide a bug, so those that every tool missed get a debug build too.
        missed = [name for name in names if all(columns[tool][name] == NOTHING for tool in TOOLS)]
        debug = build(folder / "debug", "-arch=native", "-G")
        for tool in TOOLS:
            again = on_each(partial(sanitize, tool, debug), "wrong", missed)
            columns[tool] |= {name: "with `-G`" for name in missed if again[name] != NOTHING}

    print("| Case |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for name in names:
        print(f"| `{name}` |", " | ".join(column[name] for column in columns.values()), "|")
    for title, check in checkers.items():
        print(f"{title}, on the corrections:", on_corrections(check, names) or "nothing")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory), sys.argv[1:] or ["gpu", "emulator"])
