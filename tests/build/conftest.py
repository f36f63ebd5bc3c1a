import shlex
import shutil
import textwrap

import pytest

from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.device.instance import Request
from pytest_kernels.findings import BuildError


class Workshop:
    """A folder of sources, a compiler and a build directory."""

    def __init__(self, folder, builddir, hipcc):
        self.folder, self.builddir, self.hipcc = folder, builddir, hipcc

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def request(self, entry, source="k.hip", arch="gfx90a", flags=(), defines=None, symbols=()):
        defines = tuple((defines or {}).items())
        return Request(
            self.folder / source, entry, arch, self.folder, tuple(flags), defines, tuple(symbols)
        )

    def builder(self, **options):
        """As a new run on a GPU has."""
        return Builder(self.builddir, Hipcc(self.hipcc), **{"checks": False, **options})

    def get(self, entry, **request):
        return self.builder().get(self.request(entry, **request))

    def error(self, entry, **request):
        with pytest.raises(BuildError) as caught:
            self.get(entry, **request)
        return str(caught.value)

    def batch(self, *entries, **request):
        """Each entry's instance, or the message of its error."""
        builder, results = self.builder(), {}
        builder.plan(self.request(entry, **request) for entry in entries)
        for entry in entries:
            try:
                results[entry] = builder.get(self.request(entry, **request))
            except BuildError as error:
                results[entry] = str(error)
        return results


class Spy:
    """A script round hipcc that logs its calls, and can sabotage those that compile a unit."""

    def __init__(self, folder):
        self.path, self._log, self._trick = (folder / name for name in ("hipcc", "log", "trick"))
        folder.mkdir()
        self.reset()
        self.path.write_text(
            textwrap.dedent(f"""\
                #!/bin/bash
                hipcc={shlex.quote(shutil.which("hipcc"))}
                log={shlex.quote(str(self._log))}
                echo call >> "$log"
                if [[ $* == *-fsanitize=array-bounds* ]]; then
                  echo checks >> "$log"
                  exec "$hipcc" "$@"
                fi
                for word in "$@"; do
                  if [[ $word == */unit.hip ]]; then
                    unit=$word
                    sed -n 's/.*_address = +(\\(.*\\));/entry \\1/p' "$unit" >> "$log"
                    echo unit >> "$log"
                    . {shlex.quote(str(self._trick))}
                  fi
                done
                exec "$hipcc" "$@"
            """)
        )
        self.path.chmod(0o755)

    def reset(self, trick=""):
        self._log.write_text("")
        self._trick.write_text(trick)

    @property
    def lines(self):
        return self._log.read_text().splitlines()

    @property
    def entries(self):
        return sorted(line[6:] for line in self.lines if line.startswith("entry "))


@pytest.fixture
def shop(tmp_path, shared_builddir):
    (tmp_path / "src").mkdir()
    return Workshop(tmp_path / "src", shared_builddir, "hipcc")


@pytest.fixture(params=["system", "recent"])
def each_shop(request, shop):
    """Once for each hipcc."""
    if request.param == "recent":
        shop.hipcc = request.getfixturevalue("recent_hipcc")
    return shop


@pytest.fixture(scope="session")
def _spy(tmp_path_factory):
    return Spy(tmp_path_factory.mktemp("spy") / "bin")


@pytest.fixture
def spy(_spy, shop):
    """The shop's compiler. It is one script for all tests, which so share a precompiled header."""
    _spy.reset()
    shop.hipcc = str(_spy.path)
    return _spy
