"""The kinetic models. Each is set up for one scan's frames and input, and given to `petkin.fit`."""

from petkin.models.base import Model
from petkin.models.bayesian import BayesianModel, Prior
from petkin.models.estimates import Estimates, Status
from petkin.models.plasma import OneTissue, PlasmaModel, TwoTissue, TwoTissueIrreversible
from petkin.models.reference import FRTM, SRTM, SRTM2
from petkin.models.scale import Scale
from petkin.models.settings import Noise, Sampler, Settings

#: By the names that the command line takes.
MODELS: dict[str, type[Model]] = {
    model.name: model for model in (OneTissue, TwoTissue, TwoTissueIrreversible, SRTM, SRTM2, FRTM)
}

__all__ = [
    "FRTM",
    "MODELS",
    "SRTM",
    "SRTM2",
    "BayesianModel",
    "Estimates",
    "Model",
    "Noise",
    "OneTissue",
    "PlasmaModel",
    "Prior",
    "Sampler",
    "Scale",
    "Settings",
    "Status",
    "TwoTissue",
    "TwoTissueIrreversible",
]
