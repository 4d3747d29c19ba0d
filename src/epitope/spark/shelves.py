"""The files that tasks hand on: blocks of bytes under numbers, so that a reader takes only its own."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from epitope.files import naming_errors
from epitope.kernels.jit import Bytes

Put = Callable[[int, Any], None]


def _index(path: Path) -> Path:
    return path.with_suffix(".npy")


@contextmanager
def shelving(path: Path) -> Iterator[Put]:
    """Takes frames, and anything that lends its bytes."""
    places: list[tuple[int, int, int]] = []

    def put(number: int, block: Any) -> None:
        if isinstance(block, pl.DataFrame):
            block = block.write_ipc(None, compression="lz4").getbuffer()
        places.append((number, file.tell(), file.write(block)))

    with naming_errors(path), path.open("xb") as file:
        yield put
        np.save(_index(path), np.array(places, np.int64).reshape(-1, 3))


def blocks(path: Path, numbers: Iterable[int]) -> Iterator[Bytes]:
    """In the order in which they were put."""
    with naming_errors(path), path.open("rb") as file:
        places = np.load(_index(path))
        for _, at, size in places[np.isin(places[:, 0], list(numbers))]:
            file.seek(at)
            if file.readinto((block := np.empty(size, np.uint8)).data) < size:
                raise OSError("it ends early")
            yield block


def frames(path: Path, numbers: Iterable[int]) -> Iterator[pl.LazyFrame]:
    return (pl.scan_ipc(block.tobytes()) for block in blocks(path, numbers))
