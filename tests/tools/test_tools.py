"""Events, hooks, and the tools that need no other library."""

import json
import re

import pytest

KNOWN_RUN = """
    def test(gpu):
        with gpu.region("step"):
            y = gather(gpu, 64)
        y[:16].numpy()
"""


def lines_of(result, heading):
    start = next(n for n, line in enumerate(result.outlines) if line.startswith(heading))
    rest = result.outlines[start + 1 :]
    return rest[: next(n for n, line in enumerate(rest) if not line.startswith(" "))]


def test_hooks(project, tests):
    tests(KNOWN_RUN)
    project.write(
        "conftest.py",
        """
        def pytest_kernel_launch_begin(item, launch):
            print("*", item.name, launch.name, launch.grid)
        def pytest_kernel_launch_end(launch): print("* end", launch.backend, launch.gpu_seconds)
        def pytest_kernel_allocate(buffer): print("* allocate", buffer.name, buffer.nbytes)
        def pytest_kernel_free(buffer): print("* free", buffer.name)
        def pytest_kernel_copy(copy): print("* copy", copy.name, copy.nbytes, copy.to_device)
        def pytest_kernel_fence(): print("* fence")
        def pytest_kernel_region_begin(name): print("* enter", name)
        def pytest_kernel_region_end(name): print("* leave", name)
        """,
    )
    assert re.findall(r"\* (.*)", project.run("-s").stdout.str()) == [
        "enter step",
        "allocate x 256",
        "copy x 256 True",
        "allocate y 256",
        "test gather (1, 1, 1)",
        "fence",
        "end emulator None",
        "free x",
        "leave step",
        "copy y 64 False",
        "free y",
    ]


def test_the_manuals_hook(project, tests, manual):
    tests(KNOWN_RUN)
    project.write("conftest.py", manual("tools.md", "python", "pytest_kernel_"))
    project.run("-rP").stdout.fnmatch_lines(["*Captured launches*", "gather (1, 1, 1)"])


def test_logger(project, tests):
    tests(KNOWN_RUN)
    assert lines_of(project.spawn("--kernel-tools=Logger", "-n2"), "logger:") == [
        "  test test_it.py::test",
        "    region step",
        "      allocate x, 256 bytes",
        "      copy x to the device, 256 bytes",
        "      allocate y, 256 bytes",
        "      launch gather, grid (1, 1, 1), block (64, 1, 1)",
        "        fence",
        "      free x",
        "    copy y to the host, 64 bytes",
        "    free y",
    ]


def test_timer_memory_and_trace_are_merged_over_workers(project, tests):
    tests("""
        import time

        @pytest.mark.parametrize("n", [64, 640, 128, 256])
        def test(gpu, n):
            gather(gpu, n), gather(gpu, 64), chain(gpu)
            with gpu.region("<nap>"):
                time.sleep(0.05)
    """)
    result = project.spawn("--kernel-tools=timer,memory,trace", "-n2")
    rows = [line.split() for line in lines_of(result, "timer: kernels, in the emulator")[1:]]
    assert {row[-1]: row[0] for row in rows} == {"gather": "8", "chain": "4"}
    for count, total, mean, share, _ in rows:
        assert float(mean) == pytest.approx(float(total) / int(count), abs=1e-3)
        whole = sum(float(row[1]) for row in rows)
        assert float(share[:-1]) == pytest.approx(100 * float(total) / whole, abs=0.2)
    count, total, *_, name = lines_of(result, "timer: regions")[1].split()
    assert (count, name) == ("4", "<nap>")
    assert float(total) >= 200
    assert "memory: high-water mark 5,120 bytes, in test_it.py::test[640]" in result.outlines

    events = json.loads((project.path / "kernels-trace.json").read_text())["traceEvents"]
    assert {event["pid"] for event in events} == {1, 2}
    for pid in (1, 2):
        own = [event for event in events if event["pid"] == pid and event["ph"] in "BE"]
        assert [event["ts"] for event in own] == sorted(event["ts"] for event in own)
        stack = []
        for event in own:
            if event["ph"] == "B":
                stack.append(event["name"])
            else:
                assert stack.pop() == event["name"]
        assert not stack
    assert sum(event.get("cat") == "emulated launch" for event in events) == 2 * 12
    assert max(event["args"]["bytes"] for event in events if event["ph"] == "C") == 5120


def test_a_launch_that_fails_still_ends(project, tests):
    tests("""
        def test(gpu):
            with gpu.region("r"):
                gpu.kernel(SOURCE, "chain").launch(gpu.out(1, "fp32"), 1, 1, grid=1, block=64)
    """)
    project.run("--kernel-trace=t.json").assert_outcomes(failed=1)
    phases = [
        event["ph"] for event in json.loads((project.path / "t.json").read_text())["traceEvents"]
    ]
    assert phases.count("B") == phases.count("E") == 3


@pytest.fixture
def sampled(project, tests):
    tests("""
        @pytest.mark.parametrize("start", [0, 100])
        def test(gpu, start):
            chain(gpu)
            for n in range(start + 1, start + 101):
                gather(gpu, 64 * n)
    """)

    def sampled(*options):
        log = "\n".join(lines_of(project.run("--kernel-tools=logger,sampler", *options), "logger"))
        assert log.count("fence") == log.count("launch")
        assert log.count("allocate") == 402
        return re.findall(r"launch (\w+), grid \((\d+)", log)

    return sampled


def test_the_sampler_by_count_and_name(sampled):
    assert sampled("--kernel-sample-filter=^ch") == [("chain", "1")] * 2
    every = sampled("--kernel-sample=50", "--kernel-sample-filter=gather")
    assert [int(grid) for _, grid in every] == [50, 100, 150, 200]


def test_the_sampler_by_a_seeded_share(sampled):
    chosen = sampled("--kernel-sample=25%")
    assert 30 <= len(chosen) <= 70
    assert sampled("--kernel-sample=25%") == chosen
    assert sampled("--kernel-sample=25%", "--kernel-seed=1") != chosen


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--kernel-tools=timmer", "did you mean `timer`?"),
        ("--kernel-tools=sampler", "needs --kernel-sample"),
        ("--kernel-sample=0", "is not a sampling rate such as `10`"),
        ("--kernel-sample=120%", "is not a sampling rate such as `10`"),
        ("--kernel-sample-filter=(", "not a valid regular expression"),
        ("--kernel-json=.", "is a directory"),
        ("--kernel-repeats=1", "3 or more"),
        ("--kernel-threshold=-1", "not a percentage"),
    ],
)
def test_bad_options(project, option, words):
    assert words in project.run(option).stderr.str()
