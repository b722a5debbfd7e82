// The function table and the pane beside it. Names only ever become text nodes.

/** @typedef {number | string} Count A string where a number would not be exact. */
/** @typedef {[count: Count | null, label: string, text: string, remark: string]} ExcerptRow */
/** @typedef {[heading: string, rows: ExcerptRow[]]} Excerpt */
/** @typedef {[name: string, place: string, note: string, counts: Count[], excerpts: Excerpt[]]} Row */
/** @typedef {{title: string, isNumber: boolean, key: (row: Row) => number | string, cell: (row: Row) => HTMLElement}} Column */

/** The height of `#rows td` in the style sheet. */
const ROW_HEIGHT = 24;
const SPARE_ROWS = 20;

/** @param {string} id */
function byId(id) {
  const found = document.getElementById(id);
  if (found === null) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @type {{isDiff: boolean, columns: string[], functions: Row[]}} */
const data = JSON.parse(byId("data").textContent ?? "");
const digits = new Intl.NumberFormat("en-US");
const signedDigits = new Intl.NumberFormat("en-US", { signDisplay: "exceptZero" });
const scroller = byId("scroller");
const search = /** @type {HTMLInputElement} */ (byId("search"));

/**
 * @param {string} title
 * @param {0 | 1} field
 * @param {string} className
 * @returns {Column}
 */
function textColumn(title, field, className) {
  return {
    title,
    isNumber: false,
    key: (row) => row[field],
    cell: (row) => Object.assign(element("td", className, row[field]), { title: row[field] }),
  };
}

/**
 * @param {string} title
 * @param {number} index
 * @returns {Column}
 */
function countColumn(title, index) {
  const isChange = title.startsWith("Δ") && data.isDiff;
  return {
    title,
    isNumber: true,
    key: (row) => Math.abs(Number(row[3][index])),
    cell(row) {
      const count = BigInt(row[3][index] ?? 0);
      const tone = !isChange || count === 0n ? "" : count > 0n ? "bad" : "good";
      return element("td", `number ${tone}`, (isChange ? signedDigits : digits).format(count));
    },
  };
}

const counts = data.columns.map(countColumn);
/** @type {Column} */
const note = {
  title: data.isDiff ? "%" : "Share",
  isNumber: true,
  key: (row) => Math.abs(Number.parseFloat(row[2].replace("<0.", "0.0"))) || (/^[a-z]/.test(row[2]) ? Number.MAX_VALUE : 0),
  cell: (row) => element("td", "number faint", row[2]),
};
const columns = [
  ...counts.slice(0, 1),
  note,
  textColumn("Function", 0, "name"),
  ...counts.slice(1),
  textColumn("Where", 1, "place faint"),
];

let sorted = data.functions;
let listed = sorted;
let chosen = sorted[0];

/** Draws the rows in view, between two spacers that stand for the others. */
function drawRows() {
  const first = Math.max(0, Math.floor(scroller.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
  const rows = listed.slice(first, first + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
  /** @param {number} count */
  const spacer = (count) => {
    const made = element("tr", "");
    made.style.height = `${count * ROW_HEIGHT}px`;
    return made;
  };
  const drawn = rows.map((row) => {
    const made = element("tr", row === chosen ? "chosen" : "", ...columns.map((column) => column.cell(row)));
    const choose = () => {
      chosen = row;
      document.querySelector(".chosen")?.classList.remove("chosen");
      made.classList.add("chosen");
      drawDetail();
    };
    made.tabIndex = 0;
    made.addEventListener("click", choose);
    made.addEventListener("keydown", (event) => event.key === "Enter" && choose());
    return made;
  });
  byId("rows").replaceChildren(spacer(first), ...drawn, spacer(Math.max(0, listed.length - first - rows.length)));
}

/** @param {Excerpt} excerpt */
function drawExcerpt([heading, rows]) {
  const hottest = rows.reduce((most, [count]) => Math.max(most, Math.abs(Number(count))), 1);
  const table = element("table", "");
  for (const [count, label, text, remark] of rows) {
    const row = element(
      "tr",
      "",
      element("td", "number", count === null ? "" : digits.format(BigInt(count))),
      element("td", "number faint", label),
      element("td", "", text),
      element("td", "faint", remark),
    );
    row.style.setProperty("--share", String((0.4 * Math.abs(Number(count))) / hottest));
    table.append(row);
  }
  return element("div", "", element("h3", "", heading), table);
}

function drawDetail() {
  const pane = byId("detail");
  if (chosen === undefined) return;
  const [name, , , , excerpts] = chosen;
  pane.replaceChildren(element("h2", "", name), ...excerpts.map(drawExcerpt));
  if (excerpts.length === 0) {
    pane.append(element("p", "faint", "This page holds the code of costlier functions only. `icount annotate` shows any."));
  }
  pane.scrollTop = 0;
}

function applySearch() {
  const words = search.value.toLowerCase().split(" ").filter(Boolean);
  listed = sorted.filter(([name, place]) => words.every((word) => `${name} ${place}`.toLowerCase().includes(word)));
  const all = digits.format(sorted.length);
  byId("matches").textContent = words.length > 0 ? `${digits.format(listed.length)} of ${all}` : all;
  scroller.scrollTop = 0;
  drawRows();
}

/**
 * @param {Column} column
 * @param {HTMLElement} heading
 */
function sortBy(column, heading) {
  const descends = heading.ariaSort === null ? column.isNumber : heading.ariaSort === "ascending";
  for (const other of byId("headings").children) other.ariaSort = null;
  heading.ariaSort = descends ? "descending" : "ascending";
  const keyed = data.functions.map((row) => ({ row, key: column.key(row) }));
  keyed.sort((a, b) => (descends ? -1 : 1) * (Number(a.key > b.key) - Number(a.key < b.key)));
  sorted = keyed.map(({ row }) => row);
  applySearch();
}

for (const column of columns) {
  const heading = element("th", column.isNumber ? "number" : "", element("button", "", column.title));
  heading.ariaSort = column === columns[0] ? "descending" : null;
  heading.addEventListener("click", () => sortBy(column, heading));
  byId("headings").append(heading);
}
search.addEventListener("input", applySearch);
scroller.addEventListener("scroll", drawRows);
window.addEventListener("resize", drawRows);
applySearch();
drawDetail();
