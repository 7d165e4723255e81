"""From a folder of CSV tables, such as Nutrimouse's, to groups, their markers and a heat map.

python examples/markers.py nutrimouse/ 2
"""

import sys
from collections import Counter

from mvdzoo.data import read_dataset
from mvdzoo.report import plot_markers, write_report
from mvdzoo.training import fit

data = read_dataset(sys.argv[1])  # gene.csv and lipid.csv are views; diet and genotype are not
model = fit(data, n_clusters=int(sys.argv[2]), decoders=False)
clusters = model.cluster(data).tolist()

for number, group in enumerate(model.describe(data, clusters, top=4)):
    rows = [row for row, cluster in enumerate(clusters) if cluster == number]
    print(f"Group {number}, {len(rows)} items: {group.name}")
    for view, markers in group.markers.items():
        print(f"  {view}:", ", ".join(f"{column} {effect:+.1f}" for column, effect in markers))
    for name, values in data.columns.items():  # the fit never saw these
        print(f"  {name}:", dict(Counter(values[row] for row in rows).most_common(5)))

plot_markers(model, data, clusters).savefig("markers.png", dpi=150)
write_report(model, data, "report.html")
print("markers.png has the heat map, and report.html every item's values.")
