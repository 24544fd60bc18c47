"""A whole BIDS study, from images or curves to EC50, on local cores or a dask cluster."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
