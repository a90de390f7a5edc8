"""Random walks through a matcher's masks."""

from cfgdecode import BudgetTooSmall


def walk_within_budgets(chance, start, tokens, known):
    """`start(max_tokens=...)` makes a matcher, and `known` judges the text that each walk ends with."""
    for budget in 3, 5, 8, 12:
        try:
            matcher = start(max_tokens=budget)
        except BudgetTooSmall:
            continue
        path = []
        while not matcher.is_finished:
            path.append(chance.choice(matcher.allowed_tokens()))
            matcher.accept_token(path[-1])
        text = b"".join(tokens[token] for token in path[:-1])
        assert len(path) <= budget
        assert known.is_sentence(text), text


def longest_first(tokens, text):
    """The ids that write the text, where each is the longest of `tokens` that fits."""
    rest, ids = text.encode(), []
    while rest:
        token = max((each for each in tokens if each and rest.startswith(each)), key=len)
        ids.append(tokens.index(token))
        rest = rest[len(token) :]
    return ids
