"""A pydantic-ai model over any `Generator`."""

from cfgdecode.extras import needs_extra

with needs_extra("pydantic-ai", "cfgdecode.integrations.pydantic_ai"):
    from cfgdecode.integrations.pydantic_ai.model import CfgdecodeModel

__all__ = ["CfgdecodeModel"]
