"""A LangChain chat model over any `Generator`."""

from cfgdecode.extras import needs_extra

with needs_extra("langchain", "cfgdecode.integrations.langchain"):
    from cfgdecode.integrations.langchain.model import ChatCfgdecode

__all__ = ["ChatCfgdecode"]
