"""A multimodal processor in place of the tokenizer, against transformers' own calls."""

from typing import Literal

import pytest
import tiny
import torch
import transformers
from PIL import Image

from cfgdecode import ArgumentError, Generator, Grammar

TEMPLATE = (
    "{% for m in messages %}{% for part in m.content %}{{ '<image>' if part.type == 'image' else part.text }}"
    "{% endfor %}{% endfor %}"
)
LETTERS = Grammar.from_regex("[a-z]{6}")


@pytest.fixture(scope="module")
def processor():
    tokenizer = tiny.byte_level()
    tokenizer.add_special_tokens({"additional_special_tokens": ["<image>"]})
    size = {"height": 8, "width": 8}
    images = getattr(transformers, "CLIPImageProcessorPil", None) or transformers.CLIPImageProcessor
    settings = {"patch_size": 4, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    return transformers.LlavaProcessor(images(size=size, crop_size=size), tokenizer, chat_template=TEMPLATE, **settings)


@pytest.fixture(scope="module")
def seeing(processor):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(image_size=8, patch_size=4, **sizes),
        text_config=tiny.llama(len(processor.tokenizer)).config,
        image_token_index=processor.image_token_id,
    )
    return Generator(tiny.with_preferences(transformers.LlavaForConditionalGeneration(config)), processor)


def chat(colour, text="What is it?"):
    parts = [{"type": "image", "image": Image.new("RGB", (8, 8), colour)}, {"type": "text", "text": text}]
    return [{"role": "user", "content": parts}]


def inputs_of(processor, messages):
    return processor.apply_chat_template(messages, tokenize=True, return_dict=True, return_tensors="pt")


def test_the_model_sees_the_image(seeing, processor):
    texts = []
    for colour in "red", "blue":
        inputs = inputs_of(processor, chat(colour))
        ids = seeing.model.generate(**inputs, max_new_tokens=8)[0, inputs["input_ids"].shape[1] :]
        texts.append(seeing(chat(colour), max_new_tokens=8))
        assert texts[-1] == processor.decode(ids, skip_special_tokens=True)
    assert texts[0] != texts[1]


def test_streams_batches_and_explanations(seeing):
    prompts = [chat("red"), "No image.", chat("blue", "And this?"), "None here either."]
    alone = [seeing(each, LETTERS) for each in prompts]
    assert all(map(LETTERS.matches, alone)) and seeing.batch(prompts, LETTERS) == alone
    assert "".join(seeing.stream(prompts[0], LETTERS)) == seeing.explain(prompts[0], LETTERS).value == alone[0]


def test_labels(seeing, processor):
    scores = []
    for label in "a", "abc x":
        inputs, own = inputs_of(processor, chat("red")), [*processor.tokenizer.encode(label), tiny.EOS]
        ids = torch.cat([inputs["input_ids"], torch.tensor([own])], dim=1)
        logits = seeing.model(input_ids=ids, pixel_values=inputs["pixel_values"]).logits[0, -len(own) - 1 : -1]
        scores.append(logits.log_softmax(-1)[range(len(own)), own].sum().item())
    shares = seeing.classify(chat("red"), ["a", "abc x"])
    assert torch.tensor(shares["abc x"] / shares["a"]).log().item() == pytest.approx(scores[1] - scores[0], abs=1e-3)


def test_a_tokenizer_does_not_drop_an_image_in_silence(seeing):
    tokenizer = tiny.byte_level()
    tokenizer.chat_template = TEMPLATE
    with pytest.raises(ArgumentError, match="AutoProcessor"):
        Generator(seeing.model, tokenizer)(chat("red"), Literal["a"])


def test_a_check_sends_the_model_back(seeing):
    first = seeing(chat("red"), LETTERS)

    def another(text):
        if text == first:
            raise ValueError("not that one")

    result = seeing.run(chat("red"), LETTERS.checked(another))
    assert result.attempts == 2 and result.value != first
    assert "".join(seeing.stream(chat("red"), LETTERS.checked(another))) == result.value
