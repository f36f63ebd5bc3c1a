"""The CMake module, with real cmake and ctest."""

import re
import sysconfig

import pytest


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_configure_build_and_test(suite, plain, manual, tmp_path, monkeypatch, generator):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=":")
    (suite.path / "k").rename(suite.path / "kernels")
    suite.write("CMakeLists.txt", manual("ci.md", "cmake"))
    suite.write("kernels/test_other.py", "import pytest\ndef test_later(): pytest.skip('later')")
    tree, run = tmp_path / "build tree", suite.pytester.run

    def build():
        result = run("cmake", "--build", tree)
        assert result.ret == 0
        return re.findall(r"kernels: (\d+) instances? built", result.stdout.str())

    def ctest(*args):
        output = run("ctest", "--test-dir", tree, *args).stdout.str()
        return dict(re.findall(r"#\d+: kernels:kernels/(\S+) [. *]+(\w+)", output))

    assert run("cmake", "-G", generator, "-S", ".", "-B", tree).ret == 0
    assert not list(tree.rglob("unit.co"))
    assert build() == ["8"]
    assert build() == []
    assert ctest("-L", "smoke") == {
        "scale.scale.smoke": "Passed",
        "test_plain.test_twice.smoke": "Passed",
    }
    assert ctest("-LE", "smoke") == {
        "scale.scale.unit": "Passed",
        "scale.scale.extended": "Passed",
        "test_other.test_later": "Skipped",
    }
    assert {file.name for file in suite.path.glob("kernels/*")}.isdisjoint({"__pycache__"})

    suite.write("kernels/factor.h", "#define FACTOR 3")
    # The plain test fails before it names its second kernel.
    assert build() == ["7"]
    assert ctest("-L", "extended") == {"scale.scale.extended": "Failed"}

    spec = (suite.path / "kernels/scale_kernelspec.py").read_text().replace("2 * x", "3 * x")
    suite.write("kernels/scale_kernelspec.py", spec)
    suite.write("kernels/new_kernelspec.py", spec.replace("[128]", "[256]"))
    assert build() == ["2"]
    assert ctest("-L", "extended") == {
        "new.scale.extended": "Passed",
        "scale.scale.extended": "Passed",
    }
