"""Clustering and classification scores, in percent."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.svm import SVC


def percent(share: Any) -> float:
    return round(100 * float(share), 2)


def match_clusters(labels: ArrayLike, clusters: ArrayLike) -> dict[int, Any]:
    """The one-to-one map from cluster to label that gets the most items right."""
    overlap = metrics.cluster.contingency_matrix(clusters, labels)
    rows, columns = linear_sum_assignment(overlap, maximize=True)
    return dict(
        zip(np.unique(clusters)[rows].tolist(), np.unique(labels)[columns].tolist(), strict=True)
    )


def clustering_scores(labels: ArrayLike, clusters: ArrayLike) -> dict[str, float]:
    """ACC under the best one-to-one matching, NMI and ARI."""
    labels, clusters = np.asarray(labels), np.asarray(clusters)
    matched = match_clusters(labels, clusters)
    right = [
        matched.get(c) == label for c, label in zip(clusters.tolist(), labels.tolist(), strict=True)
    ]
    return {
        "acc": percent(np.mean(right)),
        "nmi": percent(metrics.normalized_mutual_info_score(labels, clusters)),
        "ari": percent(metrics.adjusted_rand_score(labels, clusters)),
    }


def k_means_scores(points: NDArray[Any], labels: NDArray[Any]) -> dict[str, float]:
    model = KMeans(len(np.unique(labels)), n_init=10, random_state=0)
    return clustering_scores(labels, model.fit_predict(points))


def svm_scores(
    train: NDArray[Any], train_labels: NDArray[Any], test: NDArray[Any], test_labels: NDArray[Any]
) -> dict[str, float]:
    """Accuracy and macro F-score of an RBF SVM, with one setting for every data set."""
    predicted = SVC(C=10, cache_size=1000).fit(train, train_labels).predict(test)
    return {
        "acc": percent(metrics.accuracy_score(test_labels, predicted)),
        "f_score": percent(metrics.f1_score(test_labels, predicted, average="macro")),
    }
