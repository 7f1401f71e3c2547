"""How well a candidate's own text matches the query."""

from retrieval.rank.signals.pool import Pool, Signals


def signals(pool: Pool) -> Signals:
    meaning = pool.evidence.meaning
    yield "keywords", pool.keywords[1]
    yield "rare_term", pool.evidence.keywords.rarity(pool.terms[2])
    if meaning is None or pool.meaning is None or pool.vectors is None:
        yield "keywords_alone", pool.keywords[1]
        return
    yield "meaning", pool.meaning[2]
    yield "meaning_on_self", pool.meaning[2] * pool.column("first_person")
    # A text that is near everything is near any query, and says little.
    yield "commonplace", meaning.typicality(pool.vectors)
