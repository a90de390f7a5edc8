"""Installs each real host in an environment of its own, and keeps that until its recipe changes."""

import inspect
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
HOME = ROOT / ".venv-hosts"


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def pip(python, *arguments):
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts", *arguments)


def packages_of(python):
    return Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())


def new_venv(folder):
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin/python"


def install_vllm(folder):
    """The official wheel, less what it needs only on a GPU, and with a stand-in for its native attention kernel."""
    for_gpu = "torch|pynvvideo|flashinfer|tilelang|nvidia-|nvtx|fastsafetensors|instanttensor|quack|tokenspeed|humming"
    python = new_venv(folder)
    pip(python, "--no-deps", "vllm==0.36.0", "triton==3.9.0")
    listed = run(python, "-c", "import importlib.metadata as m; print(*m.requires('vllm'), sep='\\n')").splitlines()
    needed = [each for each in listed if "extra ==" not in each and not re.match(for_gpu, each, re.IGNORECASE)]
    pip(python, "torch==2.13.0", "cohere-melody", "fastokens", "jsonschema", *needed)
    with tempfile.TemporaryDirectory() as scratch:  # pip builds in place.
        pip(python, shutil.copytree(HERE / "vllm_without_gpu", Path(scratch, "plugin")))


def install_llama_cpp(folder):
    """conda-forge has a build. PyPI has only the source, which takes some minutes to compile."""
    if shutil.which("micromamba"):
        same_python = "python={}.{}".format(*sys.version_info)
        packages = same_python, "pip", "llama-cpp-python", "llama.cpp=*=cpu*"
        run("micromamba", "create", "--yes", "--prefix", folder, "--override-channels", "-c", "conda-forge", *packages)
    else:
        pip(new_venv(folder), "llama-cpp-python>=0.3.16,<0.4")
    pip(folder / "bin/python", "gguf", "huggingface_hub", "outlines==1.3.3", "transformers>=5,<6")


def install_outlines(folder):
    pip(new_venv(folder), "torch==2.13.0", "transformers>=5,<6", "outlines==1.3.3")


def install_mlx(folder):
    """mlx-lm asks for MLX itself only on macOS."""
    pip(new_venv(folder), "mlx-lm", "mlx[cpu]" if sys.platform == "linux" else "mlx", "jsonschema")


def install_sglang(folder):
    """The official wheel, with what it imports on a CPU, and with stand-ins for two modules of native kernels."""
    python = new_venv(folder)
    pinned = "torch==2.13.0", "transformers==5.19.0", "triton==3.9.0", "openai==2.8.0", "openai-harmony==0.0.4"
    others = """
        aiohttp anthropic blake3 distro easydict einops fastapi gguf IPython jsonschema llguidance loguru meteorjson<4
        mistral_common msgspec nvidia-ml-py orjson partial_json_parser pillow<13 prometheus-client protobuf psutil
        pybase64 python-dateutil python-multipart pyzmq scipy sentencepiece setproctitle soundfile uvicorn uvloop
        watchfiles xgrammar xxhash zstandard
    """
    pip(python, *pinned, *others.split())
    pip(python, "--no-deps", "sglang==1.0.1", "compressed-tensors==0.18.0", "torchvision==0.28.0", "dill")
    shutil.copytree(HERE / "sglang_without_gpu", packages_of(python), dirs_exist_ok=True)


RECIPES = {
    "llama_cpp": install_llama_cpp,
    "mlx": install_mlx,
    "outlines": install_outlines,
    "sglang": install_sglang,
    "vllm": install_vllm,
}


def prepare(host):
    """The Python of the host's environment."""
    folder, recipe = HOME / host, f"{sys.version}\n{inspect.getsource(RECIPES[host])}"
    stamp = folder / "recipe.txt"
    if not stamp.exists() or stamp.read_text() != recipe:
        print(f"Installing {host} in {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        HOME.mkdir(exist_ok=True)
        RECIPES[host](folder)
        pip(folder / "bin/python", "pytest")
        stamp.write_text(recipe)
    return folder / "bin/python"
