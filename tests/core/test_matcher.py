"""The matcher's contract: masks, history, stop tokens and bad input."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

from cfgdecode import (
    ArgumentError,
    ArgumentTypeError,
    CfgdecodeError,
    DeadEnd,
    Grammar,
    LimitExceeded,
    Matcher,
    TokenRejected,
    Vocabulary,
    VocabularyError,
    fill_bitmasks,
)

pytestmark = pytest.mark.masks

TOKENS = [None, b"a", b"b", b"ab", b"", b"ab", b"\xc3", b"\xa9", b"c", None]
END, A, B, AB, BLANK, AB_AGAIN, LEAD, TRAIL, C, OTHER_END = range(len(TOKENS))


@pytest.fixture
def vocabulary():
    return Vocabulary(TOKENS, eos_token_ids=[END])


@pytest.fixture
def matcher(vocabulary):
    return Matcher(Grammar.from_regex("(ab)+é?"), vocabulary)


def test_masks_follow_the_text(matcher):
    assert matcher.allowed_tokens() == [A, AB, AB_AGAIN]
    matcher.accept_token(A)
    assert (matcher.allowed_tokens(), matcher.can_end) == ([B], False)
    matcher.accept_token(B)
    assert (matcher.allowed_tokens(), matcher.can_end) == ([END, A, AB, AB_AGAIN, LEAD], True)
    matcher.accept_token(LEAD)
    assert (matcher.allowed_tokens(), matcher.can_end) == ([TRAIL], False)


def test_a_finished_matcher_allows_only_its_stop_tokens(matcher):
    matcher.accept_tokens([AB, END])
    assert (matcher.is_finished, matcher.can_end, matcher.allowed_tokens()) == (True, True, [END])
    with pytest.raises(TokenRejected, match="after the end of the sequence"):
        matcher.accept_token(A)
    matcher.accept_token(END)
    matcher.rollback(2)
    assert not matcher.is_finished
    assert A in matcher.allowed_tokens()


@pytest.mark.parametrize("token", [B, BLANK, END, OTHER_END, TRAIL])
def test_a_rejected_token_changes_nothing(matcher, token):
    with pytest.raises(TokenRejected, match=f"token {token}"):
        matcher.accept_token(token)
    assert matcher.allowed_tokens() == [A, AB, AB_AGAIN]


def test_several_tokens_are_all_or_nothing(matcher):
    assert matcher.count_acceptable([A, B, AB, B, A]) == 3
    with pytest.raises(TokenRejected, match="after 3 tokens"):
        matcher.accept_tokens([A, B, AB, B])
    with pytest.raises(ArgumentError):
        matcher.accept_tokens([A, B, 99])
    assert matcher.allowed_tokens() == [A, AB, AB_AGAIN]
    matcher.accept_tokens(np.array([A, B]))
    assert matcher.can_end


@pytest.mark.parametrize("duplicate", [Matcher.fork, copy.copy, copy.deepcopy])
def test_a_fork_is_independent_and_keeps_the_history(matcher, duplicate):
    matcher.accept_token(A)
    twin = duplicate(matcher)
    twin.accept_token(B)
    assert (type(twin), twin.can_end, matcher.can_end) == (Matcher, True, False)
    twin.rollback(2)
    assert (twin.allowed_tokens(), matcher.allowed_tokens()) == ([A, AB, AB_AGAIN], [B])


@pytest.mark.parametrize("count", [2, -1, 10**30, 1.0, None])
def test_a_bad_rollback_changes_nothing(matcher, count):
    matcher.accept_token(A)
    with pytest.raises(ArgumentError):
        matcher.rollback(count)
    assert matcher.allowed_tokens() == [B]


@pytest.mark.parametrize("token", [-1, len(TOKENS), 2**32 + A, 10**30, "a", 1.0, True, None])
def test_a_bad_token_id_is_refused(matcher, token):
    for call in matcher.accept_token, lambda each: matcher.count_acceptable([each]):
        with pytest.raises(ArgumentError, match="token id"):
            call(token)


def test_one_row_is_written_whole(matcher):
    bitmask = np.full((3, 4), -1, dtype=np.int32)
    matcher.fill_bitmask(bitmask[::2], row=1)
    assert bitmask.tolist() == [[-1] * 4, [-1] * 4, [1 << A | 1 << AB | 1 << AB_AGAIN, 0, 0, 0]]


def test_a_torch_bitmask(matcher):
    torch = pytest.importorskip("torch")
    bitmask = torch.zeros((2, 1), dtype=torch.int32)
    matcher.fill_bitmask(bitmask, 1)
    matcher.accept_token(torch.tensor(A))
    matcher.fill_bitmask(bitmask)
    assert bitmask.tolist() == [[1 << B], [1 << A | 1 << AB | 1 << AB_AGAIN]]
    for wrong in bitmask.long(), bitmask.bfloat16(), bitmask.to("meta"):
        with pytest.raises(ArgumentTypeError):
            matcher.fill_bitmask(wrong)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "bitmask",
    [
        np.zeros((1, 2), dtype=np.int64),
        np.zeros((1, 2), dtype=np.float32),
        np.zeros((1, 2), dtype=">i4"),
        np.zeros(2, dtype=np.int32),
        np.zeros((1, 1, 2), dtype=np.int32),
        np.zeros((1, 0), dtype=np.int32),
        np.zeros((0, 2), dtype=np.int32),
        np.zeros((1, 4), dtype=np.int32)[:, ::2],
        np.zeros(9, dtype=np.uint8)[1:].view(np.int32).reshape(1, 2),
        read_only(np.zeros((1, 2), dtype=np.int32)),
        [[0]],
        None,
    ],
)
def test_a_bad_bitmask_is_refused_untouched(matcher, bitmask):
    with pytest.raises(ArgumentError, match="bitmask"):
        matcher.fill_bitmask(bitmask)
    assert not np.any(bitmask)


@pytest.mark.parametrize("row", [-1, 1, 2**40, 0.0, None])
def test_a_bad_row_is_refused(matcher, row):
    with pytest.raises(ArgumentError, match="row"):
        matcher.fill_bitmask(np.zeros((1, 1), dtype=np.int32), row)


def test_a_batch_is_filled_in_one_call(matcher):
    other = Matcher(Grammar.from_choices(["b"]), Vocabulary([None, b"b"], eos_token_ids=0))
    bitmask = np.full((4, 2), -1, dtype=np.int32)
    fill_bitmasks([matcher, None, other], bitmask)
    assert bitmask.tolist() == [[1 << A | 1 << AB | 1 << AB_AGAIN, 0], [-1, -1], [2, 0], [-1, -1]]


@pytest.mark.parametrize("others", [["matcher"], [None, None]])
def test_a_bad_batch_is_refused_untouched(matcher, others):
    bitmask = np.zeros((2, 1), dtype=np.int32)
    with pytest.raises(ArgumentError):
        fill_bitmasks([matcher, *others], bitmask)
    assert not bitmask.any()


def test_stop_tokens_belong_to_the_matcher(vocabulary):
    grammar = Grammar.from_regex("[ac]*")
    assert Matcher(grammar, vocabulary, eos_token_ids=[OTHER_END]).allowed_tokens() == [A, C, OTHER_END]
    assert Matcher(grammar, vocabulary).allowed_tokens() == [END, A, C]


def test_a_stop_token_with_bytes_is_never_text(vocabulary):
    matcher = Matcher(Grammar.from_regex("ac|b"), vocabulary, eos_token_ids=[C])
    assert matcher.allowed_tokens() == [B]
    matcher.accept_tokens([B, C])
    assert matcher.is_finished


def test_what_cannot_be_spelled_is_cut_out(vocabulary):
    assert Matcher(Grammar.from_regex("a{|bc"), vocabulary).allowed_tokens() == [B]
    with pytest.raises(VocabularyError, match=r"cannot spell '[{]'"):
        Matcher(Grammar.from_regex("a{"), vocabulary)


def test_a_mask_is_never_empty():
    matcher = Matcher(Grammar.from_choices(["ab"]), Vocabulary([None, b"a", b"ab"], eos_token_ids=0))
    matcher.accept_token(1)
    with pytest.raises(DeadEnd):
        matcher.allowed_tokens()
    matcher.rollback(1)
    assert matcher.count_acceptable([2, 0]) == 2


def test_a_matcher_that_was_never_made_is_harmless(vocabulary, matcher):
    blank = Matcher.__new__(Matcher)
    for call in blank.allowed_tokens, blank.fork, lambda: blank.accept_token(A), lambda: blank.can_end:
        with pytest.raises(CfgdecodeError):
            call()
    with pytest.raises(CfgdecodeError):
        matcher.__init__(Grammar.from_regex("a"), vocabulary)
    with pytest.raises(CfgdecodeError):
        pickle.dumps(matcher)


def test_a_token_past_the_limit_is_refused():
    with pytest.raises(LimitExceeded, match="token 1 "):
        Vocabulary([None, b"a" * 1025], eos_token_ids=0)


def test_the_longest_token_can_cross_a_terminal_at_each_byte():
    vocabulary = Vocabulary([None, b"(" * 1024, b"(" * 512 + b")" * 512, b"()" * 512, b")"], eos_token_ids=0)
    for parser in "earley", "lalr":
        grammar = Grammar.from_lark('start: ("(" start ")")*', parser=parser)
        assert Matcher(grammar, vocabulary).allowed_tokens() == [0, 1, 2, 3]
        assert Matcher(grammar, vocabulary, max_tokens=100).allowed_tokens() == [0, 2, 3]


def test_importing_loads_nothing_heavy():
    heavy = "{'torch', 'transformers', 'lark', 'interegular', 'pydantic'}"
    code = f"import sys, cfgdecode; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_bitmask_whose_rows_share_memory_is_refused(matcher):
    shared = np.lib.stride_tricks.as_strided(np.zeros(8, np.int32), (2, 8), (0, 4))
    with pytest.raises(ArgumentError, match="share memory"):
        fill_bitmasks([matcher, matcher], shared)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_number_too_long_to_print_is_refused(matcher, sign):
    for call in matcher.accept_token, matcher.rollback, lambda huge: Vocabulary([None], eos_token_ids=huge):
        with pytest.raises(CfgdecodeError):
            call(sign * 10**5000)
