"""`--kernel-level`, and what `auto` makes of kernels for which IR is not enough."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.batched import kernel_of
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault, NotEmulated

X = np.arange(64, dtype=np.int32)
AUTO = "system gfx90a auto", "recent gfx942 auto"


def run(gpu, name, which=0, block=64):
    y = gpu.inout(X)
    kernel_of(gpu, "levels.hip", name).launch(which, X, y, grid=1, block=block)
    return y.numpy()


@on(*AUTO)
def test_effects_happen_once_and_the_levels_share_variables(gpu, capsys):
    assert np.array_equal(run(gpu, "own_waits"), 2 * X)
    assert not gpu._state.notes
    assert np.array_equal(run(gpu, "only_machine_code"), 2 * X)
    (note,) = gpu._state.notes
    assert "`only_machine_code` ran as machine code" in note
    assert "s_icache_inv" in note
    assert run(gpu, "count")[0] == 2
    run(gpu, "prints")
    assert capsys.readouterr().out == "once\n"


@on(*AUTO)
def test_the_machine_code_gives_the_verdict_that_ir_cannot(gpu):
    with pytest.raises(KernelFault, match=r"levels\.hip:26") as caught:
        run(gpu, "only_machine_code", 1)
    assert caught.value.kind == "out-of-bounds"
    with pytest.raises(NotEmulated, match=r"(?s)s_icache_inv.*:25.*either.*s_sendmsghalt.*:27"):
        run(gpu, "only_machine_code", 2)


@on(AUTO[0])
def test_a_bug_that_only_the_machine_code_shows(gpu):
    with pytest.raises(KernelFault, match=r"(?s)levels\.hip:11.*levels\.hip:12") as caught:
        run(gpu, "own_waits", 1)
    assert caught.value.kind == "missing-wait"


@on(AUTO[1])
def test_the_barrier_builtin_does_not_wait(gpu):
    assert np.array_equal(run(gpu, "bare_barrier", block=128), 2 * X)
    with pytest.raises(KernelFault, match=r"lgkmcnt\(0\)` just before the barrier") as caught:
        run(gpu, "bare_barrier", 1, block=128)
    assert caught.value.kind == "missing-wait"


@on("system gfx90a")
def test_ir_alone(gpu):
    assert np.array_equal(run(gpu, "own_waits", 1), 2 * X)
    with pytest.raises(NotEmulated, match="s_icache_inv") as caught:
        run(gpu, "only_machine_code")
    assert "machine code" not in str(caught.value)


@on("system gfx90a isa", "recent gfx942 isa")
def test_a_called_library_function_does_not_hide_the_users_line(gpu):
    def cited(name):
        with pytest.raises(KernelFault) as caught:
            run(gpu, name)
        return list(map(str, caught.value.lines))

    assert cited("calls_once") == ["levels.hip:42"]
    assert cited("calls_twice") == ["clear in levels.hip", "levels.hip:44", "levels.hip:45"]


def test_counters_say_their_level_and_are_not_compared_across_levels(project):
    project.write(
        "test_it.py",
        f"""
        import numpy as np, pytest

        @pytest.mark.parametrize("name", ["count", "own_waits", "only_machine_code"])
        def test(gpu, name):
            x = np.zeros(64, "i4")
            kernel = gpu.kernel({str(Path(__file__).with_name("levels.hip"))!r}, name)
            kernel.launch(0, x, gpu.inout(x), grid=1, block=1)
        """,
    )

    def levels(*options):
        project.run("--kernel-json=r.json", "--kernel-save=b.json", *options).assert_outcomes(3)
        report = json.loads((project.path / "r.json").read_text())
        return [report["environments"][case["environment"]]["level"] for case in report["cases"]]

    assert levels() == ["ir", "ir", "isa"]
    saved = project.path / "b.json"
    saved.write_text(saved.read_text().replace('"instructions": ', '"instructions": 0, "was": '))
    project.run("--kernel-compare=b.json").assert_outcomes(failed=3)
    result = project.run("--kernel-compare=b.json", "--kernel-level=ISA")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*counters were not compared: *from ir, not isa"])
    project.write("pytest.ini", "[pytest]\nkernel_level = isa")
    assert levels() == ["isa"] * 3
    project.run("--kernel-level=asm").stderr.fnmatch_lines(["*unknown level `asm`*"])
