"use strict";
// Users' text reaches the page only through `element`, as text nodes.
const report = JSON.parse(document.getElementById("data").textContent);
const PAGE = 50, MOST_GRIDS = 60, MOST_TILES = 24;
// A colour for each heat map level: five within the bound, then five beyond it.
const COLOURS = ["#f1f5f9", "#d6e6f5", "#b3d1ec", "#8cb9e0", "#639fd3",
                 "#fdae6b", "#f8823c", "#e5532d", "#bd2222", "#6e0a12"];
const FACETS = {verdict: "verdicts", spec: "kernels", tier: "tiers", dtype: "dtypes", tile: "tiles"};
const byId = (id) => document.getElementById(id);
const isBad = (c) => c.verdict === "failed" || c.verdict === "error";

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

function number(value) {
  if (value == null) return "";
  if (!Number.isFinite(value)) return "∞";
  return Number.isInteger(value) && value < 1e7 ? value.toLocaleString("en") : value.toPrecision(3);
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return groups;
}

// report/html.py describes the data. Failures come first.
let previousId = "";
const cases = report.rows.map(([shared, rest, labels, ...values], index) => {
  const nodeid = previousId = previousId.slice(0, shared) + rest;
  const figures = Object.fromEntries(report.columns.map((key, at) => [key, values[at] && Number(values[at])]));
  const name = nodeid.slice(nodeid.indexOf("::") + 2);
  return {...report.shared[labels], index, nodeid, name, figures, words: nodeid.toLowerCase()};
});

function attach(group, details) {
  details.forEach((each, at) => {
    const c = cases[group * report.group + at];
    c.details = each;
    c.words = [c.nodeid, ...each.findings.map((f) => `${f.kind} ${f.message}`)].join(" ").toLowerCase();
  });
}

const unpacked = new Map([[0, attach(0, report.details[0] ?? [])]]);
function unpack(group) {
  if (!unpacked.has(group)) {
    const bytes = Uint8Array.from(atob(report.details[group]), (each) => each.charCodeAt(0));
    const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    unpacked.set(group, new Response(text).json().then((details) => attach(group, details)));
  }
  return unpacked.get(group);
}
const groupOf = (c) => Math.floor(c.index / report.group);

const COLUMNS = Object.entries({
  error: "error / bound", vgprs: "VGPRs", spills: "spills", lds_bytes: "LDS", bank_conflicts: "conflicts",
  median_us: "GPU µs", gb_per_s: "GB/s", tflop_per_s: "TFLOP/s",
}).filter(([key]) => cases.some((c) => c.figures[key] != null));
const view = {matching: [], page: 0, sort: null, selected: null};

function filter() {
  const words = byId("text").value.toLowerCase().split(/\s+/);
  const unread = words.some(Boolean) ? cases.filter((c) => c.kind && !c.details) : [];
  if (unread.length) Promise.all(unread.map(groupOf).map(unpack)).then(filter);
  const chosen = Object.keys(FACETS).map((facet) => [facet, byId(facet).value]).filter(([, value]) => value);
  view.matching = cases.filter((c) => chosen.every(([facet, value]) => c[facet] === value) &&
                                      words.every((word) => c.words.includes(word)));
  if (view.sort) view.matching.sort((a, b) => (b.figures[view.sort] ?? -1) - (a.figures[view.sort] ?? -1));
  view.page = 0;
  drawGrids();
  select(view.matching[0]);
}

function drawGrids() {
  const specs = [...groupBy(view.matching.filter((c) => c.tier !== "unit"), (c) => c.spec)];
  const more = specs.length > MOST_GRIDS && element("p", {}, `and ${specs.length - MOST_GRIDS} more kernels`);
  byId("grids").replaceChildren(...specs.slice(0, MOST_GRIDS).map(grid), more || "");
}

function grid([spec, members]) {
  const sorted = (facet) => [...groupBy(members, (c) => c[facet]).keys()];
  const natural = (a, b) => a.localeCompare(b, "en", {numeric: true});
  // Failures come first, so their tiles are never among those left out.
  const allTiles = sorted("tile"), tiles = allTiles.slice(0, MOST_TILES).sort(natural);
  const cells = groupBy(members, (c) => JSON.stringify([c.dtype, c.tile]));
  const cell = (dtype, tile) => {
    const own = cells.get(JSON.stringify([dtype, tile]));
    if (!own) return null;
    const bad = own.filter(isBad).length, good = own.filter((c) => c.verdict === "passed").length;
    const onclick = () => {
      for (const [facet, value] of Object.entries({spec, dtype, tile})) byId(facet).value = value;
      filter();
    };
    return element("button", {className: bad ? "failed" : good ? "passed" : "skipped", onclick},
                   bad ? `✗ ${bad}/${own.length}` : good ? `✓ ${good}` : `– ${own.length}`);
  };
  return element("div", {}, element("h2", {title: spec}, spec.slice(spec.indexOf("::") + 2)),
    element("table", {},
      element("tr", {}, element("th"), tiles.map((tile) => element("th", {}, tile))),
      sorted("dtype").sort(natural).map((dtype) => element("tr", {}, element("th", {}, dtype),
        tiles.map((tile) => element("td", {}, cell(dtype, tile)))))),
    allTiles.length > tiles.length && element("p", {className: "quiet"}, `and ${allTiles.length - tiles.length} more tiles`));
}

function drawCases() {
  const start = view.page * PAGE, shown = view.matching.slice(start, start + PAGE);
  const heading = ([key, title]) => element("th", {onclick() { view.sort = view.sort === key ? null : key; filter(); }},
                                            title, view.sort === key && " ↓");
  const row = (c) => element("tr", {
      tabIndex: 0, ariaSelected: String(c === view.selected), onclick: () => select(c),
      onkeydown: (event) => event.key === "Enter" && select(c),
    },
    element("td", {}, element("span", {className: `badge ${c.verdict}`}, c.kind ?? c.verdict)),
    element("td", {className: "id"}, c.name),
    COLUMNS.map(([key]) => element("td", {}, number(c.figures[key]))));
  byId("cases").replaceChildren(
    element("thead", {}, element("tr", {}, element("th", {}, "result"), element("th", {}, "case"), COLUMNS.map(heading))),
    element("tbody", {}, shown.map(row)));
  byId("shown").textContent = `${shown.length && start + 1}–${start + shown.length} of ${number(view.matching.length)}`;
  byId("previous").disabled = !start;
  byId("next").disabled = start + PAGE >= view.matching.length;
}

function select(c) {
  view.selected = c;
  drawCases();
  byId("detail").replaceChildren(c?.details ? element("div", {}, detail({...c, ...c.details})) : "");
  if (c && !c.details) unpack(groupOf(c)).then(() => view.selected === c && select(c));
}

function detail(c) {
  const {kernels: used = [], worst_lines: worst = {}, time, ...totals} = c.measurements;
  const kernels = used.map((index) => report.shared[index]);
  const facts = (title, figures) => Object.keys(figures).length > 0 && [
    element("h3", {}, title),
    element("div", {className: "facts"}, Object.entries(figures).map(([name, value]) =>
      element("span", {}, element("span", {className: "quiet"}, `${name} `), number(value))))];
  const counters = Object.entries(totals).filter(([name]) => !kernels.some((kernel) => name in kernel));
  return [
    element("h2", {}, c.nodeid), c.reason && element("p", {}, `${c.verdict}: ${c.reason}`),
    c.waived.length > 0 && element("p", {}, `waived: ${c.waived.join(", ")}`),
    c.findings.map((finding) => [element("pre", {}, finding.message), finding.lines.map(excerpt)]),
    c.outputs.filter((output) => output.map).map(heatMap),
    time && facts("On the GPU", time),
    kernels.map(({entry, ...resources}) => facts(entry, resources)),
    facts("Counted by the emulator", Object.fromEntries(counters)),
    Object.entries(worst).map(([name, lines]) => element("details", {},
      element("summary", {}, `Worst lines for ${name}`),
      lines.map(([count, index]) => [count, report.shared[index]]).map(([count, at]) =>
        element("pre", {}, `${number(count).padStart(9)}  ${place(at)}  ${at.text.trim()}`)))),
  ];
}

const place = (at) => `${at.path.split("/").pop()}:${at.line}`;

function excerpt(at) {
  const first = at.line - at.before.length;
  const lines = [...at.before, at.text, ...at.after].map((text, n) =>
    element(first + n === at.line ? "mark" : "span", {}, `${String(first + n).padStart(5)}  ${text}\n`));
  return [element("h3", {title: at.path}, place(at)), element("pre", {}, lines)];
}

function heatMap({name, shape, wrong, map}) {
  const [rows, columns] = [1, 1, ...shape].slice(-2);
  const scale = Math.min(480 / columns, 240 / rows, 24);
  const width = Math.max(columns * scale, 24), height = Math.max(rows * scale, 24);
  const canvas = element("canvas", {width: Math.ceil(width), height: Math.ceil(height)});
  const pen = canvas.getContext("2d"), x = width / columns, y = height / rows;
  const [down, across] = map.cell;
  // Wrong cells are drawn last and at least two pixels wide, so that they are always visible.
  for (const isWrong of [false, true])
    map.rows.forEach((row, i) => [...row].forEach((level, j) => {
      if ((level >= 5) !== isWrong) return;
      pen.fillStyle = COLOURS[level];
      pen.fillRect(Math.floor(Math.min(j * across * x, width - 2)), Math.floor(Math.min(i * down * y, height - 2)),
                   Math.ceil(across * x) + 1, Math.ceil(down * y) + 1);
    }));
  pen.fillStyle = "#1c2430";
  const [tileRows, tileColumns] = map.tile;
  for (let i = tileRows; tileRows * y >= 4 && i < rows; i += tileRows) pen.fillRect(0, Math.round(i * y), width, 1);
  for (let j = tileColumns; tileColumns * x >= 4 && j < columns; j += tileColumns) pen.fillRect(Math.round(j * x), 0, 1, height);
  const key = [[0, "exact"], [3, "within the bound"], [5, "over it"], [9, "far over"]].map(([level, words]) =>
    [element("span", {className: "swatch", style: `background: ${COLOURS[level]}`}), words]);
  const which = map.index.length ? `[${map.index.join(", ")}]` : "";
  return [element("h3", {}, `${name}${which}: ${number(wrong)} wrong of ${shape.join(" × ") || 1}`), canvas,
          element("div", {className: "quiet"}, map.tile.some(Boolean) && "lines are tile borders ", key)];
}

for (const [facet, plural] of Object.entries(FACETS)) {
  const values = [...groupBy(cases, (c) => c[facet]).keys()];
  byId(facet).append(element("option", {value: ""}, `all ${plural}`), ...values.map((value) => element("option", {value}, value)));
}
byId("totals").append(...[...groupBy(cases, (c) => c.verdict)].map(([verdict, own]) =>
  element("span", {className: verdict}, `${number(own.length)} ${verdict}`)));
const setups = report.environments.filter((each) => each.toolchain);
byId("environments").append(...setups.map((each) =>
  element("div", {}, [`${each.arch} on ${each.device}`, each.level && `counters from ${each.level}`, each.driver, each.toolchain, report.created].filter(Boolean).join(" · "))));
byId("filters").oninput = filter;
byId("filters").onreset = () => setTimeout(filter);
byId("filters").onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => { view.page--; drawCases(); };
byId("next").onclick = () => { view.page++; drawCases(); };
filter();
