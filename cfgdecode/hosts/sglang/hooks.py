"""Patches for what SGLang's registry cannot do: showing a grammar its request, and correcting a finish reason."""

from __future__ import annotations

import inspect
from typing import Any

from sglang.srt.constrained.grammar_manager import GrammarManager
from sglang.srt.managers.req import FINISH_LENGTH, Req

from cfgdecode.hosts.serving.interface import Interface
from cfgdecode.hosts.sglang.request import RequestGrammar

_SEES_REQUESTS = "_apply_request_reasoning_config"


def install(sglang: Interface) -> None:
    if Req.update_finish_state.__module__ == __name__:
        return
    configure = sglang.find(GrammarManager.__module__, f"GrammarManager.{_SEES_REQUESTS}", "self", "req")
    update_finish_state = sglang.find(Req.__module__, "Req.update_finish_state", "self", "new_accepted_len")
    for name in "request_finish", "set_finish_with_abort", "finished":
        sglang.find(Req.__module__, f"Req.{name}")
    for caller in "process_req_with_grammar", "get_ready_grammar_requests":  # After a cache hit, and after a miss.
        function = inspect.unwrap(sglang.find(GrammarManager.__module__, f"GrammarManager.{caller}"))
        if _SEES_REQUESTS not in function.__code__.co_names:
            raise sglang.unsupported(f"GrammarManager.{caller} does not call {_SEES_REQUESTS}")

    def with_request(manager: Any, req: Any, *arguments: Any, **options: Any) -> None:
        """Shows the grammar its request, since the registry passes on no token limit, stop ids or options."""
        configure(manager, req, *arguments, **options)
        if (own := _own_grammar(req)) is not None:
            own.begin(req, manager.scheduler)

    def with_true_reason(req: Any, new_accepted_len: int = 1, *arguments: Any, **options: Any) -> None:
        was_finished = req.finished()
        update_finish_state(req, new_accepted_len, *arguments, **options)
        if was_finished or not req.finished() or (own := _own_grammar(req)) is None:
            return
        reason = req.finished_reason.to_json()
        if reason["type"] == "stop" and not own.has_ended_by_itself(req, new_accepted_len, reason["matched"]):
            req.finished_reason = _LengthAtStop(req.finished_len or len(req.output_ids), reason["matched"])

    setattr(GrammarManager, _SEES_REQUESTS, with_request)
    Req.update_finish_state = with_true_reason


def _own_grammar(req: Any) -> RequestGrammar | None:
    own = getattr(req.grammar, "grammar", req.grammar)  # A reasoning parser wraps it.
    return own if isinstance(own, RequestGrammar) else None


class _LengthAtStop(FINISH_LENGTH):  # type: ignore[misc]
    """The reason "length", with the stop token or string that was matched, so that SGLang still trims it off."""

    def __init__(self, length: int, matched: int | str) -> None:
        super().__init__(length)
        self.matched = matched

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "matched": self.matched}
