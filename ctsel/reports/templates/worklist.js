// The table of scans. Only one page of it is in the document, so thousands of scans stay quick.
const PAGE_ROWS = 25;
const HEADINGS = {
  rank: "rank", id: "scan", patient: "patient", n_slices: "slices", decision: "decision",
  probability: "probability", finding: "finding", reason: "reason", label: "label", fold: "fold", read: "read",
};
const byId = (id) => document.getElementById(id);
const table = byId("scans");
const scans = JSON.parse(byId("data").textContent);
const collator = new Intl.Collator(undefined, { numeric: true });
const keys = { j: () => step(1), k: () => step(-1), z: () => enlarge(shown[current]) };
const fillers = {}; // by column, where a cell holds more than its value
let columns, shown; // `shown` passed the filter, and changes only when the reader filters or sorts
let current = 0;

function add(parent, tag, text = "", className = "") {
  return Object.assign(parent.appendChild(document.createElement(tag)), { textContent: text, className });
}

const textOf = (scan, name) => `${(name === "probability" ? scan[name]?.toFixed(3) : scan[name]) ?? ""}`;
const pageStart = () => current - (current % PAGE_ROWS);
const bodyOf = (scan) => [...table.tBodies].find((body) => body.scan === scan);

function addFigures(parent, kind, figures) {
  const line = add(parent, "div", "", `figures ${kind}`);
  for (const { source, width, height, caption, detail } of figures) {
    const figure = add(line, "figure");
    figure.style.setProperty("--aspect", width / height);
    Object.assign(add(figure, "img"), { src: source, alt: caption, width, height });
    add(add(figure, "figcaption", `${caption} `), "span", detail.replace(/\bp ([<=]) /g, "p\u00a0$1\u00a0"));
  }
}

function addScan(scan, index) {
  const body = Object.assign(add(table, "tbody"), { scan });
  const row = add(body, "tr");
  for (const name of columns) {
    const cell = add(row, "td", textOf(scan, name), name);
    if (name === "decision" && scan.decision) cell.classList.add(scan.decision);
    if (name === "id") cell.title = scan.path;
    fillers[name]?.(cell, scan);
  }
  if (scan.figures) {
    const cell = Object.assign(add(add(body, "tr"), "td"), { colSpan: columns.length });
    const groups = add(cell, "div", "", "groups");
    for (const kind of ["findings", "worst", "kept"]) if (scan.figures[kind]?.length) addFigures(groups, kind, scan.figures[kind]);
    add(cell, "p", scan.notes.join(" "), "note wide");
  }
  body.onclick = ({ target }) => {
    select(index);
    if (target.tagName === "IMG") enlarge(scan);
  };
}

function draw() {
  const start = pageStart(), stop = Math.min(start + PAGE_ROWS, shown.length);
  table.replaceChildren(table.tHead);
  for (let index = start; index < stop; index++) addScan(shown[index], index);
  byId("count").textContent = `${Math.min(start + 1, stop)} to ${stop} of ${shown.length}`;
  byId("previous").disabled = start === 0;
  byId("next").disabled = stop >= shown.length;
  select(current);
}

function select(index) {
  const start = pageStart();
  current = index;
  if (pageStart() !== start) return draw();
  for (const body of table.tBodies) body.ariaCurrent = body.scan === shown[current] ? "true" : null;
}

const reveal = (scan) => bodyOf(scan)?.scrollIntoView({ block: "nearest" });

function step(by) {
  select(Math.max(Math.min(current + by, shown.length - 1), 0));
  bodyOf(shown[current])?.scrollIntoView();
}

function enlarge(scan) {
  bodyOf(scan).classList.toggle("enlarged");
  reveal(scan);
}

function refilter() {
  const wanted = byId("filter").value.toLowerCase();
  shown = scans.filter((scan) => columns.some((name) => textOf(scan, name).toLowerCase().includes(wanted)));
  current = 0;
  draw();
}

function sortBy(name, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  scans.sort(({ [name]: a }, { [name]: b }) =>
    (a == null) - (b == null) || sign * (typeof a === "number" ? a - b : collator.compare(a, b)));
  refilter();
}

function onKey(event) {
  if (event.target === byId("filter")) {
    if (event.key === "Enter") event.target.blur();
  } else if (!(event.ctrlKey || event.metaKey || event.altKey) && shown.length) {
    const act = keys[event.key.toLowerCase()];
    if (act) event.preventDefault();
    act?.();
  }
}

function start() {
  for (const scan of scans) scan.read ??= scan.recorded;
  columns = Object.keys(HEADINGS).filter((name) => fillers[name] || scans.some((scan) => scan[name] != null));
  for (const name of columns) {
    const heading = add(table.tHead.rows[0], "th");
    add(heading, "button", HEADINGS[name]).onclick = () => sortBy(name, heading);
  }
  byId("filter").oninput = refilter;
  byId("previous").onclick = () => step(pageStart() - PAGE_ROWS - current);
  byId("next").onclick = () => step(pageStart() + PAGE_ROWS - current);
  document.onkeydown = onKey;
  refilter();
}
