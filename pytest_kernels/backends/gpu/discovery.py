"""Listing a vendor's GPUs. A child process asks, so that no driver is loaded in a worker."""

from __future__ import annotations

import fcntl
import json
from dataclasses import asdict, replace

from pytest_kernels.backends.gpu.card_slots import open_shared, shared_path
from pytest_kernels.backends.gpu.child import Child, Died
from pytest_kernels.backends.gpu.driver import Card, DriverError
from pytest_kernels.backends.gpu.vendors import VENDORS
from pytest_kernels.device.archs import Target


def discover_cards(vendor: str, run_id: str | None) -> list[Card] | str:
    """The cards, or the reason why there are none. A run's workers share the first one's answer."""
    if run_id is None:
        return _ask(vendor)
    with open_shared(f"cards-{run_id}-{vendor}") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if not (text := file.read()):
            text = json.dumps(_ask(vendor), default=asdict)
            file.write(text)
    answer = json.loads(text)
    if isinstance(answer, str):
        return answer
    return [
        Card(name, identity, Target(**target), driver, ordinal)
        for name, identity, target, driver, ordinal in map(dict.values, answer)
    ]


def forget(run_id: str) -> None:
    for vendor in VENDORS:
        shared_path(f"cards-{run_id}-{vendor}").unlink(missing_ok=True)


def _ask(vendor: str) -> list[Card] | str:
    child = Child(VENDORS[vendor].driver)
    try:
        cards = [replace(card, ordinal=at) for at, card in enumerate(child.call("cards"))]
        return cards or "no GPU is visible"
    except Died as error:
        return ": ".join([str(error), *child.stderr.take().strip().splitlines()[-1:]])
    except DriverError as error:
        return " ".join(str(error).split())
    finally:
        child.kill()
