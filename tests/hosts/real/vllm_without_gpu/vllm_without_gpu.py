"""For tests only: stands in for the native kernels that vLLM's CUDA wheel lacks on a CPU."""

import functools

import torch


def store(key, value, key_cache, value_cache, slots, *args, **kwargs):
    count, block_size = min(len(slots), len(key)), key_cache.shape[2]
    used = slots[:count] >= 0
    slots = slots[:count][used].long()
    key_cache[slots // block_size, :, slots % block_size] = key[:count][used]
    value_cache[slots // block_size, :, slots % block_size] = value[:count][used]


def attend(*, query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **kwargs):
    starts, block_size = query_start_loc.tolist(), key_cache.shape[2]
    for row, length in enumerate(seq_lens.tolist()):
        first, last = starts[row], starts[row + 1]
        if first == last:
            continue
        blocks = block_table[row, : -(-length // block_size)].long()
        keys, values = (c[blocks].transpose(0, 1).flatten(1, 2)[:, :length] for c in (key_cache, value_cache))
        causal = torch.ones(last - first, length, dtype=torch.bool).tril(length - (last - first))
        output[first:last] = torch.nn.functional.scaled_dot_product_attention(
            query[first:last].transpose(0, 1), keys, values, attn_mask=causal, scale=scale, enable_gqa=True
        ).transpose(0, 1)


@functools.cache  # Runs once, and keeps the library alive.
def register():
    library = torch.library.Library("_C", "FRAGMENT")
    library.define("init_cpu_memory_env(int[] nodes) -> ()")
    library.impl("init_cpu_memory_env", lambda nodes: None, "CompositeExplicitAutograd")

    from triton.runtime import interpreter
    from vllm import _cpu_ops as ops
    from vllm.v1.sample.ops import topk_topp_sampler

    ops.cpu_attn_reshape_and_cache = store
    ops.cpu_attention_with_kv_cache = attend
    ops.cpu_attn_get_scheduler_metadata = lambda **kwargs: torch.empty(0)
    topk_topp_sampler.HAS_TRITON = False

    builder = interpreter.InterpreterBuilder
    load = builder.create_masked_load
    builder.create_masked_load = lambda self, pointers, mask, *rest: load(
        self, pointers, interpreter.TensorHandle(mask.data.astype(bool), mask.dtype), *rest
    )
    builder.create_masked_store = lambda self, pointers, value, mask, *rest: interpreter._interpreter.store(
        pointers.data, value.data, mask.data.astype(bool)
    )
    return library
