// The profile's data, and what the tables and the charts share. Names come from the model, so
// they reach the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);
const least = (items, amount) => items.reduce((low, item) => Math.min(low, amount(item)), Infinity);
const most = (items, amount) => -least(items, (item) => -amount(item));

/** Shows control characters, and those that reorder text, as escapes. */
function printable(text) {
  return text.replace(/[\p{Cc}\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu,
    (letter) => "\\u" + letter.charCodeAt(0).toString(16).padStart(4, "0"));
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("timeline").namespaceURI, tag), attributes, children);

/** Three significant digits, or all before the point. */
function figure(value) {
  if (value === null || !Number.isFinite(value)) {
    return "\u2013";
  }
  return Math.abs(value) >= 100 ? value.toFixed(0) : String(Number(value.toPrecision(3)));
}

function duration(milliseconds) {
  if (milliseconds >= 1000) {
    return `${figure(milliseconds / 1000)} s`;
  }
  return milliseconds >= 1 ? `${figure(milliseconds)} ms`
    : `${figure(milliseconds * 1000)} \u00b5s`;
}

const rate = (amount, milliseconds) =>
  (amount > 0 && milliseconds > 0 ? amount / milliseconds / 1e6 : null);

function shapesOf(step) {
  const shape = (operand) => (operand ? operand.shape.join("\u00d7") || "scalar" : "container");
  const list = (operands) => operands.slice(0, 4).map(shape).join(", ") +
    (operands.length > 4 ? `, +${operands.length - 4}` : "");
  return `${list(step.inputs)} \u2192 ${list(step.outputs)}${step.shapes_vary ? " (varies)" : ""}`;
}

for (const step of data.steps) {
  step.op = printable(step.op);
  step.name = printable(step.nodes.join(", "));
  step.calls = step.wall_ms.count;
  step.total = step.calls * (step.gpu_ms ?? step.wall_ms).mean;
}
const hasGpu = data.sessions.some((session) => session.device !== "cpu");
const steps = data.steps.filter((step) => step.calls > 0);
steps.forEach((step, index) => { step.number = index + 1; });
const totalTime = sum(steps, (step) => step.total);

/** One entry for each operator, kernel and device, the slowest first. The first few get colours. */
function groupByKernel() {
  const groups = new Map();
  for (const step of data.steps) {
    const key = `${step.op} ${step.kernel} ${step.device}`;
    if (!groups.has(key)) {
      const { op, kernel, device } = step;
      groups.set(key, { op, kernel, device, steps: 0, total: 0, flops: 0, bytes: 0 });
    }
    step.group = groups.get(key);
    step.group.steps += step.calls > 0 ? 1 : 0;
    step.group.total += step.total;
    step.group.flops += step.calls * step.flops;
    step.group.bytes += step.calls * step.bytes;
  }
  const sorted = [...groups.values()].sort((a, b) => b.total - a.total);
  sorted.forEach((group, rank) => { group.colour = `var(--colour-${Math.min(rank, 7)})`; });
  return sorted.filter((group) => group.steps > 0);
}
const kernels = groupByKernel();

function describeStep(step) {
  const mean = step.gpu_ms ? `${duration(step.gpu_ms.mean)} on the GPU`
    : duration(step.wall_ms.mean);
  return [step.name, `${step.op} \u00b7 ${step.kernel} \u00b7 ${step.device}`, shapesOf(step),
    `mean ${mean} \u00b7 ${figure(step.gflop_per_s)} GFLOP/s \u00b7 ${figure(step.gb_per_s)} GB/s`,
    ...(step.fallback ? [`falls back: ${step.fallback}`] : [])].join("\n");
}

function withTip(node, describe) {
  const tip = byId("tip");
  node.addEventListener("pointermove", (event) => {
    tip.textContent = describe();
    tip.hidden = false;
    tip.style.left = "0";
    const left = Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20);
    const fitsBelow = event.clientY + tip.offsetHeight + 16 < innerHeight;
    tip.style.left = `${Math.max(left, 0)}px`;
    tip.style.top = `${event.clientY + (fitsBelow ? 16 : -tip.offsetHeight - 8)}px`;
  });
  node.addEventListener("pointerleave", () => { tip.hidden = true; });
  return node;
}

/** Empties a chart, and gives its width. */
function clearChart(chart, height) {
  chart.replaceChildren();
  chart.setAttribute("height", height);
  byId("tip").hidden = true;
  return chart.getBoundingClientRect().width;
}
