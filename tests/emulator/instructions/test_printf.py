"""`printf`, `assert` and `abort` on the device."""

import pytest
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

pytestmark = on(*BOTH, "system gfx1030 -O0", "recent gfx90a -mprintf-kind=buffered")


def talk(gpu, which, limit=0, grid=3, block=100):
    gpu.kernel("printf.hip", "talk").launch(which, limit, grid=grid, block=block)


def test_conversions_are_those_of_c(gpu, capsys):
    talk(gpu, 0, grid=1, block=1)
    assert capsys.readouterr().out.splitlines() == [
        "-1     7|ff  |010 +1099511627776 -1 4 z 100%",
        "1.500000 1.23e+04 1e-05 -002.2 0x1.8p+1   inf NAN",
        "[   1] [0.8   ] [] [0] [  005] [1  ]",
        "é|eight ch|tru||3",
        "a string that is too long for the seven words that one packet can carry 4",
    ]


def test_each_thread_prints_once(gpu, capsys):
    talk(gpu, 1)
    lines = [
        f"{t} is {'odd' if t & 1 else 'not at all an odd number'}" for t in range(300) if t % 3
    ]
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(lines)


@pytest.mark.parametrize(("which", "text"), [(2, "too far"), (3, "")], ids=["assert", "abort"])
def test_a_trap_cites_its_line_and_thread(gpu, which, text):
    talk(gpu, which, limit=300)
    with pytest.raises(KernelFault, match=r"printf\.hip:\d+") as caught:
        talk(gpu, which, limit=299)
    assert caught.value.kind == "trap"
    assert all(part in str(caught.value) for part in (text, "(2, 0, 0)", "(99, 0, 0)"))
