"""`memsift demo`."""

from datetime import UTC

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


@click.command("demo")
def demo_command() -> None:
    """Search a small bundled memory, and compare the modes on it."""
    dataset = load_dataset(DEMO)
    now = dataset.questions[0].now
    click.echo(f"{len(dataset.memories)} memories of two invented colleagues. It is {now}.\n")
    with Retriever(dataset.memories, timezone="UTC") as retriever:
        for query in _QUERIES:
            click.secho(f"search({query!r}, k=3, min_relevance={THRESHOLD})", bold=True)
            results = retriever.search(query, 3, now=now, min_relevance=THRESHOLD)
            print_hits(results, UTC)
            click.echo("" if results else "    nothing relevant\n")
    print_summary(summarise(dataset, run(Workbench(dataset), standard(None)), 10))
    click.echo(
        "The memories and labels are model-written, and too few to settle anything.\n"
        "For your own, see `memsift eval --help`."
    )
