"""Rewrites a chat so that the model's template renders all of it.

Nothing here knows a template by name. A probe with the chat's outline is rendered (see outlines.py), and if all of it
shows, the chat stays as it is. Otherwise every rewrite that might help is applied to the probe, and then each is undone
that the template turns out not to need. The choice is remembered for the template and the outline.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from cfgdecode.chat import rewrites
from cfgdecode.chat.messages import Chat, thinking_of
from cfgdecode.chat.outlines import PROBE_TOOL, THOUGHT, CallOutline, Faults, MessageOutline, Outline, Probe, outline_of
from cfgdecode.chat.prompts import Prompter
from cfgdecode.chat.rewrites import Rewrite, rewritten
from cfgdecode.chat.turns import probes
from cfgdecode.chat.turns.thinking import writes_thinking_parts
from cfgdecode.errors import ArgumentError, warn
from cfgdecode.formats.tools import Tools
from cfgdecode.grammar import Grammar

T = TypeVar("T")
Rewrites = frozenset[Rewrite]

# No template refuses these rewrites. Those that change a chat the most come first, and so are the first to be undone.
_HARMLESS: tuple[Rewrite, ...] = (
    rewrites.system_as_user,
    rewrites.other_roles_as_user,
    rewrites.text_before_calls,
    rewrites.one_call_per_turn,
    rewrites.alternating_turns,
    rewrites.later_system_as_user,
    rewrites.no_empty_content,
    rewrites.merged_turns,
    rewrites.arguments_as_object,
    rewrites.short_ids,
    rewrites.plain_content,
)
# A template that needs one of these forms of a call refuses the others, so they are tried in turn, the best first.
_OWN_CALLS: list[set[Rewrite]] = [
    set(),
    {rewrites.arguments_as_text},
    {rewrites.none_beside_calls},
    {rewrites.arguments_as_text, rewrites.none_beside_calls},
]
_CALLS: list[set[Rewrite]] = [
    *_OWN_CALLS,
    *[each | {rewrites.results_as_user} for each in _OWN_CALLS],
    {rewrites.calls_as_text},
    {rewrites.calls_as_text, rewrites.results_as_user},
]
_USER = MessageOutline("user")


class _Choice(NamedTuple):
    rewrites: Rewrites
    roles_left_out: tuple[str, ...] = ()  # The roles whose text the template drops in spite of the rewrites.


def rewriter(prompter: Prompter, chat: Chat, tools: Sequence[Any] = (), answer: Grammar | None = None) -> Rewrite:
    """A function that makes the checked `chat` fit the template. It also serves once a description is added."""
    if "tool_calls" in chat[-1]:
        raise ArgumentError(
            'the last message has tool_calls: append the result of each, as {"role": "tool", "content": ...}'
        )
    template = _Template(prompter, bool(tools))
    first: set[Rewrite] = set()
    if any(each["role"] == "developer" for each in chat) and not template.knows_developer():
        first.add(rewrites.developer_as_system)
    if any(each["role"] == "tool" for each in chat) and _is_out_of_order(chat) and not template.reads_ids():
        first.add(rewrites.results_in_order)
    if any(map(thinking_of, rewrites.plain_content(chat))) and not template.knows_thinking():
        first.add(rewrites.thinking_as_part if template.writes_thinking_parts() else rewrites.thinking_as_text)
    if any("tool_calls" in each for each in chat) and template.has_names_in_ids():
        first.add(rewrites.names_in_ids)
    if rewrites.open_thinking_under_its_key(chat) is not chat and template.closes_thinking_before_text():
        first.add(rewrites.open_thinking_under_its_key)
    chosen, left_out = template.choice(outline_of(rewritten(chat, first)))
    if left_out:
        warn(f"the chat template leaves out some of the chat, from messages with the role {' and '.join(left_out)}")
    return partial(rewritten, rewrites=chosen | first, tools=answer if isinstance(answer, Tools) else None)


def _is_out_of_order(chat: Chat) -> bool:
    return list(map(id, rewrites.results_in_order(chat))) != list(map(id, chat))


class _Template:
    """What probes show about a template, with or without tools. Each answer is remembered."""

    def __init__(self, prompter: Prompter, has_tools: bool) -> None:
        self._prompter, self._tools = prompter, [PROBE_TOOL] if has_tools else []

    def choice(self, outline: Outline) -> _Choice:
        return self._once(outline, lambda: self._choose(outline))

    def knows_developer(self) -> bool:
        """Whether the "developer" role is handled on purpose.

        Many templates just print any role that they are given.
        """

        def find() -> bool:
            probe = Probe((MessageOutline("developer"), _USER))
            own, invented = self._render(probe.chat), self._render(Probe((MessageOutline("zqrole"), _USER)).chat)
            return probe.faults(own) == Faults() and own.lower() != str(invented).lower().replace("zqrole", "developer")

        return self._once("developer", find)

    def reads_ids(self) -> bool:
        def find() -> bool:
            calls = MessageOutline("assistant", "empty", calls=(CallOutline(), CallOutline()))
            orders = [(_USER, calls, *(MessageOutline("tool", answers=x) for x in each)) for each in [(0, 1), (1, 0)]]
            chosen = self.choice(orders[0]).rewrites
            return len({self._render(rewritten(Probe(each).chat, chosen)) for each in orders}) > 1

        return self._once("ids", find)

    def has_names_in_ids(self) -> bool:
        """Whether a call's id must hold the tool's name.

        That is so if the template writes the name nowhere else, or makes up such ids for calls and not for results.
        """

        def find() -> bool:
            calling = MessageOutline("assistant", "empty", calls=(CallOutline(),))
            outline = _USER, calling, MessageOutline("tool", answers=0)
            chosen, (question, turn, result) = self.choice(outline).rewrites, Probe(outline).chat
            (call,) = turn["tool_calls"]
            renamed = {**turn, "tool_calls": [{**call, "function": {**call["function"], "name": "zqname"}}]}
            chat, named = [question, renamed, result], rewrites.id_with_name("zqname", 0)
            text = str(self._render(rewritten(chat, chosen)))
            if "zqname" in text:
                return named in text
            text = str(self._render(rewritten(chat, chosen | {rewrites.names_in_ids})))
            return named in text.partition("zqkey")[0]  # The name must stand before the call's arguments.

        return self._once("names", find)

    def writes_thinking_parts(self) -> bool:
        probe = probes.Probe(partial(self._prompter.render, given=()), frozenset())
        return self._once("parts", lambda: writes_thinking_parts(probe))

    def knows_thinking(self) -> bool:
        """Whether the template writes a message's thinking anywhere, or else cuts old thinking out on purpose."""

        def shows(*outline: MessageOutline, as_text: bool = False) -> bool:
            bare = tuple(each._replace(has_thinking=False) for each in outline)
            chosen = self.choice(bare).rewrites | ({rewrites.thinking_as_text} if as_text else set())
            return THOUGHT in str(self._render(rewritten(Probe(outline).chat, chosen), enable_thinking=True))

        def find() -> bool:
            answer = MessageOutline("assistant", has_thinking=True)
            call = MessageOutline("assistant", "empty", has_thinking=True, calls=(CallOutline(),))
            # Some write it only in the last message, and some only before a call.
            is_written = shows(_USER, answer) or shows(_USER, call, MessageOutline("tool", answers=0))
            return is_written or not shows(_USER, answer, _USER, as_text=True)

        return self._once("thinking", find)

    def closes_thinking_before_text(self) -> bool:
        """Whether unfinished thinking must go under its own key.

        In the text, it would follow an empty thinking block.
        """

        def is_open(chat: Chat) -> bool:
            reply = str(self._render(chat)).partition(question)[2]
            return reply.endswith(THOUGHT) and rewrites.THINK_BEGIN in reply and rewrites.THINK_END not in reply

        question, begun = "zqquestion", rewrites.THINK_BEGIN + THOUGHT
        chat = [{"role": "user", "content": question}, {"role": "assistant", "content": begun}]
        return self._once("open", lambda: not is_open(chat) and is_open(rewrites.open_thinking_under_its_key(chat)))

    def _choose(self, outline: Outline) -> _Choice:
        probe, renderings = Probe(outline), dict[str, Any]()

        @cache
        def rendering(chosen: Rewrites) -> Any:
            chat = rewritten(probe.chat, chosen)
            if (key := repr(chat)) not in renderings:  # Most rewrites find nothing to change.
                renderings[key] = self._render(chat)
            return renderings[key]

        @cache
        def faults(chosen: Rewrites) -> Faults:
            return probe.faults(rendering(chosen))

        best: Rewrites = frozenset()
        for form in self._forms(outline) if any(faults(best)) else ():
            best = min(best, frozenset({*_HARMLESS, *form}), key=faults)
            if not any(faults(best)):
                break
        # The caller's own chat may still work. If not, the caller gets the template's own error.
        if faults(best).raises:
            return _Choice(frozenset())
        # A rewrite may be needed only because of another, so a second round can undo more.
        for rewrite in (*_HARMLESS, rewrites.content_as_parts) * 2:
            # `merged_turns` is kept, since without it `alternating_turns` would add empty turns, which is worse.
            if rewrite is not rewrites.merged_turns or rewrites.alternating_turns not in best:
                best = min(best - {rewrite}, best, key=faults)
        # For an empty str, some templates write an empty block of text before the calls.
        other = best | {rewrites.none_beside_calls}
        if faults(other) == faults(best) and len(rendering(other)) < len(rendering(best)):
            best = other
        return _Choice(best, tuple(dict.fromkeys(probe.roles_left_out(rendering(best)))))

    def _forms(self, outline: Outline) -> list[set[Rewrite]]:
        """The sets of rewrites to try: each form of calls, with content as a str and as parts."""
        contents: list[set[Rewrite]] = [set(), {rewrites.content_as_parts}]
        if outline != (_USER,) and rewrites.content_as_parts in self.choice((_USER,)).rewrites:
            contents.reverse()
        forms = [content | form for content in contents for form in _CALLS]
        return [*forms, *[form | {rewrites.empty_thinking} for form in forms]]

    def _render(self, chat: Chat, **variables: Any) -> Any:
        return self._prompter.render(chat, self._tools, **variables)

    def _once(self, question: Hashable, find: Callable[[], T]) -> T:
        return self._prompter.remembered((__name__, bool(self._tools), question), find)
