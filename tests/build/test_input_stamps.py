"""System headers are not read again while they keep their stamps, and no change is missed."""

import os

import pytest

from pytest_kernels.build import digests
from pytest_kernels.build.digests import Digests, Inputs


@pytest.fixture
def header(tmp_path):
    (tmp_path / "first").mkdir()
    (tmp_path / "second").mkdir()
    (path := tmp_path / "second" / "a.h").write_text("int one;")
    return path


def record(folder):
    digest = Digests()
    inputs = Inputs.record(folder, ["second/a.h"], ["first", "second"], ["a.h"], digest)
    return inputs, digest.stamps(folder, inputs.digests)


def test_a_file_that_has_just_changed_is_not_trusted_by_its_stamp(tmp_path, header, monkeypatch):
    monkeypatch.setattr(digests, "_STABLE_AFTER_NS", 10**15)
    assert record(tmp_path)[1] is None


def test_stamps_spare_the_reading_but_miss_nothing(tmp_path, header, monkeypatch):
    monkeypatch.setattr(digests, "_STABLE_AFTER_NS", -(10**15))
    inputs, stamps = record(tmp_path)

    def change():
        return inputs.change(tmp_path, Digests(), stamps)

    assert inputs.change(tmp_path, lambda path: pytest.fail(f"read {path}"), stamps) is None
    (shadow := tmp_path / "first" / "a.h").touch()
    assert change() == "first/a.h has been added"
    shadow.unlink()

    before = header.stat()
    for text, expected in (("int one;", None), ("int two;", "second/a.h has changed")):
        (copy := header.with_name(f"copy of {text}")).write_text(text)
        os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
        # The old file is kept, so that its inode cannot be used again.
        header.rename(header.with_name(f"before {text}"))
        copy.rename(header)
        assert change() == expected
    header.unlink()
    assert change() == "second/a.h no longer exists"
