"""Small chat templates, written for the tests. Each has a habit of writing calls that no template of trl has."""

import json

from templates import EOS

from cfgdecode.chat.templates import render_template

USER = {"role": "user", "content": "Tides at Brest?"}


def template(call, *, opening="", separator="", closing="", content="{{ m.content or '' }}", prompt=""):
    """It writes each message `m`, and each of its calls `c`, whose function is `f`."""
    calls = "{% for c in m.tool_calls %}{% set f = c.function %}" + call
    calls += "{% if not loop.last %}" + separator + "{% endif %}{% endfor %}"
    return (
        "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}<|{{ m.role }}|>" + content
        + "{% if m.tool_calls %}" + opening + calls + closing + "{% endif %}" + EOS + "{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>" + prompt + "{% endif %}"
    )  # fmt: skip


def each_argument(text, separator=""):
    last = "{% if not loop.last %}" + separator + "{% endif %}"
    return "{% for k, v in f.arguments | items %}" + text + last + "{% endfor %}"


JSON = "{{ f.arguments | tojson }}"
RAW = "{{ v if v is string else v | tojson }}"
HERMES = '<tool_call>\n{"name": "{{ f.name }}", "arguments": ' + JSON + "}\n</tool_call>"
TAGS = "<call={{ f.name }}>\n" + each_argument("<p={{ k }}>\n" + RAW + "\n</p>\n") + "</call>"

OTHER_HABITS = {
    "numbered calls": template(
        '\n    {"number": "{{ loop.index0 }}", "tool": "{{ f.name }}", "input": ' + JSON + "}",
        opening="<|ACT|>[",
        separator=",",
        closing="\n]<|DONE|>",
        content="{% if m.content %}<|SAY|>{{ m.content }}<|SAID|>{% endif %}",
    ),
    "a bare list": template(
        '{"name": "{{ f.name }}", "arguments": ' + JSON + "}", opening="[", separator=", ", closing="]"
    ),
    "a bare Python list": template(
        "{{ f.name }}(" + each_argument("{{ k }}={{ v | tojson }}", ", ") + ")",
        opening="[",
        separator=", ",
        closing="]",
    ),
    "Python's own repr": template(
        "{{ f.name }}(" + each_argument("{{ k }}={{ ([v] | string)[1:-1] }}", ", ") + ")",
        opening="```tool_code\n",
        separator="{{ '\\n' }}",
        closing="\n```",
    ),
    "the name last": template("<call>{{ {'arguments': f.arguments, 'name': f.name} | tojson }}</call>"),
    "the name as the key": template('<call>{"{{ f.name }}": ' + JSON + "}</call>"),
    "the name in a tag": template("<function={{ f.name }}>" + JSON + "</function>"),
    "JSON text only": template("<call>{{ f.name }}\n{{ f.arguments }}</call>"),
    "indented JSON": template("<call>{{ f.name }}\n{{ f.arguments | tojson(indent=2) }}</call>"),
    "words for markers": template("Action: {{ f.name }}\nAction Input: " + JSON, separator="{{ '\\n' }}"),
    "tags named by the key": template(
        "<{{ 'use ' + f.name }}>" + each_argument("<{{ k }}>" + RAW + "</{{ k }}>") + "</use>"
    ),
    "a text between markers before bare JSON": template(
        '{"name": "{{ f.name }}", "parameters": ' + JSON + "}",
        content="{{ '<|say|>' if m.tool_calls }}{{ m.content or '' }}{{ '<|said|>' if m.tool_calls }}",
    ),
    "one tag for all ends": template(
        "<|in|>{{ f.name }}<|:|>" + JSON + "<|out|>call<|:|>",
        content="{{ m.content or '' }}<|out|>text<|:|>",
    ),
    "a type on each value": template(
        "<call {{ f.name }}>"
        + each_argument("<arg {{ k }} type={{ 'text' if v is string else 'true or other' }}>" + RAW + "</arg>")
        + "</call>"
    ),
}

NOT_ENFORCEABLE = {
    "no name": template("<call>" + JSON + "</call>"),
    "no keys": template("<call>{{ f.name }} {{ f.arguments.values() | join(' ') }}</call>"),
    "entities": template("<call {{ f.name }}>" + each_argument("<p {{ k }}>{{ v | e }}</p>") + "</call>"),
}


def own_turn(source, calls, stops=(EOS,), **message):
    """What the template writes for these (name, arguments), from the end of its prompt up to a stop token.

    None if it writes no calls, or if its prompt does not lead to its own turn.
    """
    tools = [{"name": x, "description": "", "parameters": {"type": "object", "properties": {}}} for x, _ in calls]
    settings = {"bos_token": "", "eos_token": EOS, "tools": [{"type": "function", "function": x} for x in tools]}
    for write, content in (dict, ""), (json.dumps, ""), (json.dumps, None):
        listed = [
            {"id": f"call{index:05}", "type": "function", "function": {"name": name, "arguments": write(arguments)}}
            for index, (name, arguments) in enumerate(calls)
        ]
        turn = {"role": "assistant", "content": content, **({"tool_calls": listed} if calls else {}), **message}
        try:
            prompt = render_template(source, [USER], {**settings, "add_generation_prompt": True})
            whole = render_template(source, [USER, turn], settings)
        except Exception:
            continue
        text = whole.removeprefix(prompt)
        if text != whole and all(name in text and not (x and repr(x) in text) for name, x in calls):
            return text[: min([text.rindex(each) for each in stops if each in text], default=len(text))]
    return None
