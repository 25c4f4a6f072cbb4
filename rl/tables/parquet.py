"""Parquet, a batch at a time. pyarrow is slow to import, so only this file does."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow
import pyarrow.parquet

from rl.core import UserError
from rl.tables.files import InputFile
from rl.tables.rows import Row

BATCH_ROWS = 256


def _values(batch: Any) -> list[dict[str, Any]]:
    for index, field in enumerate(batch.schema):
        # By way of its shortest text, or a 32-bit 0.1 would become 0.10000000149.
        if field.type == pyarrow.float32():
            widened = batch.column(index).cast("string").cast("double")
            batch = batch.set_column(index, field.name, widened)
    return batch.to_pylist()


def arrow_rows(batches: Iterable[Any], name: object) -> Iterator[Row]:
    rows = (values for batch in batches for values in _values(batch))
    return (Row(values, f"{name}, row {number}") for number, values in enumerate(rows, 1))


def parquet_rows(source: InputFile) -> Iterator[Row]:
    try:
        with source.open() as file:
            batches = pyarrow.parquet.ParquetFile(file).iter_batches(BATCH_ROWS)
            yield from arrow_rows(batches, source.path)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(
            f"{source.path} is broken Parquet ({error}). Copy or download it again."
        ) from None
