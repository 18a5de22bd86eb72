# SPDX-License-Identifier: BSD-3-Clause
"""Fits how a quantity depends on the grid's shape, by choosing among laws of one or two terms.

Three traces cannot bear more. A law of two terms must fit several times better to be chosen.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from orrery.extrapolation.grid import Axes, Shape

Term = Callable[[Shape], float]
Points = Sequence[tuple[Shape, float]]

#: Errors below this share are rounding, and tell no law from another.
ROUNDING = 0.001
#: Any law of two terms passes through two points, so its error there counts as this.
_UNTESTED = 0.02
_EXPONENTS = (-1, 1, -1 / 2, 1 / 2, -2 / 3, -1 / 3, 1 / 3, 2 / 3, -2, -3 / 2, -4 / 3, 2)


class Form(NamedTuple):
    term: Term
    #: Its error is multiplied by this when the laws are compared.
    handicap: float = 1
    #: Whether a constant is added to the term.
    has_constant: bool = False
    #: The sum of the term and the constant is multiplied by this.
    scale: Term = lambda shape: 1


class Law(NamedTuple):
    form: Form
    factor: float
    constant: float
    #: The largest miss at the given points, as a share of the value.
    error: float

    def __call__(self, shape: Shape) -> float:
        return max(self.constant + self.factor * self.form.term(shape), 0) * self.form.scale(shape)


CONSTANT = Form(lambda shape: 1)


def power(exponent: float) -> Term:
    return lambda shape: float(math.prod(shape) ** exponent)


def _monomial(exponents: Sequence[int]) -> Term:
    return lambda shape: math.prod(float(n**e) for n, e in zip(shape, exponents, strict=True))


def _of_line(axes: Axes, function: Callable[[int], float]) -> Term:
    return lambda shape: function(math.prod(shape[axis] for axis in axes))


def common_forms(dimensions: int, line: Axes) -> Iterator[Form]:
    """Laws in the number of ranks, in that of a communicator along ``line``, and in the axes."""
    every = tuple(range(dimensions))
    functions: list[Callable[[int], float]] = [
        float,
        lambda n: 1 / n,
        lambda n: n - 1,
        lambda n: (n - 1).bit_length(),
        lambda n: 1 / max(n - 1, 1),
    ]
    lines = dict.fromkeys([line, every, *((axis,) for axis in every)])
    terms = [_of_line(axes, function) for axes in lines for function in functions]
    terms.append(_monomial([-1 - (axis in line) for axis in every]))
    terms += map(power, _EXPONENTS)
    yield CONSTANT
    yield from (Form(term, 1.5) for term in terms)
    yield from (Form(_monomial(e), 4) for e in itertools.product((0, -1, 1, -2), repeat=dimensions))
    yield from (Form(term, 5, has_constant=True) for term in terms)


def fit(form: Form, points: Points) -> Law:
    """Least squares of the relative errors."""
    xs = [form.term(shape) for shape, _ in points]
    ys = [value / form.scale(shape) for shape, value in points]
    scales = [max(value, max(ys) * 1e-3) or 1 for value in ys]

    def mean(values: Iterable[float]) -> float:
        weights = [scale**-2 for scale in scales]
        return sum(w * value for w, value in zip(weights, values, strict=True)) / sum(weights)

    x0, y0 = (mean(xs), mean(ys)) if form.has_constant else (0, 0)
    spread = mean((x - x0) ** 2 for x in xs)
    if spread <= 1e-18 * max(xs) ** 2:
        return Law(form, 0, 0, math.inf)
    factor = mean((x - x0) * (y - y0) for x, y in zip(xs, ys, strict=True)) / spread
    constant = y0 - factor * x0
    if factor < 0 or (constant < 0 and xs[-1] < xs[0]):  # It would fall below zero.
        return Law(form, 0, 0, math.inf)
    misses = zip(xs, ys, scales, strict=True)
    return Law(
        form, factor, constant, max(abs(constant + factor * x - y) / s for x, y, s in misses)
    )


def best_law(forms: Iterable[Form], points: Points, noise: float = ROUNDING) -> Law:
    """Returns the law that fits the points best. If several fit equally well, it is the first."""

    def score(law: Law) -> float:
        is_untested = law.form.has_constant and len(points) < 3
        return round((max(law.error, _UNTESTED * is_untested) + noise) * law.form.handicap, 9)

    return min((fit(form, points) for form in forms), key=score)
