"""Takes the code object for one architecture from an image: a bundle, or a code object itself.

Damage raises ValueError.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_kernels.build.binary import bundle
from pytest_kernels.build.binary.sections import ELF_MAGIC
from pytest_kernels.build.compilers.amd import code_object
from pytest_kernels.device.archs import architecture, runs_on
from pytest_kernels.findings import SetupError

# The end of a bundle entry's name or of a code object's target: a processor and its features.
_TARGET = re.compile(r"-(gfx[\w-]+|amdgcnspirv)(:.*)?$")
_TYPE, _RELOCATABLE = 16, 1
_MACHINE = slice(18, 20)
_AMDGPU = (224).to_bytes(2, "little")


def architectures_in(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(found[1] for found in map(_TARGET.search, names) if found))


def code_objects(image: bytes) -> dict[str, bytes]:
    """The code for each architecture. Features such as `xnack` do not matter to the emulator."""
    if bundle.is_bundle(image):
        files = bundle.contents(image)
    else:
        _require_code_object(image)
        files = {code_object.read_target(image): image}
    # Of two variants, the one that a GPU runs by default comes last, and so is kept.
    names = sorted(files, key=lambda name: "xnack+" not in name)
    return {found[1]: files[name] for name in names if (found := _TARGET.search(name))}


def code_object_for(image: bytes, origin: str, wanted: str) -> bytes:
    """Raises SetupError if the image, which `origin` names, has no code that runs on `wanted`."""
    objects = code_objects(image)
    # As in HIP, the chip's own code comes before a generic target's.
    for arch in sorted(objects, key=lambda arch: arch != wanted):
        if arch == wanted or runs_on(arch, wanted):
            _require_code_object(objects[arch])
            return objects[arch]
    known = next(filter(architecture, objects), None)
    choose = f"emulate that with --arch {known} (in pytest, --kernel-arch), or "
    raise SetupError(
        f"{origin} is built for {', '.join(objects) or 'no GPU'}, not for {wanted};"
        f" {choose if known else ''}build it with --offload-arch={wanted}"
    )


def _require_code_object(image: bytes) -> None:
    if image.startswith(b"BC\xc0\xde"):
        raise ValueError("it is bitcode that has not been linked, as -fgpu-rdc leaves it")
    if not image.startswith(ELF_MAGIC) or image[_MACHINE] != _AMDGPU:
        raise ValueError("it is neither an offload bundle nor an AMD code object")
    if image[_TYPE] == _RELOCATABLE:
        raise ValueError("it is an object file that has not been linked; build it without -c")
