"""The drafts of a vLLM worker, without vLLM. tests/hosts/real/ has them in a server."""

import json
import threading

import pytest

from cfgdecode import LimitExceeded, Matcher
from cfgdecode.hosts.serving.service import Service
from cfgdecode.hosts.vllm.drafts import DraftService
from cfgdecode.limits import call_limits

pytestmark = pytest.mark.masks

SCHEMA = json.dumps({"type": "object", "properties": {"password": {"type": "string"}}, "required": ["password"]})


@pytest.fixture
def service(tokenizer):
    return Service(tokenizer, len(tokenizer))


@pytest.fixture
def encode(tokenizer):
    return lambda text: tokenizer.encode(text, add_special_tokens=False)


@pytest.fixture
def draft_after(tokenizer, encode):
    def draft_after(drafter, text):
        drafter.extend(encode(text))
        return tokenizer.decode(drafter.draft())

    return draft_after


def compiled(drafts, source=SCHEMA, kind="JSON", prompt_ids=(0,), after=""):
    drafter = drafts.drafter("some-request", kind, source, "flexible", prompt_ids, after)
    drafter.start.exception()
    return drafter


def test_a_new_schema_is_drafted(service, draft_after):
    drafter = compiled(DraftService(service))
    assert draft_after(drafter, '{"').startswith('password": ')
    assert draft_after(drafter, 'password": "x"') == "}"
    assert draft_after(drafter, "}") == ""


def test_an_output_that_goes_on_from_a_text_is_drafted(service, draft_after):
    assert draft_after(compiled(DraftService(service), after='{"pas'), "s").startswith('word": ')


def test_only_a_requests_own_text_is_drafted(service, encode, draft_after):
    drafts, text = DraftService(service), '{"password": "swordfish"}'
    alone = draft_after(compiled(drafts), '{"password": "sword')
    draft_after(compiled(drafts), text)
    assert draft_after(compiled(drafts, prompt_ids=encode(text)), '{"password": "sword').startswith("fish")
    assert draft_after(compiled(drafts), '{"password": "sword') == alone and "fish" not in alone


def test_a_step_does_not_wait_for_a_grammar(service, monkeypatch, draft_after):
    may_compile, get = threading.Event(), service.grammars.get
    monkeypatch.setattr(service.grammars, "get", lambda *key: may_compile.wait(60) and get(*key))
    drafter = DraftService(service).drafter("some-request", "JSON", SCHEMA, "flexible", [0])
    assert draft_after(drafter, "{") == ""
    may_compile.set()
    drafter.start.result()
    assert draft_after(drafter, '"pass').startswith('word"')


def test_the_grammar_begins_after_the_first_end_of_thinking(service, encode, draft_after):
    drafter = compiled(DraftService(service, encode("</t>")))
    assert draft_after(drafter, "Let me see.</") == ""
    assert draft_after(drafter, 't>{"').startswith('password"')
    assert draft_after(drafter, 'password": "</t>"') == "}"


def test_an_answer_without_thinking_is_drafted(service, encode, draft_after):
    assert draft_after(compiled(DraftService(service, encode("</t>"))), '{"').startswith('password"')


def test_nothing_is_drafted_after_the_stop_token(service, tokenizer, encode, draft_after):
    drafter = compiled(DraftService(service), "a(bcdefgh)*", "REGEX")
    drafter.extend([*encode("a"), tokenizer.eos_token_id])
    assert draft_after(drafter, "b") == ""


def test_a_bad_grammar_is_logged_and_not_raised(service, draft_after, caplog):
    assert draft_after(compiled(DraftService(service), "(", "REGEX"), "a") == ""
    assert "drafts no more for the request some-request" in caplog.text


@pytest.mark.parametrize("error", [LimitExceeded("too much"), KeyError("too much")])
def test_a_failure_ends_the_drafts_of_one_request(service, monkeypatch, draft_after, caplog, error):
    def raising(*_):
        raise error

    drafts = DraftService(service)
    failing, other = compiled(drafts), compiled(drafts)
    with monkeypatch.context() as patch:
        patch.setattr(Matcher, "forced_tokens", raising)
        assert draft_after(failing, "{") == ""
    assert draft_after(failing, '"') == "" and len(caplog.records) == 1
    assert draft_after(other, '{"').startswith('password"')


def test_a_draft_may_do_less_work_than_a_mask(service, monkeypatch, draft_after):
    seen = []
    monkeypatch.setattr(Matcher, "forced_tokens", lambda _: seen.append(call_limits().work_per_step) or [])
    draft_after(compiled(DraftService(service)), "{")
    assert seen == [service.settings.limits.call(call_limits).work_per_step // 100]
