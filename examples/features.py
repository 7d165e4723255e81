"""From a `.mat` file of feature matrices to clusters and a plot.

python examples/features.py Handwritten.mat 10
"""

import sys

from mvdzoo.data import read_dataset
from mvdzoo.evaluation import clustering_scores
from mvdzoo.report import plot_map
from mvdzoo.training import fit

data = read_dataset(sys.argv[1])
model = fit(data, n_clusters=int(sys.argv[2]), decoders=False)
clusters = model.cluster(data).cpu()

print("cluster sizes:", clusters.bincount().tolist())
print("view weights:", model.view_weights)
if data.labels:
    print("against the file's labels:", clustering_scores(data.labels, clusters))
plot_map(model, data).savefig("clusters.png")
print("clusters.png: a map of the items, coloured by cluster")
