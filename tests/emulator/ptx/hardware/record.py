"""Records the forms' outputs on an NVIDIA GPU of sm_90 or later. It needs nvcc and cuda-bindings.

cd tests/emulator/ptx && python -m hardware.record [TABLE ...]
"""

import argparse
import ctypes
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from hardware import recordings
from hardware.forms import ARCH, SCRATCH_BYTES, batches, ptx_of
from hardware.tables import TABLES
from pytest_kernels.backends.gpu.nvidia import CudaDriver


def assemble(forms):
    """Gives (forms, cubin) pairs. A form that ptxas rejects is reported and left out."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "forms.ptx").write_text(ptx_of(forms))
        command = ["ptxas", f"-arch={ARCH}", "forms.ptx", "-o", "forms.cubin"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if not done.returncode:
            return [(forms, Path(folder, "forms.cubin").read_bytes())]
    if len(forms) > 1:
        return assemble(forms[: len(forms) // 2]) + assemble(forms[len(forms) // 2 :])
    print(f"ptxas rejects `{forms[0].name}`:\n{done.stderr}", file=sys.stderr)
    return []


def run(driver, function, form):
    outputs = np.zeros((len(form.results), form.cases), "u8")
    arrays = form.inputs, outputs, np.zeros(SCRATCH_BYTES * form.cases, "u1")
    addresses = [ctypes.c_uint64(driver.allocate(array.nbytes or 1)) for array in arrays]
    for address, array in zip(addresses, arrays, strict=True):
        driver.upload(address.value, array.ctypes.data, array.nbytes)
    parameters = (ctypes.c_void_p * 3)(*map(ctypes.addressof, addresses))
    grid, block = (form.cases // form.block, 1, 1), (form.block, 1, 1)
    driver.launch(function, grid, block, 0, ctypes.addressof(parameters), False)
    driver.download(outputs.ctypes.data, addresses[1].value, outputs.nbytes)
    driver.synchronize()
    for address in addresses:
        driver.free(address.value)
    return outputs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*TABLES], metavar="TABLE")
    parser.add_argument("--output", type=Path, default=recordings.FOLDER)
    parser.add_argument("--keep-all", action="store_true", help="keep every case of exact forms")
    options, driver = parser.parse_args(), CudaDriver()
    driver.open(0)
    driver.allocate(1)  # This keeps the driver from returning its pool after every form.
    version = re.search(r"V([\d.]+)", subprocess.check_output(["ptxas", "--version"], text=True))
    device, missing = f"{driver.cards()[0].name}, CUDA {version[1]}", 0
    with ThreadPoolExecutor() as pool:
        built = {table: pool.map(assemble, batches(TABLES[table], 64)) for table in options.tables}
        for table, modules in built.items():
            entries = {}
            for forms, cubin in (pair for pairs in modules for pair in pairs):
                module = driver.load(cubin)
                for n, form in enumerate(forms):
                    outputs = run(driver, driver.function(module, f"form{n}"), form)
                    entries[form.name] = recordings.entry(form, outputs, options.keep_all)
            missing += len(TABLES[table]) - len(entries)
            recordings.save(options.output / f"{table}.json.xz", device, entries)
            print(f"{table}: {len(entries)} of {len(TABLES[table])} forms on {device}")
    sys.exit(bool(missing))


if __name__ == "__main__":
    main()
