"""What a model means as text inside a JSON string is written escaped."""

import json

import pytest
import tiny
from pydantic import BaseModel
from scripted import writing

from cfgdecode import Generator, Grammar


class Note(BaseModel):
    text: str


class Notes(BaseModel):
    text: str
    count: int


TEXTS = [
    'Press the "Save" button',
    '"Stop" is a word',
    'He said "no", and left',
    'It ends with "this"',
    'A ("quoted") word and "two words".',
    "two\nlines\twith a tab",
    "C:\\Program Files\\x",
    "the pattern \\d+",
    "a \\frac and \\alpha or \\new",
]


def unescaping(text, end="}"):
    return writing(f'{{"text": "{text}"{end}', reads_escapes=True)


@pytest.mark.parametrize("draft", [True, False])
@pytest.mark.parametrize("text", TEXTS)
def test_a_string_is_not_cut(text, draft):
    assert unescaping(text)("q", Note, draft=draft).text == text
    assert unescaping(text, ', "count": 3}')("q", Notes, draft=draft) == Notes(text=text, count=3)


@pytest.mark.parametrize("text", TEXTS)
def test_a_stream_gives_nothing_that_is_taken_back(text):
    assert json.loads("".join(unescaping(text).stream("q", Note))) == {"text": text}


def test_a_mark_that_the_prompt_has_inside_a_sentence():
    text = 'a 27" screen'
    assert unescaping(text)(f"Copy: {text}", Note).text == text
    assert unescaping(text, ', "count": 3}')(f"Copy: {text}", Notes).text == text


@pytest.mark.parametrize("rest", [', "other": 1}', "}\n\nThat is all.", ",}", "; x"])
def test_punctuation_that_the_schema_forbids_ends_the_string(rest):
    assert unescaping("plain", rest)("q", Note).text == "plain"


@pytest.mark.parametrize("word", ["Paris", "Amsterdam"])
def test_a_word_that_the_prompt_quotes_ends_its_string(word):
    generate = writing(f'"{word}" is the one', reads_escapes=True)
    assert generate(f'Is "{word}" or "Rome" the one?', str) == word


@pytest.mark.parametrize("first", ["", "a ", "key:"])
def test_a_string_that_ends_like_the_start_of_a_quotation(first):
    assert writing(f'["{first}", 1, "x"]', reads_escapes=True)("q", list[str])[0] == first
    assert unescaping(first, ", count: 1}")("q", Notes).text == first


def test_a_real_escape_stays():
    assert writing('"a\\newer"')("q", str) == "a\newer"


def test_an_escape_that_the_grammar_forbids_is_not_written():
    schema = {"type": "string", "pattern": "^[A-Za-z ]*$"}
    assert (
        writing('"Press the "Save" button"', reads_escapes=True)("q", Grammar.from_json_schema(schema))
        == '"Press the "'
    )


def test_an_explanation_names_the_escape():
    explanation = unescaping(TEXTS[0]).explain("q", Note)
    assert explanation.value.text == TEXTS[0] and not explanation.attempts
    assert "escape" in [step.ruled_out_by for step in explanation.steps] and "with an escape" in str(explanation)


def test_escapes_and_going_back_together():
    def short(text):
        if len(text) > 30:
            raise ValueError("too long")

    generate = writing('{"text": "a "b" and a great deal more"}', '{"text": "a "b" and c"}', reads_escapes=True)
    assert json.loads(generate("q", Grammar.from_type(Note).checked(short))) == {"text": 'a "b" and c'}


def test_a_batch_in_transformers_own_loop_is_handed_over():
    tokenizer, text = tiny.byte_level(), 'Press the "Save"-button'
    raw = f'{{"text": "{text}"}}'

    def copy(ids, scores):  # With the caller's processor, a batch moves in step under `generate`.
        for row, own in zip(tokenizer.batch_decode(ids), scores, strict=True):
            written = row.partition("?")[2].replace('\\"', '"')
            if raw.startswith(written) and (rest := raw[len(written) :]):
                own[tokenizer.encode(rest[0])[0]] += 1000
        return scores

    generate = Generator(tiny.llama(len(tokenizer)), tokenizer)
    assert generate.batch(["a?", "b?"], Note, logits_processor=[copy], canonical=False) == [Note(text=text)] * 2
