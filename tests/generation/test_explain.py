"""`Generator.explain`."""

import pickle
import sys
from html.parser import HTMLParser
from typing import Annotated

import pydantic
import pytest
import tiny
import torch
from tiny import wanting

from cfgdecode import ArgumentError, Generator, Grammar, Matcher, OutputError, Vocabulary

pytestmark = pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")

WORDS = Grammar.from_regex(r"[a-cé ]{4,12}\.")


@pytest.mark.parametrize("output_type", [WORDS, list[int], None])
@pytest.mark.parametrize("seed", range(3))
def test_it_writes_what_a_call_writes(generate, output_type, seed):
    options = {"max_new_tokens": 14, "do_sample": True, "temperature": 1.5, "on_limit": "warn", "seed": seed}
    assert generate.explain("a", output_type, **options).value == generate("a", output_type, **options)


def test_the_probabilities_are_those_of_a_plain_pass(generate, model, tokenizer):
    explanation = generate.explain("a", WORDS, canonical=False)
    ids = [step.token_id for step in explanation.steps]
    every = model(torch.tensor([tokenizer.encode("a") + ids[:-1]])).logits[0, -len(ids) :].softmax(-1).detach()
    matcher = Matcher(WORDS, Vocabulary.from_transformers(tokenizer))
    for step, shares in zip(explanation.steps, every, strict=True):
        allowed = matcher.allowed_tokens()
        expected = [shares[step.token_id].item(), shares[allowed].sum().item(), shares.max().item()]
        assert [step.probability, step.allowed_probability, step.wanted_probability] == pytest.approx(
            expected, rel=1e-3
        )
        assert step.ruled_out_by == (None if shares.argmax() in allowed else "grammar")
        matcher.accept_token(step.token_id)
    assert "".join(step.token for step in explanation.steps) == explanation.text + "</s>"


def test_each_cause(generate, tokenizer):
    def causes(grammar, wish, **options):
        return [(step.wanted, step.ruled_out_by) for step in generate.explain("a", grammar, **wish, **options).steps]

    letters = Grammar.from_regex("[xz]+")
    assert causes(letters, wanting(tokenizer, "xq"))[:2] == [("x", None), ("q", "grammar")]
    assert causes(letters, wanting(tokenizer, "xzx"), max_new_tokens=3, on_limit="warn") == [
        ("x", None),
        ("z", None),
        ("x", "budget"),
    ]
    assert len(tokenizer.encode("ab")) == 1
    assert causes(Grammar.literal("ab"), wanting(tokenizer, "a"))[0] == ("a", "canonical")


def test_an_encoder_decoder(tokenizer):
    generate = Generator(tiny.t5(len(tokenizer)), tokenizer)
    explanation = generate.explain("a", WORDS, forced_bos_token_id=tiny.BOS)
    assert "".join(step.token for step in explanation.steps) == explanation.value + "</s>"


def test_an_output_that_the_type_rejects_is_still_explained(generate):
    def never(value):
        raise ValueError("not this one")

    explanation = generate.explain("a", Annotated[bool, pydantic.AfterValidator(never)])
    assert explanation.text in ("true", "false")
    assert "There is no value" in str(explanation)
    with pytest.raises(OutputError, match="not this one"):
        _ = explanation.value


def test_the_models_text_stays_text(generate, monkeypatch):
    text = "<script>$a$</script>\x1b[2J\u202e&amp;"
    explanation = pickle.loads(pickle.dumps(generate.explain("a", Grammar.literal(text))))
    plain, tags, shown = str(explanation), set(), []
    assert plain.replace("\n", "").isprintable()
    assert plain.startswith(r"<script>$a$</script>\x1b[2J\u202e&amp;")
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), shown.append
    parser.feed(explanation._repr_html_())
    assert (tags, "".join(shown)) == ({"pre", "b"}, plain)

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[1;31m" in str(explanation)
    monkeypatch.setenv("NO_COLOR", "1")
    assert str(explanation) == plain


def test_a_long_output_lists_few_steps(generate):
    shown = str(generate.explain("a", Grammar.from_regex("[xz]{100}")))
    assert "Of 101 steps" in shown
    assert len(shown.splitlines()) < 40


@pytest.mark.parametrize("options", [{"num_beams": 2}, {"prompt_lookup_num_tokens": 2}])
def test_other_ways_of_decoding_are_refused(generate, options):
    with pytest.raises(ArgumentError, match="follows one sequence"):
        generate.explain("a", WORDS, **options)
