"""How well a candidate's own text matches the query."""

from retrieval.rank.features import Features, Signals


def signals(features: Features) -> Signals:
    yield "keywords", features.keywords[1]
    yield "rare_term", features.rarity
    if features.meaning is None or features.typicality is None:
        yield "keywords_alone", features.keywords[1]
        return
    yield "meaning", features.meaning[2]
    yield "meaning_on_self", features.meaning[2] * features.columns["first_person"]
    # A text that is near everything is near any query, and says little.
    yield "commonplace", features.typicality
