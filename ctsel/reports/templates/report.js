// Only one page of rows is in the document at a time, so thousands of scans stay quick.
const PAGE_ROWS = 25;
const COLUMNS = {
  rank: "rank", id: "scan", n_slices: "slices", decision: "decision", probability: "probability",
  label: "label", fold: "fold", read: "read", reason: "reason",
};
const byId = (id) => document.getElementById(id);
const scans = JSON.parse(byId("data").textContent);
scans.forEach((scan, index) => { if (scan.decision) scan.rank = index + 1; });
const columns = Object.keys(COLUMNS).filter((name) => scans.some((scan) => scan[name] != null));
const collator = new Intl.Collator(undefined, { numeric: true });
let page = 0;

function add(parent, tag, text = "") {
  return Object.assign(parent.appendChild(document.createElement(tag)), { textContent: text });
}

function addPicture(cell, picture) {
  if (typeof picture === "string") return void (add(cell, "p", picture).className = "note");
  const strip = Object.assign(add(cell, "div"), { className: "slices" });
  strip.style.setProperty("--strip", `url(${picture.strip})`);
  picture.captions.forEach((caption, index) => {
    const figure = add(strip, "figure");
    const share = index / Math.max(picture.captions.length - 1, 1);
    Object.assign(add(figure, "div").style, { backgroundImage: "var(--strip)", backgroundPositionX: `${100 * share}%` });
    add(figure, "figcaption", caption);
  });
}

function draw() {
  const wanted = byId("filter").value.toLowerCase();
  const shown = scans.filter((scan) => columns.some((name) => `${scan[name] ?? ""}`.toLowerCase().includes(wanted)));
  const body = byId("scans").tBodies[0];
  const start = page * PAGE_ROWS, stop = Math.min(start + PAGE_ROWS, shown.length);
  body.replaceChildren();
  for (const scan of shown.slice(start, stop)) {
    const row = add(body, "tr");
    for (const name of columns) {
      const cell = add(row, "td", (name === "probability" ? scan[name]?.toFixed(3) : scan[name]) ?? "");
      if (name === "decision") cell.className = scan.decision;
      if (name === "id") cell.title = scan.path;
    }
    if (scan.picture) addPicture(add(row, "td"), scan.picture);
  }
  byId("count").textContent = `${Math.min(start + 1, stop)} to ${stop} of ${shown.length}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = stop >= shown.length;
}

function sortBy(name, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  scans.sort(({ [name]: a }, { [name]: b }) =>
    (a == null) - (b == null) || sign * (typeof a === "number" ? a - b : collator.compare(a, b)));
  page = 0;
  draw();
}

for (const name of columns) {
  const heading = add(byId("scans").tHead.rows[0], "th");
  add(heading, "button", COLUMNS[name]).onclick = () => sortBy(name, heading);
}
byId("filter").oninput = () => { page = 0; draw(); };
byId("previous").onclick = () => { page--; draw(); };
byId("next").onclick = () => { page++; draw(); };
draw();
