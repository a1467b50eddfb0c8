"""Loading LightGBM, which needs an OpenMP library and brings none."""

import ctypes
import importlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType


@cache
def lightgbm() -> ModuleType:
    """Slim containers have no OpenMP of their own. torch's serves, and loads far quicker than torch does."""
    torch = find_spec("torch")
    assert torch and torch.origin
    for library in Path(torch.origin).parent.glob("lib/libgomp.so*"):
        ctypes.CDLL(str(library))
    return importlib.import_module("lightgbm")
