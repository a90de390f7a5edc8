"""From the events of a reply to LangChain's chunks of a message."""

from __future__ import annotations

from langchain_core.messages import AIMessageChunk
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk

from cfgdecode.integrations.replies import CallDelta, End, Event, TextDelta, ThinkingDelta

# Where the content is a list of blocks, LangChain numbers them as they come, but a call keeps its own index. Blocks
# with equal indices are merged, so the calls' indices start after those of the reasoning and the texts.
_FIRST_CALL_AMONG_BLOCKS = 4


def chunk_of(event: Event, model_name: str, *, has_blocks: bool) -> ChatGenerationChunk:
    match event:
        case ThinkingDelta(text):  # LangChain makes a reasoning block of this key, and the content stays a str.
            message = AIMessageChunk(content="", additional_kwargs={"reasoning_content": text})
        case TextDelta(text):
            message = AIMessageChunk(content=text)
        case CallDelta(number, call_id, name, arguments):
            index = number + _FIRST_CALL_AMONG_BLOCKS * has_blocks
            call = tool_call_chunk(index=index, id=call_id, name=name, args=arguments)
            message = AIMessageChunk(content="", tool_call_chunks=[call])
        case End(reason, result):
            usage = UsageMetadata(
                input_tokens=result.prompt_tokens,
                output_tokens=result.new_tokens,
                total_tokens=result.prompt_tokens + result.new_tokens,
                input_token_details={"cache_read": result.cached_tokens},
            )
            metadata = {"finish_reason": reason, "model_name": model_name, "model_provider": "cfgdecode"}
            message = AIMessageChunk(
                content="", usage_metadata=usage, response_metadata=metadata, chunk_position="last"
            )
    return ChatGenerationChunk(message=message)
