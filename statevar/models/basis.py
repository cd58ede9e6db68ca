"""Polynomial and trigonometric basis functions of a pose, from which ODE models are built."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Term(NamedTuple):
    """The cosine or sine of `wave_vector` . q, times the coordinates that `factors` indexes."""

    wave_vector: tuple[int, ...]
    is_sine: bool
    factors: tuple[int, ...]

    @property
    def angles(self) -> set[int]:
        """The indices of the angles on which the term depends."""
        return {i for i, multiple in enumerate(self.wave_vector) if multiple}

    def __str__(self) -> str:
        """Format the term as in an equation: `q1^2 sin(q2 - q3)`."""
        tokens = [f"q{i + 1}^{k}".removesuffix("^1") for i, k in Counter(self.factors).items()]
        signs = {1: "+ ", -1: "- "}
        summands = [
            f"{signs.get(k, f'+ {k} ')}q{i + 1}" for i, k in enumerate(self.wave_vector) if k
        ]
        if argument := " ".join(summands).removeprefix("+ "):
            tokens.append(f"{'sin' if self.is_sine else 'cos'}({argument})")
        return " ".join(tokens) or "1"


def _generate_monomials(indices: list[int], max_degree: int) -> Iterable[tuple[int, ...]]:
    for degree in range(max_degree + 1):
        yield from itertools.combinations_with_replacement(indices, degree)


class TermBasis(nn.Module):
    """Monomials of the linear coordinates up to `degree`, and sinusoids of the angles.

    The sinusoids are those of each angle's multiples up to `max_harmonic`, and of each pair's sum
    and difference: an angle's sign is arbitrary, so either may be the angle between two arms. A
    sinusoid is multiplied by at most one linear coordinate. The first term is the constant. The
    order of `terms` determines that of the stored ODE coefficients: it is part of the file format.
    """

    wave_vectors: Tensor  # (n, terms)
    phases: Tensor  # (terms,) in quarter turns
    selectors: Tensor  # (degree, n + 1, terms) each factor's one-hot coordinate; row n selects 1
    derivatives: Tensor  # (n, terms, terms): d term[t] / d q[i] = derivatives[i, t] . terms

    def __init__(self, is_angle: list[bool], degree: int, max_harmonic: int = 1) -> None:
        super().__init__()
        n = len(is_angle)
        unit = torch.eye(n, dtype=torch.long)
        angles = [i for i in range(n) if is_angle[i]]
        linear = [i for i in range(n) if not is_angle[i]]
        vectors = [k * unit[i] for k in range(1, max_harmonic + 1) for i in angles]
        pairs = itertools.combinations(angles, 2)
        vectors += [unit[i] + sign * unit[j] for i, j in pairs for sign in (1, -1)]
        terms = [Term((0,) * n, False, factors) for factors in _generate_monomials(linear, degree)]
        sinusoids = itertools.product(vectors, (False, True), _generate_monomials(linear, 1))
        terms += [Term(tuple(k.tolist()), is_sine, factors) for k, is_sine, factors in sinusoids]

        derivatives = torch.zeros(n, len(terms), len(terms))
        for t, term in enumerate(terms):
            for i in term.angles:
                cofunction = terms.index(term._replace(is_sine=not term.is_sine))
                derivatives[i, t, cofunction] = term.wave_vector[i] * (1 if term.is_sine else -1)
            for k, i in enumerate(term.factors):
                other_factors = term.factors[:k] + term.factors[k + 1 :]
                derivatives[i, t, terms.index(term._replace(factors=other_factors))] += 1
        width = max(1, *(len(term.factors) for term in terms))
        padded = [(*term.factors, *[n] * width)[:width] for term in terms]
        self.register_buffer("wave_vectors", torch.tensor([t.wave_vector for t in terms]).T.float())
        self.register_buffer("phases", torch.tensor([float(t.is_sine) for t in terms]))
        self.register_buffer("selectors", torch.eye(n + 1)[torch.tensor(padded)].permute(1, 2, 0))
        self.register_buffer("derivatives", derivatives)
        self.terms, self.has_angles, self.has_linear = terms, bool(angles), bool(linear)

    def forward(self, q: Tensor) -> Tensor:
        """Evaluate every term at `q` (..., n), and return (..., terms)."""
        factors = []
        if self.has_angles:
            factors.append(torch.sub(q @ self.wave_vectors, self.phases, alpha=torch.pi / 2).cos())
        if self.has_linear:
            padded = nn.functional.pad(q, (0, 1), value=1.0)
            # A matrix product is faster than indexing, in the forward and the backward pass.
            factors += [padded @ selector for selector in self.selectors]
        return functools.reduce(torch.mul, factors)
