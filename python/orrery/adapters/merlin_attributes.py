# SPDX-License-Identifier: BSD-3-Clause
"""A base for our classes in Merlin's style, which refuses the attributes that they lack."""

from typing import Any

from orrery.errors import InputError


class StrictAttributes:
    """Merlin drops an unknown name that comes through ``addParams`` or a platform file."""

    _vars: dict[str, Any]

    def __setattr__(self, name: str, value: object) -> None:
        try:
            super().__setattr__(name, value)
        except KeyError:
            known = ", ".join(sorted(name for name in self._vars if not name.startswith("_")))
            raise InputError(
                f"Orrery's {type(self).__name__} has no attribute '{name}'; choose from {known}"
            ) from None

    def addParam(self, name: str, value: object) -> None:  # noqa: N802
        owner, dot, rest = name.partition(".")
        target = self._vars[owner].value if dot and owner in self._vars else None
        if hasattr(type(target), "addParam") and rest in vars(target)["_vars"]:
            setattr(target, rest, value)
        else:
            setattr(self, name, value)
