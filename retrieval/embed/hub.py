"""Find the stock model's files, downloading them once."""

import os
from pathlib import Path

from retrieval.embed.base import STOCK_MODEL
from retrieval.errors import EmbedderError
from retrieval.system.libraries import first_line

REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "onnx/model_quantized.onnx"
FETCH_COMMAND = "memsift doctor --fetch"
FETCH_STOCK = f"{FETCH_COMMAND} --embedder {STOCK_MODEL}"


def stock_model_folder() -> Path:
    """Where the hub client keeps the pinned revision.

    Worked out here because importing the client takes longer than loading the model.
    """
    env = os.environ
    home = env.get("HF_HOME") or Path(env.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    cache = env.get("HF_HUB_CACHE") or env.get("HUGGINGFACE_HUB_CACHE") or Path(home, "hub")
    repository = "models--" + STOCK_MODEL.replace("/", "--")
    return Path(os.path.expandvars(cache)).expanduser() / repository / "snapshots" / REVISION


def is_downloaded() -> bool:
    folder = stock_model_folder()
    return all((folder / name).is_file() for name in (TOKENIZER_FILE, WEIGHTS_FILE))


def fetch_stock_model(*, again: bool = False) -> Path:
    """The model's folder. Touches the network only if a file is missing, or with `again`."""
    folder = stock_model_folder()
    if again or not is_downloaded():
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

        cache = folder.parents[2]
        try:
            # One attempt that fails at once; the download itself retries for a long time.
            get_hf_file_metadata(hf_hub_url(STOCK_MODEL, TOKENIZER_FILE, revision=REVISION))
            for name in (TOKENIZER_FILE, WEIGHTS_FILE):
                hf_hub_download(
                    STOCK_MODEL, name, revision=REVISION, cache_dir=cache, force_download=again
                )
        except Exception as error:
            raise EmbedderError(
                f"The embedding model {STOCK_MODEL} is not on this machine, and downloading it "
                f"failed ({first_line(error)}). Run `{FETCH_STOCK}` once while online, or use "
                "embedder=False for keywords only."
            ) from error
    return folder
