from pytest_kernels.emulator import program
from pytest_kernels.emulator.machine import native


def test_python_and_the_core_agree():
    in_core, in_python = native.core.constants(), vars(program) | vars(native)
    assert len(in_core) >= 14
    assert {name: in_python[name] for name in in_core} == in_core
