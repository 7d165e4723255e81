// The user's names and corrections. The browser keeps them, and shares them among its tabs.

// A model's own groups keep their names for any items. A move holds only for these.
const STORAGE_KEYS = { names: `mvdzoo names ${groups.key}`, moves: `mvdzoo moves ${groups.moves_key}` };
const edits = {
  names: groups.names.map((name, group) => (name === `${group}` ? "" : name)),
  moves: [], // each is { list, to }, the oldest first
};

function recallEdits() {
  try {
    for (const [kind, key] of Object.entries(STORAGE_KEYS)) {
      edits[kind] = JSON.parse(localStorage.getItem(key)) ?? edits[kind];
    }
  } catch {
    // A browser may refuse storage to a local file. The edits then last until the page closes.
  }
  regroup(edits.moves);
}

function edit(kind, value) {
  edits[kind] = value;
  try {
    localStorage.setItem(STORAGE_KEYS[kind], JSON.stringify(value));
  } catch {
    // As above.
  }
  if (kind === "moves") regroup(value);
  update({ saved: undefined });
}

const givenName = (group) => edits.names[group]?.trim() ?? "";

/** The name that the user gave, or else a stand-in that no group has been given. */
function nameOf(group, standIn = `${group}`) {
  if (givenName(group)) return givenName(group);
  const isTaken = edits.names.some((_, other) => givenName(other) === standIn);
  return isTaken ? nameOf(group, `${standIn} (unnamed)`) : standIn;
}
const titleOf = (group) => nameOf(group, `Group ${group}`);

const rename = (group, name) => edit("names", Object.assign([...edits.names], { [group]: name }));
const undo = () => edit("moves", edits.moves.slice(0, -1));

function move(list, to) {
  if (to === members.length) rename(to, ""); // a new group must not inherit an undone one's name
  state.selected = new Set();
  edit("moves", [...edits.moves, { list, to }]);
}

/** Into the one that has a name, or else the largest. */
function merge(some) {
  const [to, ...others] = [...some].sort(
    (a, b) => !givenName(a) - !givenName(b) || members[b].length - members[a].length,
  );
  move(others.flatMap((group) => members[group]), to);
}

/** Adds the items to the selection, or takes them out if it holds them all. */
function toggleSelected(list) {
  const selected = new Set(state.selected);
  const how = isSelected(list) ? "delete" : "add";
  list.forEach((item) => selected[how](item));
  update({ selected });
}
const isSelected = (list) => list.length > 0 && list.every((item) => state.selected.has(item));
const selectAlso = (list) => update({ selected: new Set([...state.selected, ...list]) });
