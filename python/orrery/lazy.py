# SPDX-License-Identifier: BSD-3-Clause
"""Lets a package offer names whose modules most runs do not need, and import those on first use."""

import importlib
import sys
from collections.abc import Callable


def exports(package: str, **names_by_module: str) -> Callable[[str], object]:
    """Returns the package's ``__getattr__``. Each keyword is a module, with names between spaces.

    It also gives the package a ``__dir__`` that lists the names, for completion in a shell.
    The package should import these names under ``TYPE_CHECKING``, for type checkers and editors.
    """
    module_of = {
        name: module for module, names in names_by_module.items() for name in names.split()
    }

    def find(name: str) -> object:
        if name not in module_of:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return getattr(importlib.import_module(f"{package}.{module_of[name]}"), name)

    namespace = vars(sys.modules[package])
    namespace["__dir__"] = lambda: sorted({*namespace, *module_of})
    return find
