import re
from collections import defaultdict
from pathlib import Path

import pytest


class Tracefile:
    """An lcov file, by the names of its sources."""

    def __init__(self, path):
        self.lines, self.never, self.functions = {}, {}, {}
        for record in path.read_text().split("end_of_record")[:-1]:
            name = Path(re.search("^SF:(.*)", record, re.M)[1]).name
            found = re.findall(r"^DA:(\d+),(\d+)", record, re.M)
            self.lines[name] = {int(line): hits != "0" for line, hits in found}
            found = re.findall(r"^FNDA:(\d+),(.*)", record, re.M)
            self.functions[name] = {function: hits != "0" for hits, function in found}
            self.never[name] = defaultdict(list)
            for line, outcome in re.findall(r"^BRDA:(\d+),\d+,(\d+),[-0]$", record, re.M):
                self.never[name][int(line)].append(int(outcome))

    def disagreements(self, source):
        """The lines of `source` whose coverage is not what their comments say."""
        wrong = []
        for number, text in enumerate(source.read_text().splitlines(), 1):
            if mark := re.search(r"(?://|/\*) (ran|missed|none)(?: never:(\S+))?($| \*/)", text):
                outcomes = mark[2].split(",") if mark[2] else []
                never = [int(each in ("false", "else", "default")) for each in outcomes]
                wanted = {"ran": True, "missed": False, "none": None}[mark[1]], sorted(never)
                found = self.lines[source.name].get(number), sorted(self.never[source.name][number])
                if found != wanted:
                    wrong.append(f"{source.name}:{number} has {found}: {text.strip()}")
        return wrong


@pytest.fixture
def tracefile(project):
    return lambda name="cov.lcov": Tracefile(project.path / name)
