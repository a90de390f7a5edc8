"""The arguments that name a model."""

from __future__ import annotations

import argparse
import math
import sys
from typing import TYPE_CHECKING, Any

from cfgdecode.cli.options import errors_in_terms_of_options
from cfgdecode.errors import ArgumentError, CfgdecodeError
from cfgdecode.extras import needs_extra
from cfgdecode.runtimes import NAMES, runtime_name

if TYPE_CHECKING:
    from cfgdecode.generation.generator import Generator


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the model")
    group.add_argument(
        "--model", metavar="NAME", help="a Hugging Face model's name or folder, a GGUF file, or a model of the server"
    )
    group.add_argument("--server", metavar="URL", help="a vLLM or SGLang server that runs cfgdecode")
    group.add_argument("--timeout", type=float, metavar="SECONDS", help="for each request to the server (default: 600)")
    group.add_argument("--runtime", choices=NAMES, help="default: llama.cpp for a GGUF file, or else transformers")
    group.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if there is one, or else cpu)")
    group.add_argument(
        "--dtype", choices=["float32", "bfloat16", "float16"], help="default: one that is quick on the device"
    )
    group.add_argument(
        "--context", type=int, metavar="N", help="the tokens that llama.cpp has room for (default: 8192)"
    )


def check_model_arguments(arguments: argparse.Namespace) -> None:
    if arguments.server is None:
        if arguments.model is None:
            raise ArgumentError("give --model or --server")
        if arguments.timeout is not None:
            raise ArgumentError("--timeout goes with --server only")
    elif any(getattr(arguments, name) is not None for name in ("runtime", "device", "dtype", "context")):
        raise ArgumentError("--runtime, --device, --dtype and --context do not go with --server")
    elif arguments.timeout is not None and not 0 < arguments.timeout < math.inf:
        raise ArgumentError(f"--timeout must be a number above 0; got {arguments.timeout}")


def load_generator(arguments: argparse.Namespace) -> Generator:
    check_model_arguments(arguments)
    return _load(arguments) if arguments.server is None else _connect(arguments)


def _connect(arguments: argparse.Namespace) -> Generator:
    from cfgdecode.generation.generator import Generator

    # No option takes the key, since other users of the machine can read a command line. It is in the environment.
    keywords: dict[str, Any] = {} if arguments.timeout is None else {"timeout": arguments.timeout}
    with errors_in_terms_of_options():
        return Generator.from_server(arguments.server, arguments.model, **keywords)


def _load(arguments: argparse.Namespace) -> Generator:
    from cfgdecode.generation.generator import Generator

    runtime, keywords = runtime_name(arguments.model, arguments.runtime), dict[str, Any]()
    if runtime == "transformers":
        keywords = {"device": arguments.device or "auto", "dtype": arguments.dtype, "trust_remote_code": False}
        _quieten_transformers()
    elif arguments.device or arguments.dtype:
        raise ArgumentError(f"--device and --dtype are for the transformers runtime, and this model runs on {runtime}")
    if arguments.context is not None:
        if runtime != "llama.cpp" or arguments.context < 1:
            raise ArgumentError("--context must be at least 1, and is for the llama.cpp runtime")
        keywords["n_ctx"] = arguments.context
    try:
        return Generator.from_pretrained(arguments.model, runtime=runtime, **keywords)
    except CfgdecodeError:
        raise
    except Exception as error:  # The hub, the file readers and each model class have their own exceptions.
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise ArgumentError(f"cannot load the model {arguments.model!r}: {reason}") from error


def _quieten_transformers() -> None:
    with needs_extra("transformers", "Generator on transformers"):
        import torch  # noqa: F401  Without it, transformers would print a notice of its own.
        import transformers
    import huggingface_hub.utils

    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    if sys.stderr.isatty():  # A download may take minutes.
        huggingface_hub.utils.enable_progress_bars()  # type: ignore[attr-defined]
