"""The release of vLLM that the plugin was tested with, against which its private names are probed."""

from cfgdecode.hosts.serving.interface import Interface

VARIABLE = "CFGDECODE_VLLM"
VLLM = Interface("vLLM", tested="0.36", way_out=f"unset {VARIABLE}")
# Only an operator who chose the grammar's drafts needs these names, and can keep the masks without them.
SPECULATION = VLLM._replace(way_out="choose another method in --speculative-config")
SPECULATORS = "vllm.v1.worker.gpu.spec_decode"
