"""`memsift demo`."""

from datetime import UTC, datetime, timedelta
from textwrap import indent

import click

from retrieval.agent.subjects import find_subject
from retrieval.cli.evaluation import print_summary
from retrieval.eval.configuration import standard
from retrieval.eval.datasets import DEMO, load_dataset
from retrieval.eval.runner import run
from retrieval.eval.summary import summarise
from retrieval.eval.workbench import Workbench
from retrieval.retriever import Retriever

# By how many days ago they were, what the user said and what the assistant replied.
_CHATS = {
    300: ("I drive a Honda Fit to work.", "Good to know."),
    200: ("My daughter Mia is allergic to peanuts.", "I will keep peanuts out of any recipe."),
    90: ("Staging wants DB_PASSWORD=plum-42-zq81 and port 6543.", "Noted."),
    30: ("Sold the Honda last week, so I cycle to work now.", "Enjoy the ride!"),
}
_TURNS = {
    "A fact that has changed: the new version comes first": "How do I get to work?",
    "A turn that needs nothing": "What is 17% of 340?",
    "A secret that was not kept": "How do I connect to staging?",
    "A need that the turn does not name": "Suggest a snack for my daughter's lunchbox",
}


@click.command("demo")
def demo_command() -> None:
    """Show what an agent remembers and forgets, and compare the modes on a bundled memory."""
    with Retriever(timezone="UTC") as memory:
        click.secho("A year of chats, each stored with observe()", bold=True)
        for days, (said, reply) in _CHATS.items():
            when = datetime.now(UTC) - timedelta(days)
            messages = [{"role": "user", "content": said}, {"role": "assistant", "content": reply}]
            memory.observe(messages, session=f"{when:%F}", timestamp=when)
            click.echo(f"  {when:%F}  user: {said}\n{'assistant':>23}: {reply}")
        for title, turn in _TURNS.items():
            _show_prompt(memory, title, turn)
        erased = memory.delete(str(one.id) for one in find_subject(memory, "peanuts").about)
        title = f"A subject that is forgotten: `memsift forget peanuts` erases {erased} memories"
        _show_prompt(memory, title, "What is Mia allergic to?")
    click.secho("\nHow often each mode finds the right memory in a larger store\n", bold=True)
    dataset = load_dataset(DEMO)
    print_summary(summarise(dataset, run(Workbench(dataset), standard(None)), 10))
    click.echo(
        "The memories and labels are model-written, and too few to settle anything.\n"
        "For your own, see `memsift eval --help`."
    )


def _show_prompt(memory: Retriever, title: str, turn: str) -> None:
    click.secho(f"\n{title}", bold=True)
    click.echo(f"  context({turn!r})\n{indent(memory.context(turn) or '(nothing)', '    ')}")
