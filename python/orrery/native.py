# SPDX-License-Identifier: BSD-3-Clause
"""The installed C++ library. Its queries are those of elements/engines/queries.h.

A short query is a call within this process. Runs and long tools get a process of
``orrery-engine``, which Ctrl-C can stop, and which gives its memory back as it ends.
"""

import functools
import json
import os
import resource
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from orrery.errors import InputError, OrreryError
from orrery.processes import output_of
from orrery.sst_graph import under_sst

LIBRARY_DIR = Path(__file__).resolve().parents[2]
#: With this, glibc keeps the heap in huge pages, which spares a large run many TLB misses.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def engine_program() -> Path:
    return _installed("orrery-engine")


def _installed(name: str) -> Path:
    path = LIBRARY_DIR / name
    if not path.exists():
        raise OrreryError(
            f"the package in {LIBRARY_DIR} is not an installed one; use scripts/run or make install"
        )
    return path


def as_text(params: Mapping[str, object]) -> dict[str, str]:
    """Parameters as the elements read them. None leaves one at its default."""
    return {name: text_of(value) for name, value in params.items() if value is not None}


def text_of(value: object) -> str:
    """A flag is on or off, and a list or a record is JSON."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list | tuple | range | dict):
        return encode(list(value) if isinstance(value, range) else value)
    return _as_utf8(str(value))


def _as_utf8(text: str) -> str:
    """Under an ASCII locale, Python holds the other bytes of an argument as surrogates."""
    try:
        return text if text.isascii() else text.encode(errors="surrogateescape").decode()
    except UnicodeError as error:
        raise InputError("an option or a file name is not valid UTF-8") from error


def encode(request: object) -> str:
    return _as_utf8(json.dumps(request, ensure_ascii=False))


def ask(*words: str, request: object = None, is_long: bool = False) -> bytes:
    text = encode(request).encode()
    try:
        if is_long or _involves_other_libraries() or _limits_memory():
            return output_of([engine_program(), *words], text, {**HUGE_PAGES, **os.environ})
        return _ask_in_process(words, text)
    except OrreryError as error:
        raise InputError(str(error)) if error.status == 2 else error from None


def _involves_other_libraries() -> bool:
    """A library cannot be unloaded, so ours stays out of a process where others could meet it.

    A faulty plugin ends the process that loads it. The liborrery.so of another installation
    would be bound to our models in place of its own.
    """
    if os.environ.get("ORRERY_PLUGINS"):
        return True
    # `sst` copies the folders in which it seeks element libraries to this variable.
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if under_sst() else []
    homes = (Path(folder) for folder in folders if Path(folder, "liborrery.so").exists())
    return not next(homes, LIBRARY_DIR).samefile(LIBRARY_DIR)


def _limits_memory() -> bool:
    """These limits are for each process, so Python's memory must not count against the engine's."""
    is_capped = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    return is_capped or bool(os.environ.get("ORRERY_MEMORY"))


@functools.cache
def _library() -> Any:
    import ctypes

    try:
        # A PyDLL keeps the interpreter's lock during a call, so threads ask one at a time.
        return ctypes.PyDLL(str(_installed("liborrery-models.so")))
    except OSError as error:
        raise OrreryError(f"this Python cannot load Orrery's library: {error}") from None


def _ask_in_process(words: Sequence[str], request: bytes) -> bytes:
    import ctypes

    listed = (ctypes.c_char_p * (len(words) + 1))(*(word.encode() for word in words))
    start, size = ctypes.c_void_p(), ctypes.c_size_t()
    status = _library().orreryAsk(listed, request, ctypes.byref(start), ctypes.byref(size))
    answer = ctypes.string_at(start, size.value)
    _library().orreryForgetAnswer()
    if status:
        raise OrreryError(answer.decode(errors="replace").strip(), status)
    return answer


def call_for_bytes(
    tool: str, params: Mapping[str, object], given: Iterable[str] = (), is_long: bool = False
) -> bytes:
    """Run a tool that a family registered in C++.

    ``given`` names the options that the user typed. One that has no effect is refused. A tool
    ``is_long`` if its work has no small bound, as when it simulates or reads a whole trace.
    """
    return ask("tool", tool, *given, request=as_text(params), is_long=is_long)


def call(
    tool: str, params: Mapping[str, object], given: Iterable[str] = (), is_long: bool = False
) -> Any:
    """The same, for a tool that answers in JSON."""
    return json.loads(call_for_bytes(tool, params, given, is_long))


@functools.cache
def _index() -> dict[str, Any]:
    return dict(json.loads(ask("index")))


def version() -> str:
    return str(_index()["version"])


def element_names() -> list[str]:
    return list(_index()["elements"])


@functools.cache
def described(element: str) -> dict[str, Any]:
    """An element's help, and its declarations of parameters, ports, statistics and metrics."""
    return dict(json.loads(ask("describe", element)))


def declared_params(element: str) -> dict[str, dict[str, Any]]:
    return {param["name"]: param for param in described(element)["params"]}
