"""Reads a folder of DICOM files by having dcm2niix convert it."""

import logging
import shutil
import subprocess
import tempfile
import weakref
from pathlib import Path
from typing import Any

from petkin.errors import InputError
from petkin.io.nifti import NiftiFile
from petkin.io.sidecars import read_json
from petkin.io.tables import listed

logger = logging.getLogger(__name__)


class DicomSeries(NiftiFile):
    """The one PET series of a folder. Its conversion lies in `scratch` while this lives."""

    def __init__(self, folder: Path, scratch: Path | None = None) -> None:
        converted = Path(tempfile.mkdtemp(prefix=".petkin-", dir=scratch))
        weakref.finalize(self, shutil.rmtree, converted, ignore_errors=True)
        _convert(folder, converted)
        series = {path: read_json(path.with_suffix(".json")) for path in converted.glob("*.nii")}
        pet = [path for path in series if series[path].get("Modality") == "PT"] or list(series)
        if len(pet) != 1:
            raise InputError(
                f"the folder holds {len(pet)} series ({listed(sorted(p.stem for p in pet))}); "
                "give a folder with only one"
            )
        self._fields = series[pet[0]]
        super().__init__(pet[0])

    def fields(self) -> dict[str, Any]:
        return self._fields


def _convert(folder: Path, into: Path) -> None:
    try:
        import dcm2niix
    except ImportError as error:
        raise InputError("to read a DICOM folder, pip install 'petkin[dicom]'") from error
    # "-g i" ignores the user's own defaults for dcm2niix.
    options = ["-g", "i", "-b", "y", "-z", "n", "-f", "%s_%d", "-o", str(into.absolute())]
    run = subprocess.run(
        [dcm2niix.bin, *options, str(folder.absolute())],
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    said = (run.stdout + run.stderr).splitlines()
    logger.debug("dcm2niix: %s", said)
    faults = [line for line in said if line.startswith("Error") or "Missing images" in line]
    if run.returncode or faults or not any(into.glob("*.nii")):
        cause = faults[0] if faults else f"exit status {run.returncode}"
        raise InputError(f"this is not a whole DICOM series (dcm2niix: {cause})")
