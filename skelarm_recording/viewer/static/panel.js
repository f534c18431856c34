// One plot of the stack, with its legend.

import { element, formatValue, nameTag } from './dom.js';
import { FONT, drawGaps, drawLimits, drawMarks, drawViolations, isPast, linePath } from './drawing.js';

// Red is left out, since it marks violations.
export const COLOURS = [
  '#2563eb', '#e08a00', '#12935c', '#8b5cf6', '#0aa5c2', '#8a5a2b', '#d667b4', '#5b6b7c',
];
const AXIS = {
  stroke: '#5b6b7c',
  font: `11px ${FONT}`,
  grid: { stroke: '#edf1f6', width: 1 },
  ticks: { show: false },
};

/** Tick labels with just the digits that tell them apart. */
function ticks(values, step, suffix = '') {
  const digits = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
  const half = Math.abs(step * 10 ** digits - 2.5) < 1e-6 ? 1 : 0;
  return values.map((value) => {
    const plain = value.toFixed(Math.min(digits + half, 20));
    return (plain.length > 8 && !suffix ? value.toExponential(2) : plain) + suffix;
  });
}

function limitText({ id, lower, upper, limit_note: note }) {
  if (lower == null && upper == null) return id;
  return `${id}\nlimits ${formatValue(lower)} to ${formatValue(upper)}${note ? ` (${note})` : ''}`;
}

export class Panel {
  #range = { x: [0, 1], y: [0, 1] };
  #marks = [];

  /** `members` have a `channel` and its `place`. `input` takes the pointer's gestures. */
  constructor(parent, members, isTop, input) {
    this.isTop = isTop;
    this.members = members.map((member, i) => {
      const swatch = element('span', { className: 'swatch' });
      swatch.style.background = COLOURS[i];
      const value = element('span', { className: 'value' });
      const name = nameTag(member.channel.name, limitText(member.channel));
      const entry = element('span', { className: 'entry' }, swatch, name, value);
      return { ...member, colour: COLOURS[i], entry, value };
    });
    const { group, unit } = members[0].channel;
    const unitTag = element('span', { className: 'unit' }, unit ? ` (${unit})` : '');
    const title = element('h2', { className: 'name' }, group, unitTag);
    this.legend = element('div', { className: 'legend' }, title, ...this.members.map((m) => m.entry));
    this.root = element('section', { className: 'panel' }, this.legend);
    parent.append(this.root);
    this.plot = new uPlot(this.#options(input), this.#blank(), this.root);
    this.cursor = element('div', { className: 'cursor' });
    this.plot.over.append(this.cursor);
    this.#listen(input);
  }

  #blank() {
    return [[0, 1], ...Array(2 * this.members.length).fill([NaN, NaN])];
  }

  #options(input) {
    const line = { auto: false, paths: linePath, width: 1.25 };
    return {
      width: this.root.clientWidth,
      height: 150,
      padding: [6, 22, 0, 0],
      legend: { show: false },
      cursor: { x: false, y: false, points: { show: false }, drag: { setScale: false, dist: 4 } },
      scales: { x: { time: false, range: () => this.#range.x }, y: { range: () => this.#range.y } },
      axes: [
        { ...AXIS, size: 22, space: 90, values: (_, values, __, ___, step) => ticks(values, step, ' s') },
        { ...AXIS, size: 60, space: 24, values: (_, values, __, ___, step) => ticks(values, step) },
      ],
      series: [
        {},
        ...this.members.map(({ colour }) => ({ ...line, stroke: colour, points: { size: 5, fill: colour } })),
        ...this.members.map(({ colour }) => ({ ...line, stroke: colour, dash: [6, 4], points: { show: false } })),
      ],
      hooks: {
        draw: [(plot) => this.#decorate(plot)],
        setSelect: [(plot) => {
          const { left, width } = plot.select;
          plot.setSelect({ left: 0, width: 0 }, false);
          if (width > 0) input.zoomTo(plot.posToVal(left, 'x'), plot.posToVal(left + width, 'x'));
        }],
      },
    };
  }

  #listen(input) {
    const { over } = this.plot;
    const timeOf = (event) => this.plot.posToVal(event.clientX - over.getBoundingClientRect().left, 'x');
    over.addEventListener('mousemove', (event) => input.hover(timeOf(event)));
    over.addEventListener('mouseleave', () => input.hover(null));
    let pressedAt = 0;
    over.addEventListener('mousedown', (event) => { pressedAt = event.clientX; });
    over.addEventListener('click', (event) => {
      if (Math.abs(event.clientX - pressedAt) < 4) input.seek(timeOf(event));
    });
    over.addEventListener('dblclick', () => input.fit());
    over.addEventListener('wheel', (event) => {
      const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (event.ctrlKey || event.metaKey) input.zoomBy(Math.exp(event.deltaY / 300), timeOf(event));
      else if (sideways) input.pan((event.deltaX || event.deltaY) / over.clientWidth);
      else return;
      event.preventDefault();
    }, { passive: false });
  }

  #decorate(plot) {
    const { ctx, bbox } = plot;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    this.members.forEach(({ channel, colour }, i) => {
      drawLimits(plot, channel, colour);
      if (this.isWhole) drawGaps(plot, plot.data[1 + i]);
      drawViolations(plot, channel, plot.data[1 + i]);
    });
    drawMarks(plot, this.#marks, this.isTop);
    ctx.restore();
  }

  /** Take `height` pixels in all, if that leaves the plot enough. */
  resize(height) {
    const size = {
      width: this.root.clientWidth,
      height: Math.min(Math.max(Math.floor(height) - this.legend.offsetHeight - 6, 120), 420),
    };
    if (size.width !== this.plot.width || size.height !== this.plot.height) this.plot.setSize(size);
  }

  draw(lines, [start, end], marks) {
    const nothing = new Float64Array(lines.times.length).fill(NaN);
    const values = this.members.map(({ place }) => lines.values.get(place));
    const references = this.members.map(({ place }) => lines.references.get(place) ?? nothing);
    this.members.forEach(({ channel, entry, value }, i) => {
      entry.classList.toggle('past', values[i].some((each) => isPast(channel, each)));
      value.classList.toggle('paired', references[i].some(Number.isFinite));
    });
    // A browser draws a hairline many times faster, which matters where noise fills each pixel.
    const width = lines.times.length > 2 * this.plot.width ? 1 / devicePixelRatio : 1.25;
    for (const series of this.plot.series) series.width = width;
    this.isWhole = lines.read === 1;
    this.#marks = marks.filter(({ time }) => start <= time && time <= end);
    this.#range = { x: [start, end], y: this.#valueRange([...values, ...references]) };
    this.plot.setData(lines.times.length ? [lines.times, ...values, ...references] : this.#blank());
    Object.assign(this.root.dataset, { start, end, points: lines.times.length });
  }

  #valueRange(columns) {
    let [low, high] = [Infinity, -Infinity];
    for (const column of columns) {
      for (const value of column) {
        if (!Number.isFinite(value)) continue;
        low = Math.min(low, value);
        high = Math.max(high, value);
      }
    }
    if (low > high) return [-1, 1];
    // A far limit would flatten the lines, so only a near one is brought into view.
    const reach = (high - low) * (this.members.length === 1 ? 4 : 0.5);
    const limits = this.members
      .flatMap(({ channel }) => [channel.lower, channel.upper])
      .filter((limit) => limit != null && low - reach <= limit && limit <= high + reach);
    [low, high] = [Math.min(low, ...limits), Math.max(high, ...limits)];
    const size = Math.max(Math.abs(low), Math.abs(high));
    const margin = high - low > Math.max(1e-9 * size, 1e-12) ? 0.08 * (high - low) : 0.1 * size + 1e-3;
    return [low - margin, high + margin];
  }

  moveCursor(time) {
    const [start, end] = this.#range.x;
    this.cursor.hidden = time < start || time > end;
    this.cursor.style.left = `min(${(100 * (time - start)) / (end - start)}%, 100% - 1px)`;
  }

  /** Show the values of one row, each with its reference. */
  readOut(lines, row) {
    for (const { channel, place, value } of this.members) {
      const [own, reference] = [lines.values.get(place)?.[row], lines.references.get(place)?.[row]];
      const paired = Number.isFinite(reference) ? ` (${formatValue(reference)})` : '';
      value.textContent = formatValue(own) + paired;
      value.title = Number.isFinite(own) ? String(own) : '';
      value.classList.toggle('bad', isPast(channel, own));
    }
  }

  remove() {
    this.plot.destroy();
    this.root.remove();
  }
}
