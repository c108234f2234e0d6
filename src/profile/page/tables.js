// The headline figures and the three tables.

/**
 * A column has a `heading`, a `value` to sort by, and perhaps a `show` and a `kind` of cell.
 * Returns a function that draws the rows which pass a test.
 */
function makeTable(table, columns, rows) {
  let sorted = rows;
  let passes = () => true;
  const body = html("tbody", {});
  const cell = (column, row) => html("td", { class: column.kind ?? "" },
    ...[column.show ? column.show(row) : column.value(row)].flat());
  const draw = () => {
    body.replaceChildren();
    for (const row of sorted.filter(passes)) {
      body.append(html("tr", {}, ...columns.map((column) => cell(column, row))));
    }
  };
  const headings = columns.map((column) =>
    html("th", { class: column.kind ?? "" }, column.heading));
  headings.forEach((heading, index) => heading.addEventListener("click", () => {
    const key = (row) => columns[index].value(row) ?? -Infinity;
    const sign = heading.getAttribute("aria-sort") === "descending" ? 1 : -1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    sorted = [...rows].sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))));
    draw();
  }));
  table.append(html("thead", {}, html("tr", {}, ...headings)), body);
  draw();
  return (test) => {
    passes = test;
    draw();
  };
}

const textColumn = (heading, value, kind = "text") => ({ heading, value, kind });
const figureColumn = (heading, value) => ({ heading, value, show: (row) => figure(value(row)) });

function operatorColumn(groupOf) {
  const swatch = (row) => html("span", {
    class: "swatch",
    style: `background: ${groupOf(row).colour}; margin-left: ${14 * (row.depth ?? 0)}px`,
  });
  return { ...textColumn("Operator", (row) => row.op), show: (row) => [swatch(row), row.op] };
}

function shareColumn(rows, groupOf) {
  const largest = most(rows, (row) => row.total);
  const bar = (row) => html("span", { class: "bar" }, html("span", {
    style: `width: ${100 * row.total / largest}%; background: ${groupOf(row).colour}`,
  }));
  return {
    heading: "Share of time",
    value: (row) => row.total,
    show: (row) => [`${(100 * row.total / (totalTime || 1)).toFixed(1)}%`, bar(row)],
  };
}

function showIntervals() {
  const mebibytes = (bytes) => figure(Math.round(bytes / 2 ** 20 * 100) / 100);
  const counters = [
    ["wall_ms", "Wall time", duration],
    ["cpu_percent", "CPU %", (percent) => percent.toFixed(0)],
    ["resident_bytes", "Change in resident MiB", mebibytes],
    ["gpu_ms", "GPU time", duration],
    ["gpu_percent", "GPU %", (percent) => percent.toFixed(0)],
    ["gpu_bytes", "Change in GPU MiB", mebibytes],
  ];
  const rows = data.intervals.filter((row) => row.wall_ms || row.gpu_ms);
  const columns = [
    textColumn("Interval", (row) => printable(row.name), "wraps"),
    { heading: "Count", value: (row) => (row.wall_ms ?? row.gpu_ms).count },
  ];
  for (const [key, title, format] of counters.filter(([name]) => rows.some((row) => row[name]))) {
    const parts = { mean: `${title}: mean`, minimum: "min", maximum: "max" };
    for (const [part, heading] of Object.entries(parts)) {
      columns.push({
        heading,
        kind: part === "mean" ? "" : "faint",
        value: (row) => row[key]?.[part],
        show: (row) => (row[key] ? format(row[key][part]) : figure(null)),
      });
    }
  }
  makeTable(byId("intervals"), columns, rows);
}

function showKernels() {
  makeTable(byId("kernels"), [
    operatorColumn((group) => group),
    textColumn("Kernel", (group) => group.kernel),
    ...(hasGpu ? [textColumn("Device", (group) => group.device)] : []),
    { heading: "Steps", value: (group) => group.steps },
    shareColumn(kernels, (group) => group),
    figureColumn("GFLOP/s", (group) => rate(group.flops, group.total)),
    figureColumn("GB/s", (group) => rate(group.bytes, group.total)),
  ], kernels);
}

function showSteps() {
  const session = { heading: "Session", value: (step) => step.session };
  const mean = (step) => step.wall_ms.mean;
  const gpuTime = {
    heading: "GPU mean",
    value: (step) => step.gpu_ms?.mean,
    show: (step) => (step.gpu_ms ? duration(step.gpu_ms.mean) : figure(null)),
  };
  const fallback = textColumn("Falls back because", (step) => step.fallback ?? "", "wraps");
  const drawOnly = makeTable(byId("steps"), [
    { heading: "#", value: (step) => step.number, kind: "faint" },
    ...(data.sessions.length > 1 ? [session] : []),
    textColumn("Nodes", (step) => step.name, "wraps"),
    operatorColumn((step) => step.group),
    textColumn("Kernel", (step) => step.kernel),
    textColumn("Device", (step) => step.device),
    ...(steps.some((step) => step.fallback) ? [fallback] : []),
    textColumn("Shapes", shapesOf, "wraps faint"),
    { heading: "Calls", value: (step) => step.calls },
    { heading: "Mean", value: mean, show: (step) => duration(mean(step)) },
    ...(hasGpu ? [gpuTime] : []),
    shareColumn(steps, (step) => step.group),
    figureColumn("GFLOP/s", (step) => step.gflop_per_s),
    figureColumn("GB/s", (step) => step.gb_per_s),
  ], steps);
  byId("filter").addEventListener("input", (event) => {
    const wanted = event.target.value.toLowerCase();
    drawOnly((step) => `${step.name} ${step.op} ${step.kernel}`.toLowerCase().includes(wanted));
  });
}

function showSummary() {
  const shownSessions = 8;
  const lines = data.sessions.slice(0, shownSessions).map((session, index) =>
    `${data.sessions.length > 1 ? `Session ${index}: ` : ""}${printable(session.model)} \u00b7 ` +
    `${session.device} \u00b7 ${session.isa} \u00b7 ${session.threads} ` +
    (session.threads === 1 ? "thread" : "threads"));
  if (data.sessions.length > shownSessions) {
    lines.push(`and ${data.sessions.length - shownSessions} more`);
  }
  byId("sessions").textContent = lines.join("\n");
  const phase = (name) => data.intervals.find((interval) => interval.name === name).wall_ms;
  const time = (name, part) => (phase(name) ? duration(phase(name)[part]) : figure(null));
  const figures = [
    [time("later runs", "mean"), "mean later run"],
    [time("later runs", "minimum"), "fastest later run"],
    [time("first run", "mean"), "first run"],
    [figure(rate(sum(kernels, (group) => group.flops), totalTime)), "GFLOP/s over all steps"],
    [String(steps.length), "steps"],
  ];
  byId("figures").append(
    ...figures.map(([value, label]) => html("div", {}, html("b", {}, value), label)));
}

showSummary();
showIntervals();
showKernels();
showSteps();
