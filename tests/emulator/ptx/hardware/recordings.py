"""Stores a GPU's outputs, and compares the emulator's with them.

An approximate form keeps all its outputs. An exact one keeps a digest of all, and the first few to
show what differs, so that thousands of cases take little room.
"""

import hashlib
import json
import lzma
import os
from pathlib import Path

import numpy as np

from hardware.operands import FORMATS, decode

FOLDER = Path(os.environ.get("PTX_RECORDINGS") or Path(__file__).with_name("recorded"))
_KEPT_CASES = 16


def _digest(*arrays):
    return hashlib.sha256(b"".join(a.astype("<u8").tobytes() for a in arrays)).hexdigest()[:16]


def _fields(kind, row):
    """The float format of a kind, and each element's bits with its place in the result."""
    name = kind.removesuffix("x2")
    if name == kind:
        return name, [(row, np.uint64(0))]
    return name, [(row >> at & np.uint64(0xFFFF), at) for at in map(np.uint64, (0, 16))]


def _comparable(form, outputs):
    """The outputs, with all ones in place of each NaN that is open."""
    if form.open_nans is None:
        return outputs
    outputs, is_open = outputs.copy(), True
    if form.open_nans:
        nans = map(np.isnan, map(decode, form.operands, form.inputs))
        is_open = sum(nans) >= form.open_nans
    for kind, row in zip(form.results, outputs, strict=True):
        name, fields = _fields(kind, row)
        for bits, at in fields if name in FORMATS else ():
            ones = np.uint64((2 << sum(FORMATS[name])) - 1)
            row[np.isnan(decode(name, bits)) & is_open] |= ones << at
    return outputs


def entry(form, outputs, keeps_all=False):
    """`outputs` has a row for each result."""
    kept = outputs if keeps_all or form.error else outputs[:, :_KEPT_CASES]
    rows = [" ".join(f"{value:x}" for value in row.tolist()) for row in kept]
    return [_digest(form.inputs), _digest(_comparable(form, outputs)), rows]


def save(path, device, entries):
    path.write_bytes(lzma.compress(json.dumps({"device": device, "forms": entries}).encode()))


def load(table):
    return json.loads(lzma.decompress((FOLDER / f"{table}.json.xz").read_bytes()))


def outputs_of(recorded):
    return np.array([[int(word, 16) for word in row.split()] for row in recorded[2]], "u8")


def _beyond_error(form, ours, theirs):
    """A NaN or an infinity must be matched. NaNs are not told apart."""
    kinds = [getattr(kind, "name", kind) for kind in form.operands]
    name, fields = _fields(form.results[0], ours[0])
    wrong = np.zeros(ours.shape[1], bool)
    for n, (bits, _) in enumerate(fields):
        mine, real = decode(name, bits), decode(name, _fields(form.results[0], theirs[0])[1][n][0])
        given = [_fields(kind, row) for kind, row in zip(kinds, form.inputs, strict=True)]
        given = [decode(kind, parts[n][0]) for kind, parts in given if kind in FORMATS]
        with np.errstate(all="ignore"):
            is_near = np.isfinite(real) & (abs(mine - real) <= form.error(given, real))
        wrong |= ~(is_near | (mine == real) | np.isnan(mine) & np.isnan(real))
    return wrong


def difference(form, ours, recorded):
    """Describes how the emulator's outputs differ from those recorded, or returns None."""
    if recorded is None or recorded[0] != _digest(form.inputs):
        return "has not been recorded with these operands; run hardware/record.py on a GPU"
    theirs = outputs_of(recorded)
    if form.error:
        wrong = _beyond_error(form, ours, theirs)
    else:
        kept = theirs.shape[1]
        theirs = np.hstack([theirs, ours[:, kept:]])
        wrong = (_comparable(form, ours) != _comparable(form, theirs)).any(axis=0)[:kept]
    if not wrong.any():
        if form.error or _digest(_comparable(form, ours)) == recorded[1]:
            return None
        return "differs in a case that is not kept; `record.py --keep-all` would show it"

    def show(rows, case):
        return ", ".join(f"{value:#x}" for value in rows[:, case].tolist())

    return f"differs in {wrong.sum()} of {len(wrong)} cases" + "".join(
        f"\n    {show(form.inputs, n)} gives {show(ours, n)}, but {show(theirs, n)} on the GPU"
        for n in np.flatnonzero(wrong)[:4]
    )
