"""Before fine-tuning: where the base model puts the items."""

import copy

from mvdzoo.training.state import Training


def train(training: Training) -> None:
    base, run = training.base, training.run
    if base is not None and base.clusters and training.recipe.n_clusters == base.n_clusters:
        head = copy.deepcopy(base.clusters.head).to(run.device)
        training.base_clusters = run.once("base-clusters", lambda: training.assign(head))
