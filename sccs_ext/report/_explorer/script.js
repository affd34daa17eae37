// Users' text goes into the page only through `textContent`. Plotly reads markup, so the names at the tips come escaped.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const ROWS_SHOWN = 100;
const GENE_COLORS = ["#dcdcdc", "#fdd49e", "#fc8d59", "#d7301f", "#7f0000"];

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function unpack(text) {
  const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

async function load(column) {
  if (column.values) return;
  const codes = new (column.width === 1 ? Uint8Array : Uint16Array)(await unpack(column.codes).arrayBuffer());
  const values = new Float64Array(codes.length);
  const missing = 256 ** column.width - 1;
  codes.forEach((code, cell) => (values[cell] = code === missing ? NaN : column.low + code * column.step));
  column.values = values;
}

const short = (value) => (value === null || Number.isNaN(value) ? "–" : `${Number(value.toPrecision(3))}`);
const percent = (share) => (Number.isNaN(share) ? "–" : `${(100 * share).toFixed(1)}%`);
const whole = (number) => number.toLocaleString("en");

const shares = data.scores.slice(0, data.fates.length);
const colorings = [...data.labels, ...data.filters, ...data.scores];
const places = data.maps.flatMap((map) => [map.x, map.y]);
const [names] = await Promise.all([unpack(data.names).json(), ...[...shares, ...data.filters, ...places, data.root].map(load)]);
const everyCell = names.map((_, cell) => cell);
const hasWebGL = Boolean(document.createElement("canvas").getContext("webgl"));

let coloring = colorings[0];
let shown = []; // the cells that pass the filters and have a place on the map
let traces = []; // those of them without a value, and the others
let selection = null; // a Set of cells
let summarised = [];
let visited = -1;

// The map

async function draw() {
  await load(coloring);
  const map = data.maps[$("basis").selectedIndex];
  const filters = data.filters.filter((filter) => filter.menu.selectedIndex > 0);
  const passes = (cell) => filters.every((filter) => filter.values[cell] === filter.menu.selectedIndex - 1);
  shown = everyCell.filter((cell) => !Number.isNaN(map.x.values[cell]) && passes(cell));
  traces = [true, false].map((blank) => shown.filter((cell) => Number.isNaN(coloring.values[cell]) === blank));
  const pick = (column, cells) => new Float64Array(cells).map((cell) => column.values[cell]);
  const colors = coloring.colors.length > 1 ? coloring.colors : [coloring.colors[0], coloring.colors[0]];
  const [cmin, cmax] = coloring.limits ?? [0, colors.length - 1];
  const colorscale = colors.map((color, place) => [place / (colors.length - 1), color]);
  const markers = [{ color: data.grey }, { color: pick(coloring, traces[1]), colorscale, cmin, cmax }];
  const size = Math.max(2.5, Math.min(8, 90 / names.length ** 0.33));
  const points = traces.map((cells, trace) => ({
    type: hasWebGL ? "scattergl" : "scatter",
    mode: "markers",
    x: pick(map.x, cells),
    y: pick(map.y, cells),
    marker: { size, ...markers[trace] },
    selectedpoints: selectedIn(cells),
    hoverinfo: "none",
  }));
  const axis = ({ low, high }) => ({ visible: false, range: [low - (high - low) / 30, high + (high - low) / 30] });
  const layout = {
    xaxis: axis(map.x),
    yaxis: { ...axis(map.y), scaleanchor: "x" },
    annotations: $("basis").selectedIndex === data.maps.length - 1 ? data.tips : [],
    margin: { l: 0, r: 0, t: 24, b: 0 },
    showlegend: false,
    dragmode: "lasso",
    hovermode: "closest",
    uirevision: map.title,
    selectionrevision: Math.random(), // so that our selection replaces its own
  };
  const modeBarButtons = [["lasso2d", "select2d", "zoom2d", "pan2d", "resetScale2d", "toImage"]];
  await Plotly.react("map", points, layout, { modeBarButtons, displayModeBar: true, displaylogo: false, responsive: true });
  summarise();
}

function selectedIn(cells) {
  return selection && cells.map((_, place) => place).filter((place) => selection.has(cells[place]));
}

function describe(cell, onTheLeft) {
  const value = (column) => (column.levels ? (column.levels[column.values[cell]] ?? column.missing) : short(column.values[cell]));
  const facts = [...new Set([...data.filters, coloring])].filter((column) => !shares.includes(column));
  const lines = [names[cell], ...facts.map((column) => `${column.title}: ${value(column)}`)];
  lines.push(...shares.map((share) => `${share.title}: ${percent(share.values[cell])}`));
  $("cell").textContent = lines.join("\n");
  Object.assign($("cell").style, onTheLeft ? { left: "auto", right: 0, top: "28px" } : { left: 0, right: "auto", top: "28px" });
}

function visitNextCell(event) {
  const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
  if (!step || !summarised.length) return;
  event.preventDefault();
  visited = (visited + step + summarised.length) % summarised.length;
  const cell = summarised[visited];
  const map = data.maps[$("basis").selectedIndex];
  const [x, y] = [map.x.values[cell], map.y.values[cell]];
  describe(cell, x < (map.x.low + map.x.high) / 2);
  const ring = { type: "circle", xsizemode: "pixel", ysizemode: "pixel", x0: -7, x1: 7, y0: -7, y1: 7 };
  Plotly.relayout("map", { shapes: [{ ...ring, xanchor: x, yanchor: y }] });
}

// Colours

async function colorBy(column) {
  coloring = column;
  $("color").selectedIndex = colorings.indexOf(column);
  $("gene").value = colorings.includes(column) ? "" : column.title;
  $("message").textContent = "";
  await draw();
  $("title").textContent = column.title;
  $("reading").textContent = column.reading ?? "";
  $("scale").hidden = Boolean(column.levels);
  $("from").value = $("to").value = "";
  $("legend").replaceChildren();
  const entries = column.levels?.map((level, code) => [level, code, column.colors[code]]) ?? [];
  const present = new Set(column.values);
  for (const [level, code, color] of [...entries, [column.missing ?? "undefined", NaN, data.grey]]) {
    if (!present.has(code)) continue;
    const button = add($("legend"), "button", { textContent: level, ariaPressed: "false", code, onclick: selectLevels });
    button.style.setProperty("--color", color);
  }
  if (column.levels) return;
  $("ramp").style.background = `linear-gradient(to right, ${column.colors})`;
  [$("lowest").textContent, $("highest").textContent] = column.limits.map(short);
}

function colorByGene(typed) {
  const name = typed.trim();
  const gene =
    data.genes.find((gene) => gene.title === name) ??
    data.genes.find((gene) => gene.title.toLowerCase() === name.toLowerCase());
  if (gene) {
    const limits = [gene.low, gene.high > gene.low ? gene.high : gene.low + 1];
    colorBy(Object.assign(gene, { limits, colors: GENE_COLORS, reading: "Its expression." }));
  } else if (name) {
    $("message").className = "caution";
    $("message").textContent =
      `${name} is not among the ${whole(data.genes.length)} genes that this page holds. ` +
      "Whoever made the report can add it, with the option “genes”.";
  }
}

// The selection

function select(cells, { keepKey = false } = {}) {
  selection = cells && new Set(cells);
  if (!keepKey) for (const button of $("legend").children) button.ariaPressed = "false";
  draw();
}

function selectLevels(event) {
  event.target.ariaPressed = `${event.target.ariaPressed !== "true"}`;
  const pressed = [...$("legend").children].filter((button) => button.ariaPressed === "true");
  const codes = new Set(pressed.map((button) => button.code));
  select(codes.size ? everyCell.filter((cell) => codes.has(coloring.values[cell])) : null, { keepKey: true });
}

function selectRange() {
  const from = $("from").value === "" ? -Infinity : $("from").valueAsNumber - coloring.step / 2;
  const to = $("to").value === "" ? Infinity : $("to").valueAsNumber + coloring.step / 2;
  select(everyCell.filter((cell) => coloring.values[cell] >= from && coloring.values[cell] <= to));
}

function summarise() {
  summarised = shown.filter((cell) => (selection ? selection.has(cell) : data.root.values[cell]));
  const defined = summarised.filter((cell) => !Number.isNaN(shares[0].values[cell]));
  const left = summarised.length - defined.length;
  $("count").textContent = `${whole(summarised.length)} ${selection ? "selected" : "root"} cells`;
  $("undefined").textContent = left ? `It leaves out ${whole(left)} cells that have none.` : "";
  $("shares").replaceChildren();
  data.fates.forEach((fate, place) => {
    const mean = defined.reduce((sum, cell) => sum + shares[place].values[cell], 0) / defined.length;
    const row = add($("shares"), "tr");
    add(row, "th", { textContent: fate.name, scope: "row" });
    add(row, "td", { textContent: percent(mean), style: `--color: ${fate.color}; --share: ${100 * mean || 0}%` });
  });
}

function download() {
  const lines = summarised.map((cell) => `${names[cell]}\n`).sort();
  const href = URL.createObjectURL(new Blob(lines, { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href, download: "cells.txt" }).click();
}

// The tables

function addTable({ title, columns, rows, total }) {
  const section = add($("tables"), "section");
  add(section, "h2", { textContent: title });
  const search = add(section, "input", { type: "search", placeholder: "Search", ariaLabel: `Search: ${title}` });
  const table = add(add(section, "div", { className: "scroll" }), "table");
  const head = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  const note = add(section, "p", { className: "note", role: "status" });

  function fill() {
    const words = search.value.toLowerCase().split(/\s+/);
    const text = (row) => row.filter((value) => typeof value === "string").join(" ").toLowerCase();
    const found = search.value ? rows.filter((row) => words.every((word) => text(row).includes(word))) : rows;
    body.replaceChildren();
    for (const [gene, ...values] of found.slice(0, ROWS_SHOWN)) {
      const row = add(body, "tr");
      const onclick = () => (colorByGene(gene), $("controls").scrollIntoView());
      add(add(row, "td"), "button", { textContent: gene, onclick });
      for (const value of values) add(row, "td", { textContent: value ?? "–" });
    }
    note.textContent = `Showing ${body.children.length} of ${whole(found.length)} rows. Click a gene to see it on the map.`;
    if (rows.length < total) note.textContent += ` The report has all ${whole(total)} rows.`;
  }

  function sortBy(place, heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of head.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (a, b) => (a === null) - (b === null) || sign * ((a > b) - (a < b));
    rows.sort((first, second) => compare(first[place], second[place]));
    fill();
  }

  columns.forEach((name, place) => {
    const heading = add(head, "th");
    add(heading, "button", { textContent: name, onclick: () => sortBy(place, heading) });
  });
  search.oninput = fill;
  fill();
}

// Start

for (const map of data.maps) add($("basis"), "option", { textContent: map.title });
for (const column of colorings) add($("color"), "option", { textContent: column.title });
for (const gene of data.genes) add($("genes"), "option", { value: gene.title });
for (const filter of data.filters) {
  filter.menu = add(add($("controls"), "label", { textContent: `Show only: ${filter.title}` }), "select", { onchange: draw });
  for (const level of ["(all)", ...filter.levels]) add(filter.menu, "option", { textContent: level });
}
$("basis").onchange = draw;
$("color").onchange = () => colorBy(colorings[$("color").selectedIndex]);
$("gene").onchange = () => colorByGene($("gene").value);
$("from").onchange = $("to").onchange = selectRange;
$("clear").onclick = () => (($("from").value = $("to").value = ""), select(null));
$("download").onclick = download;
$("map").onkeydown = visitNextCell;

await colorBy(colorings[0]);
const cellAt = (point) => traces[point.curveNumber][point.pointIndex];
$("map").on("plotly_hover", ({ points, event }) => describe(cellAt(points[0]), event.offsetX < $("map").clientWidth / 2));
$("map").on("plotly_unhover", () => ($("cell").textContent = ""));
$("map").on("plotly_selected", async (event) => {
  if (!event?.selections?.length) return;
  const cells = event.points.map(cellAt);
  // Plotly would apply the outline again after each change of map or filter.
  await Plotly.relayout("map", { selections: [] });
  select(cells);
});
(await unpack(data.tables).json()).forEach(addTable);
document.body.dataset.ready = "";
