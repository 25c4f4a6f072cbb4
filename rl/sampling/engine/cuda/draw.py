"""The draw in Triton. The same uniform number gives the token that `engine/draw.py` gives."""

import torch
import triton
import triton.language as tl
from torch import Tensor

WORDS_AT_ONCE = 1024


@triton.jit
def _weights(logits, start, words, top, temperature, floor, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    word = start + tl.arange(0, BLOCK)
    logit = tl.load(logits + word, word < words, float("-inf")).to(tl.float32)
    weight = tl.exp((logit - top) / temperature)
    return tl.where(weight >= floor, weight, 0.0)


@triton.jit
def _total(logits, words, top, temperature, floor, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    total = tl.zeros([], tl.float64)
    for start in range(0, words, BLOCK):
        weight = _weights(logits, start, words, top, temperature, floor, BLOCK)
        total += tl.sum(weight, 0).to(tl.float64)
    return total


@triton.jit
def _highest_floor(  # type: ignore[no-untyped-def]
    logits, words, top, temperature, floor, wanted, BY_COUNT: tl.constexpr, BLOCK: tl.constexpr
):
    """The largest weight such that those from it up hold `wanted`, in number or in mass.

    Positive floats sort as their bits do, so each pass settles three bits, and nothing is sorted.
    """
    bits, digit = tl.zeros([], tl.int32), tl.arange(0, 8)
    for shift in range(27, -1, -3):  # no weight is above 1, so the top two bits are 0
        candidates = (bits + (digit << shift)).to(tl.float32, bitcast=True)
        held = tl.zeros([8, BLOCK], tl.float32)
        for start in range(0, words, BLOCK):
            weight = _weights(logits, start, words, top, temperature, floor, BLOCK)[None, :]
            held += tl.where(weight >= candidates[:, None], 1.0 if BY_COUNT else weight, 0.0)
        bits += tl.max(tl.where(tl.sum(held, 1) >= wanted, digit, 0), 0) << shift
    return tl.maximum(bits.to(tl.float32, bitcast=True), floor)


@triton.jit
def draw_kernel(all_logits, settings, uniforms, tokens, logprobs, words, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    row, lane = tl.program_id(0), tl.arange(0, BLOCK)
    logits = all_logits + row.to(tl.int64) * words
    temperature = tl.load(settings + 3 * row)
    top_p, top_k = tl.load(settings + 3 * row + 1), tl.load(settings + 3 * row + 2)
    top, token = tl.full([], float("-inf"), tl.float32), tl.zeros([], tl.int32)
    for start in range(0, words, BLOCK):
        logit = tl.load(logits + start + lane, start + lane < words, float("-inf")).to(tl.float32)
        token = tl.where(tl.max(logit, 0) > top, start + tl.argmax(logit, 0), token)
        top = tl.maximum(top, tl.max(logit, 0))
    logprob = tl.zeros([], tl.float32)
    if temperature > 0:
        floor = tl.zeros([], tl.float32)
        if top_k > 0:
            floor = _highest_floor(logits, words, top, temperature, floor, top_k, True, BLOCK)
        if top_p < 1:
            mass = top_p * _total(logits, words, top, temperature, floor, BLOCK).to(tl.float32)
            floor = _highest_floor(logits, words, top, temperature, floor, mass, False, BLOCK)
        total = _total(logits, words, top, temperature, floor, BLOCK)
        point = tl.load(uniforms + row) * total
        # The last block, and then the last token, that has weight and starts before the point.
        block, before, passed = tl.zeros([], tl.int32), total * 0, total * 0
        for start in range(0, words, BLOCK):
            part = tl.sum(_weights(logits, start, words, top, temperature, floor, BLOCK), 0)
            is_reached = (part > 0) & (passed <= point)
            block, before = tl.where(is_reached, start, block), tl.where(is_reached, passed, before)
            passed += part.to(tl.float64)
        weight = _weights(logits, block, words, top, temperature, floor, BLOCK).to(tl.float64)
        is_first = lane == tl.argmax((weight > 0).to(tl.int32), 0)
        starts_before = before + (tl.cumsum(weight, 0) - weight) <= point
        place = tl.max(tl.where((weight > 0) & (starts_before | is_first), lane, 0), 0)
        token = block + place
        logprob = tl.log((tl.sum(tl.where(lane == place, weight, 0.0), 0) / total).to(tl.float32))
    tl.store(tokens + row, token)
    tl.store(logprobs + row, logprob)


def fused_draw(logits: Tensor, settings: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's token and its log-probability. `settings` has temperature, top-p and top-k."""
    rows, words = logits.shape
    tokens = logits.new_empty(rows, dtype=torch.int64)
    logprobs = logits.new_empty(rows, dtype=torch.float32)
    inputs = logits.contiguous(), settings, uniforms.contiguous(), tokens, logprobs, words
    draw_kernel[(rows,)](*inputs, BLOCK=WORDS_AT_ONCE, num_warps=8)
    return tokens, logprobs
