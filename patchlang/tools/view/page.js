"use strict";
// The address says what is shown (#sheet=3, #node=12, #step=0), so links and the back button work.
// Text from the data only ever becomes a text node.

const byId = (id) => document.getElementById(id);
const { nodes, sheets, size, check, steps } = JSON.parse(byId("data").textContent);
const [canvas, picture, details] = ["canvas", "picture", "details"].map(byId);
const MARGIN = 24, MOST_ROWS = 200;
let shown = null, zoom = 1;

function filled(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => filled(document.createElementNS(picture.namespaceURI, tag), attributes, children);

// The picture

function drawBox({ at: [x, y], size: [width, height], lines, node, sheet, status }) {
  const href = sheet ? `#sheet=${sheet}` : `#node=${node}`;
  return svg("a", { class: `box ${status} ${sheet ? "fold" : ""}`, href, transform: `translate(${x} ${y})` },
    svg("title", {}, sheet ? sheets[sheet].title : nodes[node].name),
    svg("rect", { width, height, rx: sheet ? 12 : 4 }),
    lines.map((line, row) => svg("text", { x: width / 2, y: 17 + 16 * row }, line)));
}

function drawSheet(index) {
  if (index === shown) return;
  const sheet = sheets[shown = index], trail = [];
  const edges = sheet.edges.map(([style, [x, y, ...rest]]) => svg("path", { class: `edge ${style}`, d: `M${x} ${y}C${rest.join(" ")}` }));
  byId("sheet").replaceChildren(...edges, ...sheet.boxes.map(drawBox));
  for (let at = index; at !== null; at = sheets[at].parent) trail.unshift(html("a", { href: `#sheet=${at}` }, sheets[at].title));
  byId("trail").replaceChildren(...trail);
  setZoom(Math.max(0.7, Math.min(1, canvas.clientWidth / (sheet.size[0] + 3 * MARGIN))));
  const changed = sheet.boxes.filter(({ status }) => status && status !== "outside");
  const [first] = (changed.length ? changed : sheet.boxes).slice().sort((a, b) => a.at[1] - b.at[1]);
  if (first) canvas.scrollTo((first.at[0] + first.size[0] / 2) * zoom - canvas.clientWidth / 2, (first.at[1] - 200) * zoom);
}

function setZoom(wish) {
  const [width, height] = sheets[shown].size.map((side) => side + 2 * MARGIN);
  const { scrollLeft, scrollTop, clientWidth, clientHeight } = canvas, factor = Math.min(3, Math.max(0.02, wish)) / zoom;
  zoom *= factor;
  filled(picture, { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}`, width: width * zoom, height: height * zoom }, []);
  canvas.scrollTo((scrollLeft + clientWidth / 2) * factor - clientWidth / 2, (scrollTop + clientHeight / 2) * factor - clientHeight / 2);
}

function light(indices, stepIndices = []) {
  const wanted = new Set(indices.map((index) => `#node=${index}`));
  for (const index of indices) {
    for (let at = nodes[index].sheet; at !== null && at !== shown; at = sheets[at].parent) wanted.add(`#sheet=${at}`);
  }
  for (const index of stepIndices) wanted.add(`#step=${index}`);
  for (const link of document.querySelectorAll(".box, .step")) link.classList.toggle("lit", wanted.has(link.getAttribute("href")));
  const first = picture.querySelector(".lit"), frame = canvas.getBoundingClientRect(), box = first?.getBoundingClientRect();
  if (box && (box.top < frame.top || box.bottom > frame.bottom || box.left < frame.left || box.right > frame.right)) {
    first.scrollIntoView({ block: "center", inline: "center" });
  }
}

// The side panels

function section(title, rows, describe) {
  const more = rows.length > MOST_ROWS && html("li", {}, `and ${rows.length - MOST_ROWS} more`);
  return rows.length ? [html("h3", {}, title), html("ul", {}, rows.slice(0, MOST_ROWS).map(describe), more)] : [];
}

function nodeRow(index, status = nodes[index].status, spell = (name) => name) {
  const { name, op } = nodes[index];
  return html("li", { class: status || "" }, html("a", { href: `#node=${index}` }, spell(name)), html("small", {}, ` ${op}`));
}

function stepLink(index) {
  const { place, text, effect } = steps[index];
  return html("a", { class: "step", href: `#step=${index}` }, html("small", {}, place), html("pre", {}, text), html("small", {}, effect));
}

function showDetails(title, ...parts) {
  const close = html("button", { id: "close", "aria-label": "Close" }, "×");
  close.onclick = () => { location.hash = `sheet=${shown}`; details.hidden = true; };
  details.replaceChildren(close, html("h2", {}, title), ...parts.flat());
  details.hidden = false;
}

const where = (test) => nodes.flatMap((node, index) => (test(node) ? [index] : []));

function showNode(index) {
  const { name, op, status, sheet, inputs, types = [], attrs = {}, was = {}, steps: makers = [] } = nodes[index];
  const setting = ([key, value]) => html("li", {}, html("small", {}, `${key} `), value);
  const input = ([source, kind, port, state]) => nodeRow(source, state, (text) => (kind === "control" ? `^${text}` : port ? `${text}:${port}` : text));
  showDetails(status ? `${op}, ${status}` : op, html("p", { class: "name" }, name),
    section("By", makers, stepLink),
    section("Before the patch", Object.entries(was), setting),
    section("Outputs", types, (type) => html("li", {}, type)),
    section("Attrs", Object.entries(attrs), setting),
    section("Inputs", inputs.filter(([, kind]) => kind !== "call"), input),
    section("Results of its functions", inputs.filter(([, kind]) => kind === "call"), input),
    section("Read by", where((node) => node.inputs.some(([source]) => source === index)), (reader) => nodeRow(reader)));
  drawSheet(sheet);
  light([index], makers);
}

function showStep(index) {
  const made = where((node) => node.steps?.includes(index));
  const having = (status) => section(`Nodes ${status}`, made.filter((each) => nodes[each].status === status), (each) => nodeRow(each));
  showDetails(steps[index].place, html("pre", {}, steps[index].text), ...["added", "removed", "changed"].map(having));
  drawSheet(0);
  light(made, [index]);
}

function search(words) {
  const found = where(({ name, op }) => words.every((word) => `${name} ${op}`.toLowerCase().includes(word)));
  showDetails(`${found.length} found`, section("Nodes", found, (index) => nodeRow(index)));
  light(found);
  return found;
}

function route() {
  const [, kind, digits] = location.hash.match(/^#(\w+)=(\d+)$/) || [], index = Number(digits);
  if (kind === "node" && nodes[index]) return showNode(index);
  if (kind === "step" && steps?.[index]) return showStep(index);
  details.hidden = true;
  drawSheet(kind === "sheet" && sheets[index] ? index : 0);
  light([]);
}

// Start

document.title = sheets[0].title;
byId("size").textContent = size;
if (check) {
  const title = { unchanged: "The outputs are unchanged", passed: "It runs, but not all outputs are as before", failed: "The check failed" }[check.kind];
  const verdict = html("div", { class: `verdict ${check.kind}` }, html("h2", {}, title), html("div", {}, check.lines.map((line) => html("pre", {}, line))));
  byId("patch").append(verdict, ...steps.map((_, index) => stepLink(index)));
  byId("patch").hidden = byId("legend").hidden = false;
}
byId("in").onclick = () => setZoom(zoom * 1.3);
byId("out").onclick = () => setZoom(zoom / 1.3);
byId("fit").onclick = () => setZoom(zoom * 0.98 * Math.min(canvas.clientWidth / picture.clientWidth, canvas.clientHeight / picture.clientHeight));
byId("search").oninput = byId("search").onkeyup = ({ target, key }) => {
  const words = target.value.toLowerCase().split(" ").filter(Boolean);
  if (key === "Enter") location.hash = `node=${search(words)[0] ?? ""}`;
  else if (!key) words.length ? search(words) : route();
};
canvas.onpointermove = ({ buttons, movementX, movementY }) => buttons === 1 && canvas.scrollBy(-movementX, -movementY);
canvas.addEventListener("wheel", (event) => {
  if (!event.ctrlKey) return;
  event.preventDefault();
  setZoom(zoom * (event.deltaY < 0 ? 1.1 : 0.9));
}, { passive: false });
addEventListener("hashchange", route);
route();
