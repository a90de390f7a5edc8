"""The vLLM back end's own logic, with stand-ins for vLLM's objects. tests/hosts/real/ has the real thing."""

import abc
import enum
import json
import logging
import random
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from cfgdecode import (
    BudgetTooSmall,
    CfgdecodeError,
    Grammar,
    GrammarError,
    LimitExceeded,
    Matcher,
    Vocabulary,
    VocabularyError,
    get_limits,
    set_limits,
)
from cfgdecode.hosts import vllm_plugin
from cfgdecode.hosts.serving import grammars as serving_grammars
from cfgdecode.hosts.serving.grammars import GrammarCache, compile_source
from cfgdecode.hosts.serving.interface import Interface
from cfgdecode.hosts.serving.request import Budget, RequestMatcher, log_failure
from cfgdecode.hosts.serving.service import Service
from cfgdecode.hosts.serving.settings import Settings
from cfgdecode.hosts.serving.stop_strings import is_whole_at_stop_string
from cfgdecode.hosts.vllm import finish_reasons
from cfgdecode.hosts.vllm.backend import Backend
from cfgdecode.limits import call_limits

pytestmark = pytest.mark.masks

TOKENS = [b"a", b"b", b"ab", b".", *[None] * 29]
A, B, AB, DOT = range(4)
STOPS = [31, 32]  # The sign bit of one word, and the first bit of the next.
VOCABULARY = Vocabulary(TOKENS, eos_token_ids=STOPS)
PATTERN = r"(ab)+\."
LOGGED = partial(log_failure, logging.getLogger(), "id")


def new_matcher(budget=None, pattern=PATTERN, report=LOGGED, **options):
    return RequestMatcher(Grammar.from_regex(pattern), VOCABULARY, STOPS, budget, report, **options)


def allowed(matcher, words=3):
    bitmask = np.full((2, words), -1, dtype=np.int32)
    matcher.fill_bitmask(bitmask, 1)
    assert (bitmask[0] == -1).all()
    return np.flatnonzero(np.unpackbits(bitmask[1].view(np.uint8), bitorder="little")).tolist()


def fail(monkeypatch, method, error):
    def raising(*_):
        raise error

    monkeypatch.setattr(Matcher, method, raising)


@pytest.mark.parametrize("seed", range(20))
def test_any_order_of_calls_agrees_with_re(seed):
    def is_prefix(ids):
        stop = next((index for index, each in enumerate(ids) if each in STOPS), len(ids))
        if not set(ids[:stop]) <= {A, B, AB, DOT}:
            return False
        text = b"".join(TOKENS[each] for each in ids[:stop]).decode()
        return any(
            re.fullmatch(PATTERN, text + rest) for rest in (["", ".", "b.", "ab."] if stop == len(ids) else [""])
        )

    generator, matcher, taken = random.Random(seed), new_matcher(), []
    for _ in range(200):
        tokens = generator.choices([A, B, AB, AB, DOT, DOT, 31, 32, 7, 99, -1], k=generator.randrange(4))
        has_ended = not set(STOPS).isdisjoint(taken)
        assert matcher.is_terminated() == has_ended
        if not has_ended:
            assert allowed(matcher) == [each for each in range(33) if is_prefix([*taken, each])]
        valid = matcher.validate_tokens(tokens)
        assert valid == tokens[: len(valid)] and is_prefix(taken + valid)
        assert (
            valid == tokens or has_ended or set(STOPS) & set(valid) or not is_prefix(taken + tokens[: len(valid) + 1])
        )
        assert matcher.accept_tokens("id", tokens) == is_prefix(taken + tokens)
        taken += tokens if is_prefix(taken + tokens) else []
        if generator.random() < 0.2:
            count = generator.randint(0, len(taken))
            matcher.rollback(count)
            del taken[len(taken) - count :]
    matcher.reset()
    assert allowed(matcher) == [A, AB]


@pytest.mark.parametrize("error", [LimitExceeded("too much"), MemoryError("too much"), KeyError("too much")])
def test_a_failed_mask_offers_a_stop_and_refuses_it(monkeypatch, caplog, error):
    matcher = new_matcher()
    assert matcher.accept_tokens("id", [AB, DOT])  # Even a whole sentence must not look as if the model had ended it.
    fail(monkeypatch, "fill_bitmask", error)
    assert allowed(matcher) == STOPS
    assert not matcher.is_terminated() and not matcher.accept_tokens("id", [31])
    assert "too much" in caplog.text


def test_a_failure_beyond_a_draft_counts_only_if_the_draft_is_kept(monkeypatch):
    matcher = new_matcher()
    assert allowed(matcher) == [A, AB] and matcher.accept_tokens("id", [A])
    with monkeypatch.context() as patch:
        fail(patch, "fill_bitmask", LimitExceeded("too much"))
        assert allowed(matcher) == STOPS
    matcher.rollback(1)
    assert not matcher.accept_tokens("id", [A, B])
    assert matcher.accept_tokens("id", [AB])
    assert allowed(matcher) == [A, AB, DOT] and matcher.accept_tokens("id", [DOT, 32])


def test_no_failure_escapes_from_the_other_calls(monkeypatch):
    matcher = new_matcher()
    for method in ("accept_token", "count_acceptable"):
        fail(monkeypatch, method, LimitExceeded("too much"))
    assert matcher.validate_tokens([A]) == [] and not matcher.accept_tokens("id", [A])


def test_beam_search_gets_the_failure(monkeypatch, backend):
    fail(monkeypatch, "fill_bitmask", LimitExceeded("too much"))
    with pytest.raises(LimitExceeded):
        allowed(backend.compile_grammar(SimpleNamespace(name="REGEX"), "a*"))


@pytest.mark.parametrize("max_tokens", [2, 3])
def test_the_stop_token_need_not_fit(max_tokens):
    matcher = new_matcher(Budget(max_tokens, [], 0))
    assert allowed(matcher) == [AB] and matcher.accept_tokens("id", [AB]) and allowed(matcher) == [DOT]


def test_too_small_a_budget_is_refused():
    with pytest.raises(BudgetTooSmall):
        new_matcher(Budget(1, [], 0))


@pytest.mark.parametrize(("thoughts", "drafts", "longest"), [(0, 2, 9), (4, 0, 5), (4, 2, 3), (9, 2, 1)])
def test_the_answer_gets_what_thinking_left(thoughts, drafts, longest):
    output = []
    matcher = new_matcher(Budget(10, output, drafts), "b+")
    output += [7] * thoughts
    for _ in range(longest):
        assert B in allowed(matcher) and matcher.accept_tokens("id", [B])
        output.append(B)
    assert allowed(matcher) == STOPS


def test_only_a_narrowed_mask_on_the_way_that_was_taken_counts_as_shortened():
    matcher = new_matcher(Budget(6, [], 0))
    assert matcher.accept_tokens("id", [AB, DOT, 31]) and not matcher.was_shortened()
    matcher.reset()
    assert not matcher.accept_tokens("id", [AB] * 5) and not matcher.was_shortened()
    assert matcher.accept_tokens("id", [AB] * 4 + [DOT, 31]) and matcher.was_shortened()  # With no mask asked for.
    matcher.rollback(1)
    assert matcher.was_shortened()
    matcher.rollback(4)  # They were drafts.
    assert matcher.accept_tokens("id", [DOT, 31]) and not matcher.was_shortened()


@pytest.mark.parametrize(
    ("max_tokens", "own_limit", "expected"),
    [(40, None, 26), (40, -1, 26), (40, 99, 26), (40, 5, 5), (8, None, 1), (4, None, 0), (10_000, None, 8972)],
)
def test_thinking_leaves_room_for_its_markers_the_drafts_and_an_answer(max_tokens, own_limit, expected):
    output = []
    matcher = new_matcher(Budget(max_tokens, output, 2))
    assert matcher.bound_thinking(2, own_limit) == expected and not matcher.was_shortened()
    output += [7] * (expected + 1)
    assert matcher.was_shortened() == (expected != own_limit)


@pytest.mark.parametrize("seed", range(20))
def test_whether_a_stop_string_leaves_a_sentence_agrees_with_re(seed):
    generator, pattern = random.Random(seed), r"(ab|b\.)*a?"
    for _ in range(30):
        matcher, output, text = new_matcher(pattern=pattern), [], ""
        stops = ["".join(generator.choices("ab.", k=generator.randint(1, 3))) for _ in range(2)]
        keeps_stop = generator.random() < 0.5
        while not matcher.is_terminated() and not any(each in text for each in stops):
            before = len(output)
            while len(output) < before + 3 and not matcher.is_terminated():
                output.append(generator.choice(allowed(matcher)))
                assert matcher.accept_tokens("id", output[-1:])
            text = b"".join(TOKENS[each] or b"" for each in output).decode()
            expected = None
            if met := [each for each in stops if each in text]:
                stop = min(met, key=lambda each: text.index(each) + len(each))
                expected = bool(re.fullmatch(pattern, text[: text.index(stop) + keeps_stop * len(stop)]))
            assert (
                is_whole_at_stop_string(matcher, output, len(output) - before, stops, keeps_stop=keeps_stop) is expected
            )


@pytest.mark.parametrize(("pattern", "is_whole"), [("a*", True), ("a+", False)])
def test_a_stop_string_in_the_thinking_leaves_an_empty_answer(pattern, is_whole):
    assert is_whole_at_stop_string(new_matcher(pattern=pattern), [B, AB], 1, ["b"], keeps_stop=False) is is_whole


class FinishReason(enum.Enum):
    STOP, LENGTH = range(2)


class RequestState:
    def make_request_output(self, new_token_ids, pooling_output, finish_reason, stop_reason):
        return finish_reason


@pytest.mark.parametrize(
    ("tokens", "max_tokens", "stop", "mark"),
    [
        ([AB, DOT, 31], 20, [], None),
        ([AB, DOT, 31], 3, [], "cfgdecode_shortened"),
        ([AB, AB], 20, ["ba"], "cfgdecode_cut_off"),
        ([AB, DOT, 31], 20, ["x"], None),
    ],
)
def test_the_engine_marks_an_output_and_the_front_end_reports_length(tokens, max_tokens, stop, mark):
    matcher, state = new_matcher(Budget(max_tokens, [], 0)), RequestState()
    request = SimpleNamespace(
        request_id="id",
        structured_output_request=SimpleNamespace(grammar=matcher),
        sampling_params=SimpleNamespace(
            stop=stop, include_stop_str_in_output=False, ignore_eos=False, all_stop_token_ids=STOPS
        ),
        output_token_ids=tokens,
        stop_reason=None,
    )
    assert matcher.accept_tokens("id", tokens)
    finish_reasons.mark(request, len(tokens))
    assert request.stop_reason == mark
    finish_reasons.report_marked([request], {"id": state})
    reasons = [state.make_request_output([], None, FinishReason.STOP, None) for _ in range(2)]
    assert reasons == [FinishReason.LENGTH if mark else FinishReason.STOP, FinishReason.STOP]


@pytest.mark.parametrize(
    ("kind", "source", "good", "bad"),
    [
        ("JSON", '{"type": "array", "items": {"const": 1}}', "[1, 1]", "[2]"),
        ("JSON_OBJECT", "", '{"any": [1]}', "[]"),
        ("REGEX", "", "", "a"),
        ("CHOICE", '["a|b", "c"]', "a|b", "a"),
        ("GRAMMAR", '\n# start: "b"\n  root ::= "a"+', "aa", "b"),
        ("GRAMMAR", '# x ::= y\nstart: INT "::=" INT\n%import common.INT', "1::=2", "1"),
        ("STRUCTURAL_TAG", json.dumps({"format": {"type": "const_string", "value": "a"}}), "a", "b"),
    ],
)
def test_each_kind_of_source(kind, source, good, bad):
    grammar = compile_source(kind, source, "flexible", Settings())
    assert grammar.matches(good) and not grammar.matches(bad)


def test_a_compilation_has_a_deadline():
    cache, before = GrammarCache(Settings()), set_limits(compile_seconds=0)
    try:
        with pytest.raises(LimitExceeded, match="compile_seconds"):
            cache.get("REGEX", "a+", "flexible")
    finally:
        set_limits(**before._asdict())
    assert cache.get("REGEX", "a+", "flexible").matches("aa")


def test_a_client_cannot_have_a_file_read(tmp_path, monkeypatch):
    (tmp_path / "private.lark").write_text('WORD: "hidden"')
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(tmp_path / "server.py"), raising=False)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GrammarError, match="only Lark's own"):
        compile_source("GRAMMAR", "start: WORD\n%import .private.WORD", "flexible", Settings())


@pytest.mark.parametrize("bound", [{"most_grammars": 2}, {"most_characters": 2}])
def test_the_cache_keeps_what_was_used_last(bound):
    cache = GrammarCache(Settings(), **bound)
    first, second = (cache.get("REGEX", each, "flexible") for each in "ab")
    with pytest.raises(GrammarError):
        cache.get("REGEX", "(", "flexible")
    assert cache.get("REGEX", "a", "flexible") is first
    cache.get("REGEX", "c", "flexible")
    assert cache.get("REGEX", "a", "flexible") is first and cache.get("REGEX", "b", "flexible") is not second


def test_threads_share_one_compilation_and_hold_up_no_other(monkeypatch):
    cache, begun, released = GrammarCache(Settings()), threading.Event(), threading.Event()

    def compile_slowly(kind, source, *options):
        if source == "slow":
            begun.set()
            assert released.wait(60)
        return Grammar.from_regex(source)

    monkeypatch.setattr(serving_grammars, "compile_source", compile_slowly)
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(cache.get, "REGEX", "slow", "flexible") for _ in range(4)]
        assert begun.wait(60) and cache.get("REGEX", "quick", "flexible").matches("quick")
        released.set()
    assert len({id(each.result()) for each in waiting}) == 1


@pytest.fixture
def backend():
    return new_backend()


def new_backend():
    """Its tokenizer has 33 special tokens more than the model has logits."""
    transformers, tokenizers = pytest.importorskip("transformers"), pytest.importorskip("tokenizers")
    pieces = ["a", "b", " ", "[", "]", ",", "1", "</s>"]
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel({piece: each for each, piece in enumerate(pieces)}))
    inner.decoder = tokenizers.decoders.Fuse()
    inner.add_special_tokens([f"<{each}>" for each in range(33)])
    settings = SimpleNamespace(disable_any_whitespace=False)
    model = SimpleNamespace(max_model_len=20)
    config = SimpleNamespace(structured_outputs_config=settings, model_config=model, num_speculative_tokens=0)
    return Backend(config, transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="</s>"), 8)


def request(kind, source, *, stops=(7,), prompt=1, max_tokens=10, transfer=None, extra=None, **options):
    params = SimpleNamespace(**{"whitespace_pattern": None, "disable_any_whitespace": False, **options})
    return SimpleNamespace(
        structured_output_request=SimpleNamespace(
            params=params, structured_output_key=(SimpleNamespace(name=kind), source)
        ),
        sampling_params=SimpleNamespace(all_stop_token_ids=set(stops), extra_args=extra),
        request_id="id",
        max_tokens=max_tokens,
        num_prompt_tokens=prompt,
        output_token_ids=[],
        kv_transfer_params=transfer,
    )


def test_the_mask_is_as_wide_as_the_logits_and_has_the_requests_stops(backend):
    assert allowed(backend.matcher_for(request("REGEX", "[ab]*", stops=[1, 7, 500])), words=1) == [0, 1, 7]
    assert allowed(backend.matcher_for(request("REGEX", "[ab]+", stops=[1, 7])), words=1) == [0]
    assert allowed(backend.compile_grammar(SimpleNamespace(name="REGEX"), "a*"), words=1) == [0, 7]


def test_the_requests_whitespace(backend):
    assert backend.matcher_for(request("JSON", "{}")).validate_tokens([3, 2]) == [3, 2]
    assert backend.matcher_for(request("JSON", "{}", disable_any_whitespace=True)).validate_tokens([3, 2]) == [3]
    with pytest.raises(CfgdecodeError, match="whitespace_pattern"):
        backend.matcher_for(request("JSON", "{}", whitespace_pattern=" *"))


WARN, CUT = ({"cfgdecode_on_limit": each} for each in ("warn", "cut"))


def test_the_context_is_a_budget_but_a_prefill_has_none(backend):
    with pytest.raises(BudgetTooSmall):
        backend.matcher_for(request("REGEX", "a{5}", prompt=17, extra=WARN))
    prefill = request("REGEX", "a{5}", max_tokens=1, transfer={"do_remote_decode": True}, extra=WARN)
    assert allowed(backend.matcher_for(prefill)) == [0]


@pytest.mark.parametrize(
    ("variable", "extra", "steers"),
    [("", None, False), ("", {"other": 1}, False), ("", WARN, True), ("warn", None, True), ("warn", CUT, False)],
)
def test_only_the_operator_or_the_request_turns_steering_on(monkeypatch, variable, extra, steers):
    monkeypatch.setenv("CFGDECODE_ON_LIMIT", variable)
    matcher = new_backend().matcher_for(request("REGEX", "a*b", max_tokens=2, extra=extra))
    assert allowed(matcher) == ([1] if steers else [0, 1])


def test_a_bad_choice_of_steering_is_refused(monkeypatch, backend):
    for extra in [{"cfgdecode_on_limit": each} for each in ("raise", 1, ["warn"], None)] + [{"cfgdecode_onlimit": 1}]:
        with pytest.raises(CfgdecodeError, match="cfgdecode_on_limit"):
            backend.matcher_for(request("REGEX", "a", extra=extra))
    monkeypatch.setenv("CFGDECODE_ON_LIMIT", "1")
    with pytest.raises(CfgdecodeError, match="CFGDECODE_ON_LIMIT must be"):
        new_backend()


def test_requests_get_lower_limits_than_the_rest_of_the_process(monkeypatch):
    large, usual = "a" * 100_001, get_limits()
    with pytest.raises(LimitExceeded, match=r"source_size \(100,000\)"):
        new_backend().matcher_for(request("REGEX", large))
    assert get_limits() == usual and Grammar.from_regex(large).matches(large)
    monkeypatch.setenv("CFGDECODE_LIMITS", f"source_size={usual.source_size}")
    backend = new_backend()
    assert allowed(backend.matcher_for(request("REGEX", large))) == [0]
    seen, matcher = [], backend.matcher_for(request("REGEX", "a"))
    for method in "fill_bitmask", "accept_token", "count_acceptable":
        monkeypatch.setattr(Matcher, method, lambda *_: seen.append(call_limits().work_per_step))
    allowed(matcher), matcher.validate_tokens([0]), matcher.accept_tokens("id", [0])
    assert seen == [10_000_000] * 3


def test_a_tokenizer_that_cannot_be_read_stops_the_start_up():
    with pytest.raises(VocabularyError, match=r"cannot read the server's tokenizer.*got object"):
        Service(object(), 8)


def test_the_entry_point_does_nothing_until_the_user_opts_in(monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)  # Importing it raises.
    monkeypatch.delenv("CFGDECODE_VLLM", raising=False)
    vllm_plugin.register()
    monkeypatch.setenv("CFGDECODE_VLLM", "0")
    vllm_plugin.register()
    monkeypatch.setenv("CFGDECODE_VLLM", "yes")
    with pytest.raises(CfgdecodeError, match="must be 1 or 0"):
        vllm_plugin.register()


@pytest.mark.parametrize(
    ("engine", "message"),
    [
        (SimpleNamespace(), "XgrammarBackend cannot be loaded"),
        (SimpleNamespace(XgrammarBackend=None, StructuredOutputManager=object), "other parameters"),
    ],
)
def test_a_vllm_with_another_interface_stops_the_start_up(monkeypatch, engine, message):
    monkeypatch.setenv("CFGDECODE_VLLM", "1")
    monkeypatch.setenv("VLLM_RAY_EXTRA_ENV_VARS_TO_COPY", "")  # The plugin adds to it.
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(__version__="0.36.2"))
    monkeypatch.setitem(sys.modules, "vllm.v1.structured_output", engine)
    with pytest.raises(CfgdecodeError, match=f"cannot work in vLLM 0.36.2.*{message}.*unset CFGDECODE_VLLM"):
        vllm_plugin.register()


def test_the_probes_pass_what_we_can_still_work_with(monkeypatch, caplog):
    class Abstract(abc.ABC):
        @abc.abstractmethod
        def rollback(self, num_tokens): ...

    class Wider(Abstract):
        @abc.abstractmethod
        def rollback(self, num_tokens, is_draft): ...

    host = SimpleNamespace(__version__="1.9.0", optional=lambda a, b=0: 0, required=lambda a, b: 0)
    monkeypatch.setitem(sys.modules, "host", host)
    interface = Interface("Host", "1.10", "leave")
    assert interface.find("host", "optional", "a") is host.optional
    with pytest.raises(CfgdecodeError, match="takes other parameters"):
        interface.find("host", "required", "a")
    interface.check_abstract_methods(Abstract, RequestMatcher)
    with pytest.raises(CfgdecodeError, match=r"Wider needs rollback\(self, num_tokens, is_draft\)"):
        interface.check_abstract_methods(Wider, RequestMatcher)
    for version, is_logged in ("1.9.0", False), ("1.10.3+cpu", False), ("1.11.0rc1", True):
        host.__version__ = version
        interface.warn_if_untested(logging.getLogger())
        assert (version in caplog.text) == is_logged


@pytest.mark.parametrize(
    ("kind", "source", "advice"),
    [
        ("JSON", {"type": "array", "not": {"uniqueItems": True}}, "CFGDECODE_IGNORE=uniqueItems"),
        ("JSON", {"$ref": "other.json"}, "copy it into"),
        ("GRAMMAR", 'first: "a"', "give its first rule that name"),
    ],
)
def test_a_client_is_told_to_pass_no_option(kind, source, advice):
    source = source if isinstance(source, str) else json.dumps(source)
    with pytest.raises(GrammarError, match=advice) as caught:
        compile_source(kind, source, "flexible", Settings())
    assert not re.search(r"\b[a-z_]+=", str(caught.value))


def test_the_operator_can_have_keywords_ignored(monkeypatch):
    schema = {"type": "array", "not": {"uniqueItems": True}, "maxItems": 1}
    monkeypatch.setenv("CFGDECODE_IGNORE", "not, maxItems")
    tag = {"format": {"type": "json_schema", "json_schema": schema}}
    for kind, source in ("JSON", schema), ("STRUCTURAL_TAG", tag):
        assert compile_source(kind, json.dumps(source), "flexible", Settings.from_environment()).matches("[1, 2]")
    monkeypatch.setenv("CFGDECODE_IGNORE", "unique")
    with pytest.raises(CfgdecodeError, match=r"CFGDECODE_IGNORE must list.*'unique'"):
        Settings.from_environment()
