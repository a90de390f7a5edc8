"""Each runtime renders the chat template in a way of its own."""

import pytest

from cfgdecode import ArgumentError

CALL = {"id": "call_1", "type": "function", "function": {"name": "tide", "arguments": '{"port":"Brest"}'}}
CHAT = [
    {"role": "user", "content": "Tides?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": "Low"},
]
WITHOUT_RESULTS = (
    "{% for m in messages if m.role != 'tool' %}[{{ m.role }}]{{ m.content }}"
    "{% for c in m.tool_calls or [] %}{{ c.function.arguments | tojson }}{% endfor %}{% endfor %}"
)


def prompt_ids(generate, prompt, **keywords):
    return generate.stream(prompt, **keywords)._call.requests[0].task.inputs.ids


def set_template(generate, source):
    if generate.tokenizer is None:
        generate.model.metadata["tokenizer.chat_template"] = source
    else:
        generate.tokenizer.chat_template = source


def test_a_chat_is_fitted_to_the_template_that_is_set_now(generate):
    prompt_ids(generate, CHAT)
    set_template(generate, WITHOUT_RESULTS)
    text = '[user]Tides?[assistant]{"port": "Brest"}[user]<tool_response>\nLow\n</tool_response>'
    ids = prompt_ids(generate, CHAT)
    set_template(generate, "{{ messages[0].content }}")
    assert ids == prompt_ids(generate, text)


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("{{ raise_exception('Not today.') }}", "TemplateError: Not today"),
        ("{{ messages.__class__.__mro__ }}", "SecurityError"),
        ("{{ messages.append(1) }}", "SecurityError"),
        ("{% if %}", "TemplateSyntaxError"),
    ],
)
def test_a_template_runs_in_the_sandbox_and_its_error_is_named(generate, source, error):
    set_template(generate, source)
    with pytest.raises(ArgumentError, match=f"the chat template raised {error}"):
        generate(CHAT)
