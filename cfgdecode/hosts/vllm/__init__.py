"""The structured-output back end of vLLM. `cfgdecode.hosts.vllm_plugin` puts it in place."""
