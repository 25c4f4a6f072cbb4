// The table of problems. Text enters the page only as text nodes, never as markup.
"use strict";

const PAGE = 15;
const find = (selector) => document.querySelector(`#problems ${selector}`);
const data = JSON.parse(document.getElementById("problem-data").textContent);
const paired = data.roles.length > 1;

const problems = data.rows.map(([id, text, gold, tags, counts, status, correct, tries]) => {
  const sides = counts.map(([correct, n, samples]) => ({ correct, n, samples, rate: correct / n }));
  const [before, after] = [sides[0].rate, sides.at(-1).rate];
  const kind = before ? (after ? "solved" : "lost") : after ? "gained" : "never";
  return { id, text, gold, tags, sides, kind, status, correct, tries, change: after - before };
});
const opens = (p) => p.text || p.gold || p.sides.some((side) => side.samples.length);

const signed = (x) => (x > 0 ? "+" : x < 0 ? "−" : "") + Math.abs(x).toFixed(2);
const columns = [
  { name: "problem", style: "name", key: (p) => p.id, show: nameCell },
  ...data.tags.map((name, i) => ({ name, style: "tag", key: (p) => p.tags[i], show: (p) => p.tags[i] })),
  ...data.roles.map((_, i) => ({
    name: paired ? data.names[i] : "correct",
    style: "number",
    key: (p) => p.sides[i].rate,
    show: (p) => `${p.sides[i].correct}/${p.sides[i].n}`,
  })),
];
if (paired) columns.push({ name: "change", style: "number change", key: (p) => p.change, show: (p) => signed(p.change) });

const filters = paired
  ? { all: "All", new: "New", open: "Open", gained: "Trained only", lost: "Base only", solved: "Both", never: "Neither" }
  : { all: "All", solved: "Solved", never: "Never solved" };
const state = { kind: "all", column: null, descending: false, matches: [], shown: 0 };

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function nameCell(p) {
  const cell = element(opens(p) ? "button" : "span", "opener", element("b", "", p.id), " ", p.text.slice(0, 200));
  if (opens(p)) cell.ariaExpanded = "false";
  return cell;
}

// By the base's probability of the token: the least that each level takes, its class and its name.
const LEVELS = [[0.1, "likely", "0.1 or more"], [0.01, "unlikely", "0.01 to 0.1"], [0, "rare", "under 0.01"]];

function markedText(text, marks) {
  const characters = [...text]; // marks count code points, and a string's indices do not
  const parts = [];
  let at = 0;
  for (const [start, end, probability, rank] of marks) {
    const [, level] = LEVELS.find(([least]) => probability >= least);
    const token = element("mark", `token ${level}${start === end ? " ending" : ""}`, characters.slice(start, end).join(""));
    token.title = `Under the base: probability ${probability}${rank ? `, rank ${rank}` : ""}`;
    parts.push(characters.slice(at, start).join(""), token);
    at = end;
  }
  return [...parts, characters.slice(at).join("")];
}

function legend() {
  const keys = LEVELS.flatMap(([, level, name]) => [element("span", `token ${level}`, name), " "]);
  const lead = "Training made each marked token at least twice as likely. Its probability under the base: ";
  return element("p", "quiet legend", lead, ...keys, "Point at a token for its figures.");
}

function sampleCard([correct, text, answer, marks]) {
  const grade = (correct ? "✓ correct" : "✗ wrong") + (answer ? `, read as ${answer}` : "");
  return element("div", `sample ${correct ? "right" : "wrong"}`, element("p", "", grade), element("pre", "", ...(marks ? markedText(text, marks) : [text])));
}

function details(p) {
  const sides = p.sides.map((side, i) => {
    const title = element("h3", "", `${data.names[i]}: ${side.correct} of ${side.n} correct`);
    if (!i && p.tries > side.n) title.append(`, and ${p.correct} of ${p.tries.toLocaleString("en")} in all`);
    const key = side.samples.some(([, , , marks]) => marks?.length) ? [legend()] : [];
    return element("div", `side ${data.roles[i]}`, title, ...side.samples.map(sampleCard), ...key);
  });
  const facts = [["id", p.id], ["gold answer", p.gold], ...data.tags.map((tag, i) => [tag, p.tags[i]])];
  const line = facts.filter(([, value]) => value).map((fact) => fact.join(": ")).join(" · ");
  const cell = element("td", "", element("pre", "", p.text), element("p", "quiet", line), element("div", "sides", ...sides));
  cell.colSpan = [...find("thead tr").cells].filter((heading) => heading.offsetWidth).length;
  return element("tr", "details", cell);
}

function row(p) {
  const made = element("tr", `problem ${p.kind} ${p.status ?? ""}`, ...columns.map((c) => element("td", c.style, c.show(p))));
  if (!opens(p)) return made;
  made.classList.add("opens");
  made.addEventListener("click", () => {
    const button = made.querySelector("button");
    const open = button.ariaExpanded === "true";
    if (open) made.nextSibling.remove();
    else made.after(details(p));
    button.ariaExpanded = String(!open);
  });
  return made;
}

// A browser is slow to lay out thousands of rows, so they come a page at a time.
function showMore() {
  const next = state.matches.slice(state.shown, state.shown + Math.max(PAGE, Math.min(4 * state.shown, 500)));
  find("tbody").append(...next.map(row));
  state.shown += next.length;
  find("#count").textContent = `${state.shown.toLocaleString("en")} of ${state.matches.length.toLocaleString("en")} shown`;
  find("#more").hidden = state.shown === state.matches.length;
}

function refresh() {
  const words = find("#search").value.trim().toLowerCase();
  const mentions = (p) => [p.id, p.text, p.gold, ...p.tags].some((text) => text.toLowerCase().includes(words));
  state.matches = problems.filter((p) => ["all", p.kind, p.status].includes(state.kind) && (!words || mentions(p)));
  state.shown = 0;
  for (const button of find("#filters").children) button.ariaPressed = String(button.value === state.kind);
  find("tbody").replaceChildren();
  showMore();
}

const natural = new Intl.Collator("en", { numeric: true }).compare;

function sortBy(column) {
  const numeric = column.style.startsWith("number");
  state.descending = column === state.column ? !state.descending : numeric;
  state.column = column;
  const compare = numeric ? (a, b) => a - b : natural;
  problems.sort((a, b) => (state.descending ? -1 : 1) * compare(column.key(a), column.key(b)));
  for (const each of columns) each.heading.ariaSort = null;
  column.heading.ariaSort = state.descending ? "descending" : "ascending";
  refresh();
}

for (const column of columns) {
  column.heading = element("th", column.style, element("button", "", column.name));
  column.heading.scope = "col";
  column.heading.addEventListener("click", () => sortBy(column));
  find("thead tr").append(column.heading);
}
for (const [kind, label] of Object.entries(filters)) {
  const count = problems.filter((p) => ["all", p.kind, p.status].includes(kind)).length;
  if (!count) continue;
  const button = element("button", "", `${label} ${count.toLocaleString("en")}`);
  button.value = kind;
  button.addEventListener("click", () => {
    state.kind = kind;
    refresh();
  });
  find("#filters").append(button);
}
find("#search").addEventListener("input", refresh);
find("#more").addEventListener("click", showMore);
sortBy(paired ? columns.at(-1) : columns[0]);
