"use strict";

const { headings, kernels } = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);
const WARNINGS = new Set(["sectors", "mask", "contention", "bank-conflicts"]);
const CANVAS_SIDE = 384;
const RING = 26;

/** Strings among `children` become text, never markup. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

function cellsOf(runs) {
  const cells = [];
  for (let i = 0; i < runs.length; i += 2) {
    for (let cell = runs[i]; cell < runs[i] + runs[i + 1]; cell++) cells.push(cell);
  }
  return cells;
}

function drawTensor(tensor, index, programId) {
  const canvas = element("canvas", "");
  canvas.width = CANVAS_SIDE;
  canvas.height = Math.round(CANVAS_SIDE * Math.min(1, Math.max(0.15, tensor.rows / tensor.columns)));
  const context = canvas.getContext("2d");
  const [width, height] = [canvas.width / tensor.width, canvas.height / tensor.height];
  const corner = (cell) => [(cell % tensor.width) * width, Math.floor(cell / tensor.width) * height];
  const paint = (name, cells) => {
    context.fillStyle = colour(name);
    for (const cell of cells) context.fillRect(...corner(cell).map(Math.floor), Math.ceil(width), Math.ceil(height));
  };

  const footprint = tensor.footprints[index];
  const [loaded, stored] = [new Set(cellsOf(footprint.loaded)), cellsOf(footprint.stored)];
  paint("masked", cellsOf(footprint.masked));
  paint("loaded", loaded);
  paint("stored", stored);
  paint("both", stored.filter((cell) => loaded.has(cell)));
  for (const fault of tensor.faults) {
    const [x, y] = corner(fault.cell);
    context.strokeStyle = colour("fault");
    context.lineWidth = String(fault.program_id) === String(programId) ? 8 : 3;
    context.beginPath();
    const inset = (at, side) => Math.min(Math.max(at, RING), side - RING);
    context.arc(inset(x + width / 2, canvas.width), inset(y + height / 2, canvas.height), RING - 4, 0, 2 * Math.PI);
    context.stroke();
  }

  const shape = element("span", "", ` ${tensor.shape.join(" × ") || "scalar"}`);
  return element("figure", "", element("figcaption", "", tensor.name, shape), canvas);
}

function showProgram(kernel, index) {
  const id = kernel.drawn_programs[index];
  find("#program").value = index;
  find("#memory output").textContent = `(${id.join(", ")})`;
  find("#tensors").replaceChildren(...kernel.tensors.map((tensor) => drawTensor(tensor, index, id)));
}

function showFinding(kernel, finding) {
  const index = kernel.drawn_programs.findIndex((id) => String(id) === String(finding.program_id));
  if (index >= 0) showProgram(kernel, index);
}

function selectLine(row, line) {
  find("[aria-selected]")?.removeAttribute("aria-selected");
  row.setAttribute("aria-selected", "true");
  find("#ptx h2").textContent = `PTX for line ${line.line}`;
  find("#ptx pre").textContent = line.ptx || "This line has no instructions of its own.";
}

function noteRow(className, text) {
  const margin = element("td", "");
  margin.colSpan = headings.length;
  return element("tr", `note ${className}`, margin, element("td", "number"), element("td", "", text));
}

function lineRows(kernel, line) {
  const figures = line.cells.map((text) => element("td", "", text));
  const row = element("tr", "line", ...figures, element("td", "number", line.line), element("td", "", line.source));
  row.tabIndex = 0;
  row.onclick = row.onfocus = () => selectLine(row, line);
  const findings = kernel.findings.filter((finding) => finding.file === line.file && finding.line === line.line);
  const findingRows = findings.map((finding) => {
    const note = noteRow("finding", `${finding.kind} in program (${finding.program_id.join(", ")}): ${finding.message}`);
    note.onclick = () => showFinding(kernel, finding);
    return note;
  });
  const notes = line.notes.map((note) => noteRow(WARNINGS.has(note.topic) ? "warning" : "", `${note.topic}: ${note.message}`));
  return [row, ...findingRows, ...notes];
}

function showKernel(kernel) {
  find("#facts").textContent = kernel.facts.join("\n");
  const table = find("#source table");
  const traffic = (line) => line.bytes_loaded + line.bytes_stored;
  const busiest = kernel.lines.reduce((best, line) => (traffic(line) > traffic(best) ? line : best), kernel.lines[0]);
  table.replaceChildren();
  kernel.lines.forEach((line, index) => {
    if (line.file !== kernel.lines[index - 1]?.file) {
      table.append(element("tr", "", ...[...headings, "line", line.file].map((text) => element("th", "", text))));
    }
    const rows = lineRows(kernel, line);
    table.append(...rows);
    if (line === busiest) selectLine(rows[0], line);
  });

  const slider = find("#program");
  slider.max = kernel.drawn_programs.length - 1;
  slider.oninput = () => showProgram(kernel, slider.valueAsNumber);
  showProgram(kernel, 0);
  if (kernel.findings.length > 0) showFinding(kernel, kernel.findings[0]);
}

const chooser = find("#kernel");
chooser.append(...kernels.map((kernel) => element("option", "", `${kernel.name} [${kernel.grid.join(", ")}]`)));
chooser.onchange = () => showKernel(kernels[chooser.selectedIndex]);
if (kernels.length > 0) {
  showKernel(kernels[0]);
} else {
  find("#facts").textContent = "No kernel was launched.";
  find("main").remove();
}
