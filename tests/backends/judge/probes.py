"""Holds a back end to what a real GPU returned for probes.hip. With RECORD=1, records that anew."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pytest_kernels.device.instance import Request

SOURCE = Path(__file__).with_name("probes.hip")
RECORDING = Path(__file__).with_name("recording.npz")
FORMAT, SEED, THREADS = 1, 0, 256
COMMAND = "RECORD=1 pytest tests/backends/judge/probes.py --kernel-backend=nvidia"
INPUTS = {"float": np.float32, "double": np.float64, "__half": np.float16}
INPUTS |= {"u32": np.uint32, "u64": np.uint64}
KERNELS = {
    name: (INPUTS[ctype], re.findall(r"PUT\((.*)\);", body))
    for name, ctype, body in re.findall(
        r"__global__ void (\w+)\(const (\w+)\*(.*?)\n}", SOURCE.read_text(), re.S
    )
}


def edges(dtype):
    if np.issubdtype(dtype, np.integer):
        top = int(np.iinfo(dtype).max)
        small = [0, 1, 2, 31, 32, 63, 127, 128, 255, 2**15, 2**24 + 1, 2**24 + 3]
        return np.array([*small, top, top - 1, top // 2, top // 2 + 1, top - 2**24], dtype)
    info = np.finfo(dtype)
    limits = [info.max, info.tiny, info.smallest_subnormal, info.tiny / 2, np.inf, np.nan]
    ties = [0, 1, 0.5, 1.5, 2.5, 0.5 - info.eps / 4, 2**23 + 1, 2**31 - 128, 448, 464, 65520]
    ties += [1 + odd * 2.0**-bits for bits in (4, 8, 11, 24) for odd in (1, 3)] + [2**-25, 2**-10]
    values = np.array([*limits, *ties], np.float64).astype(dtype)
    return np.concatenate([values, -values])


@np.errstate(over="ignore")
def operands(dtype):
    """Three rows: edges against edges, then against ordinary values, then any bits at all."""
    rng, size = np.random.default_rng(SEED), np.dtype(dtype).itemsize
    values = rng.integers(0, 256, (3, THREADS * size), np.uint8).view(dtype)
    if np.issubdtype(dtype, np.floating):
        values[:, :208] = rng.normal(size=(3, 208)) * 2.0 ** rng.integers(-8, 16, (3, 208))
    special = edges(dtype)
    values[:, :96] = rng.choice(special, (3, 96))
    values[0, 96 : 96 + len(special)] = special
    return values


def run(gpu, name, inputs):
    rows = KERNELS[name][1]
    out = gpu.out((len(rows), THREADS), "uint64")
    # One batch is much quicker than a build for each kernel.
    device = gpu._state.device
    device.builder.plan(
        Request(SOURCE, each, gpu.target.arch, SOURCE.parent, device.flags) for each in KERNELS
    )
    gpu.kernel(SOURCE, name).launch(inputs, out, grid=1, block=THREADS)
    return dict(zip(rows, out.numpy(), strict=True))


def said(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.mark.skipif("RECORD" not in os.environ, reason="set RECORD=1 to record")
def test_record(gpu):
    assert gpu.target.arch.startswith("sm_"), "only real hardware may be the judge"
    arrays, rows = {}, {}
    for name, (dtype, _) in KERNELS.items():
        arrays[f"{name}_in"] = operands(dtype)
        results = run(gpu, name, arrays[f"{name}_in"])
        arrays[f"{name}_out"], rows[name] = np.stack(list(results.values())), list(results)
    about = {
        "format": FORMAT,
        "command": COMMAND,
        "gpu": said("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"),
        "nvcc": re.search(r"release .*", said("nvcc", "--version"))[0],
        "rows": rows,
    }
    np.savez_compressed(RECORDING, about=json.dumps(about), **arrays)


@pytest.mark.parametrize("name", KERNELS)
def test_agrees_with_the_recording(gpu, name):
    with np.load(RECORDING) as recording:
        about = json.loads(str(recording["about"]))
        inputs, outputs = recording[f"{name}_in"], recording[f"{name}_out"]
    assert about["format"] == FORMAT
    recorded = dict(zip(about["rows"][name], outputs, strict=True))
    differences = []
    for row, values in run(gpu, name, inputs).items():
        assert row in recorded, f"`{row}` is new; run {COMMAND}"
        if wrong := np.flatnonzero(values != recorded[row]).tolist():
            t = wrong[0]
            differences.append(
                f"{row}: {len(wrong)} threads; thread {t} with {inputs[:, t].tolist()} gives "
                f"{values[t]:#x}, but {about['gpu']} gave {recorded[row][t]:#x}"
            )
    assert not differences, "\n".join(differences)
