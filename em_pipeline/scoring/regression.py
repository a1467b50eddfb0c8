"""Logistic regression with a Gaussian prior on the coefficients, for targets that may be probabilities."""

from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

Design: TypeAlias = np.ndarray | csr_array
OfRows = np.ndarray | float

_MOST_STEPS = 15
_SETTLED = 0.02  # the largest change of a coefficient in the last step


def _newton_step(design: Design, curvature: np.ndarray, ridge: float, gradient: np.ndarray) -> np.ndarray:
    if isinstance(design, np.ndarray):
        scaled = design * np.sqrt(curvature, dtype=design.dtype)[:, None]
        return np.linalg.solve(scaled.T @ scaled + ridge * np.eye(len(gradient)), gradient)
    # A sparse design has too many columns for its Hessian to be written out.
    hessian = LinearOperator(
        (len(gradient),) * 2, lambda v: (curvature * (design @ v)) @ design + ridge * v, dtype=float
    )
    return cg(hessian, gradient, rtol=0.01)[0]


def fit_logistic(
    design: Design, targets: np.ndarray, ridge: float, weights: OfRows = 1, offset: OfRows = 0
) -> np.ndarray:
    """The coefficients at the posterior's mode, by Newton's method. `offset` is added to the log-odds."""
    coefficients = np.zeros(design.shape[1], design.dtype)

    def loss(coefficients: np.ndarray) -> float:
        log_odds = offset + design @ coefficients
        return (
            np.sum(weights * (np.logaddexp(0, log_odds) - targets * log_odds)) + ridge * coefficients @ coefficients / 2
        )

    for _ in range(_MOST_STEPS if len(coefficients) else 0):
        fitted = expit(offset + design @ coefficients)
        gradient = (weights * (targets - fitted)).astype(design.dtype) @ design - ridge * coefficients
        step = _newton_step(design, weights * fitted * (1 - fitted), ridge, gradient).astype(design.dtype)
        before = loss(coefficients)
        while np.abs(step).max() >= _SETTLED and loss(coefficients + step) > before:  # far from the mode, it overshoots
            step /= 2
        coefficients += step
        if np.abs(step).max() < _SETTLED:
            break
    return coefficients


def fit_blocks(
    blocks: list[tuple[float, Design]], targets: np.ndarray, weights: OfRows, offset: OfRows
) -> list[np.ndarray]:
    """Each block of columns comes with the prior's standard deviation for its coefficients, and gets them back."""
    design = hstack([spread * csr_array(columns) for spread, columns in blocks], format="csr", dtype=float)
    starts = np.cumsum([columns.shape[1] for _, columns in blocks])[:-1]
    solved = np.split(fit_logistic(design, targets, 1, weights, offset), starts)
    return [spread * coefficients for (spread, _), coefficients in zip(blocks, solved, strict=True)]
