"""sgetools license resource."""

from __future__ import annotations

from typing import Any

import click

from sgetools import licenses
from sgetools.cli import options
from sgetools.cli.license import local_time
from sgetools.cli.output import print_json, print_table, print_text, say
from sgetools.core.errors import unknown

_NUMBER = click.IntRange(0)
_HEADINGS = ("name", "server", "type", "count", "last_consumed", "allocated", "server_type")

_which = options.stacked(
    click.argument("name"),
    click.option("--server", required=True, help="A label: jobs ask for NAME@SERVER."),
    click.option(
        "--cluster",
        "clusters",
        metavar="A,B",
        multiple=True,
        callback=lambda ctx, param, texts: [name for text in texts for name in text.split(",")],
        help="The clusters whose shares are meant.",
    ),
    options.dry_run,
)
_fields = options.stacked(
    click.option("--allowed", type=_NUMBER, metavar="N", help="The share of each of them."),
    click.option("--count", type=_NUMBER, metavar="N", help="The tokens that there are in all."),
    click.option(
        "--absolute/--percent",
        default=None,
        help="What shares are in.  [default: percent, unless the settings have absolute = true]",
    ),
    click.option("--last-consumed", type=_NUMBER, metavar="N", help="Tokens in use at the server."),
    click.option("--server-type", metavar="TEXT", help="A remark, such as flexlm."),
    click.option("--description", metavar="TEXT"),
    click.option(
        "--type",
        type=click.Choice(["license", "notset"], case_sensitive=False),
        help="No cluster gets any of one that is notset.",
    ),
)


@click.group()
def resource() -> None:
    """Share licences between clusters, in the ledger of SGETOOLS_LEDGER or of the settings.

    Example: sgetools license resource add nastran --server flex_host --count 100
    """


@resource.command()
@_which
@_fields
def add(**given: Any) -> None:
    """Add a remote licence, or more clusters to one.

    \b
    Example:
      sgetools license resource add nastran --server db --count 100 --cluster a,b --allowed 50
    """
    _change("add", given)


@resource.command()
@_which
@_fields
def modify(**given: Any) -> None:
    """Change a remote licence, or clusters' shares of it. No job is ended.

    Example: sgetools license resource modify nastran --server db --cluster a --allowed 30
    """
    _change("modify", given)


@resource.command()
@_which
@click.option("--force", is_flag=True, help="They are gone for good: free what they hold at once.")
def delete(**given: Any) -> None:
    """Delete a remote licence, or with --cluster only those shares of it.

    What those clusters hold goes to the others as their daemons give it up.

    Example: sgetools license resource delete nastran --server db --cluster a
    """
    _change("delete", given)


@resource.command()
@click.argument("name", required=False)
@click.option("--server", help="Only this server's.")
@click.option("--cluster", help="Only this cluster's shares.")
@click.option("--with-clusters", is_flag=True, help="A line for each cluster's share.")
@options.as_json
def show(
    name: str | None, server: str | None, cluster: str | None, with_clusters: bool, as_json: bool
) -> None:
    """List the remote licences.

    Example: sgetools license resource show --with-clusters
    """
    with_clusters |= cluster is not None
    with licenses.Ledger.find() as ledger:
        found = ledger.resources(with_clusters=with_clusters)
    if name is not None:
        names = {text for r in found for text in (r.name, f"{r.name}@{r.server}")}
        if name not in names:
            raise unknown("remote licence", name, names)
        found = [r for r in found if name in (r.name, f"{r.name}@{r.server}")]
    found = [r for r in found if server in (None, r.server)]
    if cluster is not None:
        found = [
            r._replace(clusters={cluster: r.clusters[cluster]})
            for r in found
            if r.clusters and cluster in r.clusters
        ]
    if as_json:
        print_json([resource._asdict() for resource in found])
        return
    rows: list[tuple[object, ...]] = []
    for r in found:
        unit, flags = ("", "absolute") if r.absolute else ("%", "")
        cells = (*r[:5], f"{r.allocated}{unit}", r.server_type)
        if r.clusters:
            rows += [(*cells, name, f"{n}{unit}", flags) for name, n in r.clusters.items()]
        else:
            rows.append((*cells, *("", "") * with_clusters, flags))
    print_table((*_HEADINGS, *("cluster", "allowed") * with_clusters, "flags"), rows)


@resource.command()
@click.argument("name", required=False)
@options.as_json
def history(name: str | None, as_json: bool) -> None:
    """List who changed what and when, for one remote licence or for all.

    Example: sgetools license resource history nastran
    """
    with licenses.Ledger.find() as ledger:
        found = [
            c for c in ledger.history() if name in (None, c.resource, c.resource.split("@")[0])
        ]
    if as_json:
        print_json([change._asdict() for change in found])
    else:
        rows = ((local_time(change.time), *change[1:]) for change in found)
        print_table(("time", "who", "resource", "change"), rows)


def _change(verb: str, given: dict[str, Any]) -> None:
    with licenses.Ledger.find() as ledger:
        change = getattr(ledger, verb)(**given)
    if not change:
        say("Nothing to change.")
    elif given["dry_run"]:
        print_text(f"{change}\n")
    else:
        say(f"{change} (in {ledger.name})")
