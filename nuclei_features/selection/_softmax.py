"""Softmax regression by Newton's method, made for trying one column more or less."""

from typing import NamedTuple

import numpy as np

TOLERANCE = 1e-5
MAX_STEPS = 50


class Fit(NamedTuple):
    weights: np.ndarray  # (n_features + 1, n_classes − 1); 0 for the columns left out; the last is the intercept
    loss: float  # on the validation rows


class SoftmaxFold:
    """One split of standardised features, with scikit-learn's default penalty of half the squared weights.

    Adding one number to every class's logit changes nothing, so weights live in an orthonormal basis of the
    other directions. Arrays hold a column of data in each row, which makes picking columns a plain copy.
    """

    def __init__(self, X: np.ndarray, y: np.ndarray, train: np.ndarray, validation: np.ndarray) -> None:
        deviation = X[train].std(axis=0)
        scaled = (X - X[train].mean(axis=0)) / np.where(deviation > 1e-12, deviation, np.inf)
        data, targets = np.vstack([scaled.T, np.ones(len(X))]), np.eye(y.max() + 1)[:, y]
        self.x, self.y = np.ascontiguousarray(data[:, train]), np.ascontiguousarray(targets[:, train])
        self.held_x, self.held_y = np.ascontiguousarray(data[:, validation]), targets[:, validation]
        self.basis = np.linalg.svd(np.eye(len(targets)) - 1 / len(targets))[0][:, :-1]
        self.rank = len(targets) - 1
        self.penalty = np.r_[np.ones(X.shape[1]), 1e-3]  # a little on the intercept, for a class that a fold lacks

    def _log_probabilities(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        logits = (self.basis @ weights.T) @ x
        logits -= logits.max(axis=0)
        return logits - np.log(np.exp(logits).sum(axis=0))

    def _validation_loss(self, weights: np.ndarray) -> float:
        return float(-(self._log_probabilities(weights, self.held_x) * self.held_y).sum() / self.held_y.shape[1])

    def _derivatives(self, x: np.ndarray, weights: np.ndarray, penalty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = np.exp(self._log_probabilities(weights, x))
        gradient = x @ (self.basis.T @ (p - self.y)).T + penalty[:, None] * weights
        means, single = self.basis.T @ p, x.astype(np.float32)
        hessian = np.empty((len(x), self.rank, len(x), self.rank))
        for a in range(self.rank):
            for b in range(a + 1):
                curvature = (self.basis[:, a] * self.basis[:, b]) @ p - means[a] * means[b]
                hessian[:, a, :, b] = hessian[:, b, :, a] = (single * curvature.astype(np.float32)) @ single.T
        return gradient.ravel(), hessian.reshape(gradient.size, -1) + np.diag(penalty.repeat(self.rank))

    def fit(self, columns: list[int], start: np.ndarray | None = None) -> Fit:
        """Fit on these columns, from the weights `start` if given."""
        used = [*columns, -1]
        x, penalty = self.x[used], self.penalty[used]

        def objective(weights: np.ndarray) -> float:
            return (penalty @ weights**2).sum() / 2 - (self._log_probabilities(weights, x) * self.y).sum()

        weights = np.zeros((len(used), self.rank)) if start is None else start[used]
        value = objective(weights)
        for _ in range(MAX_STEPS):
            gradient, hessian = self._derivatives(x, weights, penalty)
            step = np.linalg.solve(hessian, gradient).reshape(weights.shape)
            gain = gradient @ step.ravel()
            while (new := objective(weights - step)) > value and np.abs(step).max() > 1e-8:
                step /= 2
            weights, value = weights - step, new
            if gain < TOLERANCE * x.shape[1]:
                break
        full = np.zeros((len(self.x), self.rank))
        full[used] = weights
        return Fit(full, self._validation_loss(full))

    def guess(self, columns: list[int], fit: Fit, candidates: list[int]) -> list[Fit]:
        """For each candidate, one Newton step from `fit` to the model with that column added, or removed.

        All candidates share one Hessian. Its inverse on the current columns gives each step in closed form.
        """
        present = np.array([*columns, len(self.x) - 1])
        involved = np.union1d(present, candidates)
        gradient, hessian = self._derivatives(self.x[involved], fit.weights[involved], self.penalty[involved])

        def places(of: np.ndarray | int) -> np.ndarray:
            return (np.searchsorted(involved, np.atleast_1d(of))[:, None] * self.rank + np.arange(self.rank)).ravel()

        old = places(present)
        inverse, guesses = np.linalg.inv(hessian[np.ix_(old, old)]), []
        for column in candidates:
            weights = fit.weights.copy()
            if column in columns:
                own = columns.index(column) * self.rank + np.arange(self.rank)
                change = inverse[:, own] @ np.linalg.solve(inverse[np.ix_(own, own)], weights[column])
            else:
                own = places(column)
                coupling = inverse @ hessian[np.ix_(old, own)]
                schur = hessian[np.ix_(own, own)] - hessian[np.ix_(own, old)] @ coupling
                weights[column] = -np.linalg.solve(schur, gradient[own])
                change = coupling @ weights[column]
            weights[present] -= change.reshape(-1, self.rank)
            guesses.append(Fit(weights, self._validation_loss(weights)))
        return guesses
