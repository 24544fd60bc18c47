"""Tables of regional curves, as BIDS, PETPrep and PMOD write them."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np

from petkin._types import Floats
from petkin.errors import InputError
from petkin.frames import Frames
from petkin.io.acquisition import Acquisition, Overrides, interpret
from petkin.io.faults import naming
from petkin.io.sidecars import read_pet_sidecar
from petkin.io.tables import Table, listed, read_table, split_unit
from petkin.io.timing import DURATION, END, START, table_times
from petkin.io.units import becquerels_per_ml, plain

_WEIGHTS = ("weights", "weight")
_NOT_REGIONS = {
    plain(name)
    for name in (*START, *END, *DURATION, *_WEIGHTS, "frame", "frame_mid", "mid", "time", "times")
}


@dataclass(frozen=True)
class Curves:
    """Regional curves, decay corrected to the injection."""

    names: list[str]
    #: (regions, frames), with NaN where a cell is empty.
    values: Floats
    #: One a frame, if the table has a ``weights`` column.
    weights: Floats | None
    acquisition: Acquisition

    @property
    def frames(self) -> Frames:
        return self.acquisition.frames

    @property
    def units(self) -> str | None:
        return self.acquisition.units

    def index(self, name: str) -> int:
        """Where a region is. Letter case and punctuation matter only if they tell two apart."""
        if name in self.names:
            return self.names.index(name)
        found = [index for index, each in enumerate(self.names) if plain(each) == plain(name)]
        if len(found) != 1:
            raise InputError(f"there is no region {name!r} among {listed(self.names)}")
        return found[0]

    def __getitem__(self, name: str) -> Floats:
        return self.values[self.index(name)]


def read_tacs(path: str | PathLike[str], **overrides: Unpack[Overrides]) -> Curves:
    """Read a table with a row for each frame and a column for each region."""
    with naming(path):
        table = read_table(path)
        fields = read_pet_sidecar(path)
        if overrides.get("frames") is None and (table.find(*START) or not fields):
            fields["FrameTimesStart"], fields["FrameDuration"] = table_times(table)
        regions = [
            column
            for column in table.columns
            if plain(split_unit(column)[0]) not in _NOT_REGIONS and column != "column 1"
        ]
        if not regions:
            raise InputError(f"there is no region among {listed(table.columns)}")
        if unit := _unit_in_headings(table):
            fields["Units"] = unit
        acquisition = interpret(fields, overrides, Path(path))
        if len(table) != len(acquisition.frames):
            raise InputError(
                f"the table has {len(table)} rows, but its timing has {len(acquisition.frames)}"
            )
        values = np.array([table.numbers(region, missing=True) for region in regions])
        return Curves(
            names=[_region_name(region) for region in regions],
            values=values * acquisition.gain,
            weights=table.numbers(*_WEIGHTS) if table.find(*_WEIGHTS) else None,
            acquisition=acquisition,
        )


def _unit_in_headings(table: Table) -> str | None:
    units = {becquerels_per_ml(unit): unit for _, unit in map(split_unit, table.columns)}
    stated = [unit for size, unit in units.items() if size and unit]
    if len(stated) > 1:
        raise InputError(f"its columns are in different units: {listed(stated)}")
    return stated[0] if stated else None


def _region_name(heading: str) -> str:
    name, unit = split_unit(heading)
    return name if becquerels_per_ml(unit) else heading
