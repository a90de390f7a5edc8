"""One completion request in the form that vLLM or SGLang takes, and its reply."""

from __future__ import annotations

import math
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cfgdecode.decoding.sequences import Inputs
from cfgdecode.errors import ServerError
from cfgdecode.runtimes.server.connection import Connection
from cfgdecode.runtimes.server.formatter import ServerFormatter, without_new_turn
from cfgdecode.runtimes.settings import Settings

_ALTERNATIVES = 8  # The other tokens asked for at each place. vLLM gives at most 20 by default.
# A server shows a special token by its name, and a part of a character as U+FFFD or as nothing. Neither is text.
_NO_TEXT = re.compile(r"\A(?:<[^<>]*\w[^<>]*>|\[/?[A-Za-z_]+\]|)\Z|\ufffd")
# SGLang shows the bytes of a partial character as Latin-1. They begin inside a character, or end inside one.
_BYTES_AS_LATIN_1 = re.compile(r"[\x80-\xbf][\0-\xff]*|[\0-\xff]*[\xc2-\xf4][\x80-\xbf]{0,2}")
# The stop reasons of our plugin. Under vLLM's Rust front end, it cannot turn the finish reason into "length" as well.
_MARKS_OF_THE_LIMIT = "cfgdecode_shortened", "cfgdecode_cut_off"


class RequestSpec(NamedTuple):
    """The contents of one request."""

    inputs: Inputs
    grammar: str | None  # As `as_request` gives it.
    after: str  # The start of the output. It is put into the prompt, and the reply is the rest.
    max_tokens: int | None  # With None, the server takes the room in its context.
    steers: bool
    settings: Settings
    seed: int | None
    stop_ids: tuple[int, ...]
    wants_alternatives: bool
    keeps_special_tokens: bool  # Under a grammar they are always kept, since it may name them.


class Token(NamedTuple):
    text: str
    probability: float
    alternatives: dict[str, float]  # The other likely tokens that are text, with the probability of each.


@dataclass
class Reply:
    """A server's reply, which grows while it is read."""

    text: str = ""
    reasoning: str = ""  # What the server's own parser has taken out of a chat's reply.
    tokens: list[Token] = field(default_factory=list)
    finish_reason: str | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    new_tokens: int = 0


class Server:
    """A model behind an address. It lives as long as its `Generator`."""

    tokenizer = None

    def __init__(self, connection: Connection) -> None:
        self.connection, self.formatter = connection, ServerFormatter(connection)

    @property
    def model(self) -> str:
        return self.connection.given_model or self.connection.model().name

    def clear_cache(self) -> None:
        """Forgets what is known of the server, which may have been started anew with another model."""
        self.connection.forget_model()
        self.formatter = ServerFormatter(self.connection)

    def complete(self, spec: RequestSpec, *, is_stream: bool) -> Generator[Reply, None, None]:
        """Yields the reply: for a stream after each event or pause, and always at the end, with its finish reason."""
        is_chat = spec.inputs.chat_fields is not None
        url, body, reply = "/chat/completions" if is_chat else "/completions", self._body(spec), Reply()
        if body.get("continue_final_message") and not self.formatter.can_continue():
            raise self.connection.error(
                "shows no sign of heeding continue_final_message, which a prefix, a begun answer and a retry need"
            )
        if is_stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        finish_reason, kind = None, self.connection.model().kind
        with closing(self.connection.events(url, body) if is_stream else self._whole(url, body)) as chunks:
            for chunk in self._with_advice(chunks, spec):
                try:
                    finish_reason = _read(chunk, reply, spec, kind) or finish_reason
                except (AttributeError, LookupError, TypeError, ValueError):
                    raise self.connection.error(f"gave a reply that is not as in OpenAI's API: {chunk!r}") from None
                if is_stream and not finish_reason:
                    yield reply
        if finish_reason not in ("stop", "length"):
            raise self.connection.error(f"ended its reply too soon, with the finish reason {finish_reason!r}")
        if finish_reason == "length" and not (spec.steers and spec.grammar):
            reply.text = reply.text.rstrip("\ufffd")  # The limit may have cut the last character.
        reply.finish_reason = finish_reason
        yield reply

    def log_probabilities(self, prompts: list[list[int]], start: int) -> list[float]:
        """The log probability of each prompt's tokens from `start` on."""
        body = {"model": self.connection.model().name, "prompt": prompts, "max_tokens": 1, "temperature": 0}
        reply = self.connection.post("/completions", body | {"echo": True, "logprobs": 1})
        try:
            choices = sorted(reply["choices"], key=lambda each: each["index"])
            rows = [x["logprobs"]["token_logprobs"][start : len(ids)] for x, ids in zip(choices, prompts, strict=True)]
            if all(len(row) == len(ids) - start for row, ids in zip(rows, prompts, strict=True)):
                return list(map(math.fsum, rows))
        except (LookupError, TypeError, ValueError):
            pass
        raise self.connection.error("gives no probabilities for the tokens of a prompt, which classify needs")

    def _whole(self, url: str, body: Mapping[str, Any]) -> Generator[dict[str, Any], None, None]:
        yield self.connection.post(url, body)

    def _with_advice(self, chunks: Iterator[dict[str, Any]], spec: RequestSpec) -> Iterator[dict[str, Any]]:
        try:
            yield from chunks
        except ServerError as error:
            # Another back end quotes the first words of a grammar that it cannot read, or gives its own name.
            signs = "cfgdecode ::=", "ebnf", "xgrammar", "guidance", "invalid grammar", "failed to parse"
            if spec.grammar is None or error.status != 400 or not any(each in str(error).lower() for each in signs):
                raise
            raise ServerError(f"{error}\nIs the server running cfgdecode?", error.status) from None

    def _body(self, spec: RequestSpec) -> dict[str, Any]:
        model, settings = self.connection.model(), spec.settings
        body: dict[str, Any] = {"model": model.name, "temperature": settings.temperature, **self._prompt(spec)}
        # Each setting is sent, since the server would otherwise take the model's own defaults.
        if settings.temperature:
            body |= {"top_k": settings.top_k or -1, "top_p": settings.top_p or 1e-9, "min_p": settings.min_p}
        optional = {
            "repetition_penalty": settings.repetition_penalty,
            "max_tokens": spec.max_tokens,
            "seed": None if spec.seed is None else spec.seed % 2**63,
            "stop": list(settings.stop_strings) or None,
            "stop_token_ids": list(spec.stop_ids) or None,
        }
        body |= {name: value for name, value in optional.items() if value is not None}
        if spec.wants_alternatives and spec.inputs.chat_fields is None:
            body["logprobs"] = _ALTERNATIVES
        if spec.keeps_special_tokens or spec.grammar is not None:
            body["skip_special_tokens"] = False
        if spec.grammar is None:
            return body
        ours = {"cfgdecode_on_limit": "warn" if spec.steers else "cut"}
        ours |= {"cfgdecode_after": spec.after} if spec.after else {}
        # Each server ignores the other's fields, so a server of an unknown kind gets both.
        if model.kind != "sglang":
            body |= {"structured_outputs": {"grammar": spec.grammar}, "vllm_xargs": ours}
        if model.kind != "vllm":
            body |= {"ebnf": spec.grammar, "custom_params": ours}
        return body

    def _prompt(self, spec: RequestSpec) -> dict[str, Any]:
        ids, fields = spec.inputs.ids, spec.inputs.chat_fields
        if fields is None:
            return {"prompt": self.formatter.with_text(ids, spec.after) if spec.after else ids}
        if not spec.after:
            return dict(fields)
        *earlier, last = fields["messages"]
        if last["role"] != "assistant":
            earlier, last = [*earlier, last], {"role": "assistant", "content": ""}
        messages = [*earlier, {**last, "content": last["content"] + spec.after}]
        return {**fields, "messages": messages, **without_new_turn(self.connection, is_continued=True)}


def _read(chunk: Mapping[str, Any], reply: Reply, spec: RequestSpec, kind: str | None) -> str | None:
    """Adds a whole reply, or a piece of a stream, and gives any finish reason."""
    if usage := chunk.get("usage"):
        reply.prompt_tokens, reply.new_tokens = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
        reply.cached_tokens = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    if not chunk.get("choices"):
        return None
    choice = chunk["choices"][0]
    message = choice.get("message") or choice.get("delta") or {}
    reply.text += choice.get("text") or message.get("content") or ""
    reply.reasoning += message.get("reasoning") or message.get("reasoning_content") or ""
    reason: str | None = choice.get("finish_reason")
    if (stop := choice.get("stop_reason") or choice.get("matched_stop")) in spec.settings.stop_strings:
        reply.text += stop  # A local model's output ends with its stop string too.
        # The server chose its reason from the text without the stop string.
        if reason == "length" and not spec.steers:
            reason = "stop"
    elif reason and stop in _MARKS_OF_THE_LIMIT:
        reason = "length"
    if (scores := choice.get("logprobs")) and scores.get("top_logprobs") and "tokens" in scores:
        for text, score, others in zip(
            scores["tokens"], scores["token_logprobs"], scores["top_logprobs"], strict=False
        ):
            alternatives = {x: math.exp(y) for x, y in (others or {}).items() if y is not None and _is_text(x, kind)}
            reply.tokens.append(Token(text, math.exp(score or 0), alternatives))
    return reason


def _is_text(token: str, kind: str | None) -> bool:
    """Whether a token is surely text. Leaving a doubtful one out only loses one alternative for a retry."""
    return not _NO_TEXT.search(token) and (kind == "vllm" or not _BYTES_AS_LATIN_1.fullmatch(token))
