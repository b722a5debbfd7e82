// Appended to a report: uses it as a person would, and leaves what it saw as the whole of the document.
const texts = (selector) => [...document.querySelectorAll(selector)].map((found) => found.textContent);
const names = () => texts("#rows .name");
const type = (text) => {
  document.querySelector("#search").value = text;
  document.querySelector("#search").dispatchEvent(new Event("input"));
};
const seen = { first: names()[0], drawn: names().length, bars: texts(".chart span") };

const scroller = document.querySelector("#scroller");
scroller.scrollTop = scroller.scrollHeight;
scroller.dispatchEvent(new Event("scroll"));
seen.last = names().at(-1);

document.querySelector("#headings button").click();
seen.firstAscending = names()[0];

type(decodeURIComponent(location.hash.slice(1)));
seen.found = names();
document.querySelector("#rows [tabindex]").click();
seen.detail = texts("#detail h2, #detail h3, #detail tr");
const frame = (name) => [...document.querySelectorAll("#flame div")].find((box) => box.textContent === name);
seen.frames = texts("#flame div");
frame("thrower(int)")?.click();
seen.zoomed = texts("#flame-caption");
seen.background = getComputedStyle(document.body).backgroundColor;
seen.injected = document.querySelectorAll("img").length;
document.body.textContent = JSON.stringify(seen);
