// The flame graph, with callers above what they call. A click zooms. Only frames wide enough to see are drawn.

/** @typedef {[parent: number, name: number, before: number, after: number]} Packed -1 is no parent. */
/** @typedef {{name: string, costs: [number, number], parent: Frame | undefined, children: Frame[]}} Frame */

const ROW_HEIGHT = 18;
const NARROWEST = 1.5;

const graph = /** @type {HTMLElement} */ (document.getElementById("flame"));
const caption = /** @type {HTMLElement} */ (document.getElementById("flame-caption"));
const search = /** @type {HTMLInputElement} */ (document.getElementById("flame-search"));
const side = /** @type {HTMLSelectElement | null} Only a difference has one. */ (document.getElementById("flame-side"));
/** @type {{names: string[], frames: Packed[]}} */
const data = JSON.parse(document.getElementById("flame-data")?.textContent ?? "");
const digits = new Intl.NumberFormat("en-US");

/** @type {Frame} */
const root = { name: "all", costs: [0, 0], parent: undefined, children: [] };
/** @type {Frame[]} */
const frames = [];
for (const [parentIndex, name, before, after] of data.frames) {
  const parent = frames[parentIndex] ?? root;
  /** @type {Frame} */
  const frame = { name: data.names[name] ?? "", costs: [before, after], parent, children: [] };
  frames.push(frame);
  parent.children.push(frame);
  if (parent === root) root.costs = [root.costs[0] + before, root.costs[1] + after];
}
for (const frame of [root, ...frames]) frame.children.sort((a, b) => b.costs[1] - a.costs[1]);

let zoomed = root;
/** @param {Frame} frame */
const cost = (frame) => frame.costs[side?.value === "old" ? 0 : 1];
/** @param {number} part */
const share = (part) => `${((100 * part) / (cost(root) || 1)).toFixed(2)}%`;
/** @param {Frame} frame */
const matches = (frame) => search.value !== "" && frame.name.toLowerCase().includes(search.value.toLowerCase());

/** @param {Frame} frame */
function describe(frame) {
  const [before, after] = frame.costs;
  if (side === null) return `${frame.name}: ${digits.format(after)} (${share(after)})`;
  const change = `${after > before ? "+" : ""}${digits.format(after - before)}`;
  return `${frame.name}: ${change}, from ${digits.format(before)} to ${digits.format(after)}`;
}

/** In a difference, red has grown and green has shrunk. Otherwise a name always has one warm hue.
 * @param {Frame} frame */
function colour(frame) {
  const [before, after] = frame.costs;
  if (matches(frame)) return "hsl(265 85% 78%)";
  if (side === null) return `hsl(${[...frame.name].reduce((hash, c) => (hash * 31 + c.charCodeAt(0)) % 47, 0) + 5} 85% 70%)`;
  const strength = Math.sqrt(Math.abs(after - before) / Math.max(before, after, 1));
  return before === after ? "hsl(0 0% 82%)" : `hsl(${after > before ? 4 : 140} ${35 + 50 * strength}% ${84 - 20 * strength}%)`;
}

/** The cost under matching frames, each counted once. */
function matchedCost() {
  let sum = 0;
  for (const waiting = [...root.children]; waiting.length > 0; ) {
    const frame = /** @type {Frame} */ (waiting.pop());
    if (matches(frame)) sum += cost(frame);
    else for (const child of frame.children) waiting.push(child);
  }
  return sum;
}

function draw() {
  const scale = graph.clientWidth / (cost(zoomed) || 1);
  const boxes = document.createDocumentFragment();
  let deepest = 0;
  /** @type {(frame: Frame, left: number, width: number, depth: number) => void} */
  const box = (frame, left, width, depth) => {
    const made = document.createElement("div");
    made.textContent = width > 24 ? frame.name : "";
    made.style.cssText = `left:${left}px;width:${width}px;top:${depth * ROW_HEIGHT}px;background:${colour(frame)}`;
    made.addEventListener("mouseenter", () => (caption.textContent = describe(frame)));
    made.addEventListener("click", () => {
      zoomed = frame;
      draw();
    });
    boxes.append(made);
    deepest = Math.max(deepest, depth);
  };
  const above = [];
  for (let frame = zoomed.parent; frame !== undefined; frame = frame.parent) above.unshift(frame);
  above.forEach((frame, depth) => box(frame, 0, graph.clientWidth, depth));
  const waiting = [{ frame: zoomed, left: 0, depth: above.length }];
  for (const { frame, left, depth } of waiting) {
    box(frame, left, cost(frame) * scale, depth);
    let next = left;
    for (const child of frame.children) {
      if (cost(child) * scale >= NARROWEST) waiting.push({ frame: child, left: next, depth: depth + 1 });
      next += cost(child) * scale;
    }
  }
  graph.replaceChildren(boxes);
  graph.style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
  caption.textContent = search.value === "" ? describe(zoomed) : `${share(matchedCost())} matches`;
}

search.addEventListener("input", draw);
side?.addEventListener("change", draw);
window.addEventListener("resize", draw);
draw();
