"""`memsift demo`."""

from datetime import UTC
from itertools import cycle
from textwrap import indent

import click

from retrieval.cli.evaluation import print_summary
from retrieval.cli.output import print_hits
from retrieval.eval.configuration import standard
from retrieval.eval.datasets import DEMO, load_dataset
from retrieval.eval.runner import run
from retrieval.eval.summary import summarise
from retrieval.eval.workbench import Workbench
from retrieval.rank.relevance import THRESHOLD
from retrieval.retriever import Retriever

_QUERIES = (
    "who is allergic to nuts?",
    "ERR-4012",
    "what did we discuss yesterday?",
    "violin rosin brands",
)
# What the user and the assistant say in turn, by session.
_CHATS = {
    "first": [
        "Our staging database moved to port 6543.",
        "Noted.",
        "And never deploy on Fridays, because nobody is on call at the weekend.",
        "Understood.",
    ],
    "second": ["The fix is merged. Can we deploy it this Friday?"],
}


@click.command("demo")
def demo_command() -> None:
    """Show an agent's loop and some searches, and compare the modes on a small bundled memory."""
    click.secho(
        "1. An agent's loop: context() before each reply, and observe() after it\n", bold=True
    )
    _show_the_loop()

    dataset = load_dataset(DEMO)
    now = dataset.questions[0].now
    click.secho(f"2. Searches in {len(dataset.memories)} memories, on {now}\n", bold=True)
    with Retriever(dataset.memories, timezone="UTC") as retriever:
        for query in _QUERIES:
            click.echo(f"search({query!r}, k=3, min_relevance={THRESHOLD})")
            results = retriever.search(query, 3, now=now, min_relevance=THRESHOLD)
            print_hits(results, UTC)
            click.echo("" if results else "    nothing relevant\n")

    click.secho("3. How often each mode finds the right one of those memories\n", bold=True)
    print_summary(summarise(dataset, run(Workbench(dataset), standard(None)), 10))
    click.echo(
        "The memories and labels are model-written, and too few to settle anything.\n"
        "For your own, see `memsift eval --help`."
    )


def _show_the_loop() -> None:
    with Retriever(timezone="UTC") as memory:
        for session, texts in _CHATS.items():
            click.echo(f"The {session} chat")
            messages: list[dict[str, str]] = []
            for role, text in zip(cycle(("user", "assistant")), texts):
                messages.append({"role": role, "content": text})
                click.echo(f"  {role}: {text}")
                if role == "assistant":
                    stored = memory.observe(messages, session=session)
                    click.echo(f"    observe(messages) stores {len(stored)} new turns")
                elif prompt := memory.context(messages):
                    click.echo("    context(messages) gives these lines for the model's prompt:")
                    click.echo(indent(prompt, "      "))
                else:
                    click.echo("    context(messages) has nothing to add")
            click.echo()
