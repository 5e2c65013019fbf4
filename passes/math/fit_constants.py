"""Prints Constants.inc: the coefficients and constants of the math functions.

Each polynomial is the shortest whose weighted least-squares fit on Chebyshev
nodes, which is close to the minimax one, is within its tolerance.

    python fit_constants.py | clang-format > Constants.inc
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

Real = Any
Function = Callable[[Real], Real]

mp.mp.prec = 400
NODES = 96


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def split(value: Real, *widths: int) -> list[Real]:
    """Terms of so many bits each, whose sum is close to the value."""
    terms: list[Real] = []
    for bits in widths:
        terms.append(rounded(value - sum(terms), bits))
    return terms


@dataclass
class Fit:
    """`weight` turns an error of the polynomial into one of the result."""

    function: Function
    weight: Function
    low: Real
    high: Real

    def solve(self, bits: int, tolerance: float) -> list[Real]:
        angles = (mp.pi * (i + 0.5) / NODES for i in range(NODES))
        xs = [self.low + (self.high - self.low) * (1 + mp.cos(a)) / 2 for a in angles]
        weights = [abs(self.weight(x)) for x in xs]
        values = mp.matrix([w * self.function(x) for x, w in zip(xs, weights, strict=True)])
        rows = [[w * x**k for k in range(32)] for x, w in zip(xs, weights, strict=True)]

        def basis(first: int, count: int) -> Any:
            return mp.matrix([row[first:count] for row in rows])

        def error(count: int) -> Real:
            best = mp.lu_solve(basis(0, count), values)
            return mp.norm(basis(0, count) * best - values, mp.inf)

        count = next(n for n in range(2, 32) if error(n) < tolerance)
        # Later coefficients make up for the rounding of earlier ones.
        terms = []
        for k in range(count):
            terms.append(rounded(mp.lu_solve(basis(k, count), values)[0], bits))
            values -= basis(k, k + 1) * terms[-1]
        return terms


def odd(function: Function, high: Real) -> Fit:
    """P such that function(x) = x + x^3 P(x^2)."""
    return Fit(
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        0,
        high**2,
    )


def erf(high: Real) -> Fit:
    return Fit(
        lambda a: -mp.log(mp.erfc(a)) / a - 1,
        lambda a: a * mp.erfc(a) / mp.erf(a),
        0,
        high,
    )


def erfc(high: Real) -> Fit:
    def scaled(q: Real) -> Real:
        a = 2 * (1 + q) / (1 - q)
        return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a) - 1

    return Fit(scaled, lambda q: 1, -1, mp.mpf(high - 2) / (high + 2))


def describe(width: int, bits: int) -> dict[str, list[Real]]:
    single = width == 32
    tolerance = 2.0**-bits / 4
    erf_limit, erfc_limit = (4, 10.25) if single else (6, 27.5)
    eighth_turn = 1.02 * mp.pi / 4
    expm1 = Fit(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.expm1(r), -0.35, 0.35)
    log = Fit(
        lambda z: ((2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z - mp.mpf(2) / 3) / z,
        lambda z: z**2 / 2,
        0,
        0.0295,
    )
    cos = Fit(lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z, 0, eighth_turn**2)
    short = 14 if single else 33
    return {
        "ln2": split(mp.ln2, bits, bits),
        "shortLn2": split(mp.ln2, bits - 12, bits),
        "log10e": split(1 / mp.ln10, bits, bits),
        "twoThirds": split(mp.mpf(2) / 3, bits, bits),
        "halfPi": split(mp.pi / 2, bits, bits, bits),
        "shortHalfPi": split(mp.pi / 2, short, short, short, bits),
        "expm1": expm1.solve(bits, 1.5 * tolerance),
        "log": log.solve(bits, tolerance / (128 if single else 1024)),
        "sin": odd(mp.sin, eighth_turn).solve(bits, tolerance),
        "cos": cos.solve(bits, tolerance),
        "tan": odd(mp.tan, eighth_turn).solve(bits, tolerance),
        "atan": odd(mp.atan, 1).solve(bits, tolerance),
        "asin": odd(mp.asin, 0.5).solve(bits, tolerance),
        "erf": erf(erf_limit).solve(bits, 2 * tolerance),
        "erfc": erfc(erfc_limit).solve(bits, tolerance),
    }


def listed(terms: list[Real]) -> str:
    texts = (float(term).hex().split("p") for term in terms)
    return "{" + ", ".join(f"{a.rstrip('0')}p{b}" for a, b in texts) + "}"


def main() -> None:
    print("// Written by fit_constants.py. Format.h says what each is.")
    for width, bits, words in (32, 24, 7), (64, 53, 19):
        print(f"\nstatic const Format kF{width} = {{.width = {width},")
        print(f".fraction = {bits - 1}, .bias = {2 ** (width - bits - 1) - 1},")
        for name, terms in describe(width, bits).items():
            print(f".{name} = {listed(terms)},")
        with mp.workprec(2000):
            digits = [int(2 / mp.pi * 2 ** (width * i)) % 2**width for i in range(words)]
        print(f".twoOverPi = {{{', '.join(map(hex, digits))}}}}};")
    print(f"\nstatic const double kCheapErf[] = {listed(erf(4).solve(24, 2e-5))};")


if __name__ == "__main__":
    main()
