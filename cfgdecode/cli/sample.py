"""`cfgdecode sample`: random sentences of a grammar, with no model."""

import argparse
import json
import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterator

from cfgdecode import ir
from cfgdecode.arguments import whole_number
from cfgdecode.cli.arguments import add_grammar_arguments, grammar_options, load_grammar
from cfgdecode.cli.terminal import for_terminal
from cfgdecode.errors import BudgetTooSmall, GrammarError, LimitExceeded
from cfgdecode.frontends.languages import example
from cfgdecode.grammar import Grammar, as_text, text_program
from cfgdecode.matcher import Matcher
from cfgdecode.vocabulary import Vocabulary

HELP = "print random sentences of a grammar"

_MOST_WORDS = 2000
_FREE_TEXT = 100  # Where more bytes than this are allowed at once, the text is taken to be free.
# A kind is drawn first, and then one of its tokens. Drawn evenly, bytes would seldom close a string or spell a keyword.
_KINDS = [
    (re.compile(rb"..+", re.DOTALL), 6.0),
    (re.compile(rb"[a-z]"), 4.0),
    (re.compile(rb"[0-9]"), 2.0),
    (re.compile(rb"[A-Z]"), 0.5),
    (re.compile(rb"""["'\])}]"""), 3.0),
    (re.compile(rb"[!-~]"), 4.0),
    (re.compile(rb" "), 2.0),
    (re.compile(rb"\n"), 0.5),
    (re.compile(rb".", re.DOTALL), 0.02),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_grammar_arguments(parser)
    parser.add_argument("-n", "--count", type=int, default=5, help="how many sentences (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same sentences (default: 0)")
    parser.add_argument("--size", type=int, default=60, help="about how many words and characters each may take")
    parser.add_argument("--json", action="store_true", help="print each as a JSON string, on one line")


def run(args: argparse.Namespace) -> int:
    count, size = whole_number(args.count, "--count"), whole_number(args.size, "--size")
    texts = sentences(load_grammar(args.grammar, **grammar_options(args)), args.seed, size)
    for _ in range(count):
        text = next(texts)
        if args.json:
            text = json.dumps(text)
        elif sys.stdout.isatty():
            text = for_terminal(text)
        print(text)
    return 0


def sentences(grammar: Grammar, seed: int, size: int) -> Iterator[str]:
    """Endless random sentences. Each takes at most `size` tokens more than the shortest that is known."""
    grammar = as_text(grammar)
    tokens = [bytes([byte]) for byte in range(256)] + _words(text_program(grammar))
    kinds = [next(kind for kind, (shape, _) in enumerate(_KINDS) if shape.fullmatch(token)) for token in tokens]
    vocabulary = Vocabulary([*tokens, None], eos_token_ids=len(tokens))
    try:
        Matcher(grammar, vocabulary, max_tokens=1)
        budget = size + 1
    except BudgetTooSmall as error:
        budget = size + error.needed
    chance = random.Random(seed)
    while True:
        matcher, chosen = Matcher(grammar, vocabulary, max_tokens=budget), list[bytes]()
        enough = chance.randint(0, size)
        while not (matcher.can_end and len(chosen) >= enough):
            allowed = [token for token in matcher.allowed_tokens() if token < len(tokens)]
            only_blanks = all(tokens[token].isspace() for token in allowed)
            if matcher.can_end and only_blanks and (not allowed or chance.random() < 0.8):
                break
            characters = [token for token in allowed if token < 256]
            # Keywords are out of place in the middle of a name, and in free text.
            if characters and (len(characters) > _FREE_TEXT or (chosen and chosen[-1][-1:].isalnum())):
                allowed = characters
            by_kind = defaultdict(list)
            for token in allowed:
                by_kind[kinds[token]].append(token)
            (kind,) = chance.choices(list(by_kind), [_KINDS[kind][1] for kind in by_kind])
            token = chance.choice(by_kind[kind])
            matcher.accept_token(token)
            chosen.append(tokens[token])
        yield b"".join(chosen).decode()


def _words(program: ir.Program | ir.LalrProgram) -> list[bytes]:
    """A shortest text for each option of each terminal: above all, the keywords."""
    if isinstance(program, ir.Program):
        regexes = [
            regex
            for regex, ending in program.terminals
            if ending not in (ir.TOKENS, ir.PART, ir.JSON_PART, ir.LALR_PART, ir.SPELLED_END)
        ]
        regexes += [ir.both(*held[:2]) for held, ending in program.terminals if ending == ir.SPELLED_END]
    else:
        regexes = list(program.terminals)
    options = [
        option
        for regex in regexes
        for option in (regex[1:] if not isinstance(regex, str) and regex[0] == ir.ALT else [regex])
    ]
    words: dict[bytes, None] = {}
    for option in options[:_MOST_WORDS]:
        try:
            text = option if isinstance(option, str) else example(option)
        except (GrammarError, LimitExceeded):
            continue
        if text and 1 < len(text) < 100:
            words[text.encode()] = None
    return list(words)
