import os
import threading

from pytest_kernels.standin.output import Output


def test_each_take_gives_what_is_new():
    output = Output()
    for text in ("one", "", "two\n"):
        os.write(output.descriptor, text.encode())
        assert output.take() == text


def test_a_flood_keeps_its_start_and_its_end():
    output = Output()
    os.write(output.descriptor, b"start" + bytes(5 << 20) + b"end")
    text = output.take()
    assert text.startswith("start")
    assert text.endswith("end")
    assert "bytes are left out" in text
    assert len(text) < 3 << 20
    assert output.take() == ""


def test_the_thread_ends_with_its_output():
    before = set(threading.enumerate())
    output = Output()
    (reader,) = set(threading.enumerate()) - before
    del output
    reader.join(60)
    assert not reader.is_alive()
