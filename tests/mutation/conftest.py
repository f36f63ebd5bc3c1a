import json
from dataclasses import dataclass

import pytest

from pytest_kernels import cli


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    report: dict

    def mutants(self, file):
        """Maps each mutated line, without its indentation, to its entry in the report."""
        entry = self.report["files"][file]
        lines = entry["source"].split("\n")
        found = {}
        for mutant in entry["mutants"]:
            start, end = mutant["location"]["start"], mutant["location"]["end"]
            before = lines[start["line"] - 1][: start["column"] - 1]
            after = lines[end["line"] - 1][end["column"] - 1 :]
            found[(before + mutant["replacement"] + after).partition("//")[0].strip()] = mutant
        return found

    def statuses(self, file):
        return {line: mutant["status"] for line, mutant in self.mutants(file).items()}


@pytest.fixture
def mutate(project, capsys):
    """Runs the command in this process, with one worker unless the arguments say otherwise."""

    def run(*arguments):
        report = project.path / "mutants.json"
        words = ["mutate", "--json", str(report), f"--kernel-builddir={project.builddir}"]
        capsys.readouterr()
        status = cli.main([*words, "--import-mode=importlib", "-n1", *arguments])
        stored = json.loads(report.read_text()) if report.exists() else {}
        return Outcome(status, *capsys.readouterr(), stored)

    return run
