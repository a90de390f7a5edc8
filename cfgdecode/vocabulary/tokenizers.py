"""Reads the exact bytes of each token out of a tokenizer. Decoding tokens one by one would lose some."""

from __future__ import annotations

import codecs
import ctypes
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from cfgdecode.errors import ArgumentTypeError, CfgdecodeError, VocabularyError
from cfgdecode.vocabulary.encoders import Encode, LlamaEncoder, sentencepiece_ids, transformers_encoder

Spelling = Callable[[str], bytes]
Decode = Callable[[list[int]], str]

_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_SAMPLE_SIZE = 200
_LONGEST_PIECE = 1024  # In bytes, as for any token.


class TokenTable(NamedTuple):
    tokens: Sequence[bytes | None]
    # Whether decoding drops one space from the start of the text.
    drops_first_space: bool = False
    # Tokens that decode differently in some other way when they come first.
    never_first: tuple[int, ...] = ()
    # The ids from here up were added to the tokenizer later, so a model may have no logits for them.
    first_added_id: int = 0
    # The ids of special and added tokens, by name.
    names: Mapping[str, int] = {}
    encode: Encode | None = None


def read_tiktoken(encoding: Any) -> TokenTable:
    if not hasattr(encoding, "token_byte_values"):
        raise ArgumentTypeError(f"encoding must be a tiktoken.Encoding; got {type(encoding).__name__}")
    tokens: list[bytes | None] = [None] * encoding.n_vocab
    for text in encoding.token_byte_values():
        tokens[encoding.encode_single_token(text)] = text
    names = {name: encoding.encode_single_token(name) for name in encoding.special_tokens_set}
    return TokenTable(tokens, names=names, encode=encoding.encode_ordinary)


def read_llama_cpp(llama: Any) -> tuple[TokenTable, list[int]]:
    """The tokens as the completion's text will have them, and the ids at which llama.cpp stops."""
    import llama_cpp

    ids, handle = range(llama.n_vocab()), llama_cpp.llama_model_get_vocab(llama.model)
    stop_ids = [each for each in ids if llama_cpp.llama_vocab_is_eog(handle, each)]
    if (borrowed := getattr(getattr(llama, "tokenizer_", None), "hf_tokenizer", None)) is not None:
        table = read_transformers(borrowed)  # The host decodes after the prompt, so no first space is dropped.
        tokens = [*table.tokens[: len(ids)], *[None] * (len(ids) - len(table.tokens))]
        names = {name: each for name, each in table.names.items() if each < len(ids)}
        return TokenTable(tokens, names=names, encode=table.encode), stop_ids
    tokens = [llama.detokenize([each]) or None for each in ids]
    if type(getattr(llama, "tokenizer_", None)).__name__ not in ("NoneType", "LlamaTokenizer"):
        tokens = _in_mid_text(llama, tokens)
    names = {llama.detokenize([each], special=True).decode(errors="replace"): each for each in ids if not tokens[each]}
    names.pop("", None)
    encode = LlamaEncoder(getattr(llama, "model_path", None), llama) if hasattr(llama, "tokenize") else None
    return TokenTable(tokens, names=names, encode=encode), stop_ids


def read_gguf(llama: Any) -> tuple[TokenTable, list[int]]:
    """The tokens as the model's file has them, and the ids at which llama.cpp stops.

    A `Llama` drops tokens of over 32 bytes when it makes text, and keeps the space that SentencePiece puts first.
    """
    import llama_cpp

    ids, handle = range(llama.n_vocab()), llama_cpp.llama_model_get_vocab(llama.model)
    buffer = ctypes.create_string_buffer(_LONGEST_PIECE)

    def piece(token: int, *, shows_special: bool) -> bytes:
        size = llama_cpp.llama_token_to_piece(handle, token, buffer, len(buffer), 0, shows_special)
        return ctypes.string_at(buffer, max(size, 0))

    tokens = [piece(each, shows_special=False) or None for each in ids]
    added = {
        each for each in ids if llama_cpp.llama_vocab_get_attr(handle, each) & llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
    }
    names = {piece(x, shows_special=True).decode(errors="replace"): x for x in ids if not tokens[x] or x in added}
    names.pop("", None)
    encode = LlamaEncoder(llama.model_path, llama)
    adds_space = b"".join([tokens[each] or b"" for each in encode("a")]) == b" a"
    stop_ids = [each for each in ids if llama_cpp.llama_vocab_is_eog(handle, each)]
    return TokenTable(tokens, drops_first_space=adds_space, names=names, encode=encode), stop_ids


def _in_mid_text(llama: Any, alone: list[bytes | None]) -> list[bytes | None]:
    """Each token's bytes in the middle of a text.

    A custom tokenizer may drop the space of a token that stands alone.
    """
    before = [alone.index(b"a")] if b"a" in alone else []
    decode = partial(llama.detokenize, prev_tokens=before)
    texts = [decode([each]) for each in range(len(alone))]
    tokens = [text if text and "\ufffd".encode() not in text else None for text in texts]
    if _compare_with_decoder(tokens, lambda ids: decode(ids).decode(errors="replace")) is not False:
        raise _unreadable(f"{type(llama.tokenizer_).__name__} does not decode by joining its tokens")
    return tokens


@contextmanager
def _reading(tokenizer: Any) -> Iterator[None]:
    """Turns any error into a VocabularyError, since a custom tokenizer may lack any part of transformers' interface."""
    try:
        yield
    except (CfgdecodeError, MemoryError):
        raise
    except Exception as error:
        raise _unreadable(f"reading {type(tokenizer).__name__} raised {type(error).__name__}: {error}") from error


def revision(tokenizer: Any) -> object:
    """A value that changes when a transformers tokenizer is changed. It looks at the added tokens only."""
    with _reading(tokenizer):
        backend = getattr(tokenizer, "backend_tokenizer", None)
        if backend is not None:
            added = backend.get_added_tokens_decoder()
            return id(backend), _decoder_json(backend), {each: token.special for each, token in added.items()}
        if (wrapped := _wrapped(tokenizer)) is not None:
            return id(wrapped)
        if not hasattr(tokenizer, "convert_ids_to_tokens"):
            raise ArgumentTypeError(f"tokenizer must be a transformers tokenizer; got {type(tokenizer).__name__}")
        return len(tokenizer), tokenizer.all_special_ids


def end_id(tokenizer: Any) -> int | None:
    """The id of the end-of-sequence token, or else of the separator.

    SentencePiece says -1 for a token that it lacks.
    """
    with _reading(tokenizer):
        ids = (getattr(tokenizer, name, None) for name in ("eos_token_id", "sep_token_id"))
        return next((each for each in ids if each is not None and each >= 0), None)


def read_transformers(tokenizer: Any) -> TokenTable:
    with _reading(tokenizer):
        wrapped = _wrapped(tokenizer)
        if wrapped is None:
            return _read_tokenizer(tokenizer)
        return read_tiktoken(wrapped) if hasattr(wrapped, "token_byte_values") else _read_sentencepiece(wrapped)


def _wrapped(tokenizer: Any) -> Any:
    """The SentencePiece model or tiktoken encoding inside a tokenizer that has no added tokens, or else None.

    vLLM and SGLang have such classes, as `ErgoTokenizer`, in place of transformers' own for a few models.
    """
    if hasattr(type(tokenizer), "added_tokens_decoder") or hasattr(tokenizer, "backend_tokenizer"):
        return None
    inner = (getattr(tokenizer, name, None) for name in ("sp", "sp_model", "tokenizer"))
    wrapped = next((each for each in inner if hasattr(each, "is_control") or hasattr(each, "token_byte_values")), None)
    return None if wrapped is None or getattr(tokenizer, "get_added_vocab", dict)() else wrapped


def _read_sentencepiece(model: Any) -> TokenTable:
    ids = range(model.get_piece_size())
    names = {model.id_to_piece(each): each for each in ids if model.is_control(each) or model.is_unknown(each)}
    pieces = _without([model.id_to_piece(each) for each in ids], [*names.values()])
    tokens = [
        None if piece is None else _byte_fallback(piece) if model.is_byte(each) else piece.replace("▁", " ").encode()
        for each, piece in enumerate(pieces)
    ]
    drops_first_space = _compare_with_decoder(tokens, model.decode, len(tokens))
    if drops_first_space is None:
        raise _unreadable("its SentencePiece model does not decode by joining its tokens")
    never_first = _odd_when_first(tokens, pieces, model.decode) if drops_first_space else ()
    return TokenTable(tokens, drops_first_space, never_first, len(tokens), names, partial(sentencepiece_ids, model))


def _read_tokenizer(tokenizer: Any) -> TokenTable:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is not None:
        pieces, decode = _backend_pieces(backend, tokenizer.unk_token_id), backend.decode
    else:
        decode = partial(tokenizer.decode, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        pieces = _python_pieces(tokenizer)
    decoder = None if backend is None else _decoder_json(backend)
    if decoder is not None:
        readings = [partial(_spell_all, pieces, _spelling_of(json.loads(decoder)))]
    else:  # Such a tokenizer does not describe its decoder, so try each known kind against what it does.
        readings = [partial(_spell_all, pieces, each) for each in (_sentencepiece, _byte_level, _raw_bytes)]
        readings.insert(0, partial(_tekken_tokens, tokenizer, pieces))
    # A custom decoder may treat any one token in its own way, so all are compared.
    is_custom = backend is not None and decoder is None
    for reading in readings:
        tokens = reading()
        drops_first_space = _compare_with_decoder(tokens, decode, len(tokens) if is_custom else _SAMPLE_SIZE)
        if drops_first_space is not None:
            never_first = _odd_when_first(tokens, pieces, decode) if drops_first_space else ()
            names, encode = _names(tokenizer, tokens), transformers_encoder(tokenizer)
            return TokenTable(tokens, drops_first_space, never_first, tokenizer.vocab_size, names, encode)
    raise _unreadable(f"{type(tokenizer).__name__} does not decode by joining its tokens")


def _names(tokenizer: Any, tokens: Sequence[bytes | None]) -> dict[str, int]:
    names = {token.content: each for each, token in _added_tokens(tokenizer).items()}
    for each in [each for each, token in enumerate(tokens) if token is None]:
        if name := tokenizer.convert_ids_to_tokens(each):
            names.setdefault(name.decode(errors="replace") if isinstance(name, bytes) else name, each)
    return {name: each for name, each in names.items() if each < len(tokens)}


def _added_tokens(tokenizer: Any) -> dict[int, Any]:
    """The added tokens. Mistral's tokenizers have none, and depending on the version they raise or give no dict."""
    try:
        added = tokenizer.added_tokens_decoder
    except NotImplementedError:
        return {}
    return added if isinstance(added, dict) else {}


def _unreadable(reason: str) -> VocabularyError:
    return VocabularyError(f"cannot tell the bytes of this tokenizer's tokens: {reason}")


def _decoder_json(backend: Any) -> bytes | None:
    """The decoder's description as JSON, or None for a decoder that is custom code."""
    try:
        return b"null" if backend.decoder is None else bytes(backend.decoder.__getstate__())
    except Exception:  # The tokenizers library raises nothing narrower.
        return None


def _backend_pieces(backend: Any, unknown_id: int | None) -> list[str | None]:
    """Each id's string as the tokenizer stores it, and None for special tokens and unused ids."""
    size = backend.get_vocab_size()
    pieces = list(map(backend.id_to_token, range(size)))
    if None in pieces:
        pieces += map(backend.id_to_token, range(size, max(backend.get_vocab().values()) + 1))
    special = [each for each, token in backend.get_added_tokens_decoder().items() if token.special]
    return _without(pieces, [*special, unknown_id])


def _python_pieces(tokenizer: Any) -> list[str | None]:
    pieces = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    special = [each for each, token in _added_tokens(tokenizer).items() if token.special]
    return _without(pieces, [*special, *tokenizer.all_special_ids, tokenizer.unk_token_id])


def _without(pieces: list[str | None], ids: list[int | None]) -> list[str | None]:
    for each in ids:
        if each is not None:
            pieces += [None] * (each + 1 - len(pieces))
            pieces[each] = None
    return pieces


def _spell_all(pieces: list[str | None], spelling: Spelling) -> list[bytes | None]:
    """The bytes of each piece. Some tokenizers, such as GLM-4's, have bytes already."""
    return [spelling(piece) if isinstance(piece, str) else piece for piece in pieces]


def _tekken_tokens(tokenizer: Any, pieces: list[str | None]) -> list[bytes | None]:
    """Mistral's Tekken gives lossy strings, but knows the bytes. Any other tokenizer yields no tokens."""
    try:
        spell = tokenizer.tokenizer.instruct_tokenizer.tokenizer.id_to_byte_piece
    except AttributeError:
        return []
    return [None if piece is None else spell(each) for each, piece in enumerate(pieces)]


def _byte_level_alphabet() -> dict[int, int]:
    """GPT-2 writes a visible byte as that character, and the others as U+0100 onwards."""
    visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    hidden = [byte for byte in range(256) if byte not in visible]
    return {byte: byte for byte in visible} | {256 + index: byte for index, byte in enumerate(hidden)}


_BYTE_LEVEL_ALPHABET = _byte_level_alphabet()


def _byte_level(piece: str) -> bytes:
    try:
        return codecs.charmap_encode(piece, "strict", _BYTE_LEVEL_ALPHABET)[0]
    except UnicodeEncodeError:  # An added token that is written as plain text.
        return piece.encode()


def _byte_fallback(piece: str) -> bytes:
    byte = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.encode()


def _sentencepiece(piece: str) -> bytes:
    return _byte_fallback(piece.replace("▁", " "))


def _raw_bytes(piece: str) -> bytes:
    return bytes([ord(piece)]) if len(piece) == 1 and ord(piece) < 256 else piece.encode()


def _word_piece(decoder: dict[str, Any]) -> Spelling:
    from tokenizers.decoders import WordPiece

    # WordPiece's clean-up, which removes the space before punctuation, looks at one token at a time.
    decode = WordPiece(decoder["prefix"], decoder["cleanup"]).decode
    return lambda piece: str(decode(["", piece])).encode()


def _steps(decoder: dict[str, Any]) -> list[dict[str, Any]]:
    if decoder["type"] != "Sequence":
        return [decoder]
    return [step for part in decoder["decoders"] for step in _steps(part)]


def _spelling_of(decoder: dict[str, Any] | None) -> Spelling:
    """What the decoder makes of a token in the middle of a text."""
    if decoder is None:
        return lambda piece: b" " + piece.encode()
    if decoder["type"] == "WordPiece":
        return _word_piece(decoder)
    replacements: list[tuple[str, str]] = []
    to_bytes: Spelling = str.encode
    is_joined = False
    for step in _steps(decoder):
        # Once tokens are bytes or joined, a replacement could span several of them.
        is_per_token = to_bytes is str.encode and not is_joined
        match step:
            case {"type": "Replace", "pattern": {"String": old}, "content": new} if is_per_token:
                replacements.append((old, new))
            case {"type": "Metaspace", "replacement": old} if is_per_token:
                replacements.append((old, " "))
            case {"type": "ByteFallback"} if is_per_token:
                to_bytes = _byte_fallback
            case {"type": "ByteLevel"} if is_per_token:
                to_bytes, is_joined = _byte_level, True
            case {"type": "Fuse"}:
                is_joined = True
            case {"type": "Strip", "content": " ", "start": 0 | 1, "stop": 0} if is_joined:
                pass
            case _:
                raise _unreadable(f"its decoder has the step {json.dumps(step, ensure_ascii=False)}")

    def replace_and_spell(piece: str) -> bytes:
        for old, new in replacements:
            piece = piece.replace(old, new)
        return to_bytes(piece)

    return replace_and_spell if replacements else to_bytes


def _is_text(token: bytes) -> bool:
    return token.decode(errors="ignore").encode() == token


def _spaced_word(tokens: Sequence[bytes | None]) -> tuple[list[int], bytes]:
    """Tokens for a space and then some letters, and their bytes."""
    for each, token in enumerate(tokens):
        if token and token[:1] == b" " and token[1:].isalnum():
            return [each], token
    if b" " in tokens and b"a" in tokens:
        return [tokens.index(b" "), tokens.index(b"a")], b" a"
    return [], b""


def _compare_with_decoder(tokens: Sequence[bytes | None], decode: Decode, size: int = _SAMPLE_SIZE) -> bool | None:
    """Whether `decode` drops the first space of a sample, or None if it differs from `tokens` in another way."""
    spread = range(0, len(tokens), len(tokens) // (size + 1) + 1)
    sample = {each: token for each in spread if (token := tokens[each]) and _is_text(token)}
    if not sample:
        return None
    word_ids, word = _spaced_word(tokens)
    joined = b"".join([word, *sample.values(), word])
    decoded = decode([*word_ids, *sample, *word_ids]).encode()
    if decoded == joined:
        return False
    return True if b" " + decoded == joined else None


def _odd_when_first(tokens: Sequence[bytes | None], pieces: list[str | None], decode: Decode) -> tuple[int, ...]:
    """The tokens for `never_first`. Metaspace drops every space of the first token, and WordPiece keeps its "##"."""
    word_ids, word = _spaced_word(tokens)
    return tuple(
        each
        for each, (token, piece) in enumerate(zip(tokens, pieces, strict=True))
        if token
        and piece
        and _is_text(token)
        and (token.endswith(b" ") or b" " in token[1:] or len(piece) > len(token.decode()))
        and decode([each, *word_ids]).encode() != token.removeprefix(b" ") + word
    )
