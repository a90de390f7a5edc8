"""What the scripted model cannot show: an image, the cache and the name of a model of transformers."""

import base64
import io

import pytest

pytest.importorskip("langchain_core")
pytest.importorskip("pydantic_ai")
pytest.importorskip("transformers")

import tiny
import transformers
from PIL import Image
from pydantic_ai import BinaryContent, ModelRequest, UserPromptPart
from pydantic_ai.direct import model_request_sync

from cfgdecode import Generator
from cfgdecode.integrations.langchain import ChatCfgdecode
from cfgdecode.integrations.pydantic_ai import CfgdecodeModel

TEMPLATE = (
    "{% for m in messages %}{% for part in m.content %}{{ '<image>' if part.type == 'image' else part.text }}"
    "{% endfor %}{% endfor %}"
)


@pytest.fixture(scope="module")
def seeing():
    tokenizer, size = tiny.byte_level(), {"height": 8, "width": 8}
    tokenizer.add_special_tokens({"additional_special_tokens": ["<image>"]})
    images = getattr(transformers, "CLIPImageProcessorPil", None) or transformers.CLIPImageProcessor
    settings = {"patch_size": 4, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    processor = transformers.LlavaProcessor(
        images(size=size, crop_size=size), tokenizer, chat_template=TEMPLATE, **settings
    )
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(image_size=8, patch_size=4, **sizes),
        text_config=tiny.llama(len(tokenizer)).config,
        image_token_index=processor.image_token_id,
        vision_feature_layer=-1,
        name_or_path="tiny-llava",
    )
    return Generator(transformers.LlavaForConditionalGeneration(config).eval(), processor)


def test_an_image_reaches_the_model(seeing):
    picture, file = Image.new("RGB", (8, 8), "red"), io.BytesIO()
    picture.save(file, "PNG")
    question = {"type": "text", "text": "What is it?"}
    own = seeing.run([{"role": "user", "content": [{"type": "image", "image": picture}, question]}], max_new_tokens=4)

    block = {"type": "image", "base64": base64.b64encode(file.getvalue()).decode(), "mime_type": "image/png"}
    message = ChatCfgdecode(seeing, max_tokens=4).invoke([{"role": "user", "content": [block, question]}])
    assert (message.content, message.usage_metadata["input_tokens"]) == (own.text, own.prompt_tokens)

    request = ModelRequest([UserPromptPart([BinaryContent(file.getvalue(), media_type="image/png"), "What is it?"])])
    response = model_request_sync(CfgdecodeModel(seeing), [request], model_settings={"max_tokens": 4})
    assert (response.text or "", response.usage.input_tokens) == (own.text, own.prompt_tokens)


def test_a_reply_has_the_name_of_the_model_and_the_cached_tokens(seeing):
    chat, question = ChatCfgdecode(seeing, max_tokens=1), "Which tokens were cached?"
    first, second = chat.invoke(question), chat.invoke(question)
    assert first.response_metadata["model_name"] == "tiny-llava"
    assert [each.usage_metadata["input_token_details"]["cache_read"] > 0 for each in (first, second)] == [False, True]
    request = ModelRequest.user_text_prompt(question)
    response = model_request_sync(CfgdecodeModel(seeing), [request], model_settings={"max_tokens": 1})
    assert response.model_name == "tiny-llava" and response.usage.cache_read_tokens > 0
