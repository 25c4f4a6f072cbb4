"""Parquet and Arrow, a batch at a time. pyarrow is slow to import, so only this file does."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow
import pyarrow.ipc
import pyarrow.parquet

from rl.core.types import UserError
from rl.tasks.tables.files import InputFile
from rl.tasks.tables.limits import MAX_DEPTH, too_deep, too_large
from rl.tasks.tables.rows import Row

BATCH_ROWS = 256


def _values(batch: Any) -> list[dict[str, Any]]:
    for index, field in enumerate(batch.schema):
        # By way of its shortest text, or a 32-bit 0.1 would become 0.10000000149.
        if field.type == pyarrow.float32():
            widened = batch.column(index).cast("string").cast("double")
            batch = batch.set_column(index, field.name, widened)
    return batch.to_pylist()


def _is_too_deep(types: list[Any]) -> bool:
    for _ in range(MAX_DEPTH):
        types = [each.field(at).type for each in types for at in range(each.num_fields)]
    return bool(types)


def _size(row: Any) -> int:
    """A column of categories holds the values of all rows, and only this row's counts."""
    columns = (
        column.cast(column.type.value_type) if pyarrow.types.is_dictionary(column.type) else column
        for column in row.columns
    )
    return sum(column.nbytes for column in columns)


def arrow_rows(batches: Iterable[Any], name: object, limit: int) -> Iterator[Row]:
    done = 0
    for batch in batches:
        if not done and _is_too_deep(batch.schema.types):
            raise too_deep(f"{name}, row 1")
        for at in range(len(batch)) if batch.nbytes > limit else ():
            if _size(batch.slice(at, 1)) > limit:
                raise too_large(f"{name}, row {done + at + 1}", limit)
        for number, values in enumerate(_values(batch), done + 1):
            yield Row(values, f"{name}, row {number}")
        done += len(batch)


def _broken(source: InputFile, kind: str, error: Exception) -> UserError:
    return UserError(f"{source.path} is broken {kind} ({error}). Copy or download it again.")


def _batch_rows(metadata: Any, limit: int) -> int:
    """Fewer where the rows are huge, so that one is refused before many are unpacked."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    widest = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    return min(BATCH_ROWS, 1 + limit // (widest + 1))


def parquet_rows(source: InputFile) -> Iterator[Row]:
    try:
        with source.open() as file:
            table = pyarrow.parquet.ParquetFile(file)
            batches = table.iter_batches(_batch_rows(table.metadata, source.max_row))
            yield from arrow_rows(batches, source.path, source.max_row)
    except (pyarrow.ArrowException, OSError) as error:
        raise _broken(source, "Parquet", error) from None


def _ipc_batches(source: InputFile) -> Iterator[Any]:
    try:
        with source.open() as file:
            if source.head.startswith(b"ARROW1"):
                reader = pyarrow.ipc.open_file(file)
                batches: Iterable[Any] = map(reader.get_batch, range(reader.num_record_batches))
            else:
                batches = pyarrow.ipc.open_stream(file)
            for batch in batches:
                yield from (batch.slice(at, BATCH_ROWS) for at in range(0, len(batch), BATCH_ROWS))
    except (pyarrow.ArrowException, OSError) as error:
        raise _broken(source, "Arrow", error) from None


def ipc_rows(shards: Iterable[InputFile], name: object, limit: int) -> Iterator[Row]:
    return arrow_rows((batch for shard in shards for batch in _ipc_batches(shard)), name, limit)
