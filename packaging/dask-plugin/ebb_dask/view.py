"""What the daemon says of a cluster, as text and as HTML."""

from __future__ import annotations

from html import escape

from dask.utils import format_time

from ebb_dask.daemon import Message


class Text(str):
    """Shows as it prints."""

    def __repr__(self) -> str:
        return str(self)


def waiting_lines(cluster: Message) -> list[str]:
    lines = []
    for work in cluster["waiting"]:
        wait = work["starts_in_seconds"]
        when = "" if wait is None or wait < 1 else f"; it should start in about {format_time(wait)}"
        lines.append(f"{work['id']} ({work['count']}): {work['why']}{when}")
    return lines or ["nothing waits"]


def as_text(cluster: Message) -> Text:
    workers = [f"{worker['name']}: {worker['why']}" for worker in cluster["workers"]]
    return Text("\n".join(waiting_lines(cluster) + workers))


def as_html(cluster: Message, cost: float) -> str:
    waiting = "".join(f"<p>{escape(line)}</p>" for line in waiting_lines(cluster))
    rows = "".join(
        "<tr>"
        + "".join(
            f'<td style="text-align: left">{escape(worker[key])}</td>' for key in ("name", "state", "why")
        )
        + "</tr>"
        for worker in cluster["workers"]
    )
    spent = f"<p><b>Cost so far:</b> {cost:.2f}, and {cluster['spend_per_hour']:.2f} an hour now</p>"
    return f"<div>{spent}{waiting}<table>{rows}</table></div>"
