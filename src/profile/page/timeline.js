// Two timelines: all intervals, and the steps of the run that is chosen.

const LANE_HEIGHT = 26;
const MAX_LANES = 12;
const AXIS_HEIGHT = 18;

// Times are in milliseconds. A bar that holds others comes before them.
const bars = data.events.map(([isStep, index, thread, start, length]) => ({
  step: isStep ? data.steps[index] : null,
  name: isStep ? `${data.steps[index].name} (${data.steps[index].op})`
    : printable(data.intervals[index].name),
  thread,
  start: start / 1e6,
  end: (start + length) / 1e6,
})).sort((a, b) => a.start - b.start || b.end - a.end);
const intervalBars = bars.filter((bar) => !bar.step);
const runs = intervalBars.filter((bar) => bar.name === "first run" || bar.name === "later runs");
runs.forEach((run, index) => { run.label = `run ${index + 1}`; });
const lengthOf = (bar) => bar.end - bar.start;

/** Puts each bar in the first lane that is free, and gives the number of lanes. */
function assignLanes(shown) {
  const ends = [];
  for (const bar of shown) {
    const free = ends.findIndex((end) => end <= bar.start);
    bar.lane = Math.min(free < 0 ? ends.length : free, MAX_LANES - 1);
    ends[bar.lane] = bar.end;
  }
  return ends.length;
}

function drawTimeAxis(chart, { origin, from, to, x, width, height }) {
  const rough = (to - from) / Math.max(width / 130, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const spacing = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  for (let tick = Math.ceil((from - origin) / spacing); origin + tick * spacing < to; tick += 1) {
    const at = x(origin + tick * spacing);
    chart.append(svg("line", { class: "grid", x1: at, x2: at, y1: 0, y2: height }));
    if (at < width - 50) {
      const label = `${Number((tick * spacing).toPrecision(9))} ms`;
      chart.append(svg("text", { x: at + 3, y: height - 4 }, label));
    }
  }
}

function drawBar(chart, bar, left, right) {
  const y = bar.lane * LANE_HEIGHT;
  const width = Math.max(right - left - (right - left > 3 ? 1 : 0), 1);
  const colour = bar.step ? bar.step.group.colour : `var(--colour-${bar.chosen ? 0 : 7})`;
  const box = svg("rect", { x: left, y, width, height: LANE_HEIGHT - 2, rx: 2, fill: colour });
  box.addEventListener("click", () => bar.label && chooseRun(runs.indexOf(bar)));
  chart.append(withTip(box, () =>
    `${bar.step ? describeStep(bar.step) : bar.name}\nthis one: ${duration(lengthOf(bar))}`));
  const room = Math.floor((width - 8) / 6);
  const letters = [...(bar.label ?? bar.name)];
  if (room >= Math.min(letters.length, 5)) {
    const label = letters.length > room ? [...letters.slice(0, room - 1), "\u2026"] : letters;
    chart.append(svg("text", { class: "label", x: left + 4, y: y + 16 }, label.join("")));
  }
}

/** Dragging calls `zoom` with the two ends in pixels. */
function zoomOnDrag(chart, height, zoom) {
  const position = (event) => event.clientX - chart.getBoundingClientRect().left;
  const selection = svg("rect", { class: "selection", y: 0, height, width: 0 });
  let anchor = null;
  chart.append(selection);
  chart.onpointerdown = (event) => { anchor = position(event); };
  chart.onpointermove = (event) => {
    if (anchor !== null) {
      const x = Math.min(anchor, position(event));
      fill(selection, { x, width: Math.abs(position(event) - anchor) }, []);
    }
  };
  chart.onpointerup = chart.onpointerleave = (event) => {
    const [start, end] = [anchor, position(event)];
    anchor = null;
    selection.setAttribute("width", 0);
    if (start !== null && Math.abs(end - start) > 4) {
      zoom(Math.min(start, end), Math.max(start, end));
    }
  };
}

function drawTimeline(chart, shown, range) {
  if (shown.length === 0) {
    clearChart(chart, 0);
    return;
  }
  const origin = shown[0].start;
  const [from, wantedEnd] = range ?? [origin, most(shown, (bar) => bar.end)];
  const to = Math.max(wantedEnd, from + 1e-5);
  const height = assignLanes(shown) * LANE_HEIGHT + AXIS_HEIGHT;
  const width = clearChart(chart, height);
  const x = (time) => (time - from) / (to - from) * width;
  drawTimeAxis(chart, { origin, from, to, x, width, height });
  // A bar that would add no pixel is left out, so a long loop costs no more than a short one.
  const covered = Array(MAX_LANES).fill(0);
  for (const bar of shown.filter((other) => other.end >= from && other.start <= to)) {
    const [left, right] = [Math.max(x(bar.start), 0), Math.min(x(bar.end), width)];
    if (right >= covered[bar.lane] || bar.chosen) {
      drawBar(chart, bar, left, right);
      covered[bar.lane] = Math.max(right, left + 1);
    }
  }
  const time = (pixel) => from + pixel / width * (to - from);
  zoomOnDrag(chart, height, (left, right) => drawTimeline(chart, shown, [time(left), time(right)]));
  chart.ondblclick = () => drawTimeline(chart, shown);
}

/** Without a whole run in the trace, shows the steps that it has. */
function chooseRun(index) {
  const run = runs[index];
  runs.forEach((other) => { other.chosen = other === run; });
  byId("run").value = index;
  const isWithin = (bar) =>
    bar.thread === run.thread && bar.start >= run.start && bar.end <= run.end;
  drawTimeline(byId("overview"), intervalBars);
  const isPart = (bar) => bar.step || (hasGpu && bar.name === "deliver");
  drawTimeline(byId("timeline"), bars.filter((bar) => isPart(bar) && (!run || isWithin(bar))));
}

function showTimelines() {
  const select = byId("run");
  const later = runs.filter((run) => run.name === "later runs")
    .sort((a, b) => lengthOf(a) - lengthOf(b));
  const median = later[Math.floor((later.length - 1) / 2)];
  runs.forEach((run, index) => select.append(html("option", { value: index },
    `Run ${index + 1}: ${duration(lengthOf(run))}${run === median ? " (median)" : ""}`)));
  select.hidden = runs.length === 0;
  select.addEventListener("change", () => chooseRun(Number(select.value)));
  addEventListener("resize", () => chooseRun(Number(select.value)));
  if (data.dropped_trace_events > 0) {
    byId("dropped").textContent = "The trace was full: it lacks the last " +
      `${data.dropped_trace_events} events, which the tables do count.`;
  }
  chooseRun(Math.max(runs.indexOf(median), 0));
}

showTimelines();
