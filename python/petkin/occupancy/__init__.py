"""Receptor occupancy and EC50 from regional BPND or VT."""

from petkin.occupancy.analysis import Analysis, Settings, analyse
from petkin.occupancy.baselines import baseline_variability
from petkin.occupancy.competition import PHNO_FRACTIONS, Emax, ReferenceBinding, TracerMass, TwoSite
from petkin.occupancy.dose_response import OccupancyFit, fit_occupancy
from petkin.occupancy.lassen import LassenFit, lassen
from petkin.occupancy.measurements import binding_potentials

__all__ = [
    "PHNO_FRACTIONS",
    "Analysis",
    "Emax",
    "LassenFit",
    "OccupancyFit",
    "ReferenceBinding",
    "Settings",
    "TracerMass",
    "TwoSite",
    "analyse",
    "baseline_variability",
    "binding_potentials",
    "fit_occupancy",
    "lassen",
]
