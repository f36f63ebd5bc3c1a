import textwrap
from pathlib import Path

import pytest

HEAD = f"""
import numpy as np, pytest
from pytest_kernels import *
SOURCE = {str(Path(__file__).with_name("outputs.hip"))!r}
"""


@pytest.fixture
def specs(project):
    """Write a spec file in which `SOURCE` names outputs.hip."""
    return lambda text: project.write("a_kernelspec.py", HEAD + textwrap.dedent(text))


@pytest.fixture
def judge(project, specs):
    """Run specs under `-m smoke`. Those named `wrong_…` must fail, and the others must pass."""

    def judge(text, *options):
        specs(text)
        result = project.run("-m", "smoke", *options)
        failed = {}
        for report in result.reprec.getreports("pytest_runtest_logreport"):
            assert not report.skipped
            name = report.nodeid.partition("::")[2].partition("[")[0]
            failed[name] = failed.get(name, "") + (report.longreprtext if report.failed else "")
        assert failed
        assert {name for name in failed if failed[name]} == {
            name for name in failed if name.startswith("wrong_")
        }
        return failed

    return judge
