"""Files in and out. Every reader raises InputError, with the file's name, on what it cannot use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
