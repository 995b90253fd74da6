"""`driftmill anonymize`: a k-anonymous release of a FASTA file."""

import gzip
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO, cast

import click

from ..core.files import atomic_file
from ..formats.fasta import write_fasta
from ..formats.output import check_table_path, write_table
from ..formats.source import Source
from .common.options import input_text, output_file, report_file
from .common.summary import Summary, progress, summarised

_OWNER_ONLY = 0o600
_AMBIGUITY_PERCENTS = (0, 0.1, 0.3, 1, 3, 10, 30, 100)


def _histograms(released: list[str]) -> Summary:
    """Counted from the release alone, so that a report tells no more than the release does."""
    crowds, ambiguity = Counter[int](), dict.fromkeys(_AMBIGUITY_PERCENTS, 0)
    for sequence, people in Counter(released).items():
        crowds[people] += people
        percent = 100 * len(sequence.encode().translate(None, b"ACGT")) / len(sequence)
        ambiguity[next(most for most in _AMBIGUITY_PERCENTS if percent <= most)] += people
    bars = [(f"≤ {most}%" if most else "none", people) for most, people in ambiguity.items()]
    return {"crowds": sorted(crowds.items()), "ambiguity": bars}


@click.command("anonymize")
@input_text
@click.option("-k", type=int, required=True, help="The least number of people who share a released sequence.")
@output_file("-o", "--output", required=True, metavar="OUT.fasta", help="The release; compressed if it ends in .gz.")
@click.option(
    "--method",
    type=click.Choice(["matching", "greedy", "spectral"]),
    default="matching",
    help="How people are grouped.",
)
@click.option("--trim", is_flag=True, help="Cut the reads to the region that they all cover.")
@output_file("--tree", metavar="OUT.nwk", help="Also write the tree of the released groups, in Newick format.")
@output_file("--map", "map_path", metavar="MAP.csv", help="Also write each header's group. Keep this file private.")
@report_file
@summarised
def command(
    source: Source,
    k: int,
    output: str,
    method: str,
    trim: bool,
    tree: str | None,
    map_path: str | None,
    report: str | None,
) -> Summary:
    """Release DNA sequences k-anonymously.

    FILE is unaligned FASTA with one record for each person. In the output, every sequence is identical to at least
    k - 1 others, and the input's headers and order are gone.
    """
    if map_path:
        check_table_path(map_path)

    from ..batch.dna.api import read_people, release

    people = read_people(source)
    with progress("sequences", len(people)) as advance:
        result = release([record.sequence for record in people], k, method, trim, advance)
    summary = {"k": k, "method": method, **result.summary()}
    with atomic_file(output) as file:  # The release appears last, and only if the rest could be written.
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if output.endswith(".gz") else nullcontext(file) as stream:
            write_fasta(result.records(), cast(BinaryIO, stream))
        if tree:
            with atomic_file(tree) as tree_file:
                tree_file.write(f"{result.newick()}\n".encode())
        if map_path:
            import polars as pl

            table = pl.DataFrame({"header": [record.header for record in people], "group": result.group_of})
            write_table([table], map_path, _OWNER_ONLY)
        if report:
            from ..topology.web.report import write_report

            write_report(report, "anonymize", Path(output).name, summary | _histograms(result.sequences))
    return summary
