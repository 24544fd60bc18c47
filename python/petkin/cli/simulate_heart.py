"""Simulate a rest and a stress Rb-82 scan of a moving thorax, as a BIDS data set. The ground
truth and the attenuation map are under derivatives/truth."""

import argparse
from typing import Any

from petkin import io, simulate
from petkin.cli import common, inputs
from petkin.io.cardiac import shift_columns
from petkin.simulate.heart_phantom import REST_FLOW, STRESS_FLOW


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--defect", type=str.upper, choices=["LAD", "LCX", "RCA"])
    for option, default, meaning in (
        ("--rest-flow", REST_FLOW, "in mL/min/g"),
        ("--stress-flow", STRESS_FLOW, "in mL/min/g"),
        ("--defect-flow", 0.6, "the most that the defect gets, at rest or stress"),
        ("--motion", 5.0, "the mean shift at stress in mm; a third of it at rest"),
        ("--noise", 0.15, "relative, in the best-counted frame"),
        ("--fwhm", 9.0, "the resolution in mm"),
    ):
        parser.add_argument(
            option, type=float, default=default, metavar="X", help=f"{meaning} (default: {default})"
        )
    parser.add_argument("--shape", type=int, nargs=3, default=[128, 128, 75], metavar="N")
    parser.add_argument("--voxel-size", type=float, nargs=3, default=[3.2, 3.2, 2.8], metavar="MM")
    parser.add_argument("--seed", type=int, default=0, help="draws the subject, motion and noise")
    common.add_output_options(parser, report=False, default="heart")


def run(args: argparse.Namespace) -> None:
    shared = {
        name: getattr(args, name) for name in ("defect", "noise", "fwhm", "shape", "voxel_size")
    }
    scans: dict[str, dict[str, Any]] = {
        "rest": {"flow": args.rest_flow, "motion": args.motion / 3, "seed": 0},
        "stress": {"flow": args.stress_flow, "motion": args.motion, "seed": 1},
    }
    paths = []
    with inputs.outputs(args, settings=shared | scans | {"subject": args.seed}) as outputs:
        for task, own in scans.items():
            lowered = min(args.defect_flow, own["flow"])
            phantom = simulate.heart(
                **own, **shared, defect_flow=lowered, subject=args.seed, threads=args.threads
            )
            paths.append(_write(outputs, task, phantom))
        for name, image, unit in (
            ("label-myocardium_probseg", phantom.myocardium, "fraction"),
            ("mumap", phantom.attenuation, "1/cm"),
        ):
            outputs.image(f"{_TRUTH}/sub-01_{name}.nii.gz", image.data, image.affine, Units=unit)
        description = {"Name": "A simulated Rb-82 study", "BIDSVersion": "1.10.0"}
        outputs.json("dataset_description.json", description)
    print(f"Now try: petkin mbf --rest {paths[0]} --stress {paths[1]}")


_TRUTH = "derivatives/truth/sub-01/pet"


def _write(outputs: io.Outputs, task: str, phantom: "simulate.HeartPhantom") -> str:
    stem, scan, thorax = f"sub-01_task-{task}", phantom.scan, phantom.thorax
    outputs.table(
        f"{_TRUTH}/{stem}_motion.tsv", shift_columns(scan.frames, phantom.shifts), Units="mm"
    )
    outputs.curves(f"{_TRUTH}/{stem}_tacs.tsv", phantom.curves, scan.frames, scan.units, None)
    geometry = {
        "Axis": phantom.axis,
        "Septum": thorax.axes[1],
        "Base": thorax.base,
        "Apex": thorax.apex,
    }
    outputs.json(f"{_TRUTH}/{stem}_truth.json", geometry | {"MBF": phantom.flow, "K1": phantom.K1})
    tracer = {"TracerName": "Rb-82 chloride", "TracerRadionuclide": "Rb82", "TaskName": task}
    return str(outputs.scan(f"sub-01/pet/{stem}_pet.nii.gz", scan, None, **tracer))
