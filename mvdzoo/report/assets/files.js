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
    ["confidence", confidenceOf],
    FILTERS.moved.items.length && ["moved_from", (item) => (isMoved(item) ? foundGroups[item] : "")],
    items.familiarity && ["familiarity", (item) => items.familiarity[item]],
    items.label && ["label", (item) => items.label[item]],
    ["warnings", (item) => warningsOf(item).join(", ")],
    entries.mismatch && ["mismatch", mismatchOf],
    report.flags_misfiled && ["suspect_view", (item) => viewOf(suspect(item).entry)],
    report.flags_misfiled && ["belongs_to", (item) => items.id[suspect(item).belongsTo]],
    !report.poses && ["missing_views", (item) => missingViews(item).join(", ")],
    someLackThumbnails && ["thumbnail", (item) => (coverOf(item) === undefined ? "no" : "yes")],
    ...(entries.file ? report.views.map((title, view) => [`file_${title}`, fileIn(view)]) : []),
  ];
  saveCsv(name, columns.filter(Boolean), list);
}

/** `columns` are pairs of a title and a function of the item. */
function saveCsv(name, columns, list) {
  const line = (cells) => `${cells.map(csvCell).join(",")}\r\n`;
  const header = line(columns.map(([title]) => title));
  const rows = list.map((item) => line(columns.map(([, cell]) => cell(item))));
  // Excel reads UTF-8 only after a byte order mark.
  download(`${name}.csv`, "text/csv", `\uFEFF${header}${rows.join("")}`);
}

/** The corrections, and so that every group comes back, its more typical half, up to 50 items. */
function saveHints() {
  const isTypical = (item, rank, group) => rank < Math.min(50, group.length / 2);
  const why = (item) => (placedByUser.has(item) ? "moved" : hinted.has(item) ? "hinted" : "typical");
  const typical = new Set(members.flatMap((group) => group.filter((item) => why(item) === "typical").filter(isTypical)));
  const titles = range(members.length).map(titleOf);
  const groupOf = (item) => (why(item) === "hinted" ? hinted.get(item) : items.group[item]);
  const columns = [["id", (item) => items.id[item]], ["name", (item) => titles[groupOf(item)]], ["why", why]];
  saveCsv("hints", columns, allItems.filter((item) => why(item) !== "typical" || typical.has(item)));
}

/** The file that names.py reads. */
function saveNames() {
  const names = range(groups.names.length).map((group) => nameOf(group));
  const saved = { names, model: groups.model, head: groups.head ?? undefined };
  download("names.json", "application/json", JSON.stringify(saved, null, 1));
}
