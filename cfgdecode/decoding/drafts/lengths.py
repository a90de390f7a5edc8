"""How much of a draft is worth checking in the next forward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence


def best_last_question(
    questions: Sequence[int], chances: Sequence[float], waiting: int, cost: Callable[[int], float]
) -> int:
    """The index of the last question that the next pass should answer.

    A *question* is a place in the draft where the model must be asked, given as the count of drafted tokens before it.
    The first is at 0. `chances` has, for each drafted token, the chance that the draft is right up to and including it.
    `waiting` tokens must be fed in any case, and `cost(n)` gives the time of a pass that feeds n tokens.

    A longer pass costs more, and is wasted from the first wrong token on. A shorter one leaves work for later passes.
    So this finds the least expected cost of getting past all the questions, working from the last one backwards. After
    a wrong token, the real text is taken to cost as much as the rest of the draft would have.
    """
    count = len(questions)
    reached = [1.0, *[chances[each - 1] for each in questions[1:]]]
    from_here, best = [0.0] * (count + 1), 0  # The expected cost if a pass begins with that question.
    for first in reversed(range(count)):
        fed = questions[first] - questions[first - 1] if first else waiting
        after_misses, from_here[first] = 0.0, float("inf")
        for last in range(first, count):
            if last > first:
                after_misses += (reached[last - 1] - reached[last]) / reached[first] * from_here[last]
            later = after_misses + reached[last] / reached[first] * from_here[last + 1]
            if (expected := cost(fed + questions[last] - questions[first]) + later) < from_here[first]:
                from_here[first], best = expected, last
    return best
