"""The hybrid searches that people start from."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np
from rank_bm25 import BM25Okapi

from retrieval.core.memory import Memory
from retrieval.embed.encoder import Encoder
from retrieval.rank.fusion import RRF_OFFSET
from retrieval.search.first_stage import DEPTH
from retrieval.text.passages import with_speaker


class PlainHybrid:
    """rank-bm25 on split words, and RRF with the dense order."""

    def __init__(self, memories: Sequence[Memory]) -> None:
        self._ids = [str(memory.id) for memory in memories]
        self._bm25 = BM25Okapi([with_speaker(m.text, m.speaker).lower().split() for m in memories])

    def search(self, query: str, nearest: Sequence[str], count: int) -> list[str]:
        """`nearest` is the dense ranking's ids."""
        best = np.argsort(-self._bm25.get_scores(query.lower().split()), kind="stable")[:DEPTH]
        totals: dict[str, float] = defaultdict(float)
        for ranking in (nearest, [self._ids[at] for at in best]):
            for rank, name in enumerate(ranking, 1):
                totals[name] += 1 / (RRF_OFFSET + rank)
        return sorted(totals, key=lambda name: -totals[name])[:count]


class LanceHybrid:
    """LanceDB's hybrid search with its defaults, and one vector for each memory."""

    def __init__(self, memories: Sequence[Memory], encoder: Encoder) -> None:
        if find_spec("lancedb") is None:
            raise ValueError("The mode lancedb needs that package: pip install lancedb")
        import lancedb

        texts = [with_speaker(one.text, one.speaker) for one in memories]
        parts = zip(memories, texts, encoder.documents(texts).tolist(), strict=True)
        rows = [{"id": one.id, "text": text, "vector": vector} for one, text, vector in parts]
        self._table = lancedb.connect("memory://").create_table("memories", rows, mode="overwrite")
        self._table.create_fts_index("text")
        self._encoder = encoder

    def search(self, query: str, _: Sequence[str], count: int) -> list[str]:
        asked = self._table.search(query_type="hybrid").vector(self._encoder.query(query))
        # Quotes would make a phrase query, which its default index refuses.
        return [row["id"] for row in asked.text(query.replace('"', " ")).limit(count).to_list()]
