"""Read a model's config.json, including those written before it had to name its type."""

from collections.abc import Mapping
from typing import Any

_BERT_FIELDS = {
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_hidden_layers",
    "type_vocab_size",
}


def model_type(config: Mapping[str, Any]) -> str | None:
    """Google's original BERT configs have no `model_type`, so they are known by their fields."""
    return config.get("model_type") or ("bert" if config.keys() >= _BERT_FIELDS else None)


def load_config(name: str, **changes: Any) -> Any:
    """transformers' config of a hub id or folder. It never runs the model's own code."""
    from transformers import AutoConfig, BertConfig

    is_bert = model_type(BertConfig.get_config_dict(name)[0]) == "bert"
    kind = BertConfig if is_bert else AutoConfig
    return kind.from_pretrained(name, trust_remote_code=False, **changes)
