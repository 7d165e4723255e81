"""Multi-view clustering of feature matrices, as a scikit-learn estimator."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from typing_extensions import Self

from mvdzoo.data import read_dataset
from mvdzoo.data.reading import read_vectors
from mvdzoo.training import fit


class MultiViewClustering(ClusterMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Clusters items from several matrices, with nothing to tune.

    `Xs` is a list of N×D matrices, as in mvlearn, or a mapping from view name to matrix. A row of
    NaN is a missing view.

    Args:
        n_clusters: By default an estimate.
        random_state: A whole number gives the clusters of `fit(Xs, seed=random_state)`.
        decoders: Also fit what `model_.generate` and `model_.complete` need.

    Attributes:
        labels_: Each item's cluster.
        view_weights_: How much each view counted. They sum to 1.
        model_: The `MultiViewDisentangler`.
    """

    def __init__(
        self, n_clusters: int | None = None, *, random_state: Any = None, decoders: bool = False
    ) -> None:
        self.n_clusters = n_clusters
        self.random_state = random_state
        self.decoders = decoders

    def fit(self, Xs: Any, y: Any = None) -> Self:
        """`y` is ignored."""
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        # Here a list of 2-D arrays is always views, even if they are square as pictures are.
        views = _as_list(Xs)
        is_in_memory = isinstance(views, list | tuple | Mapping) or hasattr(views, "shape")
        data = read_vectors(views) if is_in_memory else read_dataset(views)
        self.model_ = fit(
            data,
            self.n_clusters,
            seed=int(seed),
            decoders=self.decoders,
            device="cpu",
            progress=False,
        )
        self.labels_ = self.model_.cluster(data).numpy()
        self.view_weights_ = np.array(list(self.model_.view_weights.values()))
        return self

    def predict(self, Xs: Any) -> NDArray[np.int64]:
        check_is_fitted(self)
        return self.model_.cluster(_as_list(Xs)).numpy()

    def predict_proba(self, Xs: Any) -> NDArray[np.float32]:
        check_is_fitted(self)
        return self.model_.cluster_probs(_as_list(Xs)).numpy()

    def transform(self, Xs: Any) -> NDArray[np.float32]:
        """The consistent codes: one matrix of what the views share."""
        check_is_fitted(self)
        return self.model_.encode_consistent(_as_list(Xs)).numpy()

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        width = self.model_.config.encoder.dim
        return np.array([f"consistent{index}" for index in range(width)], dtype=object)


def _as_list(views: Any) -> Any:
    """mvlearn also takes views of one width as a V×N×D array."""
    return list(views) if getattr(views, "ndim", 0) == 3 else views
