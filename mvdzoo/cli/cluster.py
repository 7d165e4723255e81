"""Example: mvdzoo cluster edge-mnist digits/ -o clusters.csv"""

from mvdzoo.cli import options
from mvdzoo.outputs import write_table


def command(
    model: options.Model,
    input: options.Input,
    out: options.OutputOrStdout = None,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Write each item's cluster as CSV: id, cluster, name, confidence."""
    loaded, data = options.open_model(model, device), options.open_data(input, pattern, skip, out)
    confidences, clusters = loaded.cluster_probs(data).max(1)
    rows = (
        (item, found, loaded.cluster_names[found], round(confidence, 4))
        for item, found, confidence in zip(
            data.ids, clusters.tolist(), confidences.tolist(), strict=True
        )
    )
    write_table(out, ("id", "cluster", "name", "confidence"), rows)
