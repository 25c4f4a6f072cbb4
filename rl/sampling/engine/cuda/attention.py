"""Paged attention in Triton: one new token for each row, over the pool's pages in place."""

import torch
import triton
import triton.language as tl
from torch import Tensor

TOKENS_AT_ONCE = 64
PROGRAMS, MOST_SPLITS = 512, 16  # with few rows, each one's keys are split to fill the GPU


@triton.jit
def attend_kernel(  # type: ignore[no-untyped-def]
    queries, keys, values, table, spans, outputs, log_masses, scale, window,
    HEADS: tl.constexpr, GROUP: tl.constexpr, DIM: tl.constexpr,
    GROUP_BLOCK: tl.constexpr, DIM_BLOCK: tl.constexpr, TOKENS: tl.constexpr,
):  # fmt: skip
    """One program takes the query heads that share a key head, and a share of the row's keys."""
    row, head, split = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    splits = tl.num_programs(2)
    prompt_start, prompt_length = tl.load(spans + 4 * row), tl.load(spans + 4 * row + 1)
    own_start, length = tl.load(spans + 4 * row + 2), tl.load(spans + 4 * row + 3)
    oldest = tl.where(window > 0, tl.maximum(length - window, 0), 0)
    share = tl.cdiv(tl.cdiv(length - oldest, splits), TOKENS) * TOKENS
    first = oldest + split * share
    end = tl.minimum(first + share, length)

    member, dim = tl.arange(0, GROUP_BLOCK), tl.arange(0, DIM_BLOCK)
    query_head = (row * HEADS + head) * GROUP + member
    is_query = (member < GROUP)[:, None] & (dim < DIM)[None, :]
    query = tl.load(queries + query_head[:, None] * DIM + dim[None, :], is_query, 0.0)
    top = tl.full([GROUP_BLOCK], -1e30, tl.float32)
    mass = tl.zeros([GROUP_BLOCK], tl.float32)
    total = tl.zeros([GROUP_BLOCK, DIM_BLOCK], tl.float32)
    for start in range(first, end, TOKENS):
        position = start + tl.arange(0, TOKENS)
        is_seen = position < end
        offset = tl.where(position < prompt_length, prompt_start, own_start - prompt_length)
        page = tl.load(table + offset + position, is_seen, 0).to(tl.int64)
        cells = (page[:, None] * HEADS + head) * DIM + dim[None, :]
        is_real = is_seen[:, None] & (dim < DIM)[None, :]
        key, value = tl.load(keys + cells, is_real, 0.0), tl.load(values + cells, is_real, 0.0)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale
        scores = tl.where(is_seen[None, :], scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        mass = mass * decay + tl.sum(weights, 1)
        total *= decay[:, None]
        total += tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        top = new_top
    mass = tl.maximum(mass, 1e-30)  # a split may have no keys
    part = query_head * splits + split
    tl.store(outputs + part[:, None] * DIM + dim[None, :], total / mass[:, None], is_query)
    tl.store(log_masses + part, top + tl.log(mass), member < GROUP)


def block_sizes(query_heads: int, key_heads: int, dim: int) -> dict[str, int]:
    """`tl.dot` wants powers of two, from 16 up."""
    group = query_heads // key_heads
    padded = (max(triton.next_power_of_2(size), 16) for size in (group, dim))
    return {
        "HEADS": key_heads,
        "GROUP": group,
        "DIM": dim,
        **dict(zip(("GROUP_BLOCK", "DIM_BLOCK"), padded, strict=True)),
        "TOKENS": TOKENS_AT_ONCE if dim <= 128 else 16,  # to fit in shared memory
    }


# It writes to the pool, which no compiled code reads. To declare that would invite a copy of it.
@torch.library.custom_op("rlvr::paged_attention", mutates_args=())
def paged_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    keys: Tensor,
    values: Tensor,
    table: Tensor,
    spans: Tensor,
    tips: Tensor,
    scale: float,
    window: int,
) -> Tensor:
    """Writes each row's key and value to its page in `tips`, and attends. No window is 0.

    A row of `spans` has where its prompt's pages start in `table`, the prompt's length, where its
    own pages start, and its whole length.
    """
    keys.index_copy_(0, tips, key)
    values.index_copy_(0, tips, value)
    (rows, query_heads, dim), key_heads = query.shape, key.size(1)
    splits = min(triton.cdiv(PROGRAMS, rows * key_heads), MOST_SPLITS)
    dtype = query.dtype if splits == 1 else torch.float32
    parts = query.new_empty(rows, query_heads, splits, dim, dtype=dtype)
    log_masses = query.new_empty(rows, query_heads, splits, dtype=torch.float32)
    inputs = query.contiguous(), keys, values, table, spans, parts, log_masses, scale, window
    attend_kernel[rows, key_heads, splits](*inputs, **block_sizes(query_heads, key_heads, dim))
    if splits == 1:
        return parts.view(rows, query_heads, dim)
    return (parts * log_masses.softmax(2)[..., None]).sum(2).to(query.dtype)


@paged_attention.register_fake
def _output_like(query: Tensor, *_: object) -> Tensor:
    return query.new_empty(query.shape)
