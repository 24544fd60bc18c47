"""The time of `petkin mbf` on a rest and stress pair, beside that of nibabel to load the pair."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel


def petkin(*words):
    subprocess.run(
        [sys.executable, "-m", "petkin", *map(str, words)], check=True, capture_output=True
    )


def best_time(job, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=3, default=[128, 128, 75])
    parser.add_argument("--voxel-size", type=float, nargs=3, default=[3.2, 3.2, 2.8])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        grid = "--shape", *options.shape, "--voxel-size", *options.voxel_size
        petkin("simulate", "heart", *grid, "-o", folder)
        rest, stress = sorted(Path(folder).glob("sub-01/pet/*_pet.nii.gz"))
        mbf = "mbf", "--rest", rest, "--stress", stress, "--threads", options.threads, "-o", folder
        jobs = {
            "nibabel, loading only": lambda: [
                nibabel.load(path).dataobj[...] for path in (rest, stress)
            ],
            "petkin mbf --no-report": lambda: petkin(*mbf, "--no-report"),
            "petkin mbf": lambda: petkin(*mbf),
        }
        times = {name: best_time(job, options.repeats) for name, job in jobs.items()}
    for name, seconds in times.items():
        print(f"{name}: {seconds:.2f} s ({seconds / times['nibabel, loading only']:.1f}x)")


if __name__ == "__main__":
    main()
