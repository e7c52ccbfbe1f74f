"""Softmax regression by Newton's method, made for trying one column more or less."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

TOLERANCE = 1e-5
MAX_STEPS = 50
LOGITS_AT_A_TIME = 2**17


class Fit(NamedTuple):
    weights: np.ndarray  # (n_features + 1, n_classes − 1); 0 for the columns left out; the last is the intercept
    loss: float  # on the validation rows


class Guesses(NamedTuple):
    """For each candidate column, where one Newton step leads once it is added, or removed."""

    candidates: list[int]
    present: list[int]  # the columns of the model that they start from, then the intercept
    weights: np.ndarray  # (n_candidates, n_present, n_classes − 1)
    added: np.ndarray  # (n_candidates, n_classes − 1): the candidate's own weights; 0 if it is removed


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
        self.single = self.x.astype(np.float32)  # enough for second derivatives
        self.held_x, self.held_y = np.ascontiguousarray(data[:, validation]), targets[:, validation]
        self.basis = np.linalg.svd(np.eye(len(targets)) - 1 / len(targets))[0][:, :-1]
        self.rank = len(targets) - 1
        self.penalty = np.r_[np.ones(X.shape[1]), 1e-3]  # a little on the intercept, for a class that a fold lacks

    def _log_probabilities(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        return _log_softmax((self.basis @ weights.T) @ x)

    def _validation_loss(self, log_probabilities: np.ndarray) -> np.ndarray:
        return -(log_probabilities * self.held_y).sum(axis=(-2, -1)) / self.held_y.shape[1]

    def _gradient(self, columns: list[int], weights: np.ndarray, p: np.ndarray) -> np.ndarray:
        return self.x[columns] @ (self.basis.T @ (p - self.y)).T + self.penalty[columns, None] * weights

    def _curvatures(self, p: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
        """For each pair of directions, the second derivative of each row's loss."""
        means = self.basis.T @ p
        for a in range(self.rank):
            for b in range(a + 1):
                yield a, b, ((self.basis[:, a] * self.basis[:, b]) @ p - means[a] * means[b]).astype(np.float32)

    def _coupling(self, first: list[int], second: list[int], p: np.ndarray) -> np.ndarray:
        """The block of the Hessian between two sets of columns, without the penalty."""
        left, right = self.single[first], self.single[second]
        block = np.empty((len(first), self.rank, len(second), self.rank))
        for a, b, curvature in self._curvatures(p):
            block[:, a, :, b] = block[:, b, :, a] = (left * curvature) @ right.T
        return block.reshape(len(first) * self.rank, -1)

    def _hessian(self, columns: list[int], p: np.ndarray) -> np.ndarray:
        hessian = self._coupling(columns, columns, p)
        hessian[np.diag_indices_from(hessian)] += self.penalty[columns].repeat(self.rank)
        return hessian

    def _around(self, columns: list[int], fit: Fit) -> tuple[list[int], np.ndarray, np.ndarray]:
        """A fit's columns with the intercept, its probabilities on the training rows, and its inverse Hessian."""
        present = [*columns, -1]
        p = np.exp(self._log_probabilities(fit.weights[present], self.x[present]))
        return present, p, np.linalg.inv(self._hessian(present, p))

    def fit(self, columns: list[int], start: np.ndarray | None = None) -> Fit:
        """Fit on these columns, from the weights `start` if given."""
        used = [*columns, -1]
        x, penalty = self.x[used], self.penalty[used]

        def objective(weights: np.ndarray) -> float:
            return (penalty @ weights**2).sum() / 2 - (self._log_probabilities(weights, x) * self.y).sum()

        weights = np.zeros((len(used), self.rank)) if start is None else start[used]
        value = objective(weights)
        for _ in range(MAX_STEPS):
            p = np.exp(self._log_probabilities(weights, x))
            gradient = self._gradient(used, weights, p).ravel()
            step = np.linalg.solve(self._hessian(used, p), gradient).reshape(weights.shape)
            gain = gradient @ step.ravel()
            while (new := objective(weights - step)) > value and np.abs(step).max() > 1e-8:
                step /= 2
            weights, value = weights - step, new
            if gain < TOLERANCE * x.shape[1]:
                break
        full = np.zeros((len(self.x), self.rank))
        full[used] = weights
        return Fit(full, float(self._validation_loss(self._log_probabilities(weights, self.held_x[used]))))

    def guess_removals(self, columns: list[int], fit: Fit) -> Guesses:
        """The inverse Hessian says in closed form how the other weights make up for a column's."""
        present, _, inverse = self._around(columns, fit)
        blocks = inverse.reshape(len(present), self.rank, len(present), self.rank)[:, :, :-1]
        forces = np.linalg.solve(np.einsum("cacb->cab", blocks[:-1]), fit.weights[columns, :, None])[..., 0]
        weights = fit.weights[present] - np.einsum("pacb,cb->cpa", blocks, forces)
        return Guesses(columns, present, weights, np.zeros((len(columns), self.rank)))

    def guess_additions(self, columns: list[int], fit: Fit, candidates: list[int]) -> Guesses:
        """A candidate's step follows from its Schur complement, which involves no other candidate."""
        present, p, inverse = self._around(columns, fit)
        coupling = self._coupling(present, candidates, p)
        response = (inverse @ coupling).reshape(-1, len(candidates), self.rank)
        own, squares = np.empty((len(candidates), self.rank, self.rank)), self.single[candidates] ** 2
        for a, b, curvature in self._curvatures(p):
            own[:, a, b] = own[:, b, a] = squares @ curvature
        own += self.penalty[candidates, None, None] * np.eye(self.rank)
        schur = own - np.einsum("kca,kcb->cab", coupling.reshape(response.shape), response)
        added = -np.linalg.solve(schur, self._gradient(candidates, fit.weights[candidates], p)[..., None])[..., 0]
        changes = np.einsum("kca,ca->ck", response, added).reshape(len(candidates), len(present), self.rank)
        return Guesses(candidates, present, fit.weights[present] - changes, added)

    def losses(self, guesses: Guesses) -> np.ndarray:
        """The validation loss of each guess."""
        x, losses = self.held_x[guesses.present], []
        size = max(LOGITS_AT_A_TIME // self.held_y.size, 1)
        for part in (slice(start, start + size) for start in range(0, len(guesses.candidates), size)):
            weights = guesses.weights[part].transpose(0, 2, 1)
            scores = (weights.reshape(-1, len(x)) @ x).reshape(len(weights), self.rank, -1)
            scores += guesses.added[part, :, None] * self.held_x[guesses.candidates[part], None]
            losses.append(self._validation_loss(_log_softmax(self.basis @ scores)))
        return np.concatenate(losses)

    def start_from(self, guesses: Guesses, i: int) -> np.ndarray:
        """One guess's weights, as `fit` takes them."""
        weights = np.zeros((len(self.x), self.rank))
        weights[guesses.present] = guesses.weights[i]
        weights[guesses.candidates[i]] = guesses.added[i]
        return weights

    def removable_together(self, columns: list[int], fit: Fit, leaving: list[int]) -> list[int]:
        """Those of `leaving` that cost little more to remove after the ones before them than alone.

        Of two copies of a useful column, each can go but not both. The Cholesky factor of their block of the inverse
        Hessian gives each removal's cost, as a χ² statistic, given the earlier ones.
        """
        _, _, inverse = self._around(columns, fit)
        places = np.searchsorted(columns, leaving)[:, None] * self.rank + np.arange(self.rank)
        weights = fit.weights[leaving]
        forces = np.linalg.solve(inverse[places[:, :, None], places[:, None, :]], weights[..., None])[..., 0]
        alone = (weights * forces).sum(axis=1)
        try:
            factor = np.linalg.cholesky(inverse[np.ix_(places.ravel(), places.ravel())])
        except np.linalg.LinAlgError:  # rounding has swamped the penalty, so only the first is certain
            return leaving[:1]
        in_turn = (solve_triangular(factor, weights.ravel(), lower=True).reshape(weights.shape) ** 2).sum(axis=1)
        return np.array(leaving)[in_turn <= 2 * alone + 2 * self.rank].tolist()


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis but one, in place."""
    logits -= logits.max(axis=-2, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=-2, keepdims=True))
    return logits
