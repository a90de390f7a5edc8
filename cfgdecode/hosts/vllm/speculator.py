"""The speculator of the method "cfgdecode": vLLM's `ngram`, with the grammar's draft in a constrained request's slots.

vLLM gives every request the same number of slots. So the slots that a grammar's draft leaves, and those of a request
without a constraint, keep what `ngram` put there.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable
from itertools import islice
from typing import Any

import torch

from cfgdecode.hosts.serving.service import Service
from cfgdecode.hosts.serving.settings import text_so_far
from cfgdecode.hosts.vllm.drafts import DraftService, RequestDrafter
from cfgdecode.hosts.vllm.interface import SPECULATION, SPECULATORS
from cfgdecode.hosts.vllm.probe import check_a_draft

_find, _NGRAM = SPECULATION.find, f"{SPECULATORS}.ngram.speculator"
_Ngram = _find(_NGRAM, "NgramGPUSpeculator", "vllm_config", "device", "req_states")
_find(_NGRAM, "NgramGPUSpeculator.add_request", "self", "req_index", "new_req_data")
_find(_NGRAM, "NgramGPUSpeculator.on_requests_finished", "self", "finished_req_ids")
_find(_NGRAM, "NgramGPUSpeculator.shutdown", "self")
_constraint_of = _find("vllm.v1.structured_output.request", "get_structured_output_key", "params")
_tokenizer_of = _find("vllm.tokenizers", "cached_tokenizer_from_config", "model_config")
_tensor_parallel_group = _find("vllm.distributed.parallel_state", "get_tp_group")


class GrammarSpeculator(_Ngram):  # type: ignore[misc, valid-type]
    def __init__(self, vllm_config: Any, device: torch.device, req_states: Any) -> None:
        super().__init__(vllm_config, device, req_states)
        self._states, self._is_compact = req_states, vllm_config.structured_outputs_config.disable_any_whitespace
        self.drafters: dict[int, RequestDrafter] = {}  # By the request's row in `req_states`.
        # All ranks must feed the same tokens, but they would not finish compiling in the same step. So only one rank
        # drafts.
        self._ranks = _tensor_parallel_group() if vllm_config.parallel_config.tensor_parallel_size > 1 else None
        self._service: DraftService | None = None
        if self._ranks is None or self._ranks.rank_in_group == 0:
            model = vllm_config.model_config
            service = Service(_tokenizer_of(model), model.get_vocab_size())
            self._service = DraftService(service, _thinking_end(vllm_config))
            check_a_draft(SPECULATION, self, service.vocabulary)
            logging.getLogger("vllm.cfgdecode").info("Structured outputs are drafted by cfgdecode.")

    def add_request(self, req_index: int, new_req_data: Any) -> None:
        """Begins to draft for a request. One that was preempted comes again, with its output so far."""
        super().add_request(req_index, new_req_data)
        self.drafters.pop(req_index, None)  # vLLM does not tell when a preempted request gives up its row.
        options = new_req_data.sampling_params and new_req_data.sampling_params.structured_outputs
        if self._service is None or options is None or options.all_constraints_none():
            return
        kind, source = _constraint_of(options)
        whitespace = "compact" if self._is_compact or options.disable_any_whitespace else "flexible"
        ids, prompt_length = new_req_data.prefill_token_ids, new_req_data.prompt_len
        after = text_so_far(new_req_data.sampling_params.extra_args)  # The scheduler has already refused a bad value.
        drafter = self._service.drafter(new_req_data.req_id, kind.name, source, whitespace, ids[:prompt_length], after)
        drafter.extend(ids[prompt_length:])
        self.drafters[req_index] = drafter

    def on_requests_finished(self, finished_req_ids: Iterable[str]) -> None:
        super().on_requests_finished(finished_req_ids)
        for name in finished_req_ids:
            if drafter := self.drafters.pop(self._states.req_id_to_index.get(name), None):
                drafter.start.cancel()

    @torch.inference_mode()
    def propose(self, input_batch: Any, *arguments: Any, **options: Any) -> torch.Tensor:
        drafts: torch.Tensor = super().propose(input_batch, *arguments, **options)
        if options.get("dummy_run") or options.get("num_speculative_tokens") == 0:
            return drafts
        self.write_drafts(drafts, input_batch.idx_mapping_np.tolist(), self._states)
        if self._ranks is not None:
            self._ranks.broadcast(drafts)
        return drafts

    def write_drafts(self, drafts: torch.Tensor, rows: list[int], states: Any) -> None:
        """Writes the drafts.

        `rows` maps each row of `drafts` to `states`. It waits for the device only for a grammar.
        """
        drafters = {place: self.drafters[row] for place, row in enumerate(rows) if row in self.drafters}
        if not drafters:
            return
        lengths, ids = states.total_len.gpu.tolist(), states.all_token_ids.gpu
        unread = [ids[rows[place], each.length : lengths[rows[place]]] for place, each in drafters.items()]
        new_tokens, slots = iter(torch.cat(unread).tolist()), drafts.tolist()  # One copy serves the whole batch.
        for (place, drafter), count in zip(drafters.items(), map(len, unread), strict=True):
            if count:  # There are none in the middle of a prefill.
                drafter.extend(list(islice(new_tokens, count)))
                draft = drafter.draft()[: len(slots[place])]
                slots[place][: len(draft)] = draft
        drafts.copy_(torch.tensor(slots))

    def shutdown(self) -> None:
        if self._service is not None:
            self._service.close()
        super().shutdown()


def _thinking_end(vllm_config: Any) -> list[int]:
    reasoning, settings = vllm_config.reasoning_config, vllm_config.structured_outputs_config
    if reasoning is None or not settings.reasoning_parser or settings.enable_in_reasoning:
        return []
    return list(reasoning.natural_reasoning_end_token_ids or ())
