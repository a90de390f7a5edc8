"""Whole masks of random compositions against the plain reference, with and without a token budget."""

import pickle
import random

import pytest
from plain_compositions import STOP, Drawing
from reference import Repeat, StackReference

from cfgdecode import BudgetTooSmall, Grammar, Matcher, Reasoning

pytestmark = pytest.mark.masks

KINDS = ["special", "added", "plain"]


def compare(drawing, grammar, body):
    rng, vocabulary, tokens = drawing.rng, drawing.vocabulary, list(drawing.plain_tokens)
    if drawing.kind == "plain":
        tokens[1:3] = None, None
    reference = StackReference({**drawing.rules, "start": body}, "start", drawing.spellable)
    with pytest.raises(BudgetTooSmall) as refusal:
        Matcher(grammar, vocabulary, max_tokens=0)
    for budget in None, None, refusal.value.needed, refusal.value.needed + rng.randint(1, 8):
        matcher, state, path = Matcher(grammar, vocabulary, max_tokens=budget), reference.start, []
        while not matcher.is_finished and len(path) < (budget or 12):
            exact, allowed = reference.mask(state, tokens, STOP), matcher.allowed_tokens()
            assert set(allowed) <= exact if budget else set(allowed) == exact, [tokens[each] for each in path]
            assert (STOP in allowed) == (STOP in exact)
            assert allowed == [each for each in range(len(tokens)) if matcher.count_acceptable([each])]
            named = [each for each in allowed if each in (1, 2)]
            path.append(rng.choice(named if named and rng.random() < 0.3 else allowed[1:] or allowed))
            matcher.accept_token(path[-1])
            state = reference.after(state, tokens[path[-1]] or b"")
        assert matcher.is_finished or not budget


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(40))
def test_a_random_composition(seed, kind):
    drawing = Drawing(random.Random(seed), kind)
    grammar, body = drawing.draw(3)
    compare(drawing, pickle.loads(pickle.dumps(grammar)) if seed % 4 == 0 else grammar, body)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("opened", [None, False, True])
@pytest.mark.parametrize("cap", [None, 0, 4, 9])
def test_reasoning(kind, opened, cap):
    drawing = Drawing(random.Random(f"{kind}{opened}{cap}"), kind)
    grammar = Reasoning(Grammar.from_regex("ab+"), begin="<t>", end="</t>", opened=opened, max_chars=cap)
    begin = {None: ["", drawing.marked("<t>")], False: drawing.marked("<t>"), True: ""}[opened]
    thinking = drawing.text_until("</t>", cap, ("<t>",) if opened is None else ())
    compare(drawing, grammar, (begin, thinking, Repeat(" ", 0, 2), "a", Repeat("b", 1)))
