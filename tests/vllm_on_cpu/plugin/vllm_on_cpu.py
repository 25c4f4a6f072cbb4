"""A plugin that lets vLLM 0.30's GPU wheel run on a CPU, with none of its compiled code.

It supplies attention, the cache's size and sleep. The scheduler, the prefix cache, the models, the
sampler, the stop rules and the loading of weights stay vLLM's own. `scripts/with_vllm` puts this
folder on the path, and vLLM then finds the plugin through the entry point beside this file.
"""

import math
import os

import torch
from torch.nn.functional import scaled_dot_product_attention
from vllm import _custom_ops
from vllm.engine.arg_utils import EngineArgs
from vllm.platforms.cpu import CpuPlatform
from vllm.v1.attention.backends import cpu_attn
from vllm.v1.worker.cpu_worker import CPUWorker

# The cache holds the share `gpu_memory_utilization` of this many tokens, whatever the model.
DEVICE_TOKENS = 65536
BLOCK_TOKENS = 32


def map_slots(query_starts, positions, block_table, slots, block_size):
    """Writes into `slots` where in the cache each new token's key and value belong."""
    requests = torch.repeat_interleave(query_starts.diff().long())
    positions = positions[: len(requests)]
    blocks = block_table[requests, positions // block_size].long()
    slots[: len(requests)] = blocks * block_size + positions % block_size


class Attention(cpu_attn.CPUAttentionBackendImpl):
    """Causal attention over vLLM's paged cache, one request at a time.

    A block is laid out token by token, so that one copy gathers a request's keys and values.
    """

    def do_kv_cache_update(self, layer, key, value, kv_cache, slot_mapping):
        by_slot = kv_cache.view(-1, 2, self.num_kv_heads, self.head_size)
        by_slot[slot_mapping] = torch.stack([key, value], dim=1)[: len(slot_mapping)]

    def forward(self, layer, query, key, value, kv_cache, attn_metadata, output, **_):
        if self.sliding_window != -1 or self.logits_soft_cap or self.alibi_slopes is not None:
            raise NotImplementedError("This plugin has only plain causal attention.")
        starts = attn_metadata.query_start_loc.tolist()
        for request, length in enumerate(attn_metadata.seq_lens.tolist()):
            blocks = attn_metadata.block_table[request, : math.ceil(length / BLOCK_TOKENS)]
            cached = kv_cache.index_select(0, blocks).view(-1, 2, self.num_kv_heads, self.head_size)
            keys, values = cached[None, :length].permute(2, 0, 3, 1, 4)
            new = slice(starts[request], starts[request + 1])
            output[new] = self._attend(query[new], keys, values)
        return output

    def _attend(self, queries, keys, values):
        if len(queries) == 1:
            # One token sees everything, so the heads that share a key can pass for positions.
            grouped = queries.view(1, self.num_kv_heads, -1, self.head_size)
            attended = scaled_dot_product_attention(grouped, keys, values, scale=self.scale)
            return attended.reshape(queries.shape)
        length = keys.size(2)
        visible = torch.ones(len(queries), length, dtype=torch.bool).tril(length - len(queries))
        attended = scaled_dot_product_attention(
            queries.transpose(0, 1)[None], keys, values, visible, scale=self.scale, enable_gqa=True
        )
        return attended[0].transpose(0, 1)


def sleep(worker, level=1):
    """Loses what a GPU would lose, so that a stale cache or a missed weight sync gives NaN."""
    lost = list(worker.model_runner.kv_caches)
    if level == 2:
        lost += worker.model_runner.get_model().parameters()
    for tensor in lost:
        tensor.data.fill_(math.nan)


def create_engine_config(arguments, *args, create=EngineArgs.create_engine_config, **kwargs):
    """Asks for eager fp32 in plain torch, and sizes the cache."""
    arguments.enforce_eager = True
    arguments.dtype = "float32"
    arguments.block_size = BLOCK_TOKENS
    arguments.compilation_config.custom_ops = ["none"]
    config = create(arguments, *args, **kwargs)
    model, cache = config.model_config, config.cache_config
    heads = model.get_total_num_hidden_layers() * model.get_total_num_kv_heads()
    token_bytes = 2 * heads * model.get_head_size() * torch.float32.itemsize
    cache.kv_cache_memory_bytes = int(cache.gpu_memory_utilization * DEVICE_TOKENS) * token_bytes
    return config


def do_nothing(*args, **kwargs):
    """Replaces what only prepares for the compiled kernels."""


def install():
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # which saves two processes their imports
    EngineArgs.create_engine_config = create_engine_config
    cpu_attn.CPUAttentionBackend.get_impl_cls = staticmethod(lambda: Attention)
    cpu_attn.CPUAttentionBackend.get_supported_head_sizes = staticmethod(list)  # any size
    torch.ops._C.compute_slot_mapping_kernel_impl = map_slots
    CpuPlatform.is_sleep_mode_available = lambda platform: True
    CPUWorker.sleep = sleep
    CPUWorker.wake_up = do_nothing
    cpu_attn._get_attn_isa = do_nothing
    _custom_ops.cpu_attn_get_scheduler_metadata = do_nothing
    torch.ops._C.init_cpu_memory_env = do_nothing
    torch.ops._C.silu_and_mul = None  # vLLM looks this up, and then uses its form in torch
