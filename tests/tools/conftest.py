import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def library(tmp_path):
    def build(source, name, *flags):
        path = tmp_path / name
        subprocess.run(["cc", "-shared", "-fPIC", *flags, HERE / source, "-o", path], check=True)
        return str(path)

    return build
