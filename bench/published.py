"""Fits of real scans beside published ones, and maps of a real brain slice.

python bench/published.py DATA [-o slice.png]

DATA holds pbr28 (from kinfitr), ds001420 (from OpenNeuro) and brain-slice (from petkinetics).
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import petkin
from petkin.models import MODELS


def read(path, **options):
    return pd.read_csv(path, sep="\t", **options)


def frames_of(table):
    return petkin.Frames(table.frame_start, table.frame_end - table.frame_start)


def beside_kinfitr(data):
    """VT of [11C]PBR28, with kinfitr's delays, weights and t*, against its best identified fits."""
    names = {"twotcm": "2TCM", "onetcm": "1TCM", "Logan": "Logan", "ma1": "MA1"}
    theirs = read(data / "pbr28" / "kinfitr_results.tsv")
    theirs = theirs[theirs.model.isin(names) & (theirs.best == 1) & ~(theirs.Vt_rse >= 0.2)]
    theirs = theirs.assign(volume=theirs.settings.str.extract("vB=([^;]+)")[0])
    for (scan, model, volume), rows in theirs.groupby(["scan", "model", "volume"]):
        tacs, samples = (read(data / "pbr28" / f"{scan}_{kind}.tsv") for kind in ("tacs", "blood"))
        frames, name = frames_of(tacs), names[model]
        blood = petkin.Blood(
            samples.time, samples.plasma_radioactivity, samples.whole_blood_radioactivity
        )
        options = {"delay": rows.delay_s.iloc[0]}
        options |= {} if volume == "fit" else {"fixed": {"vB": float(volume)}}
        options |= {} if "TCM" in name else {"t_star": frames.start[-10]}
        weights = np.ones(len(frames)) if name == "Logan" else tacs.weights
        fit = petkin.fit(
            MODELS[name](frames, blood, **options), tacs[rows.region].T, weights=weights
        )
        label = f"{name}, vB {'fitted' if volume == 'fit' else volume}"
        yield label, fit.estimate["VT"] / rows.Vt.to_numpy() - 1


def beside_authors(data):
    """1 + BPND of [11C]DASB, unweighted and with the authors' k2' and t*, against their own."""
    for path in sorted(data.glob("ds001420/derivatives/*/*/*/pet/*_tacs.tsv")):
        if path.name.startswith("sub-01_ses-baseline"):
            continue  # its curves halve in one step
        tacs = read(path)
        theirs = {
            name: read(str(path).replace("_tacs", f"_km-{name.lower()}"), index_col=0)
            for name in ("SRTM", "SRTM2", "MRTM2", "LoganRef")
        }
        # Ours, with its settings, and theirs. They fitted no model like the last three.
        for name, options, other in [
            ("SRTM", {}, "SRTM"),
            ("BasisSRTM", {}, "SRTM"),
            ("SRTM2", {"k2prime": theirs["SRTM2"]["k2'"].iloc[0]}, "SRTM2"),
            ("MRTM2", {"k2prime": theirs["MRTM2"]["k2'"].iloc[0], "t_star": 0}, "MRTM2"),
            ("LoganRef", {"k2prime": np.inf, "t_star": 2700}, "LoganRef"),
            ("FRTM", {}, "SRTM"),
            ("MRTM1", {"t_star": 0}, "SRTM"),
            ("BasisPursuitRef", {}, "SRTM"),
        ]:
            model = MODELS[name](frames_of(tacs), tacs.reference, **options)
            fit = petkin.fit(model, tacs[theirs[other].index].T, noise="uniform")
            ratio = (1 + fit.estimate["BPND"]) / (1 + theirs[other].BPnd.to_numpy())
            yield name if name == other else f"{name} against {other}", ratio - 1


def summarise(comparisons):
    """In per cent. A fit that failed counts as a wide miss."""
    differences = pd.DataFrame(comparisons, columns=["model", "share"]).explode("share")
    percent = (100 * differences.share.astype(float)).fillna(1e3)
    signed, size = (
        values.groupby(differences.model, sort=False) for values in (percent, percent.abs())
    )
    columns = {"fits": size.size(), "signed": signed.median(), "median": size.median()}
    return pd.DataFrame(columns | {"95th": size.quantile(0.95)})


def draw_slice(data, path):
    from scipy.io import loadmat

    from petkin.report.figures import styled_figure

    stored = loadmat(data / "brain-slice" / "sampledata.mat")
    duration = np.repeat([15.0, 30, 60, 300], [8, 4, 6, 16])
    frames = petkin.Frames(duration.cumsum() - duration, duration)
    scan = petkin.Scan(stored["data"].T.reshape(95, 93, 1, -1), np.eye(4), frames)
    mean = scan.data @ duration
    mask = mean > 0.25 * np.percentile(mean, 90)
    names = [name for name, kind in MODELS.items() if not kind.needs_blood and name != "PatlakRef"]
    fits = [
        petkin.fit_image(MODELS[name](frames, stored["ref"].ravel()), scan, mask) for name in names
    ]
    top = np.nanpercentile(fits[0].estimate["BPND"], 99.8)
    with styled_figure(5.5) as figure:
        for axes, fit in zip(figure.subplots(2, 4).flat, fits, strict=True):
            image = axes.imshow(fit.estimate["BPND"][..., 0], "magma", vmin=-0.5, vmax=top)
            axes.set_title(f"{fit.model.name}: {np.mean(fit.status[mask] == 0):.1%} sound")
            axes.set_axis_off()
        figure.colorbar(image, ax=figure.axes, label="BPND", shrink=0.6)
        figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", default="slice.png", help="the maps")
    args = parser.parse_args()
    for compare in beside_kinfitr, beside_authors:
        print(compare.__doc__, summarise(compare(args.data)).round(2).to_string(), "", sep="\n")
    draw_slice(args.data, args.output)


if __name__ == "__main__":
    main()
