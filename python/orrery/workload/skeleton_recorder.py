# SPDX-License-Identifier: BSD-3-Clause
"""Writes down the calls of a skeleton's ranks, each with its Python call stack."""

import contextlib
import inspect
import itertools
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import CodeType, FrameType

from orrery import native
from orrery.errors import InputError
from orrery.program.trace import NO_PARENT, Context, Trace
from orrery.workload.exchanges import Exchange, Exchanges

#: A line of a program has the words of an operation, and a suffix that names its stream.
_Line = tuple[tuple[int | str, ...], str]
#: Each call has its context here, by its offset in its caller's code and by its function.
_Sites = dict[tuple[int, str], int]

#: The frames of these files are no part of a calling context.
_LIBRARY = (
    *(str(Path(__file__).with_name(name)) for name in ("skeleton.py", "files.py")),
    contextlib.__file__,
)
_PACKAGE = Path(__file__).parents[1]
#: Python gives these expressions a frame of their own, or did so before version 3.12.
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


def short_path(file: str, *roots: Path) -> str:
    """Return the file's path relative to the first of ``roots`` that holds it."""
    path = Path(file)
    return next((str(path.relative_to(root)) for root in roots if path.is_relative_to(root)), file)


def _stack(innermost: FrameType, outermost: CodeType) -> list[FrameType]:
    """Return the frames from ``innermost`` outward, up to but without that of ``outermost``."""
    frames = []
    frame: FrameType | None = innermost
    while frame and frame.f_code is not outermost:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _function_of(code: CodeType) -> str:
    """A comprehension counts as a part of the function in which it is written."""
    names = reversed(code.co_qualname.split("."))
    return next((name for name in names if name not in (*_COMPREHENSIONS, "<locals>")), "<module>")


def with_place(error: InputError) -> InputError:
    """Put the user's file and line before the message, if the user's own code made the call."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        is_ours = any(map(Path(frame.filename).is_relative_to, (_PACKAGE, native.LIBRARY_DIR)))
        if not is_ours and frame.filename not in _LIBRARY:
            file = short_path(frame.filename, Path.cwd())
            return InputError(f"{file}, line {frame.lineno}: {error}")
    return error


def text_of(lines: Iterable[_Line]) -> str:
    written = (" ".join(map(str, words)) + suffix for words, suffix in lines)
    return "\n".join([*written, "end\n"])


class Recorder:
    """It holds what the ranks of a skeleton share while they are run, one after another.

    ``outermost`` is the code that calls each rank's function. The call stacks end below it.
    """

    def __init__(self, trace: Trace, outermost: CodeType) -> None:
        self.trace = trace
        self._outermost = outermost
        self.lines: list[_Line] = []
        self.requests = itertools.count(1)
        #: Each call that makes communicators has each rank's new one here, and its rank in it.
        self.splits: dict[tuple[int, int], dict[int, tuple[int, int]]] = {}
        #: Within ``Communicator.stream``, this ends the line of each operation.
        self.suffix = ""
        self.repeats: list[int] = []
        self.exchanges = Exchanges()
        self.files: dict[str, int] = {}
        self._contexts: dict[tuple[int, str, str, int], int] = {}
        #: To find a context is slow, and all ranks have much the same. So each stack keeps those
        #: of the calls from its innermost frame.
        self._stacks: dict[tuple[int, ...], tuple[_Sites, list[CodeType]]] = {}
        #: This frame made the latest call, and has these sites.
        self._caller: FrameType | None = None
        self._sites: _Sites = {}

    def write(self, operation: str, function: str, *numbers: int | str) -> None:
        """Add an operation to the rank's program. Only a ``Communicator`` may call this."""
        caller = sys._getframe(2)
        while caller is not self._caller:
            code = caller.f_code
            if code.co_filename not in _LIBRARY or code is self._outermost or not caller.f_back:
                self._enter(caller)
                break
            caller = caller.f_back
        site = (caller.f_lasti, function)
        if (context := self._sites.get(site)) is None:
            context = self._sites[site] = self._context_at(caller, function)
        self.lines.append(((operation, context, *numbers), self.suffix))

    def note_exchange(self, communicator: int, member: int, blocks: list[int]) -> None:
        """Note the alltoallv that was just added, so that its receivers can learn their sizes."""
        call = Exchange(len(self.trace.programs), len(self.lines) - 1, tuple(self.repeats), blocks)
        self.exchanges.add(communicator, member, call)

    def _enter(self, caller: FrameType) -> None:
        """A frame keeps its stack while it lasts, unless it is a generator's."""
        self._caller = None if caller.f_code.co_flags & inspect.CO_GENERATOR else caller
        frames = _stack(caller, self._outermost)
        # To hash a code object is slow. Its id serves as well, as long as the object is kept.
        stack = [id(caller.f_code)]
        for frame in frames[1:]:
            stack += (id(frame.f_code), frame.f_lasti)
        if (key := tuple(stack)) not in self._stacks:
            self._stacks[key] = ({}, [frame.f_code for frame in frames])
        self._sites = self._stacks[key][0]

    def _context_at(self, caller: FrameType, function: str) -> int:
        places: list[tuple[str, str, int]] = []
        for frame in reversed(_stack(caller, self._outermost)):
            code = frame.f_code
            place = (_function_of(code), code.co_filename, frame.f_lineno)
            if code.co_name in _COMPREHENSIONS and places and places[-1][:2] == place[:2]:
                places[-1] = place
            elif code.co_filename not in _LIBRARY:
                places.append(place)
        context = NO_PARENT
        for place in places:
            context = self._context(context, *place)
        return self._context(context, function, "", 0)

    def _context(self, parent: int, function: str, file: str, line: int) -> int:
        key = (parent, function, file, line)
        if key not in self._contexts:
            self._contexts[key] = len(self._contexts)
            is_ours = Path(file).is_relative_to(_PACKAGE)  # Users have no use for such a place.
            shown = "" if is_ours else short_path(file, native.LIBRARY_DIR / "configs", Path.cwd())
            self.trace.contexts.append(Context(parent, function, shown, line))
        return self._contexts[key]
