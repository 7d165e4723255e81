"""Multi-view clustering of feature matrices, as a scikit-learn estimator."""

from numbers import Integral, Number
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor
from typing_extensions import Self

from mvdzoo.config import ModelConfig
from mvdzoo.data import MultiViewDataset
from mvdzoo.data.reading import is_source, read_dataset, read_vectors
from mvdzoo.training import fit


class MultiViewClustering(ClusterMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Clusters items from several matrices, with nothing to tune.

    `Xs` is a list of N×D matrices, as in mvlearn, a mapping from view name to matrix, or one
    matrix. NaN is a missing cell, and a row of it a missing view.

    Args:
        n_clusters: By default an estimate.
        random_state: A whole number gives the clusters of `fit(Xs, seed=random_state)`.
        decoders: Also fit the specific factors, and what `model_.complete` needs.

    Attributes:
        labels_: Each item's cluster.
        classes_: The clusters' names. Hinted ones come first, in sorted order.
        ids_: The items of `labels_`, in order. Tables are joined by their ids.
        view_weights_: How much each view counted. They sum to 1.
        model_: The `MultiViewDisentangler`.
    """

    def __init__(
        self, n_clusters: int | None = None, *, random_state: Any = None, decoders: bool = False
    ) -> None:
        self.n_clusters = n_clusters
        self.random_state = random_state
        self.decoders = decoders

    def fit(self, Xs: Any, y: Any = None, *, hints: Any = None) -> Self:
        """`y` is ignored. `hints` name some items' classes, with -1 or None for the others."""
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        data = self._read(Xs)
        self.model_ = fit(
            data,
            self.n_clusters,
            hints=hints,
            seed=int(seed),
            decoders=self.decoders,
            device="cpu",
            progress=False,
        )
        self.labels_ = self.model_.cluster(data).numpy()
        self.classes_ = np.array(self.model_.cluster_names, dtype=object)
        self.ids_ = np.array(data.ids, dtype=object)
        self.view_weights_ = np.array(list(self.model_.view_weights.values()))
        self.n_features_in_ = sum(view.shape[0] for view in self.model_.config.vector_views)
        return self

    def predict(self, Xs: Any) -> NDArray[np.int64]:
        data = self._read_new(Xs)
        return self.model_.cluster(data).numpy()

    def predict_proba(self, Xs: Any) -> NDArray[np.float32]:
        data = self._read_new(Xs)
        return self.model_.cluster_probs(data).numpy()

    def transform(self, Xs: Any) -> Any:
        """The consistent codes: one matrix of what the views share.

        After `set_output(transform="pandas")` its index holds the items' ids.
        """
        data = self._read_new(Xs)
        codes = self.model_.encode_consistent(data).numpy()
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform")
        if (chosen or get_config()["transform_output"]) != "pandas":
            return codes
        return pd.DataFrame(codes, _index(Xs, data), self.get_feature_names_out())

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        width = self.model_.config.encoder.dim
        return np.array([f"consistent{index}" for index in range(width)], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _read_new(self, Xs: Any) -> MultiViewDataset:
        check_is_fitted(self)
        return self._read(Xs, self.model_.config)

    def _read(self, Xs: Any, config: ModelConfig | None = None) -> MultiViewDataset:
        """Here a list of 2-D arrays is always views, even if they are square as pictures are."""
        if is_source(Xs):
            return read_dataset(Xs)
        if getattr(Xs, "ndim", 0) == 3:  # mvlearn also takes views of one width as one array
            Xs = list(Xs)
        elif _is_plain_matrix(Xs) and (config is None or len(config.views) == 1):
            options = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
            fewest = 1 if config else 2
            Xs = validate_data(self, Xs, reset=not config, ensure_min_samples=fewest, **options)
        return read_vectors(Xs, config)


def _is_plain_matrix(given: Any) -> bool:
    """What scikit-learn's own checks and messages suit: no views, ids, mask or gradients."""
    if isinstance(given, list):
        row = given[0] if given else None
        return isinstance(row, list) and bool(row) and isinstance(row[0], Number)
    is_richer = isinstance(given, pd.DataFrame | Tensor | np.ma.MaskedArray)
    return sparse.issparse(given) or (hasattr(given, "__array__") and not is_richer)


def _index(given: Any, data: MultiViewDataset) -> Any:
    """A DataFrame's own index where that lists these items, so that numbers stay numbers."""
    ids, rows = list(data.ids), pd.RangeIndex(len(data))
    views = list(given.values()) if isinstance(given, dict) else given
    views = views if isinstance(views, list | tuple) else [views]
    indexes = [view.index for view in views if isinstance(view, pd.DataFrame)]
    if ids == list(map(str, rows)):  # the reader numbers items whose ids repeat, too
        return next((index for index in indexes if not index.is_unique), rows)
    return next((index for index in indexes if list(map(str, index)) == ids), ids)
