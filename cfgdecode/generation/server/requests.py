"""The options of a call to a server, and what one prompt asks of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from cfgdecode.arguments import one_or_many
from cfgdecode.chat.messages import Chat, texts_of
from cfgdecode.chat.prompts import Prompt
from cfgdecode.decoding.sequences import Inputs
from cfgdecode.errors import ArgumentError
from cfgdecode.formats.transport import as_request
from cfgdecode.formats.turns import TextFormat
from cfgdecode.frontends.composition import nodes
from cfgdecode.generation.openings import lead_of_answer
from cfgdecode.generation.options import CallOptions
from cfgdecode.generation.outputs import Output
from cfgdecode.generation.requests import plan_with
from cfgdecode.grammar import Grammar, first_fault
from cfgdecode.runtimes.server.completions import RequestSpec, Server
from cfgdecode.runtimes.settings import COMMON, read_settings

_KEYWORDS = tuple([each for each in COMMON if each != "max_time"])
# Each grammar as it is sent to a server, keyed by the lead before it.
_sent: WeakKeyDictionary[Grammar, dict[str, str]] = WeakKeyDictionary()


class ServerOptions(CallOptions):
    """The options for a model behind a server. The parameters are those of `CallOptions`."""

    more_context = "For a longer one, start the server with a larger context."

    def __init__(self, server: Server, keywords: Mapping[str, Any], *ours: Any, **named: Any) -> None:
        for name, value in keywords.items():
            if name not in _KEYWORDS and value is not None and (name, value) != ("num_beams", 1):
                raise ArgumentError(f"a server takes no keyword {name}; it takes {', '.join(_KEYWORDS)}")
        super().__init__(server.formatter, *ours, **named)
        if not self.canonical:
            raise ArgumentError("a server takes no canonical=False; its operator can set CFGDECODE_CANONICAL=0")
        self.server, self.settings = server, read_settings(keywords, keywords.get)
        self.stop_ids = () if keywords.get("eos_token_id") is None else tuple(one_or_many(keywords["eos_token_id"]))

    @property
    def follows_one_sequence(self) -> bool:
        return self.settings.samples == 1

    def context_length(self) -> int | None:
        return self.server.connection.model().context_length

    def sample_of(self, chat: Chat) -> Chat:
        """A new rendering takes two requests.

        So one fixed question stands for all the turns, and its rendering is reused.
        """
        return [*[each for each in chat[:1] if each["role"] != "user"], {"role": "user", "content": "Hello."}]


class ServerRequest(NamedTuple):
    spec: RequestSpec
    output: Output
    prompt_end: str  # It matters only for a model with thinking or headers, and is empty for any other.
    # What the template has before an answer, such as the end of open thinking. The server's grammar begins with it.
    lead: str
    new_tokens: int
    fills_context: bool
    prompt_text: str = ""


def plan_request(options: ServerOptions, prompt: Prompt, output: Output) -> ServerRequest:
    def planned(inputs: Inputs, output: Output, prefill: str, chat: Chat | None) -> ServerRequest:
        model, end, lead = options.model_format, "", ""
        thinking, text = model.thinking_and_text() if chat else (None, TextFormat())
        if output.thinking or thinking or text.header:
            is_usual = not inputs.ids or (chat and chat[-1]["role"] == "user")
            end = model.end_of_prompt() if is_usual else options.server.formatter.end_of(inputs.ids)
            output = output.after(end, prefill)
        if chat and end and output.thinking is None and output.answer and not output.is_free and not prefill:
            lead = "".join(lead_of_answer(model, end, output.answer, {})).removeprefix(end[len(end.rstrip()) :])
        texts = [text for message in chat for text in texts_of(message)] if chat else [str(prompt)]
        return _request(options, inputs, output, end, lead)._replace(prompt_text="\n".join(texts))

    return plan_with(options, prompt, output, planned)


def as_sent(grammar: Grammar, lead: str = "") -> str:
    known = _sent.setdefault(grammar, {})
    if lead not in known:
        known[lead] = as_request(Grammar(nodes.marker(lead)) + grammar if lead else grammar)
    return known[lead]


def _request(options: ServerOptions, inputs: Inputs, output: Output, prompt_end: str, lead: str) -> ServerRequest:
    grammar = None if output.is_free else output.grammar
    if grammar is not None and (place := first_fault(grammar, output.prefix)):
        raise ArgumentError(f"no sentence begins with the prefix, which goes wrong at {place}")
    wanted, context = options.max_new_tokens, options.context_length()
    limit: int | None = wanted
    if context is not None and inputs.ids:
        if len(inputs.ids) >= context:
            message = f"the prompt has {len(inputs.ids):,} tokens, and the model's context holds {context:,}"
            raise ArgumentError(f"{message}. {options.more_context}")
        limit = min(wanted, context - len(inputs.ids))
    elif context is not None and not options.has_own_limit and context < 2 * wanted:
        limit = None  # The length of the prompt is not known here.
    spec = RequestSpec(
        inputs,
        None if grammar is None else as_sent(grammar, lead),
        "",
        limit,
        options.on_limit == "warn",
        options.settings,
        options.seed,
        options.stop_ids,
        wants_alternatives=False,
        keeps_special_tokens=bool(prompt_end),  # Otherwise free text would not show where the thinking ends.
    )
    return ServerRequest(spec, output, prompt_end, lead, limit or context or wanted, limit != wanted)
