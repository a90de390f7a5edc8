"""Finding the captures of a text in which free text repeats, at three lengths."""

from time import perf_counter

import pytest
from engines import OURS

TAGGED, PROSE = "some words of prose here <a>42</a>", "some words of prose here and more "


def tag(grammar):
    return "<a>" + grammar.from_regex("[0-9]+").named("number") + "</a>"


def text_and_tags(grammar):
    return (grammar.from_regex("(?s).*") + tag(grammar)).repeat(), TAGGED


def text_or_tags(grammar):
    return (grammar.from_regex("[^<]*").named("text") | tag(grammar)).repeat(), TAGGED


def text_alone(grammar):
    return grammar.from_regex("(?s).*").named("text").repeat(), PROSE


def text_and_json(grammar):
    value = grammar.from_json_schema({"type": "object"}).named("value")
    return (grammar.from_regex("(?s).*") + value).repeat(), 'some words of prose, {"a": [1, 2]}'


def lazy_rules(grammar):
    source = 'start: (head NUMBER "</a>")* TEXT\nhead[lazy]: TEXT "<a>"\nNUMBER: /[0-9]+/\nTEXT: /.*/'
    return grammar.from_lark(source), TAGGED


def captures(engine, shape, characters):
    """A short text comes first, so that compiling is not timed."""
    grammar, piece = shape(engine.library.Grammar)
    grammar.captures(piece)
    text = piece * (characters // len(piece))
    began = perf_counter()
    found = grammar.captures(text)
    seconds = perf_counter() - began
    assert found
    return {shape.__name__: seconds}


@pytest.mark.parametrize("shape", [text_and_tags, text_or_tags, text_alone, text_and_json, lazy_rules])
@pytest.mark.parametrize("characters", [1_000, 10_000, 100_000])
def test_captures(measure, record, characters, shape):
    samples = measure(OURS, shape.__name__, captures, shape, characters)
    row, figure = f"{characters:,} characters", shape.__name__.replace("_", " ")
    record(samples, table="captures", row=row, figure=figure, engine=OURS)
