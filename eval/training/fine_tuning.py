"""Train an embedder's vectors, of texts, tokens and sentences, for what a search does with them."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from retrieval.eval.training.batches import Batch, Scope, draw, epoch
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, softplus
from tqdm import tqdm

from retrieval.embed.tokens import sentence_tokens
from retrieval.embed.transformer import TransformerEmbedder
from retrieval.rank.bm25 import idf
from retrieval.text.english import STOP_WORDS

_SCALE = 20.0
_NEVER = -1e4
_HEADS = ("fact", "news", "sentence", "need", "past")


class Recipe(NamedTuple):
    epochs: int
    rate: float
    seed: int = 0
    word_rate: float = 0.0
    """The learning rate of the word embeddings."""


def fine_tune(embedder: TransformerEmbedder, scopes: Sequence[Scope], recipe: Recipe) -> None:
    """Without dropout, and with a rate that rises for a twentieth of the steps and then falls."""
    chance, model = random.Random(recipe.seed), embedder.model
    steps = [step for _ in range(recipe.epochs) for step in epoch(scopes, chance)]
    words = model.get_input_embeddings().weight.requires_grad_(recipe.word_rate > 0)
    # These are thrown away. They make the vectors hold what rank/heads.py reads from them.
    heads = torch.zeros(len(_HEADS), len(embedder.embed_query("")) + 1, requires_grad=True)
    groups: list[dict[str, Any]] = [
        {"params": [one for one in model.parameters() if one is not words]},
        {"params": [words], "lr": recipe.word_rate, "weight_decay": 0},
        {"params": [heads], "lr": 3e-3},
    ]
    batches = (draw(scope, questions, chance) for scope, questions in steps)
    descend(
        groups, recipe.rate, (sum(_losses(embedder, one, heads)) for one in batches), len(steps)
    )


def descend(groups: list[dict[str, Any]], rate: float, losses: Iterable[Any], count: int) -> None:
    optimiser = torch.optim.AdamW(groups, rate, fused=True)
    pace = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda at: min(20 * (at + 1) / count, 1 - at / count)
    )
    for loss in tqdm(losses, "training", count, disable=None, leave=False):
        loss.backward()
        torch.nn.utils.clip_grad_norm_([one for own in groups for one in own["params"]], 1.0)
        optimiser.step()
        pace.step()
        optimiser.zero_grad()


def _losses(embedder: TransformerEmbedder, batch: Batch, heads: Any) -> Iterator[Any]:
    turns = [one.text for one in batch.questions]
    asked = embedder.forward(turns, embedder.layout.query_prefix)
    stored = embedder.forward(batch.texts, embedder.layout.document_prefix)
    queries, texts = (normalize(torch.stack([one[0] for one in own])) for own in (asked, stored))
    right, stale = torch.from_numpy(batch.right), torch.from_numpy(batch.stale)
    yield _choice(queries @ texts.T, right, stale)

    # An old version is to be nearer to what replaced it than to any other memory.
    old, new = stale.float(), right.float()
    linked = (old.T @ new + new.T @ old).fill_diagonal_(0) > 0
    same = (old.T @ old + new.T @ new).fill_diagonal_(1) > 0
    yield 0.2 * min(int(linked.any(1).sum()) / 16, 1) * _choice(texts @ texts.T, linked, same)

    vectors = {"fact": texts, "news": texts, "need": queries, "past": queries}
    if embedder.gives_tokens:
        yield 0.3 * _choice(1.25 * _token_scores(turns, asked, batch.texts, stored), right, stale)
    if batch.heads["sentence"] and stored[0][2].shape[1] == texts.shape[1]:
        means = [
            states[own].sum(0)
            for text, (_, offsets, states) in zip(batch.texts, stored, strict=True)
            for own in sentence_tokens(text, offsets) or [slice(None)]
        ]
        vectors["sentence"] = sentences = normalize(torch.stack(means))
        answers = torch.from_numpy(batch.right_sentences)
        yield 0.3 * _choice(queries @ sentences.T, answers, stale[:, batch.owners])
    for name, weights in zip(_HEADS, heads, strict=True):
        if (labels := batch.heads[name]) and name in vectors:
            logits = 8 * (vectors[name] @ weights[:-1]) + weights[-1]
            yield 0.3 * binary_cross_entropy_with_logits(logits, torch.tensor(labels).float())


def _choice(cosines: Any, right: Any, ignored: Any) -> Any:
    """Half for preferring each right one of a line to the wrong ones, half for preferring any."""
    usable = right.any(1)
    scores, right = _SCALE * cosines[usable], right[usable]
    wrong = scores.masked_fill(right | ignored[usable], _NEVER).logsumexp(1)
    each = (softplus(wrong[:, None] - scores) * right).sum(1) / right.sum(1)
    some = softplus(wrong - scores.masked_fill(~right, _NEVER).logsumexp(1))
    return (each + some).sum() / max(2 * len(scores), 1)


def _token_scores(turns: list[str], asked: list[Any], texts: list[str], stored: list[Any]) -> Any:
    """As rank/token_matching.py has them, but from vectors that are not rounded."""

    def pieces(text: str, offsets: Any) -> list[str]:
        return [text[start:end].lower() for start, end in offsets]

    def counts(piece: str) -> bool:
        return piece.isalnum() and piece not in STOP_WORDS

    held = [pieces(text, offsets) for text, (_, offsets, _) in zip(texts, stored, strict=True)]
    kept = [[at for at, piece in enumerate(own) if counts(piece)] or [0] for own in held]
    tokens = normalize(torch.cat([one[2][own] for one, own in zip(stored, kept, strict=True)]))
    owners = torch.tensor([at for at, own in enumerate(kept) for _ in own])
    having, lines = Counter(piece for own in held for piece in set(own)), []
    cosines = normalize(torch.cat([states for *_, states in asked])) @ tokens.T
    best = cosines.new_full((len(cosines), len(texts)), -1)
    best = best.scatter_reduce(1, owners.expand_as(cosines), cosines, "amax")
    parts = zip(turns, asked, best.split([len(states) for *_, states in asked]), strict=True)
    for turn, (_, offsets, states), own in parts:
        rarities = [
            bool(piece) + counts(piece) * idf(having[piece], len(texts))
            for piece in pieces(turn, offsets)
        ]
        weights = states.square().sum(1) * torch.tensor(rarities) + 1e-9
        lines.append(weights @ own / weights.sum())
    return torch.stack(lines)
