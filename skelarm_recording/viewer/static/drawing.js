// What is drawn on a uPlot's canvas: lines that keep their spikes and gaps, limits and marks.

export const FONT = 'system-ui, Lato, sans-serif';
const VIOLATION = '#dc2626';
const LEVEL_COLOURS = { INFO: '#0f766e', WARN: '#b45309', ERROR: '#9f1239', FATAL: '#9f1239' };

const xOf = (plot, time) => plot.valToPos(time, 'x', true);
const yOf = (plot, value) => plot.valToPos(value, 'y', true);

/** Whether a value is past a limit by more than the rounding of a saturated float32. */
export function isPast({ lower, upper }, value) {
  const slack = (limit) => 1e-6 * Math.max(Math.abs(limit), 1);
  const isBelow = lower != null && value < lower - slack(lower);
  const isAbove = upper != null && value > upper + slack(upper);
  return isBelow || isAbove;
}

/** The path of a line. uPlot's own clips a pixel with a gap, and wants one time axis for all. */
function linePath(plot, { times, values, isHeld }) {
  const stroke = new Path2D();
  let row = 0;
  let joined = false;
  let held = NaN;
  while (row < times.length) {
    if (!Number.isFinite(values[row])) {
      joined = false;
      row++;
      continue;
    }
    const x = xOf(plot, times[row]);
    const pixelEnd = plot.posToVal((Math.floor(x) + 1 - plot.bbox.left) / devicePixelRatio, 'x');
    const first = values[row];
    let low = first;
    let high = first;
    for (row += 1; times[row] < pixelEnd && Number.isFinite(values[row]); row += 1) {
      low = Math.min(low, values[row]);
      high = Math.max(high, values[row]);
    }
    // The short lead-in makes a sample between two gaps visible.
    if (!joined) stroke.moveTo(x - devicePixelRatio, yOf(plot, first));
    else if (isHeld) stroke.lineTo(x, yOf(plot, held));
    held = values[row - 1];
    const isFalling = first > held;
    stroke.lineTo(x, yOf(plot, isFalling ? high : low));
    if (low !== high) stroke.lineTo(x, yOf(plot, isFalling ? low : high));
    joined = true;
  }
  if (isHeld && joined) stroke.lineTo(plot.bbox.left + plot.bbox.width, yOf(plot, held));
  return stroke;
}

/** Draw a line, with a dot for each sample if they lie far enough apart. */
export function drawLine(plot, line, colour, dash = []) {
  const { ctx } = plot;
  const size = devicePixelRatio;
  ctx.strokeStyle = colour;
  ctx.fillStyle = colour;
  // A browser draws a hairline many times faster, which matters where noise fills each pixel.
  ctx.lineWidth = line.times.length > 2 * plot.width ? 1 : 1.25 * size;
  ctx.lineJoin = 'round';
  ctx.setLineDash(dash.map((length) => length * size));
  ctx.stroke(linePath(plot, line));
  if (line.times.length > plot.width / 10) return;
  ctx.beginPath();
  line.values.forEach((value, row) => {
    const x = xOf(plot, line.times[row]);
    const y = yOf(plot, value);
    ctx.moveTo(x, y);
    ctx.arc(x, y, (dash.length ? 1.5 : 2.5) * size, 0, 2 * Math.PI);
  });
  ctx.fill();
}

export function drawLimits(plot, channel, colour) {
  const { ctx, bbox } = plot;
  ctx.strokeStyle = colour;
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash([2 * devicePixelRatio, 3 * devicePixelRatio]);
  ctx.beginPath();
  for (const limit of [channel.lower, channel.upper].filter((limit) => limit != null)) {
    const y = Math.round(yOf(plot, limit)) + 0.5;
    ctx.moveTo(bbox.left, y);
    ctx.lineTo(bbox.left + bbox.width, y);
  }
  ctx.stroke();
}

/** Mark the samples that are past a limit: a compared run's with hollow squares. */
export function drawViolations(plot, channel, { times, values }, isHollow = false) {
  const { ctx } = plot;
  ctx.fillStyle = VIOLATION;
  ctx.strokeStyle = VIOLATION;
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash([]);
  const size = (isHollow ? 6 : 4) * devicePixelRatio;
  values.forEach((value, row) => {
    if (!isPast(channel, value)) return;
    const square = [xOf(plot, times[row]) - size / 2, yOf(plot, value) - size / 2, size, size];
    if (isHollow) ctx.strokeRect(...square);
    else ctx.fillRect(...square);
  });
}

/** Underline the stretches without values, since a short one leaves no visible break. */
export function drawGaps(plot, { times, values }) {
  const { ctx, bbox } = plot;
  const size = devicePixelRatio;
  ctx.fillStyle = '#94a3b8';
  for (let row = 0; row < times.length; row++) {
    if (Number.isFinite(values[row])) continue;
    const left = xOf(plot, times[Math.max(row - 1, 0)]);
    while (row < times.length - 1 && !Number.isFinite(values[row])) row++;
    const width = xOf(plot, times[row]) - left + 2 * size;
    ctx.fillRect(left - size, bbox.top + bbox.height - 4 * size, width, 4 * size);
  }
}

/** Shade the time of each finding, and name those that concern this plot. */
export function drawFindings(plot, findings, isNamed) {
  const { ctx, bbox } = plot;
  const size = devicePixelRatio;
  ctx.font = `${11 * size}px ${FONT}`;
  ctx.textAlign = 'left';
  ctx.textBaseline = 'bottom';
  let firstFreeX = -Infinity;
  for (const finding of findings) {
    const left = xOf(plot, finding.time);
    const right = xOf(plot, finding.end);
    const colour = LEVEL_COLOURS[finding.level];
    ctx.fillStyle = `${colour}${right - left > 3 * size ? '18' : '50'}`;
    ctx.fillRect(left - size, bbox.top, right - left + 2 * size, bbox.height);
    if (!isNamed(finding)) continue;
    const label = finding.text.length > 70 ? `${finding.text.slice(0, 69)}…` : finding.text;
    const width = ctx.measureText(label).width + 6 * size;
    const x = Math.max(Math.min(left + 2 * size, bbox.left + bbox.width - width), bbox.left);
    if (x < firstFreeX) continue;
    const bottom = bbox.top + bbox.height - 6 * size;
    ctx.fillStyle = '#ffffffd0';
    ctx.fillRect(x, bottom - 13 * size, width, 14 * size);
    ctx.fillStyle = colour;
    ctx.fillText(label, x + 3 * size, bottom);
    firstFreeX = x + width;
  }
}

export function drawMarks(plot, marks, labelled) {
  const { ctx, bbox } = plot;
  const size = devicePixelRatio;
  ctx.font = `${11 * size}px ${FONT}`;
  ctx.textAlign = 'left';
  ctx.textBaseline = 'top';
  let firstFreeX = -Infinity;
  for (const { time, label, isReset } of marks) {
    const x = Math.round(xOf(plot, time));
    ctx.fillStyle = isReset ? LEVEL_COLOURS.INFO : '#94a3b8';
    ctx.fillRect(x, bbox.top, (isReset ? 2 : 1) * size, bbox.height);
    if (!labelled || x < firstFreeX) continue;
    const width = ctx.measureText(label).width + 8 * size;
    ctx.fillStyle = isReset ? LEVEL_COLOURS.INFO : '#e2e8f0';
    ctx.fillRect(x + size, bbox.top, width, 15 * size);
    ctx.fillStyle = isReset ? '#ffffff' : '#334155';
    ctx.fillText(label, x + 5 * size, bbox.top + 2 * size);
    firstFreeX = x + width;
  }
}
