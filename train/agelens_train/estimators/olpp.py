"""Orthogonal locality preserving projections (Cai et al. 2006), as Guo et al. 2008 use them for age."""

from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from agelens.arrays import Floats
from agelens.predictors.linear import Affine
from agelens_train.estimators.base import age_classes, members


class OLPP(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Orthonormal directions along which near faces of the same age stay near.

    Parameters
    ----------
    n_components : directions to keep; at most the rank of the data.
    n_neighbors : neighbours of the same age joined to each face. A rarer age joins all that it has.
    heat : t in the weight exp(-distance² / t), as a multiple of the neighbours' mean squared distance.

    Attributes
    ----------
    components_ : (n_components, features), orthonormal rows.
    graph_ : the sparse, symmetric weights W, (n, n).
    """

    def __init__(self, n_components: int = 150, n_neighbors: int = 12, heat: float = 2.0) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.heat = heat

    def fit(self, X: Any, y: Any) -> Self:
        rows, ages = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        mean = rows.mean(axis=0)
        rows = rows - mean
        self.graph_ = self._graph(rows, ages)
        degree = self.graph_.sum(axis=1)
        if not degree.any():
            raise ValueError("OLPP needs at least two faces of the same age.")
        spread = rows.T @ (rows * degree[:, None])
        roughness = spread - rows.T @ (self.graph_ @ rows)

        variances, axes = np.linalg.eigh(spread)
        basis = axes[:, variances > 1e-9 * variances[-1]]  # the PCA that removes the null space
        roughness, spread = basis.T @ roughness @ basis, basis.T @ spread @ basis
        directions = []
        for _ in range(min(self.n_components, basis.shape[1])):
            best = linalg.eigh(roughness, spread, subset_by_index=[0, 0], check_finite=False)[1][:, 0]
            best /= np.linalg.norm(best)
            directions.append(basis @ best)
            basis = _complement(basis, best)
            roughness, spread = (_complement(_complement(matrix, best).T, best) for matrix in (roughness, spread))
        components = np.array(directions).reshape(-1, rows.shape[1])
        self.components_ = components * np.where(components @ (rows.T @ ages) < 0, -1, 1)[:, None]
        self.predictor_ = Affine(self.components_.T, -self.components_ @ mean)
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.predictor_.predict(validate_data(self, X, dtype=np.float64, reset=False))

    def _graph(self, rows: Floats, ages: Floats) -> sparse.csr_array:
        starts, ends, lengths = [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0)]
        for peers in members(age_classes(ages)[1]):
            if count := min(self.n_neighbors, len(peers) - 1):
                search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(rows[peers])
                distances, nearest = search.kneighbors()
                starts.append(np.repeat(peers, count))
                ends.append(peers[nearest].ravel())
                lengths.append(distances.ravel() ** 2)
        squared = np.concatenate(lengths)
        weights = np.exp(-squared * len(squared) / (self.heat * squared.sum() or 1.0))
        graph = sparse.csr_array((weights, (np.concatenate(starts), np.concatenate(ends))), shape=(len(rows),) * 2)
        return graph.maximum(graph.T)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _complement(matrix: Floats, unit: Floats) -> Floats:
    """`matrix` times an orthonormal basis of all that is orthogonal to `unit` (a Householder reflection)."""
    mirror = unit.copy()
    mirror[0] += np.copysign(1, unit[0])
    reflected: Floats = matrix - np.outer(matrix @ mirror, mirror * (2 / (mirror @ mirror)))
    return reflected[:, 1:]
