"""Example: mvdzoo cluster photos shop/ --names mug,lamp -o clusters.csv"""

from typer import echo

from mvdzoo.cli import knowledge, options
from mvdzoo.outputs import write_table

_SHOWN = 30  # suggestions, so that they fit a screen
_WORDS = 3


def command(
    model: options.Model,
    input: options.Input,
    out: options.OutputOrStdout = None,
    n_clusters: options.Groups = None,
    names: knowledge.Names = None,
    hints: knowledge.Hints = None,
    words: knowledge.Words = None,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Write each item's cluster as CSV: id, cluster, name, confidence. Suggest what each is."""
    from mvdzoo.groups import description
    from mvdzoo.groups.assignment import assign_surveyed, guidance_for
    from mvdzoo.groups.survey import Survey

    loaded, data = options.open_model(model, device), options.open_data(input, pattern, skip, out)
    survey = Survey(loaded, data, progress=True)
    guidance = guidance_for(survey, knowledge.listed(names, out), hints, n_clusters)
    vocabulary = description.own_words(survey, knowledge.listed(words, out))
    found = assign_surveyed(survey, survey.encode(familiarity=True), guidance, n_clusters)
    clusters = found.clusters.cpu()
    columns = zip(data.ids, clusters.tolist(), found.confidence.tolist(), strict=True)
    rows = ((item, index, found.names[index], round(sure, 4)) for item, index, sure in columns)
    write_table(out, ("id", "cluster", "name", "confidence"), rows)

    sizes = clusters.bincount(minlength=len(found.names)).tolist()
    unnamed = [i for i, name in enumerate(found.names) if name == str(i) and sizes[i]]
    scores = description.score_views(survey, clusters, len(sizes), vocabulary) if unnamed else {}
    described = description.descriptions(scores, len(sizes), _WORDS)
    for index in unnamed[:_SHOWN]:
        group = described[index]
        if (
            name := ", ".join(description.suggested_words(group.markers, scores)[:_WORDS])
            or group.name
        ):
            shown = "".join(filter(str.isprintable, name))
            echo(f"Cluster {index} ({sizes[index]} of {len(data)}), perhaps: {shown}", err=True)
    if scores and len(unnamed) > _SHOWN:
        echo(f"`mvdzoo report` describes the other {len(unnamed) - _SHOWN} too.", err=True)
