// The files that the user takes away.

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Text that a spreadsheet would run gets a leading apostrophe, as in the commands' tables. */
function csvCell(value) {
  if (typeof value !== "string") return Number.isFinite(value) ? value : "";
  return `"${value.replace(/^(?=[\t\r\n]|\s*[=+\-@＝＋－＠])/, "'").replaceAll('"', '""')}"`;
}

function saveTable(name, list) {
  const suspect = (item) => suspects.get(item) ?? {};
  const fileIn = (view) => (item) => fileOf(entryIn(item, view));
  const columns = [
    ["id", (item) => items.id[item]],
    ["cluster", (item) => items.group[item]],
    ["name", (item) => nameOf(items.group[item])],
    ["confidence", (item) => items.confidence[item]],
    items.familiarity && ["familiarity", (item) => items.familiarity[item]],
    items.label && ["label", (item) => items.label[item]],
    ["warnings", (item) => warningsOf(item).join(", ")],
    entries.mismatch && ["mismatch", mismatchOf],
    entries.mismatch && ["suspect_view", (item) => viewOf(suspect(item).entry)],
    entries.mismatch && ["belongs_to", (item) => items.id[suspect(item).belongsTo]],
    !report.poses && ["missing_views", (item) => missingViews(item).join(", ")],
    someLackThumbnails && ["thumbnail", (item) => (coverOf(item) === undefined ? "no" : "yes")],
    ...(entries.file ? report.views.map((title, view) => [`file_${title}`, fileIn(view)]) : []),
  ].filter(Boolean);
  const line = (cells) => `${cells.map(csvCell).join(",")}\r\n`;
  const header = line(columns.map(([title]) => title));
  const rows = list.map((item) => line(columns.map(([, cell]) => cell(item))));
  // Excel reads UTF-8 only after a byte order mark.
  download(`${name}.csv`, "text/csv", `\uFEFF${header}${rows.join("")}`);
}

/** The file that names.py reads. */
function saveNames() {
  const names = range(groups.names.length).map(nameOf);
  const saved = { names, model: groups.model, head: groups.head ?? undefined };
  download("names.json", "application/json", JSON.stringify(saved, null, 1));
}
