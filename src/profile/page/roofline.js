// Each step's speed against its operations for each byte, under the CPU's ceilings.

const PLOT = { height: 340, left: 52, right: 12, top: 12, bottom: 38 };

/** From values to pixels, with a tick at each power of ten. */
function logScale(low, high, start, end) {
  const scale = (value) => start + Math.log(value / low) / Math.log(high / low) * (end - start);
  const [first, last] = [Math.ceil(Math.log10(low)), Math.floor(Math.log10(high))];
  const ticks = Array.from({ length: last - first + 1 }, (_, index) => 10 ** (first + index));
  return Object.assign(scale, { low, high, ticks });
}

function drawRooflineAxes(chart, x, y, width) {
  const [bottom, right] = [PLOT.height - PLOT.bottom, width - PLOT.right];
  for (const tick of x.ticks) {
    chart.append(svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: PLOT.top, y2: bottom }),
      svg("text", { x: x(tick), y: bottom + 14, "text-anchor": "middle" }, figure(tick)));
  }
  for (const tick of y.ticks) {
    chart.append(svg("line", { class: "grid", x1: PLOT.left, x2: right, y1: y(tick), y2: y(tick) }),
      svg("text", { x: PLOT.left - 6, y: y(tick) + 4, "text-anchor": "end" }, figure(tick)));
  }
  chart.append(
    svg("path", { class: "axis", d: `M${PLOT.left} ${PLOT.top}V${bottom}H${right}` }),
    svg("text", { x: (PLOT.left + right) / 2, y: PLOT.height - 4, "text-anchor": "middle" },
      "operations for each byte"),
    svg("text", { transform: `translate(11 ${bottom / 2}) rotate(-90)`, "text-anchor": "middle" },
      "GFLOP/s"));
}

function drawRoofs(chart, x, y) {
  const peak = data.ceilings.gflop_per_s;
  const slopes = [
    ["L2 cache", data.ceilings.cache_gb_per_s, "roof dashed"],
    ["memory", data.ceilings.memory_gb_per_s, "roof"],
  ];
  for (const [name, bandwidth, kind] of slopes) {
    const start = Math.max(x.low, y.low / bandwidth);
    const corners = [[start, start * bandwidth], [peak / bandwidth, peak], [x.high, peak]]
      .map(([intensity, speed]) => [x(intensity), y(speed)]);
    const [[x0, y0], [x1, y1]] = corners;
    const degrees = Math.atan2(y1 - y0, x1 - x0) * 180 / Math.PI;
    const transform = `translate(${x0} ${y0}) rotate(${degrees})`;
    const label = `${name} ${figure(bandwidth)} GB/s`;
    chart.append(svg("polyline", { class: kind, points: corners.join(" ") }),
      svg("text", { class: "strong", transform, x: 14, y: -5 }, label));
  }
  // Steps crowd the right end of the roof, and seldom reach its left.
  const corner = { x: x(peak / data.ceilings.cache_gb_per_s), y: y(peak) - 6 };
  chart.append(svg("text", { class: "strong", ...corner }, `float32 ${figure(peak)} GFLOP/s`));
}

function drawRoofline() {
  const chart = byId("roofline");
  const points = steps.filter((step) => step.device === "cpu" && step.gflop_per_s && step.gb_per_s)
    .sort((a, b) => b.total - a.total);
  const leftOut = hasGpu ? " Steps on a GPU are left out, since the ceilings are the CPU's." : "";
  if (points.length === 0) {
    clearChart(chart, 0);
    byId("ceilings").textContent =
      `No step did arithmetic${hasGpu ? " on the CPU" : ""}.${leftOut}`;
    return;
  }
  const { gflop_per_s: peak, cache_gb_per_s: cache, memory_gb_per_s: memory } = data.ceilings;
  const width = clearChart(chart, PLOT.height);
  const intensity = (step) => step.flops / step.bytes;
  const speed = (step) => step.gflop_per_s;
  const x = logScale(Math.min(least(points, intensity), peak / cache / 5) / 1.5,
    Math.max(most(points, intensity), 3 * peak / memory) * 1.5, PLOT.left, width - PLOT.right);
  const y = logScale(Math.min(least(points, speed), peak / 20) / 1.5,
    Math.max(most(points, speed), peak) * 2, PLOT.height - PLOT.bottom, PLOT.top);
  drawRooflineAxes(chart, x, y, width);
  drawRoofs(chart, x, y);
  const largest = Math.max(points[0].total, totalTime / 15);
  for (const step of points) {
    const dot = svg("circle", {
      cx: x(intensity(step)),
      cy: y(speed(step)),
      r: Math.max(11 * Math.sqrt(step.total / largest), 3),
      fill: step.group.colour,
    });
    chart.append(withTip(dot, () => describeStep(step)));
  }
  const { isa, threads } = data.ceilings;
  byId("ceilings").textContent = "A dot is a step, and its area is its time. The ceilings were " +
    `measured for this page, with ${isa} on ${threads} ${threads === 1 ? "thread" : "threads"}. ` +
    "Winograd and integer kernels can pass the float32 ceiling." + leftOut;
}

drawRoofline();
addEventListener("resize", drawRoofline);
