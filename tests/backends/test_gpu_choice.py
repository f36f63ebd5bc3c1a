"""Which back end and which card a run gets."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from pytest_kernels.backends.gpu.card_slots import CardSlot
from pytest_kernels.backends.gpu.driver import Card
from pytest_kernels.backends.select import candidates, choose
from pytest_kernels.device.archs import modelled_target
from pytest_kernels.findings import SetupError

LAUNCH = """
    def launch(gpu):
        gpu.kernel(SOURCE, "bounded").launch(gpu.out(1, "int32"), grid=1, block=1)
"""
ONE_TEST = LAUNCH + "\n    def test_it(gpu): launch(gpu)"
TARGET = "def test_it(gpu): print('target', gpu.target.arch, gpu.target.wave_size)"

only_the_double = pytest.mark.skipif(bool(candidates("auto")), reason="this machine has a GPU")


def test_auto_takes_an_amd_gpu_and_its_limits(project, write_tests, double):
    double.set("HIP_DOUBLE_CARDS", "gfx1030,gfx90a,gfx1030")
    write_tests(TARGET)
    project.run("-s").stdout.fnmatch_lines(
        [
            "kernels: amd as gfx1030 on 2 × HIP double*",
            "*target gfx1030 32",
            "kernels: these GPUs were not used because they differ from the first: "
            "HIP double (gfx90a)",
        ]
    )


@pytest.mark.parametrize(("visible", "only"), [("2,1", "1"), ("0,3", "3")])
def test_a_program_sees_only_its_workers_card(project, double, visible, only):
    double.set("HIP_DOUBLE_CARDS", "gfx1030,gfx90a,gfx1030,gfx90a")
    double.set("HIP_VISIBLE_DEVICES", visible)
    project.write(
        "a_kernelspec.py",
        f"""
        from pytest_kernels import Program
        script = "test $HIP_VISIBLE_DEVICES$LD_PRELOAD = {only}"
        run = dict(executable="/bin/sh", args=["-c", script])
        plain, budgeted = Program(**run), Program(**run, budget=dict(spills=0))
        """,
    )
    project.run("--kernel-backend=amd", "--kernel-arch=gfx90a").assert_outcomes(passed=1, skipped=1)


def test_an_arch_picks_its_cards(project, write_tests, double):
    double.set("HIP_DOUBLE_CARDS", "gfx1030,gfx90a")
    write_tests(ONE_TEST)
    project.run("--kernel-arch=gfx90a,gfx1030").assert_outcomes(passed=2)
    assert double.cards_used() == ["1", "0"]


@only_the_double
@pytest.mark.parametrize(
    ("cards", "options", "why"),
    [("", [], "no AMD GPU is visible"), ("gfx1030", ["--kernel-arch=gfx90a"], "only gfx1030")],
)
def test_auto_says_why_it_took_the_emulator(project, write_tests, double, cards, options, why):
    double.set("HIP_DOUBLE_CARDS", cards)
    write_tests(TARGET)
    project.run(*options).stdout.fnmatch_lines(
        ["kernels: emulator as gfx90a*", f"kernels: *{why}*"]
    )


@only_the_double
def test_auto_starts_no_process_without_a_sign_of_a_gpu(project, write_tests, monkeypatch):
    monkeypatch.delattr("pytest_kernels.backends.gpu.discovery.Child")
    write_tests(TARGET)
    project.run().assert_outcomes(passed=1)


def test_a_project_with_no_kernels_asks_no_driver(project, write_tests, double):
    write_tests("def test_it(): pass")
    project.run().assert_outcomes(passed=1)
    assert double.calls() == []


@pytest.mark.parametrize("workers", [[], ["-n2"]])
@pytest.mark.parametrize(
    ("cards", "words"),
    [("", "is not available: no AMD GPU is visible"), ("gfx1030", "has no gfx90a, only gfx1030")],
)
def test_an_absent_back_end_is_one_line(project, write_tests, double, cards, words, workers):
    double.set("HIP_DOUBLE_CARDS", cards)
    write_tests(TARGET)
    result = project.run("--kernel-backend=amd", "--kernel-arch=gfx90a", *workers)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    (line,) = filter(None, result.outlines + result.errlines)
    assert line.startswith(f"ERROR: the amd back end {words}")


@only_the_double
@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--kernel-backend=nvidia", "the nvidia back end is not available: "),
        ("--kernel-arch=sm_100", "no GPU to run sm_100 on: "),
    ],
)
def test_an_absent_nvidia_gpu_is_one_line(project, write_tests, option, words):
    write_tests(TARGET)
    result = project.run(option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    (line,) = filter(None, result.outlines + result.errlines)
    assert line.startswith(f"ERROR: {words}")


def test_a_suffixed_arch_runs_on_its_own_kind_of_card(monkeypatch):
    card = Card("H100", "one", modelled_target("sm_90", "nvidia"))
    monkeypatch.setattr("pytest_kernels.backends.gpu.discovery.discover_cards", lambda *_: [card])
    assert str(choose("nvidia", ["sm_90", "SM_90A"])) == "nvidia as sm_90, sm_90a on H100"
    with pytest.raises(SetupError, match="has no sm_100a, only sm_90"):
        choose("nvidia", ["sm_100a"])


@pytest.mark.parametrize(
    ("visible", "card"),
    [
        (dict(HIP="2"), "2"),
        (dict(CUDA="3,1"), "3"),
        (dict(ROCR="1"), "1"),
        (dict(ROCR="1,3", HIP="1"), "3"),
    ],
)
def test_only_visible_cards_are_used(project, write_tests, double, visible, card):
    double.set("HIP_DOUBLE_CARDS", "gfx90a,gfx90a,gfx90a,gfx90a")
    for prefix, value in visible.items():
        double.set(f"{prefix}_VISIBLE_DEVICES", value)
    write_tests(ONE_TEST)
    project.run().assert_outcomes(passed=1)
    assert double.cards_used() == [card]


def test_a_new_worker_takes_the_card_of_the_one_that_died(project, write_tests, double):
    double.set("HIP_DOUBLE_CARDS", "gfx90a,gfx90a")
    write_tests(
        LAUNCH
        + """
    import time

    def wait_for(cards):
        deadline = time.monotonic() + 120
        while open("hip.log").read().count("hipHostRegister") < cards:
            assert time.monotonic() < deadline
            time.sleep(0.05)

    @pytest.mark.parametrize("number", range(8))
    def test_it(gpu, number):
        launch(gpu)
        wait_for(2)
        if os.environ["PYTEST_XDIST_WORKER"] == "gw1":
            os._exit(1)
        wait_for(3)
    """
    )
    project.spawn("-n2").assert_outcomes(passed=7, failed=1)
    first, second, third = (call for call in double.calls() if call[2] == "hipHostRegister")
    launches = [pid for pid, _, name in double.calls() if name == "hipModuleLaunchKernel"]
    dead = min(first, second, key=lambda call: launches.count(call[0]))
    assert first[1] != second[1]
    assert third[1] == dead[1]
    # One worker asked for the cards on behalf of all three, and the answer is gone.
    assert len({pid for pid, _, _ in double.calls()}) == 4
    assert not list(project.path.glob("tmp/*/cards-*"))


def test_one_worker_at_a_time_reserves_a_cards_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    card = Card("a card", "0000:01:00.0", modelled_target("gfx90a"))
    first, second = CardSlot([card]), CardSlot([card])
    first.reserve_memory()
    first.reserve_memory()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(second.reserve_memory)
        was_held_back = not wait([waiting], timeout=0.2).done
        first.release_memory()
        waiting.result()
    first.release()
    second.release()
    assert was_held_back
