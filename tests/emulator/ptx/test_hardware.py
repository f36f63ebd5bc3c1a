"""Every form of an instruction gives what it gave on a real GPU."""

import pytest
from hardware import recordings
from hardware.emulate import emulate
from hardware.tables import TABLES


@pytest.mark.parametrize("table", TABLES)
def test_the_emulator_agrees_with_the_gpu(table):
    recorded, problems = recordings.load(table)["forms"], []
    assert len({form.name for form in TABLES[table]}) == len(TABLES[table]) > 0
    for form, outputs, undefined in emulate(TABLES[table]):
        if undefined.any():
            problems.append(f"`{form.name}` gives undefined bits")
        elif difference := recordings.difference(form, outputs, recorded.get(form.name)):
            problems.append(f"`{form.name}` {difference}")
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
