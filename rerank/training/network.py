"""A cross-encoder in torch, while it is trained or teaches another."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save
from tqdm import tqdm
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from rerank.checkpoint import CheckpointError, first_line
from rerank.config import load_config
from rerank.inputs import BERT_INPUTS, DIVIDER, MAX_TOKENS, TOKEN_TYPES, token_types
from rerank.recipe import Floats
from rerank.training.export import can_export, to_onnx
from rerank.training.pools import Pair

_BATCH = 32
_CHUNK = 2048
_SPECIAL_TOKENS = ("cls_token", "mask_token", "pad_token", "sep_token", "unk_token")


class Network:
    def __init__(self, name: str) -> None:
        """`name` is a hub id or a folder. A bare encoder gets a new head."""
        try:
            config = load_config(name, num_labels=1)
            self._tokenizer = AutoTokenizer.from_pretrained(
                name, config=config, trust_remote_code=False
            )
            self.model = AutoModelForSequenceClassification.from_pretrained(
                name,
                config=config,
                ignore_mismatched_sizes=True,
                trust_remote_code=False,
                use_safetensors=True,
                dtype=torch.float32,
            )
        except (OSError, ValueError) as error:
            cause = first_line(error)
            raise CheckpointError(f"Cannot load the model {name}: {cause}") from error
        # It stays in eval mode: on a CPU, dropout would take a third of the time.
        self.model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
        self._has_bfloat16 = torch.cuda.is_available() or torch.cpu._is_avx512_bf16_supported()

    @property
    def is_bert(self) -> bool:
        return can_export(self.model.config)

    @property
    def form(self) -> str:
        """The form of input that suits it."""
        marks_matches = getattr(self.model.config, "type_vocab_size", 0) == TOKEN_TYPES
        return "conversation" if marks_matches else "context"

    def add_token_types(self) -> None:
        """Each type that the form `conversation` adds starts as a copy of its side's own."""
        if self.form != "conversation":
            table = self.model.bert.embeddings.token_type_embeddings
            copies = table.weight.detach()[torch.arange(TOKEN_TYPES) % min(2, len(table.weight))]
            table.weight = torch.nn.Parameter(copies)
            self.model.config.type_vocab_size = TOKEN_TYPES

    def forward(self, pairs: Sequence[Pair], *, rough: bool) -> Any:
        """A tensor of logits. `rough` allows bfloat16, where the processor is faster with it."""
        queries, texts = map(list, zip(*pairs, strict=True))
        encoded = self._tokenizer(queries, texts, truncation=True, max_length=MAX_TOKENS)
        # Pairs of like length share a batch, so that little of it is padding.
        order = np.argsort([len(ids) for ids in encoded["input_ids"]], kind="stable")
        logits = []
        for batch in np.array_split(order, -(-len(order) // _BATCH)):
            width = len(encoded["input_ids"][batch[-1]])
            arrays = {}
            for name, rows in encoded.items():
                filler = self._tokenizer.pad_token_id if name == "input_ids" else 0
                padded = [rows[at] + [filler] * (width - len(rows[at])) for at in batch]
                arrays[name] = np.array(padded, np.int64)
            if self.form == "conversation":
                ids, sides, mask = (arrays[name] for name in BERT_INPUTS)
                divider = self._tokenizer.convert_tokens_to_ids(DIVIDER)
                sides[:] = token_types(ids, sides, mask, divider)
            inputs = {
                name: torch.from_numpy(one).to(self.model.device) for name, one in arrays.items()
            }
            with torch.autocast(
                self.model.device.type, torch.bfloat16, rough and self._has_bfloat16
            ):
                found = self._bert_logits(**inputs) if self.is_bert else self.model(**inputs).logits
            logits.append(found[:, 0])
        return torch.cat(logits)[torch.from_numpy(np.argsort(order))].float()

    def _bert_logits(self, input_ids: Any, token_type_ids: Any, attention_mask: Any) -> Any:
        """The model's own, in about half the time: the last layer works out only [CLS]."""
        bert, penalty = self.model.bert, (attention_mask[:, None, None] - 1) * 1e4
        states = bert.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)
        heads = (self.model.config.num_attention_heads, -1)
        for layer in bert.encoder.layer:
            own = states[:, :1] if layer is bert.encoder.layer[-1] else states
            parts = layer.attention.self
            projected = (parts.query(own), parts.key(states), parts.value(states))
            query, key, value = (one.unflatten(-1, heads).transpose(1, 2) for one in projected)
            # torch's fused attention is slower than this to train on a CPU.
            attended = ((query * query.shape[-1] ** -0.5) @ key.mT + penalty).softmax(-1) @ value
            own = layer.attention.output(attended.transpose(1, 2).flatten(2), own)
            states = layer.output(layer.intermediate(own), own)
        with torch.autocast(states.device.type, enabled=False):
            return self.model.classifier(bert.pooler(states.float()))

    def score(self, pairs: Sequence[Pair], label: str, *, rough: bool = False) -> dict[Pair, float]:
        distinct, logits = list(dict.fromkeys(pairs)), []
        with torch.inference_mode():
            for at in tqdm(range(0, len(distinct), _CHUNK), label, disable=None, leave=False):
                logits += self.forward(distinct[at : at + _CHUNK], rough=rough).tolist()
        return dict(zip(distinct, logits, strict=True))

    def round_weights(self) -> None:
        """To the float16 values that are saved, so that what is measured is what ships."""
        with torch.no_grad():
            for parameter in self.model.parameters():
                parameter.copy_(parameter.half())

    def write(self, folder: Path) -> None:
        """The model's files, in the layout that every version of transformers reads."""
        config, tokenizer = self.model.config, self._tokenizer
        weights: dict[str, Floats] = {
            name: tensor.cpu().numpy() for name, tensor in self.model.state_dict().items()
        }
        halved = {name: array.astype(np.float16) for name, array in weights.items()}
        (folder / "model.safetensors").write_bytes(save(halved, {"format": "pt"}))
        (folder / "model.onnx").write_bytes(to_onnx(config, weights))
        config.architectures = [type(self.model).__name__]
        special = {name: str(getattr(tokenizer, name)) for name in _SPECIAL_TOKENS}
        normalizer = tokenizer.backend_tokenizer.normalizer
        settings = {
            "tokenizer_class": "BertTokenizer",
            "do_lower_case": normalizer.lowercase,
            "strip_accents": normalizer.strip_accents,
            "tokenize_chinese_chars": normalizer.handle_chinese_chars,
            "model_max_length": MAX_TOKENS,
        }
        write_json(folder / "config.json", json.loads(config.to_json_string()))
        write_json(folder / "special_tokens_map.json", special)
        write_json(folder / "tokenizer_config.json", settings | special)
        vocabulary = tokenizer.get_vocab()
        words = sorted(vocabulary, key=vocabulary.__getitem__)
        (folder / "vocab.txt").write_bytes("".join(f"{word}\n" for word in words).encode())


def write_json(path: Path, content: object) -> None:
    path.write_bytes(json.dumps(content, indent=2).encode() + b"\n")
