"""Word of a long build reaches a terminal, and never a log."""

import sys

import pytest
from support import terminal


@pytest.fixture
def on_a_terminal(project, lossy_gemm, tmp_path, request, monkeypatch):
    lossy_gemm("dtype='fp32', tile=[4, 8], m=4, n=4, k=8, inputs='random'")
    source = project.path / "gemm.hip"
    source.write_text(f"{source.read_text()}// {request.node.name}")
    slow = project.builddir.with_name("slow-hipcc")
    if not slow.exists():
        draft = tmp_path / "hipcc"
        draft.write_text('#!/bin/bash\n[[ "$*" == *unit.hip* ]] && sleep 3\nexec hipcc "$@"\n')
        draft.chmod(0o755)
        draft.replace(slow)
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setenv("TERM", "xterm")

    def run(*args):
        options = "-msmoke", f"--kernel-builddir={project.builddir}", f"--kernel-hipcc={slow}"
        return terminal.on_a_terminal([sys.executable, "-m", "pytest", *options, *args])

    return run


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_terminal_shows_progress_and_clears_it(on_a_terminal, workers):
    _, shown, after = on_a_terminal(workers).rpartition(
        "0 instances built; compiling 2 more of gemm.hip"
    )
    assert shown
    assert "\x1b[J" in after


def test_ci_is_quiet(on_a_terminal, monkeypatch):
    monkeypatch.setenv("CI", "true")
    assert "compiling" not in on_a_terminal()
