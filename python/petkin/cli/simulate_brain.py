"""Simulate a dynamic brain scan of a subject who moves, with blood and a T1-weighted image, as a
BIDS data set. The ground truth is under derivatives/truth."""

import argparse

import numpy as np

from petkin import simulate
from petkin.cli import common, inputs
from petkin.io.phantoms import write_brain, write_brain_truth, write_labels
from petkin.io.transforms import write_transforms
from petkin.simulate.brain_phantom import RESOLUTION
from petkin.simulate.tracers import TRACERS

_NUMBERS = (
    ("occupancy", 0.0, "the fraction of specific binding that is blocked"),
    ("translation", 3.0, "the largest, in mm"),
    ("rotation", 2.0, "the largest, in degrees"),
    ("noise", 0.1, "relative, in the best-counted frame"),
)
_TRUTH = "derivatives/truth/sub-01"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tracer", default="PHNO", help=f"{', '.join(TRACERS)} (default: PHNO)")
    for name, default, meaning in _NUMBERS:
        described = f"{meaning} (default: {default})"
        parser.add_argument(f"--{name}", type=float, default=default, metavar="X", help=described)
    parser.add_argument(
        "--reconstruction",
        type=str.lower,
        choices=["fbp", "osem"],
        default="fbp",
        help="whose noise to mimic (default: fbp)",
    )
    parser.add_argument(
        "--voxel-size",
        type=float,
        nargs="+",
        default=[2.0],
        metavar="MM",
        help="one value or three",
    )
    parser.add_argument(
        "--fwhm",
        type=float,
        nargs="+",
        default=RESOLUTION,
        metavar="MM",
        help="the image's resolution: one value or three",
    )
    parser.add_argument(
        "--shape", type=int, nargs=3, metavar="N", help="default: what covers 256 x 256 x 160 mm"
    )
    parser.add_argument("--seed", type=int, default=0, help="draws the subject, motion and noise")
    common.add_output_options(parser, report=False, default="brain")


def run(args: argparse.Namespace) -> None:
    names = ["tracer", "reconstruction", "voxel_size", "fwhm", "shape", "seed"]
    settings = {name: getattr(args, name) for name in names + [name for name, *_ in _NUMBERS]}
    with inputs.outputs(args, settings=settings) as out:
        phantom = simulate.brain(**settings, threads=args.threads)
        path = write_brain(out, "sub-01/pet/sub-01", phantom)
        write_brain_truth(out, f"{_TRUTH}/pet/sub-01", phantom)
        t1, labels = phantom.anatomy()
        out.image("sub-01/anat/sub-01_T1w.nii.gz", t1.data, t1.affine)
        write_labels(out, f"{_TRUTH}/anat/sub-01", labels, phantom.names)
        to_pet = f"{_TRUTH}/anat/sub-01_from-T1w_to-petref_mode-image_xfm.txt"
        write_transforms(out, to_pet, np.linalg.inv(phantom.position))
        description = {"Name": "A simulated brain scan", "BIDSVersion": "1.10.0"}
        out.json("dataset_description.json", description)
    print(f"Now try: petkin moco {path}")
