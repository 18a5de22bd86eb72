# SPDX-License-Identifier: BSD-3-Clause
"""Orrery: elements for SST that model a supercomputer.

What a config imports uses the standard library alone, because ``sst`` embeds its own Python.
"""

import gc
import sys
from typing import TYPE_CHECKING

from orrery.errors import InputError, OrreryError, exit_on_uncaught_errors
from orrery.lazy import exports

if TYPE_CHECKING:
    from orrery.config import Config
    from orrery.runs import Run
    from orrery.system import Component, System
else:
    __getattr__ = exports(__name__, config="Config", runs="Run", system="Component System")

if "sst" in sys.builtin_module_names:
    gc.set_threshold(20_000)  # This Python only builds a graph. See python/launcher.in.
    exit_on_uncaught_errors()

__all__ = ["Component", "Config", "InputError", "OrreryError", "Run", "System"]
