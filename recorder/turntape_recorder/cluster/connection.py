"""Reach a scheduler, and say what to do when the cluster fails."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from distributed import Client, KilledWorker
from distributed.comm.core import CommClosedError

from turntape.display import one_line
from turntape.errors import TurntapeError

_CONNECT_S = 10


@contextmanager
def connected(address: str) -> Iterator[Any]:
    for name in "distributed", "distributed.client":  # They log each failure as a traceback.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_S)
    except (OSError, ValueError) as error:
        raise TurntapeError(
            f"No Dask scheduler answers at {one_line(address)}. Give the address that "
            f"`dask scheduler` printed, such as tcp://10.0.0.5:8786. ({one_line(str(error))})"
        ) from None
    with client:
        try:
            _check_versions(client)
            yield client
        except KilledWorker:
            raise TurntapeError(
                "One batch ended every worker that tried it, most likely for lack of memory. "
                "Give each worker more (dask worker --memory-limit), and run the export again."
            ) from None
        except (CancelledError, CommClosedError):
            raise TurntapeError(
                f"The scheduler at {address} went away. Start it, and run the export again."
            ) from None


def _check_versions(client: Any) -> None:
    """Another release could link by other rules."""
    ours = version("turntape")
    try:
        theirs = {client.run_on_scheduler(version, "turntape")}
        theirs.update(client.run(version, "turntape").values())
    except PackageNotFoundError:
        theirs = {"none"}
    if others := sorted(theirs - {ours}):
        raise TurntapeError(
            f"The scheduler and every worker need turntape[dask] {ours}, as this machine has, but "
            f"one has {others[0]}. Install it there, and start that process again."
        )
