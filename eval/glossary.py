"""The terms of an evaluation in plain words, for its HTML report."""

from retrieval.eval.summary import Json

Terms = dict[str, str]

_MODES = {
    "plain": "A common baseline: rank-bm25 over split words, fused with a vector search.",
    "lancedb": "A peer: LanceDB's hybrid search, with the same embedder.",
    "classic": "A baseline that blends similarity in meaning with importance and recency.",
    "lexical": "Search by shared words alone (BM25).",
    "dense": "Search by meaning alone, as the embedding model sees it.",
    "rrf": "The orders by words and by meaning, merged by reciprocal rank fusion.",
    "memory": "memsift's default search: words, meaning, time, speakers and other signals.",
}


def row_terms(summary: Json) -> Terms:
    return {run["name"]: _describe(run) for run in summary["runs"]}


def _describe(run: Json) -> str:
    mode = _MODES[run["mode"]]
    if run["fallback"]:
        return f"{mode} The reranker was on, but failed at least once and then changed nothing."
    if run["reranked"]:
        return f"{mode} The reranker, a small second model, may then change the top results."
    return mode


def column_terms(summary: Json) -> Terms:
    k = summary["k"]
    terms = {
        ", ".join(name for name in summary["runs"][0]["metrics"] if name.startswith("hit@")): (
            "The share of questions with any evidence among that many first results. 1 is best."
        ),
        f"recall@{k}": f"The share of a question's evidence that is in the top {k}. 1 is best.",
        "MRR": "Mean reciprocal rank. A question counts 1 if its evidence is first, 1/2 if it is "
        "second, and so on. 1 is best.",
        f"nDCG@{k}": f"How near the top {k} come to the ideal order, which has all the evidence "
        "first. 1 is best.",
        "mean rank": "The average place of the first evidence. Evidence outside the pool counts as "
        "the place just past it. Lower is better.",
        "in pool": "The share of questions with evidence in the pool: the candidates, usually 50, "
        "from which the results are taken.",
        "against": "The row that this one is compared with.",
        "added, lost, net": f"The questions that have evidence in the top {k} only in this row, "
        "those that have it only in the other row, and the difference.",
        "p50 ms": "The median time of a search in milliseconds, without embedding the query.",
        "95% interval": "The range in which a figure would probably lie with other questions of "
        "the same kind.",
        "paired difference": "The difference between two rows, taken question by question. It is "
        "called better or worse only if its interval leaves out 0.",
        "miss": f"A question with no evidence in the top {k}. The evidence was either outside the "
        "pool, or in it but ranked low.",
        "prompt": "What context() gives. For a row that is not memsift's default search, the top "
        "ten, cut to 300 characters each.",
        "answered, kept": "The share of prompts that tell the fact. The second counts only the "
        "category still-true.",
        "outdated, current": "Where a fact has changed: the share of prompts that tell only an old "
        "version, and of searches that rank the new one above all old ones.",
        "silent, size": "The share of questions without evidence whose prompt is empty, and the "
        "mean characters of a prompt.",
    }
    if any(run["threshold"] for run in summary["runs"]):
        terms["min_relevance"] = (
            "An option of a search that drops weak matches, so that a question without an answer "
            "can get no result."
        )
    if any(run["margin_sweep"] for run in summary["runs"]):
        terms["margin"] = (
            f"By how much the reranker must prefer a candidate to the weakest of the top {k} "
            "before it swaps them. A larger margin gives fewer swaps."
        )
    return terms
