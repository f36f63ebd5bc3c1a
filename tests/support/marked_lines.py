"""Sources mark the lines that a finding must cite with `// at:NAME`."""

from pathlib import Path


def assert_cites_marks(error, source, name):
    (path,) = Path(__file__).parents[1].glob(f"emulator/*/{source}")
    lines = path.read_text().splitlines()
    marked = [number for number, line in enumerate(lines, 1) if line.endswith(f"// at:{name}")]
    assert marked
    for number in marked:
        assert f"{source}:{number} " in str(error)
