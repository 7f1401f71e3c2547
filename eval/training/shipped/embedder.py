"""Train the default embedder. checkpoints/embedder/README.md describes the recipe.

python -m retrieval.eval.training.shipped.embedder FOLDER
"""

from pathlib import Path

import click
from onnxruntime.quantization import quantize_dynamic
from retrieval.eval.training.batches import scopes_of
from retrieval.eval.training.fine_tuning import Recipe, fine_tune
from retrieval.eval.training.shipped.sources import embedder_sets
from retrieval.eval.workbench import Workbench

from rerank.checkpoint import write_manifest
from retrieval.embed.backends import load_on_torch
from retrieval.embed.base import PROBES, STOCK_MODEL
from retrieval.embed.export import trace
from retrieval.embed.hub import TOKENIZER_FILE
from retrieval.embed.transformer import TransformerEmbedder

BASE = "sentence-transformers/all-MiniLM-L6-v2"
_RECIPES = {Recipe(2, 2e-4, seed=0): 0.35, Recipe(2, 2e-4, seed=1, word_rate=5e-4): 0.35}
"""Each with its share in the average of the weights. The rest is the base model's."""


def write_quantised(embedder: TransformerEmbedder, folder: Path) -> str:
    """Returns the digest to pin. The graph has no mask, as it is given one text at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    unmasked = {"return_attention_mask": False, "return_token_type_ids": False}
    example = embedder.tokenizer(PROBES[0], return_tensors="pt", **unmasked)
    embedder.model.set_attn_implementation("eager")
    trace(embedder, example, path := folder / "model.onnx")
    # Weights of seven bits cannot overflow the sums of a processor without VNNI.
    quantize_dynamic(path, path, per_channel=True, reduce_range=True)
    embedder.tokenizer.backend_tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)
    embedder.model.config.to_json_file(folder / "config.json")
    return write_manifest(folder)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def main(folder: Path) -> None:
    scopes = [one for own in embedder_sets() for one in scopes_of(Workbench(own), STOCK_MODEL)]
    average = load_on_torch(BASE)
    base = {name: one.clone() for name, one in average.model.state_dict().items()}
    for recipe, share in _RECIPES.items():
        fine_tune(trained := load_on_torch(BASE), scopes, recipe)
        for name, one in average.model.state_dict().items():
            one += share * (trained.model.state_dict()[name] - base[name])
    click.echo(write_quantised(average, folder))


if __name__ == "__main__":
    main()
