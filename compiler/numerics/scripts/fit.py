"""Fits the polynomials of the math functions, and prints `src/coefficients.rs`.

    python fit.py > ../src/coefficients.rs && cargo fmt

Needs mpmath. Each fit is a weighted minimax fit, by Remez's exchange on a fine grid.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import mpmath as mp

mp.mp.dps = 60
Real = Any
GRID = 400
# These are rounded one at a time, so that the later coefficients make up for the rounding.
LEADING = 3
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


@dataclass
class Fit:
    """P(v) = target(v) between `low` and `high`. `weight` turns an error in P into the function's relative error."""

    name: str
    formula: str
    low: float
    high: float
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    terms: tuple[int, int]


def odd(name: str, function: Callable[[Real], Real], limit: float, terms: tuple[int, int]) -> Fit:
    """A fit of an odd function whose slope at zero is one."""
    return Fit(
        name,
        f"{name.lower()}(x) = x + x³ P(x²), for |x| ≤ {limit}",
        0,
        limit**2,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        terms,
    )


def log_series(z: Real) -> Real:
    return 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_erfc(v: Real) -> Real:
    """(1 + 2x) exp(x²) erfc(x), where v = x / (x + 3) - 1/2."""
    x = 3 * (0.5 + v) / (0.5 - v)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def erf_fit(limit: float) -> Fit:
    return Fit(
        "ERF",
        "erfc(x) = exp(-x - x P(x)), as closely as erf needs it until it rounds to one",
        0,
        limit,
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        (9, 23),
    )


def erfc_fit(limit: float) -> Fit:
    return Fit(
        "ERFC",
        "(1 + 2x) exp(x²) erfc(x) = 1 + u P(u - 1/2), where u = x / (x + 3), until erfc rounds to zero",
        -0.5,
        limit / (limit + 3) - 0.5,
        lambda v: (scaled_erfc(v) - 1) / (v + 0.5),
        lambda v: (v + 0.5) / scaled_erfc(v),
        (10, 23),
    )


def middle_fit(name: str, formula: str, target: Callable[[Real], Real]) -> Fit:
    """A fit of a positive function of x from 1 to 8."""

    def of_v(v: Real) -> Real:
        return target(3 * (1 + v) / (1 - v))

    formula += ", where v = (x - 3) / (x + 3) and 1 ≤ x ≤ 8"
    return Fit(name, formula, -0.5, 5 / 11, of_v, lambda v: 1 / of_v(v), (13, 28))


def erf_inv_fits(limit: float) -> list[Fit]:
    def ratio(w: Real) -> Real:
        x = mp.sqrt(-mp.expm1(-w))
        return mp.erfinv(x) / x

    def tail(v: Real) -> Real:
        return ratio((v + centre) ** 2) / (v + centre)

    centre = 3 if limit < 20 else 4
    return [
        Fit(
            "ERF_INV",
            "erfinv(x) = x P(w - 2), where w = -log(1 - x²) ≤ 5",
            -2,
            3,
            lambda v: ratio(v + 2),
            lambda v: 1 / ratio(v + 2),
            (11, 23),
        ),
        Fit(
            "ERF_INV_TAIL",
            "erfinv(x) = x √w P(√w - c) for w ≥ 5, where c is 3 in f32 and 4 in f64",
            5**0.5 - centre,
            limit**0.5 - centre,
            tail,
            lambda v: 1 / tail(v),
            (10, 32),
        ),
    ]


def scaled_bessel(v: Real) -> Real:
    x = 9 * (1 + v) / (1 - v)
    return mp.besseli(1, x) * mp.exp(-x) * (x + 2) ** 1.5 / x


def fits(double: bool) -> list[Fit]:
    return [
        Fit(
            "EXP",
            "exp(r) = 1 + r + r² P(r), for |r| ≤ log(2) / 2",
            -0.3467,
            0.3467,
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r * r / abs(mp.expm1(r)),
            (5, 11),
        ),
        Fit("LOG", "2 atanh(s) = 2s + s³ P(s²), for |s| ≤ 0.172", 0, 0.0295, log_series, lambda z: z / 2, (3, 7)),
        Fit(
            "LONG_LOG",
            "2 atanh(s) = 2s + 2s³/3 + s⁵ P(s²), for |s| ≤ 0.172",
            0,
            0.0295,
            lambda z: (log_series(z) - mp.mpf(2) / 3) / z,
            lambda z: z * z / 2,
            (3, 8),
        ),
        odd("SIN", mp.sin, 0.8, (3, 6)),
        Fit(
            "COS",
            "cos(x) = 1 + x² P(x²), for |x| ≤ 0.8",
            0,
            0.64,
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
            (4, 7),
        ),
        odd("TAN", mp.tan, 0.8, (7, 15)),
        odd("ASIN", mp.asin, 0.5, (5, 12)),
        odd("ATAN", mp.atan, 1, (9, 20)),
        erf_fit(6 if double else 4),
        erfc_fit(27.3 if double else 10.1),
        *erf_inv_fits(36.1 if double else 16),
        middle_fit(
            "LGAMMA",
            "lgamma(x) = (x - 1) (x - 2) P(v) / (x + 3)",
            lambda x: mp.loggamma(x) * (x + 3) / ((x - 1) * (x - 2)),
        ),
        middle_fit(
            "DIGAMMA",
            "digamma(x) = (x - root) P(v) / (x + 3)",
            lambda x: mp.digamma(x) * (x + 3) / (x - DIGAMMA_ROOT),
        ),
        Fit(
            "BESSEL_I1E",
            "exp(-x) I₁(x) = x (x + 2)^(-3/2) P(v), where v = (x - 9) / (x + 9)",
            -1,
            1,
            scaled_bessel,
            lambda v: 1 / scaled_bessel(v),
            (19, 42),
        ),
    ]


def minimax(points: list[Real], values: list[Real], weights: list[Real], terms: int) -> tuple[list[Real], Real]:
    """The coefficients, lowest first, with the least largest weighted error, and that error."""
    chosen = [(2 * k + 1) * len(points) // (2 * terms + 2) for k in range(terms + 1)]
    for _ in range(30):
        rows = [[points[i] ** p for p in range(terms)] + [(-1) ** k / weights[i]] for k, i in enumerate(chosen)]
        *coefficients, level = mp.lu_solve(rows, [values[i] for i in chosen])
        errors = [w * (mp.polyval(coefficients[::-1], x) - y) for x, y, w in zip(points, values, weights, strict=True)]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.02 * abs(level):
            break
        signs = [error > 0 for error in errors]
        chosen = [max(run, key=sizes.__getitem__) for _, run in groupby(range(len(points)), signs.__getitem__)]
        while len(chosen) > terms + 1:
            chosen.pop(0 if sizes[chosen[0]] < sizes[chosen[-1]] else -1)
    return coefficients, max(sizes)


def solve(fit: Fit, double: bool) -> tuple[list[float], Real]:
    """The coefficients as numbers of the format, and the relative error that they leave."""

    def rounded(value: Real) -> float:
        return float(value) if double else float(struct.unpack("f", struct.pack("f", float(value)))[0])

    points = [fit.low + (fit.high - fit.low) * mp.sin(mp.pi * (k + 0.5) / (2 * GRID)) ** 2 for k in range(GRID)]
    values, weights = [fit.target(x) for x in points], [fit.weight(x) for x in points]
    found: list[float] = []
    rest, scales = values, weights
    while len(found) < fit.terms[double]:
        coefficients, _ = minimax(points, rest, scales, fit.terms[double] - len(found))
        # Around an inner zero, the powers that remain no longer have an alternating best fit.
        if len(found) == LEADING or fit.low < 0:
            found += map(rounded, coefficients)
        else:
            found.append(rounded(coefficients[0]))
            rest = [(y - found[-1]) / x for x, y in zip(points, rest, strict=True)]
            scales = [w * x for x, w in zip(points, scales, strict=True)]
    return found, max(
        abs(w * (mp.polyval(found[::-1], x) - y)) for x, y, w in zip(points, values, weights, strict=True)
    )


def main() -> None:
    print("//! The coefficients of the polynomials, lowest power first. `scripts/fit.py` prints this file.\n")
    print("use crate::polynomial::Polynomial;")
    for for_single, for_double in zip(fits(False), fits(True), strict=True):
        (single, single_error), (double, double_error) = solve(for_single, False), solve(for_double, True)
        print(f"\n/// {for_single.formula}.\n///")
        print(f"/// The relative error is {float(single_error):.1e} in f32 and {float(double_error):.1e} in f64.")
        print(f"pub const {for_single.name}: Polynomial = Polynomial {{ single: &{single}, double: &{double} }};")


if __name__ == "__main__":
    main()
