"""Runs the programs of a source that includes portable.h, and compares with the host's results."""

import ctypes
import functools
import os
import subprocess

import numpy as np

INPUTS = np.r_[0:40, 2**31, 2**32 - 1, np.random.default_rng(0).integers(2**32, size=158)]


@functools.cache
def _on_host(source, builddir):
    library = builddir / f"{source.stem}.{os.getpid()}.so"
    command = ["c++", "-xc++", "-std=c++17", "-shared", "-fPIC"]
    # In the source, these macros would disable hipcc's precompiled header.
    command += ["-D__device__=", "-D__constant__="]
    subprocess.run([*command, source, "-o", library], check=True)
    function = ctypes.CDLL(str(library)).on_host
    function.argtypes, function.restype = (ctypes.c_int, ctypes.c_uint), ctypes.c_uint
    return function


def check_program(gpu, builddir, source, which):
    kernel, y = gpu.kernel(source, "run"), gpu.out(len(INPUTS), "uint32")
    kernel.launch(which, INPUTS.astype(np.uint32), y, len(INPUTS), grid=2, block=112)
    on_host = _on_host(source, builddir)
    assert y.numpy().tolist() == [on_host(which, x) for x in INPUTS.tolist()], f"program {which}"
