"""The grammar back end of SGLang. `cfgdecode.hosts.sglang_plugin` registers it."""
