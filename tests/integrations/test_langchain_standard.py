"""LangChain's standard tests for chat models.

Those of images, audio and PDF files are skipped since they download their inputs, and so are those that need another
model for one call, a recording of HTTP, a key from the environment, or a model that can be serialized.
"""

import pytest

pytest.importorskip("langchain_tests")

from langchain_tests.integration_tests import ChatModelIntegrationTests
from langchain_tests.unit_tests import ChatModelUnitTests
from scripted_turns import Script, call

from cfgdecode.integrations.langchain import ChatCfgdecode

JOKE = '{"setup": "Why do cats purr?", "punchline": "Why not?"}'
CALLS = {
    "magic_function(3)": call("magic_function", input=3),
    "Pirate": call("greeting_generator", answer_style="Pirate"),
    "3 + 4": call("my_adder_tool", a=3, b=4),
    "San Francisco": call("get_weather", location="San Francisco"),
    "你好": call("unicode_customer", customer_name="你好啊集团", description="A company"),
    "こんにちは": call("unicode_customer", customer_name="こんにちは株式会社", description="A company"),
    "no_args": call("magic_function_no_args"),
}


def reply(chat):
    """The masks choose among these."""
    wanted = [text for words, text in CALLS.items() if words in str(chat[-1]["content"])]
    return [*wanted, "Hello, how are you?", JOKE, call("magic_function", input=1)]


class Ours:
    chat_model_class = ChatCfgdecode
    supports_json_mode = True
    supports_anthropic_inputs = True
    supports_model_override = False

    @property
    def chat_model_params(self):
        return {"generator": Script(reply)}

    @property
    def standard_chat_model_params(self):
        """Without `timeout`, `max_retries` and `api_key`, which belong to the generator and are refused here."""
        return {"temperature": 0, "max_tokens": 200, "stop": []}


class TestUnit(Ours, ChatModelUnitTests):
    @pytest.fixture
    def benchmark(self, benchmark):
        """The test of the constructor's speed runs once, and is not timed."""
        benchmark.disabled = True
        return benchmark


@pytest.mark.filterwarnings("ignore:.*is marked with '@pytest.mark.asyncio'")
@pytest.mark.asyncio
class TestIntegration(Ours, ChatModelIntegrationTests):
    pass
