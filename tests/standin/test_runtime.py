"""HIP's calls, and the findings across launches. One `run` serves all the cases of a program."""

import os
import subprocess
from pathlib import Path

import pytest
from support.command_lines import COMMAND, run_lines

SOURCES = Path(__file__).with_name("runtime")

HAND_OVER = ("race", "*to = 7;", "*to = *from;", "first>>>(data)", "second>>>(data, out)")
UNREAD = ("bad-launch", "has no blocks", "set<<<0, 1>>>")
# The kind of finding that each case has in its wrong form, and words of the message.
FINDINGS = {
    "event": HAND_OVER,
    "into_null_stream": (*HAND_OVER, "the null stream", "not ordered with non-blocking"),
    "out_of_null_stream": HAND_OVER,
    "through_null_stream": HAND_OVER,
    "destroyed_stream": HAND_OVER,
    "query": HAND_OVER,
    "free_waits": HAND_OVER,
    "pageable_copy_waits": HAND_OVER,
    "device_copy_returns_early": HAND_OVER,
    "callback": HAND_OVER,
    "fill_returns_early": ("race", "the fill on the null stream", "hipMemset(data", "return early"),
    "stream_value": ("race", "*to = 7;", "*to = *from;"),
    "per_thread": ("race", "a thread's default stream", "of its own"),
    "interleaved_bytes": ("race", "byte 34 of"),
    "strided_rows": ("race", "byte 50 of", "hipMemset2DAsync"),
    "shared_reads_and_atomics": ("race", "atomicAdd"),
    "symbol_in_use": ("race", "`variable` + 0", "hipMemcpyToSymbol"),
    "overlapping_copy": ("race", "source and destination overlap"),
    "before_allocation": ("race", "hipMallocAsync", "exists only once"),
    "free_in_other_stream": ("use-after-free", "hipFreeAsync", "*to = 7;"),
    "kernel_after_free": ("use-after-free", "hipFree(data)", "*to = 7;"),
    "copy_after_free": ("use-after-free", "hipHostFree", "hipMemcpyHtoD"),
    "second_free": ("use-after-free", "a second free", "hipFree(data)", "hipFreeAsync"),
    "after_reset": ("use-after-free", "hipDeviceReset"),
    "free_during_peers_use": ("use-after-free", "hipFree(data)", "*to = 7;"),
    "copy_past_end": ("out-of-bounds", "read of 9 bytes", "hipMemcpyDtoH"),
    "symbol_past_end": ("out-of-bounds", "`variable` + 1"),
    "rows_past_end": ("out-of-bounds", "write of 101 bytes", "hipMemset2D"),
    "unwritten": ("uninitialized", "2 * *from", "hipMemcpy(&value"),
    "uncleared_sum": ("uninitialized", "compute  ", "*to += zero"),
    "uncleared_minimum": ("uninitialized", "min(*to, zero)"),
    "uncleared_float_sum": ("uninitialized", "*(float*)to += zero"),
    "uncleared_atomic_sum": ("uninitialized", "atomicAdd(to, zero)"),
    "uncleared_atomic_minimum": ("uninitialized", "atomicMin(to, zero)"),
    "unwritten_managed_end": ("uninitialized", "byte 8 of the managed memory"),
    "host_passes_pinned_end": ("out-of-bounds", "byte 12 of", "hipHostFree", " via findings.hip:"),
    "host_precedes_managed_start": ("out-of-bounds", "before the start", "hipFree"),
    "callback_waits_for_its_stream": ("hang", "a callback waits", "wrong ? own : idle"),
    "callback_copies": ("hang", "a callback waits", "hipMemcpy(&value, data"),
    "callbacks_wait_for_each_other": ("hang", "a callback waits"),
    "host_pointer": ("bad-pointer", "*to = 7;", "set<<<1, 1>>>(host)"),
    "fill_of_host_memory": ("bad-pointer", "hipMemset("),
    "peer_access": ("bad-pointer", "peer access to it is not enabled"),
    "pool_access": ("bad-pointer", "on device 0"),
    "unread_at_exit": (*UNREAD, "never asked"),
    "unread_in_thread": (*UNREAD, "never asked"),
    "read_too_late": (*UNREAD, "hipDeviceSynchronize", "replaced its error"),
    "unread_on_destroyed_stream": ("bad-launch", "was destroyed"),
    "awaits_kernel": ("race", "*data = 7;", "*to = *from;"),
    "awaits_copy": ("race", "hipMemcpyHtoDAsync(wrong ? data"),
    "deadlock": ("hang", "while (!__atomic_load_n"),
    "awaits_other_thread": ("hang", "while (!__atomic_load_n"),
    "value_never_written": ("hang", "hipStreamWaitValue32"),
    "forked": ("out-of-bounds", "device_ints() + wrong"),
}


class Program:
    def __init__(self, name, hipcc, folder, builddir):
        self.folder, self.options = folder, [f"--builddir={builddir}", f"--hipcc={hipcc}"]
        flags = subprocess.check_output([*COMMAND, "flags", f"--hipcc={hipcc}"], text=True).split()
        # The host code is not optimised, which halves the time, and every symbol is bound at once.
        flags += ["-std=c++17", "-O1", "-Xarch_host", "-O0", "-w", "-pthread", "-Wl,-z,now"]
        command = [hipcc, SOURCES / f"{name}.hip", *flags, "-o", folder / "program"]
        subprocess.run(command, env={**os.environ, "HIP_PLATFORM": "amd"}, check=True)

    def link_to_hip_7(self):
        """Makes `program7`. HIP 7 keeps the layouts and symbol versions of HIP 6."""
        image = (self.folder / "program").read_bytes()
        for old in (b"libamdhip64.so.5", b"libamdhip64.so.6"):
            image = image.replace(old, b"libamdhip64.so.7")
        (self.folder / "program7").write_bytes(image)
        (self.folder / "program7").chmod(0o755)

    def run(self, lines, **environment):
        return run_lines(self.folder, self.options, lines, **environment)


def cases_of(name):
    lines = (SOURCES / f"{name}.hip").read_text().splitlines()
    return [line[5 : line.index(")")] for line in lines if line.startswith("CASE(")]


def check_calls(program, name, linked):
    right = [f"{name} {case}" for case in cases_of("calls")]
    outputs, _ = program.run([*right, f"{name} textures wrong"], LINKED=linked)
    stopped = outputs.pop(f"{name} textures wrong")
    assert outputs == dict.fromkeys(right, "0\n")
    assert stopped.startswith("pytest-kernels: not emulated: the function `hipMallocArray`\n")
    assert "OK(hipMallocArray(&array" in stopped
    assert stopped.endswith("\n98\n")


def test_the_calls_of_hip_5(tmp_path, shared_builddir):
    program = Program("calls", "hipcc", tmp_path, shared_builddir)
    if b"libamdhip64.so.5" not in (tmp_path / "program").read_bytes():
        pytest.skip("hipcc is not that of HIP 5")
    check_calls(program, "program", "5")


def test_the_calls_of_hip_6_and_7(recent_hipcc, tmp_path, shared_builddir):
    program = Program("calls", recent_hipcc, tmp_path, shared_builddir)
    if b"libamdhip64.so.6" in (tmp_path / "program").read_bytes():
        check_calls(program, "program", "6")
    program.link_to_hip_7()
    check_calls(program, "program7", "7")


def test_findings_across_launches(tmp_path, shared_builddir):
    program = Program("findings", "hipcc", tmp_path, shared_builddir)
    abrupt = {"program ends_abruptly wrong": "0\n", "program aborts wrong": "134\n"}
    assert set(cases_of("findings")) == {*FINDINGS, "ends_abruptly", "aborts"}
    program.link_to_hip_7()

    # HIP 7 keeps an error until it is read.
    right = [*(f"program {case}" for case in cases_of("findings")), "program7 read_too_late wrong"]
    outputs, report = program.run(right)
    assert outputs == dict.fromkeys(right, "0\n")
    assert (report["status"], report["findings"]) == (0, [])

    outputs, report = program.run([f"program {case} wrong" for case in FINDINGS])
    unexpected = [
        f"{case}: {output}"
        for (case, (kind, *words)), output in zip(FINDINGS.items(), outputs.values(), strict=True)
        if not all(each in output for each in (f"pytest-kernels: [{kind}]", "\n99\n", *words))
    ]
    assert not unexpected, "\n".join(unexpected)
    assert len(report["findings"]) == len(FINDINGS)

    # HIP 7 only stages a pageable source.
    outputs, report = program.run(["program7 pageable_copy_waits"])
    assert [finding["kind"] for finding in report["findings"]] == ["race"]

    outputs, report = program.run(abrupt)
    assert all(outputs[line].endswith(status) for line, status in abrupt.items())
    assert report["status"] == 99
    assert [finding["kind"] for finding in report["findings"]] == ["bad-launch"] * 2


EDGE = "add an edge"
GRAPH_FINDINGS = {
    "edge": ("race", EDGE, "reader = kernel_node(", "writer = kernel_node(", "branch 2 of graph 1"),
    "sibling_of_a_host_node": ("race", EDGE),
    "host_node_between_kernels": ("race", "*(int*)cell *= 10"),
    "fork_and_join": ("race", EDGE, "hipMemcpyAsync(data", "side>>>(out, data)"),
    "launches_and_streams": ("race", "nothing orders these streams"),
    "waits_for_a_sibling": ("hang", "waiter = kernel_node("),
    "children_and_events": ("race", "of graph 1", "of graph 2"),
    "copies_and_fills": ("out-of-bounds", "hipGraphAddMemsetNode"),
    "capture_dependencies": ("race", EDGE),
    "captured_allocation": ("use-after-free", "hipFreeAsync(scratch"),
    "heap_between_streams": ("race", "heap memory", "free(*kept)"),
}


@pytest.mark.parametrize("toolchain", ["system", "recent"])
def test_graphs_and_the_heap(toolchain, request, tmp_path, shared_builddir):
    hipcc = "hipcc" if toolchain == "system" else request.getfixturevalue("recent_hipcc")
    program = Program("graphs", hipcc, tmp_path, shared_builddir)
    right = [f"program {case}" for case in cases_of("graphs")]
    findings = GRAPH_FINDINGS
    if toolchain == "recent":
        findings = {"allocation_nodes": ("use-after-free", EDGE, "hipGraphAddMemFreeNode")}
    outputs, _ = program.run([*right, *(f"program {case} wrong" for case in findings)])
    assert {line: outputs[line] for line in right} == dict.fromkeys(right, "0\n")
    for case, (kind, *words) in findings.items():
        output = outputs[f"program {case} wrong"]
        assert all(each in output for each in (f"[{kind}]", "\n99\n", *words)), output
