"""Analyse a BIDS study. The participant level takes each scan from its image, or from PETPrep's
curves, to VT and BPND. The group level does what is left of that, and then occupancy and a report.
A rerun redoes only what is missing or has changed. The exit status is 1 if some scans failed."""

import argparse
import sys
from pathlib import Path

from petkin import study
from petkin.cli import common


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bids_dir", type=Path, metavar="BIDS_DIR")
    parser.add_argument("output_dir", type=Path, metavar="OUT_DIR")
    parser.add_argument("level", choices=["participant", "group"])
    parser.add_argument("--config", type=Path, metavar="TOML", help="default: 2TCM in each region")
    parser.add_argument(
        "--participant-label",
        "--participant_label",
        nargs="+",
        default=[],
        metavar="LABEL",
        help="only these subjects",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--jobs",
        type=common.positive_integer,
        metavar="N",
        help="scans in memory at once, which share the threads (default: up to 4)",
    )
    where.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run the scans on this dask scheduler; --threads is then for each scan (default: 1)",
    )
    common.add_run_options(parser)


def run(args: argparse.Namespace) -> int:
    with common.progress_bar("Scans") as progress:
        result = study.run_study(
            args.bids_dir,
            args.output_dir,
            args.config,
            level=args.level,
            participants=args.participant_label,
            scheduler=args.scheduler,
            jobs=args.jobs,
            threads=args.threads,
            report=args.report,
            progress=progress,
            command_line=args.command_line,
        )
    print(result)
    if result.error:
        print(f"petkin: error: {result.error}", file=sys.stderr)
        return 2
    return 1 if result.failed else 0
