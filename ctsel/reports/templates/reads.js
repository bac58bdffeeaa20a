// A reader's marks, and the table of them that `ctsel triage --reads` takes.
const READS = ["negative", "positive"];
const STORE = `ctsel reads ${table.dataset.run} ${table.dataset.started} `;
let saved = ""; // the lines of the last file

// The browser keeps each mark too, against a crash or a cancelled download. It may refuse to.
function stored(use) {
  try { return use(localStorage); } catch { return null; }
}

const lines = () => scans.filter((scan) => scan.mark).sort((a, b) => a.rank - b.rank)
  .map((scan) => `${scan.line},${scan.mark}\r\n`).join("");
const isUnsaved = () => lines() !== saved;

function showStatus() {
  const marked = scans.filter((scan) => scan.mark).length, read = scans.filter((scan) => scan.read).length;
  const marks = `${marked} ${marked === 1 ? "mark" : "marks"} ${isUnsaved() ? "not saved" : "saved"}.`;
  byId("status").textContent = `${read} of ${scans.filter((scan) => scan.ticket).length} read. ${marked || saved ? marks : ""}`;
  byId("status").className = isUnsaved() ? "unsaved" : "";
  byId("save").disabled = !marked && !saved;
}

function showRead(cell, scan) {
  for (const button of cell.querySelectorAll("button")) {
    if (button.value) button.ariaPressed = button.value === scan.read;
    else button.disabled = !scan.mark;
  }
}

// A mark that repeats the recorded read is none; without a mark, that read stands.
function setMark(scan, read) {
  scan.mark = READS.includes(read) && read !== scan.recorded ? read : null;
  scan.read = scan.mark ?? scan.recorded;
}

function mark(scan, read) {
  setMark(scan, read);
  stored((store) => scan.mark ? store.setItem(STORE + scan.ticket, read) : store.removeItem(STORE + scan.ticket));
  showRead(bodyOf(scan).querySelector(".read"), scan);
  showStatus();
}

// The reader may have scrolled on to another scan, and mean that one.
function markCurrent(read) {
  const scan = shown[current], { top, bottom } = bodyOf(scan).rows[0].getBoundingClientRect();
  if (bottom <= document.querySelector("nav").getBoundingClientRect().bottom || top >= innerHeight) step(0);
  else if (scan.ticket) mark(scan, read);
}

function save() {
  if (byId("save").disabled) return;
  saved = lines();
  // Without the byte-order mark, Excel garbles every name that is not ASCII.
  const href = URL.createObjectURL(new Blob([`\ufeffticket,scan,path,read\r\n${saved}`], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `reads-${table.dataset.run}.csv` }).click();
  showStatus();
}

fillers.read = (cell, scan) => {
  if (!scan.ticket) return;
  cell.replaceChildren();
  for (const value of [...READS, ""]) {
    Object.assign(add(cell, "button", value || "clear"), { value, onclick: () => mark(scan, value) });
  }
  if (scan.recorded) add(cell, "p", `recorded: ${scan.recorded}`, "note");
  showRead(cell, scan);
};
Object.assign(keys, { n: () => markCurrent("negative"), p: () => markCurrent("positive"), c: () => markCurrent(""), s: save });
byId("save").onclick = save;
addEventListener("beforeunload", (event) => { if (isUnsaved()) event.preventDefault(); });
for (const scan of scans) setMark(scan, stored((store) => store.getItem(STORE + scan.ticket)));
showStatus();
