"""Example: mvdzoo cluster edge-mnist digits/ -o clusters.csv"""

from mvdzoo.cli import options
from mvdzoo.outputs import write_table


def command(
    model: options.Model,
    input: options.Input,
    out: options.OutputOrStdout = None,
    n_clusters: options.Groups = None,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Write each item's cluster as CSV: id, cluster, name, confidence."""
    from mvdzoo.assignment import assign

    loaded, data = options.open_model(model, device), options.open_data(input, pattern, skip, out)
    found = assign(loaded.encode(data, specific=False), loaded.cluster_names, n_clusters)
    columns = zip(data.ids, found.clusters.tolist(), found.confidence.tolist(), strict=True)
    rows = ((item, index, found.names[index], round(sure, 4)) for item, index, sure in columns)
    write_table(out, ("id", "cluster", "name", "confidence"), rows)
