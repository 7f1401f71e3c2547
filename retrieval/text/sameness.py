"""When two texts count as the same.

Only case and spacing are set aside. Any looser rule merges texts that say different things, such
as "before breakfast" and "after breakfast", or "Ann owes Bob" and "Bob owes Ann".
"""


def plain_text(text: str) -> str:
    return " ".join(text.casefold().split())


def statement(text: str) -> str:
    """As `plain_text`, and without the mark that ends the last sentence."""
    return plain_text(text).rstrip(".!。！ ")
