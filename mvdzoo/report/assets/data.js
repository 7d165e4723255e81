// What content.py wrote, and the questions that the page asks of it. An item is its row number.
// An entry is one view of one item; entries are sorted by item.

const report = JSON.parse(document.getElementById("report").textContent);
const thumbnails = document.getElementById("thumbnails").textContent.split("\n");
const { items, entries, groups } = report;
const range = (length, start = 0) => Array.from({ length }, (_, i) => start + i);
const allItems = range(items.id.length);

const firstEntry = [];
entries.item.forEach((item, entry) => (firstEntry[item] ??= entry));
firstEntry.push(entries.item.length);
const entriesOf = (item) => range(firstEntry[item + 1] - firstEntry[item], firstEntry[item]);
const viewOf = (entry) => report.views[entries.view[entry]];
const fileOf = (entry) => entries.file?.[entry] ?? "";
const textOf = (entry) => entries.text?.[entry] ?? "";
const coverOf = (item) => entriesOf(item).find((entry) => thumbnails[entry]);
const imageAddress = (base64) => `data:image/webp;base64,${base64}`;
const hasThumbnails = thumbnails.some(Boolean);
const viewWord = report.picture_views.every(Boolean) ? "picture" : "view";

const foundGroups = [...items.group];
let members, filledGroups, placedByUser;

/** Brings all that depends on the groups up to date with the user's moves. */
function regroup(moves) {
  items.group = [...foundGroups];
  placedByUser = new Set(moves.flatMap(({ list }) => list));
  moves.forEach(({ list, to }) => list.forEach((item) => (items.group[item] = to)));
  members = range(Math.max(groups.names.length, ...moves.map(({ to }) => to + 1))).map(() => []);
  report.typical_first.forEach((item) => members[items.group[item]].push(item));
  filledGroups = range(members.length).filter((group) => members[group].length);
  for (const filter of Object.values(FILTERS)) filter.items = allItems.filter(filter.test);
}
const isMoved = (item) => items.group[item] !== foundGroups[item];
const confidenceOf = (item) => (placedByUser.has(item) ? 1 : items.confidence[item]);
const hinted = new Map(report.hinted); // the group that a hint gave an item
const disputed = new Map(report.disputed); // for a hinted item, the group that the data favours
const isDisputed = (item) => disputed.has(item) && !placedByUser.has(item);
const FIRST_COLOURS = "2f6fde f08a1d 2aa25a dc3b3b 8b5bd6 96603c e46bb8 7c8794 b5b420 1fb9cc".split(" ");
// After those, steps of the golden angle keep neighbouring numbers apart.
const colourOf = (group) =>
  group < FIRST_COLOURS.length
    ? `#${FIRST_COLOURS[group]}`
    : `hsl(${(137.5 * group) % 360} 70% ${[30, 72, 50][group % 3]}%)`;

// An item's misfiled entry, the most suspect first.
const suspects = new Map();
report.misfiled.forEach(([entry, belongsTo]) => {
  const item = entries.item[entry];
  if (!suspects.has(item)) suspects.set(item, { entry, belongsTo });
});
const misfiledEntries = new Set(report.misfiled.map(([entry]) => entry));

const isUnfamiliar = (item) => (items.familiarity?.[item] ?? 1) < report.unfamiliar_below;
const isDoubtful = (item) => !isUnfamiliar(item) && confidenceOf(item) < report.doubtful_below;
const viewCounts = report.views.map(() => 0);
entries.view.forEach((view) => viewCounts[view]++);
const entryIn = (item, view) => entriesOf(item).find((entry) => entries.view[entry] === view);
const patchyViews = range(report.poses ? 0 : viewCounts.length).filter((v) => viewCounts[v] < allItems.length);
// A view that hardly any item has is an extra, which the others do not miss.
const expectedViews = patchyViews.filter((view) => viewCounts[view] >= allItems.length / 10);
const missingViews = (item) =>
  expectedViews.filter((view) => entryIn(item, view) === undefined).map((view) => report.views[view]);
const mismatchOf = (item) =>
  Math.max(...entriesOf(item).map((entry) => entries.mismatch?.[entry] ?? -Infinity));

function warningsOf(item) {
  return [
    suspects.has(item) && `Misfiled ${viewWord}?`,
    isUnfamiliar(item) && "Unfamiliar",
    isDoubtful(item) && "Doubtful",
    isDisputed(item) && "Wrong hint?",
  ].filter(Boolean);
}

const FILTERS = {
  misfiled: { title: `With a misfiled ${viewWord}`, test: (item) => suspects.has(item) },
  doubtful: { title: "Doubtful", test: isDoubtful },
  unfamiliar: { title: "Unfamiliar", test: isUnfamiliar },
  disputed: { title: "With a disputed hint", test: isDisputed },
  moved: { title: "Moved by you", test: isMoved },
  incomplete: { title: "Missing a view", test: (item) => missingViews(item).length },
};
for (const view of patchyViews) {
  const test = (item) => entryIn(item, view) === undefined;
  FILTERS[`without-${view}`] = { title: `No ${report.views[view]}`, test };
}
const isPictured = (item) => coverOf(item) !== undefined;
const pictured = hasThumbnails ? allItems.filter(isPictured) : [];
const someLackThumbnails = hasThumbnails && pictured.length < allItems.length;
if (someLackThumbnails) FILTERS.pictured = { title: "With a thumbnail", test: isPictured };

const ascending = (values) => (list) => list.sort((a, b) => values[a] - values[b] || 0);
const { compare } = new Intl.Collator(undefined, { numeric: true });
const typicalRank = [];
report.typical_first.forEach((item, rank) => (typicalRank[item] = rank));
const ORDERS = {
  typical: { title: "Typical first", sort: ascending(typicalRank) },
  name: { title: "By name", sort: (list) => list.sort((a, b) => compare(items.id[a], items.id[b])) },
  confidence: { title: "Least sure first", sort: (list) => ascending(allItems.map(confidenceOf))(list) },
};
if (entries.mismatch) {
  const sort = (list) => ascending(allItems.map((item) => -mismatchOf(item)))(list);
  ORDERS.mismatch = { title: "Views disagree first", sort };
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
let searchable;

/** Those that hold every word in their id, files, text, label or group. An exact id comes first. */
function search(list, query, groupTitles) {
  const wanted = folded(query).replaceAll("\\", "/").trim();
  if (!wanted) return list;
  searchable ??= allItems.map((item) =>
    folded([items.id[item], items.label?.[item], ...entriesOf(item).map((e) => fileOf(e) || textOf(e))].join("\n")),
  );
  const titles = groupTitles.map(folded);
  const words = wanted.split(/\s+/);
  const has = (item, word) =>
    searchable[item].includes(word) || titles[items.group[item]].includes(word);
  // "Group 3" means that group, and not every id with a 3 in it.
  const isTitle = words.length > 1 && titles.includes(wanted);
  const found = list.filter((item) =>
    isTitle
      ? titles[items.group[item]] === wanted || searchable[item].includes(wanted)
      : words.every((word) => has(item, word)),
  );
  const isExact = (item) => searchable[item].startsWith(`${wanted}\n`);
  return [...found.filter(isExact), ...found.filter((item) => !isExact(item))];
}
