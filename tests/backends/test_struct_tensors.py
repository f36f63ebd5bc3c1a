import re
from pathlib import Path

from support.struct_specs import STRUCT_SPECS

SOURCE = Path(__file__).parents[1] / "check" / "outputs.hip"


def test_quantised_blocks(project, on_gpu):
    head = f"import numpy as np\nfrom pytest_kernels import *\nSOURCE = {str(SOURCE)!r}\n"
    project.write("a_kernelspec.py", head + STRUCT_SPECS)
    result = project.spawn(on_gpu, "-m", "smoke", "-rp")
    result.assert_outcomes(passed=3, failed=5)
    assert len(re.findall(r"PASSED \S+::right_", result.stdout.str())) == 3
    result.stdout.fnmatch_lines(["unwritten-output in `blocks`*"])
