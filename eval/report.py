"""Summaries as one HTML page, with no script and nothing loaded from outside."""

from collections.abc import Sequence
from html import escape

from retrieval.eval import tables
from retrieval.eval.glossary import Terms, column_terms, row_terms
from retrieval.eval.summary import Json

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2330; --faint: #66707f; --rule: #d9dde4;
  --paper: #fff; --main: #2563b0; --loss: #c2571a }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --faint: #9aa4b2; --rule: #39414d;
  --paper: #161a21; --main: #6ea8f0; --loss: #f09a5e } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1080px; margin: 2rem auto; padding: 0 1rem }
h3 { font-size: 1rem; margin: 1.75rem 0 .5rem } p, summary { color: var(--faint) }
summary { cursor: pointer; padding: .2rem 0 } .scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; border-bottom: 1px solid var(--rule); text-align: right }
.text { text-align: left } .plots { display: flex; flex-wrap: wrap; gap: 0 3rem }
dl { display: grid; grid-template-columns: fit-content(35%) 1fr; gap: .2rem 1rem; margin: 0 }
dt { font-weight: 600 } dd { margin: 0 } h2, h3, dl, summary, p { overflow-wrap: anywhere }
.lost { stroke-dasharray: 6 4 } figure { margin: 0; width: 500px; max-width: 100% }
svg { max-width: 100%; height: auto; font-size: 13px; fill: var(--ink) }
"""
_OPENING = (
    "<p>Each row is one way of searching, and was asked every question. A question's evidence is "
    "the memories that are labelled as its right answers. The other terms are explained below.</p>"
)
_WIDTH, _LEFT, _ROW = 500, 170, 28
_UNDER_PLOT = 44
"""The room for the ticks and the title of the horizontal axis."""


def render(summaries: Sequence[Json]) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>memsift eval</title><style>{_STYLE}</style><h1>memsift eval</h1>"
        + "".join(map(_section, summaries))
        + "</html>\n"
    )


def _section(summary: Json) -> str:
    runs = summary["runs"]
    parts = [f"<h2>{escape(tables.title(summary))}</h2>", _OPENING]
    parts.append(_table(tables.overview(summary)))
    parts += [f"<p>{escape(line)}</p>" for line in tables.remarks(summary)]
    plots = [_hit_plot(summary), *(_sweep_plot(run) for run in runs if run["margin_sweep"])]
    parts.append(f'<div class="plots">{"".join(plots)}</div>')
    parts.append(_terms("What the rows are", row_terms(summary)))
    parts.append(_terms("What the figures mean", column_terms(summary)))
    for table in tables.main_tables(summary) + tables.details(summary):
        parts.append(f"<h3>{escape(table.title)}</h3>{_table(table)}")
    parts.append("<h3>Questions</h3>")
    for run in runs:
        for misses in (False, True) if run["comparison"] else (True,):
            table = tables.questions(run, misses=misses)
            label = f"{escape(table.title)} ({len(table.rows)})"
            parts.append(f"<details><summary>{label}</summary>{_table(table)}</details>")
    return "".join(parts)


def _terms(title: str, terms: Terms) -> str:
    lines = (f"<dt>{escape(term)}</dt><dd>{escape(text)}</dd>" for term, text in terms.items())
    return f"<h3>{title}</h3><dl>{''.join(lines)}</dl>"


def _table(table: tables.Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        opening = [f'<{tag} class="text">'] * table.text_columns + [f"<{tag}>"] * len(cells)
        return "<tr>" + "".join(
            f"{a}{escape(b)}</{tag}>" for a, b in zip(opening, cells, strict=False)
        )

    body = "".join(row("td", cells) for cells in table.rows)
    return f'<div class="scroll"><table>{row("th", table.header)}{body}</table></div>'


def _figure(title: str, bottom: int, shapes: Sequence[str], *, across: str, up: str) -> str:
    """`across` and `up` are the titles of the axes, and `bottom` is where the plot ends."""
    height = bottom + _UNDER_PLOT
    shapes = [
        *shapes,
        f'<g class="axis">{_text(_WIDTH / 2, height - 10, across)}</g>',
        f'<g class="axis" transform="rotate(-90)">{_text(-bottom / 2, 8, up)}</g>',
    ]
    size = f'width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
    svg = f'<svg {size} role="img" aria-label="{escape(title)}">{"".join(shapes)}</svg>'
    return f"<figure><h3>{escape(title)}</h3>{svg}</figure>"


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = "ink") -> str:
    place = f'x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="var(--{colour})">{escape(text)}</text>'


def _line(points: Sequence[tuple[float, float]], colour: str, width: int = 1) -> str:
    listed = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (
        f'<polyline points="{listed}" fill="none" stroke="var(--{colour})" stroke-width="{width}"/>'
    )


def _hit_plot(summary: Json) -> str:
    runs, metric = summary["runs"], f"hit@{summary['k']}"
    # Even with one row, the plot is as tall as the title of its vertical axis.
    bottom, span = _ROW * max(len(runs), 3), _WIDTH - _LEFT - 50
    shapes = []
    for tick in (0, 0.25, 0.5, 0.75, 1):
        x = _LEFT + tick * span
        shapes += [
            _line([(x, 0), (x, bottom)], "rule"),
            _text(x, bottom + 12, f"{tick:g}", colour="faint"),
        ]
    for at, run in enumerate(runs):
        y, value = bottom * (at + 0.5) / len(runs), run["metrics"][metric]
        low, high = (_LEFT + edge * span for edge in run["hit_interval"])
        name = run["name"] if len(run["name"]) <= 18 else "…" + run["name"][-17:]
        shapes += [
            _text(_LEFT - 8, y, name, "end"),
            _line([(low, y), (high, y)], "main", 2),
            f'<circle cx="{_LEFT + value * span:.1f}" cy="{y}" r="4" fill="var(--main)"/>',
            _text(high + 8, y, f"{value:.3f}", "start"),
        ]
    across = f"Share of questions with evidence in the top {summary['k']}"
    return _figure(f"{metric}, with 95% intervals", bottom, shapes, across=across, up="Search")


def _sweep_plot(run: Json) -> str:
    sweep, left, top, bottom = run["margin_sweep"], 56, 24, 196
    most = max(1, *(max(row["added"], row["lost"]) for row in sweep))

    def point(margin: float, count: float) -> tuple[float, float]:
        return left + margin * (_WIDTH - left - 20), bottom - count / most * (bottom - top)

    shapes = [
        _text(point(m / 5, 0)[0], bottom + 12, f"{m / 5:g}", colour="faint") for m in range(6)
    ]
    for count in sorted({0, most // 2, most}):
        shapes.append(_line([point(0, count), point(1, count)], "rule"))
        shapes.append(_text(left - 8, point(0, count)[1], str(count), "end", "faint"))
    for kind, colour, x in (("added", "main", _WIDTH - 100), ("lost", "loss", _WIDTH - 40)):
        line = _line([point(row["margin"], row[kind]) for row in sweep], colour, 2)
        shapes.append(f'<g class="{kind}">{line}</g>')
        shapes.append(_text(x, 8, kind, colour=colour))
    title = f"{run['name']}: questions by margin"
    across = "Margin: the lead that the reranker needs for a swap"
    return _figure(title, bottom, shapes, across=across, up="Questions")
