// Draws each timeline, and zooms it. Times are nanoseconds since the trial's start.
"use strict";
const LANE = 24, AXIS = 38, SHORTEST_VIEW = 100;

function unitOf(time) {
  return [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => time >= size) ?? [1, "ns"];
}

function show(time) {
  const [size, unit] = unitOf(Math.abs(time));
  return `${Number((time / size).toPrecision(4))} ${unit}`;
}

// The layout of `numbers` is in timeline.rs.
function groupsOf({ numbers, exact }) {
  const groups = [];
  for (let at = 0, from = 0; at < numbers.length; at += exact ? 2 : 8) {
    from += numbers[at];
    const to = from + numbers[at + 1], span = (place) => [from + numbers[at + place], from + numbers[at + place] + numbers[at + place + 1]];
    groups.push(exact ? { from, to, count: 1, longest: [from, to] } : { from, to, count: numbers[at + 2], busy: numbers[at + 3], longest: span(4), gap: span(6) });
  }
  return groups;
}

function timeline(figure) {
  const { whole, closeUp, lanes } = JSON.parse(figure.dataset.timeline);
  const canvas = figure.querySelector("canvas"), output = figure.querySelector("output"), pen = canvas.getContext("2d");
  const height = lanes.length * LANE + AXIS;
  let [from, to] = whole, left = 0, width = 1;
  lanes.forEach((lane) => (lane.groups = groupsOf(lane)));
  const across = (time) => left + ((time - from) / (to - from)) * width;
  const timeAt = (event) => from + ((event.offsetX - left) / width) * (to - from);

  function drawAxis() {
    const rough = ((to - from) * 110) / width, decade = 10 ** Math.floor(Math.log10(rough));
    const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
    // Once zoomed in, ticks count from a round time, which keeps them short.
    const origin = to > 100 * step ? Math.floor(from / step) * step : 0, [size, unit] = unitOf(to - origin);
    pen.textAlign = "center";
    for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
      pen.fillStyle = "#ddd";
      pen.fillRect(across(tick * step), 0, 1, height - AXIS + 4);
      pen.fillStyle = "#333";
      pen.fillText(Number(((tick * step - origin) / size).toPrecision(6)), across(tick * step), height - AXIS + 13);
    }
    const [originSize, originUnit] = unitOf(origin);
    pen.fillText(`time (${unit}) since ${origin ? `${origin / originSize} ${originUnit} into the trial` : "the trial's start"}`, left + width / 2, height - 8);
  }

  function drawLane(lane, top) {
    const thickness = lane.thin ? 7 : 16;
    const bar = (start, end, colour, alpha) => {
      if (end < from || start > to || end < start) return;
      const x = across(Math.max(start, from));
      pen.fillStyle = colour;
      pen.globalAlpha = alpha;
      pen.fillRect(x, top + (LANE - thickness) / 2, Math.max(across(Math.min(end, to)) - x, 0.5), thickness);
    };
    for (const { from: start, to: end, count, longest, gap } of lane.groups) {
      if (count > 1) [[start, gap[0]], [gap[1], end]].forEach((half) => bar(...half, lane.colour, 0.4));
      bar(...longest, lane.colour, 1);
      if (lane.deadline !== null) bar(longest[0] + lane.deadline + 1, longest[1], "black", 1);
    }
    pen.globalAlpha = 1;
    pen.fillStyle = "#1b1b1b";
    pen.textAlign = "right";
    pen.fillText(`${lane.name} ${lane.shows}`, left - 8, top + LANE / 2, left - 10);
  }

  function draw() {
    // A canvas has a greatest size.
    const ratio = Math.min(devicePixelRatio, 30000 / height);
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [canvas.clientWidth * ratio, height * ratio];
    pen.scale(ratio, ratio);
    [pen.font, pen.textBaseline] = ["13px system-ui, sans-serif", "middle"];
    left = Math.min(canvas.clientWidth / 3, 12 + Math.max(...lanes.map((lane) => pen.measureText(`${lane.name} ${lane.shows}`).width)));
    width = Math.max(canvas.clientWidth - left - 16, 1);
    drawAxis();
    lanes.forEach((lane, row) => drawLane(lane, row * LANE));
  }

  function view(start, end) {
    const length = Math.min(Math.max(end - start, SHORTEST_VIEW), Math.max(whole[1] - whole[0], SHORTEST_VIEW));
    from = Math.max(Math.min(start, whole[1] - length), whole[0]);
    to = from + length;
    Object.assign(figure.dataset, { from, to });
    output.value = `${show(length)} in view`;
    draw();
  }

  function zoom(factor, about = (from + to) / 2) {
    factor = Math.max(factor, SHORTEST_VIEW / (to - from));
    view(about - (about - from) * factor, about + (to - about) * factor);
  }
  const move = (by) => view(from + by, to + by);

  function describe(event) {
    const lane = lanes[Math.floor(event.offsetY / LANE)], time = timeAt(event);
    const place = lane?.groups.findLastIndex((group) => group.from <= time) ?? -1;
    if (place < 0) return;
    // Responses may overlap, so the last to begin need not be the last to end.
    const begun = lane.groups.slice(0, place + 1), next = lane.groups[place + 1];
    const group = begun.findLast((own) => own.to >= time) ?? begun.reduce((a, b) => (b.to > a.to ? b : a)), length = ([start, end]) => show(end - start);
    if (time > group.to) output.value = next ? `${lane.name}: a gap of ${length([group.to, next.from])}` : "";
    else if (group.count === 1) output.value = `${lane.name} ${lane.shows}: ${length(group.longest)}`;
    else output.value = `${lane.name} ${lane.shows}: ${group.count} spans, ${show(group.busy)} in all; the longest ${length(group.longest)}, the longest gap ${length(group.gap)}`;
  }

  const actions = { whole: () => view(...whole), worst: () => view(...closeUp), in: () => zoom(0.25), out: () => zoom(4) };
  const keys = { "+": actions.in, "=": actions.in, "-": actions.out, ArrowLeft: () => move((from - to) / 4), ArrowRight: () => move((to - from) / 4) };
  figure.querySelectorAll("[data-action]").forEach((button) => (button.onclick = actions[button.dataset.action]));
  figure.closest("section").querySelectorAll(".worst button").forEach((button) => (button.onclick = () => {
    const [start, end] = [Number(button.dataset.from), Number(button.dataset.to)];
    view(start - (end - start) / 2, end + (end - start) / 2);
    figure.scrollIntoView({ block: "nearest" });
  }));
  canvas.onkeydown = (event) => keys[event.key]?.();
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(event.deltaY < 0 ? 0.7 : 1 / 0.7, timeAt(event));
  }, { passive: false });
  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => (event.buttons ? move((-event.movementX / width) * (to - from)) : describe(event));
  addEventListener("resize", draw);
  view(...whole);
}

document.querySelectorAll(".timeline").forEach(timeline);
