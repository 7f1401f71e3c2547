"""Any other encoder from the hub or a folder, through torch and transformers."""

import json
import threading
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer

from retrieval.embed.base import Model, Vectors
from retrieval.text.scripts import is_latin_vocabulary

_BATCH = 32
_MAX_TOKENS = 512
_FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*"]
POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_BGE_QUERY = "Represent this sentence for searching relevant passages: "


class TransformerEmbedder(Model):
    """Follows a sentence-transformers folder's modules; a bare encoder gets mean pooling."""

    def __init__(self, name: str) -> None:
        self.name = name
        folder = _locate(name)
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self.model = AutoModel.from_pretrained(
            folder, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
        )
        self.model.to(self.device).eval()
        self.query_prefix, self.document_prefix = _prefixes(name, folder)
        self.max_tokens: int = _read(folder / "sentence_bert_config.json").get(
            "max_seq_length"
        ) or min(self.tokenizer.model_max_length, _MAX_TOKENS)
        sample = [[token] for token in range(0, len(self.tokenizer), 40)]
        self.reads_latin_only = is_latin_vocabulary(self.tokenizer.batch_decode(sample))
        self.pooling = ["mean"]
        self.projections: list[Any] = []
        for module in _read(folder / "modules.json") or []:
            self._add_module(module["type"].rpartition(".")[2], folder / module["path"])
        # A fast tokenizer changes its own settings on every call.
        self._tokenizing = threading.Lock()

    def _add_module(self, kind: str, folder: Path) -> None:
        config = _read(folder / "config.json")
        if kind == "Pooling":
            named = config.get("pooling_mode")
            flagged = [mode for flag, mode in POOLING_FLAGS.items() if config.get(flag)]
            self.pooling = ([named] if isinstance(named, str) else named) or flagged or ["mean"]
        elif kind == "Dense":
            layer = torch.nn.Linear(config["in_features"], config["out_features"], config["bias"])
            weights = load_file(folder / "model.safetensors")
            layer.load_state_dict({key.removeprefix("linear."): weights[key] for key in weights})
            activation = getattr(torch.nn, config["activation_function"].rpartition(".")[2])
            self.projections += [layer.to(self.device), activation()]
        elif kind not in ("Transformer", "Normalize"):
            raise ValueError(f"its {kind} module is not supported; pass the model as an object")

    def embed_documents(self, texts: list[str]) -> Vectors:
        order = sorted(range(len(texts)), key=lambda at: len(texts[at]))
        prefixed = [self.document_prefix + texts[at] for at in order]
        batches = [self._embed(prefixed[at : at + _BATCH]) for at in range(0, len(texts), _BATCH)]
        return np.concatenate(batches)[np.argsort(order)]

    def embed_query(self, text: str) -> Vectors:
        vector: Vectors = self._embed([self.query_prefix + text])[0]
        return vector

    def _embed(self, texts: list[str]) -> Vectors:
        with torch.inference_mode():
            vectors: Vectors = self.forward(texts).cpu().numpy()
        return vectors

    def forward(self, texts: list[str]) -> Any:
        """Unit vectors as a tensor, for texts that already have their prefix."""
        with self._tokenizing:
            inputs = self.tokenizer(
                texts,
                padding=True,
                padding_side="right",
                truncation=True,
                max_length=self.max_tokens,
                return_tensors="pt",
            ).to(self.device)
        tokens = self.model(**inputs).last_hidden_state
        mask = inputs["attention_mask"].unsqueeze(-1)
        vectors = torch.cat([_pool(mode, tokens, mask) for mode in self.pooling], dim=1)
        for projection in self.projections:
            vectors = projection(vectors)
        return torch.nn.functional.normalize(vectors, dim=1)


def _pool(mode: str, tokens: Any, mask: Any) -> Any:
    match mode:
        case "cls":
            return tokens[:, 0]
        case "max":
            return tokens.masked_fill(mask == 0, -torch.inf).amax(dim=1)
        case "lasttoken":
            return tokens[torch.arange(len(tokens)), mask.sum(dim=(1, 2)) - 1]
        case "mean" | "weightedmean":
            weights = mask if mode == "mean" else mask * mask.cumsum(dim=1)
            return (tokens * weights).sum(dim=1) / weights.sum(dim=1)
        case "mean_sqrt_len_tokens":
            return (tokens * mask).sum(dim=1) / mask.sum(dim=1).sqrt()
    raise ValueError(f"pooling mode {mode!r} is not supported")


def _locate(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    wanted: dict[str, Any] = {"allow_patterns": _FILES, "ignore_patterns": _OTHER_RUNTIMES}
    try:
        cached = Path(snapshot_download(name, local_files_only=True, **wanted))
        if any(cached.glob("*.safetensors")) and (cached / "tokenizer_config.json").exists():
            return cached
    except OSError:
        pass
    return Path(snapshot_download(name, **wanted))


def _prefixes(name: str, folder: Path) -> tuple[str, str]:
    """The query and document prefixes that the model was trained with."""
    prompts = _read(folder / "config_sentence_transformers.json").get("prompts") or {}
    if any(prompts.values()):
        documents = (prompts.get(key) for key in ("document", "passage", "corpus"))
        return prompts.get("query") or "", next(filter(None, documents), "")
    # These two families state their prefixes only in their model cards.
    words = Path(name).name.lower().split("-")
    if "e5" in words and "instruct" not in words:
        return "query: ", "passage: "
    if "bge" in words and "en" in words:
        return _BGE_QUERY, ""
    return "", ""


def _read(path: Path) -> Any:
    return json.loads(path.read_text("utf-8")) if path.is_file() else {}
