// One plot of the stack, with its legend.

import { clamp, element, formatValue, nameTag, setText } from './dom.js';
import {
  FONT, drawFindings, drawGaps, drawLimits, drawLine, drawMarks, drawViolations, isPast,
} from './drawing.js';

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

let pointerX = null;

const MAX_LABEL = 9;
const BLANK = [[0, 1], [null, null]];

/** A compared run's colour. Noise fills the gaps of dashes, so they would not tell it apart. */
function darker(colour) {
  const darken = (hex) => Math.round(0.62 * parseInt(hex, 16)).toString(16).padStart(2, '0');
  return colour.replace(/\w\w/g, darken);
}

/** Tick labels with the digits that tell them apart, and a `base` to add if those are many. */
function ticks(values, step, maxLength = MAX_LABEL) {
  let digits = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
  const isQuarters = Math.abs(step * 10 ** digits - 2.5) < 1e-6;
  if (isQuarters) digits += 1;
  const plain = values.map((value) => value.toFixed(Math.min(digits, 100)));
  if (plain.every((label) => label.length <= maxLength)) return { labels: plain };
  const short = (value) => (
    Math.abs(value) < step / 100 ? '0' : Number(value.toPrecision(3)).toExponential()
  );
  if (Math.abs(values[0]) < 20 * step) return { labels: values.map(short) };
  return { labels: values.map((value) => `+${short(value - values[0])}`), base: plain[0] };
}

function timeLabels(values, step) {
  return ticks(values, step, Infinity).labels.map((label) => `${label} s`);
}

/** Adapt a function of the ticks and their step to the arguments that uPlot gives. */
function axisLabels(labelsOf) {
  return (plot, values, axis, space, step) => labelsOf(values, step);
}

/** A reading's value, with its age if it is the last before a gap. */
function readingText({ value, age } = {}) {
  if (age === undefined) return formatValue(value);
  return `${formatValue(value)}, ${age.toFixed(age < 1 ? 2 : 1)} s old`;
}

function limitText({ id, lower, upper, limit_note: note }) {
  if (lower == null && upper == null) return id;
  return `${id}\nlimits ${formatValue(lower)} to ${formatValue(upper)}${note ? ` (${note})` : ''}`;
}

export class Panel {
  #range = { x: [0, 1], y: [0, 1] };
  #marks = [];
  #findings = [];
  #lines = [];

  /** `plottedIds` are those of all plots. `input` takes the pointer's gestures. */
  constructor(parent, channels, { isTop, isCompared, plottedIds }, input) {
    this.plottedIds = plottedIds;
    this.isTop = isTop;
    this.isCompared = isCompared;
    this.members = channels.map((channel, i) => {
      const swatch = element('span', { className: 'swatch' });
      swatch.style.background = COLOURS[i];
      const value = element('span', { className: 'value of-moment' });
      const name = nameTag(channel.name, limitText(channel));
      const entry = element('span', { className: 'entry' }, swatch, name, value);
      const referenceColour = isCompared ? darker(COLOURS[i]) : COLOURS[i];
      return { channel, colour: COLOURS[i], referenceColour, entry, value };
    });
    const { group, unit } = channels[0];
    const unitTag = element('span', { className: 'unit' }, unit ? ` (${unit})` : '');
    const title = element('h2', { className: 'name' }, group, unitTag);
    this.base = element('span', { className: 'base' });
    this.remark = element('p', { className: 'remark', hidden: true }, 'No values in view.');
    const entries = this.members.map(({ entry }) => entry);
    this.legend = element('div', { className: 'legend' }, title, this.base, ...entries);
    this.root = element('section', { className: 'panel' }, this.legend);
    parent.append(this.root);
    this.plot = new uPlot(this.#options(input), BLANK, this.root);
    this.cursor = element('div', { className: 'cursor' });
    this.plot.over.append(this.cursor, this.remark);
    this.#listen(input);
  }

  #options(input) {
    return {
      width: this.root.clientWidth,
      height: 150,
      padding: [6, 22, 0, 0],
      legend: { show: false },
      cursor: { x: false, y: false, points: { show: false }, drag: { setScale: false, dist: 4 } },
      scales: {
        x: { time: false, range: () => this.#range.x },
        y: { range: () => this.#range.y },
      },
      axes: [
        { ...AXIS, size: 22, space: 90, values: axisLabels(timeLabels) },
        { ...AXIS, size: 68, space: 24, values: axisLabels(this.#valueLabels.bind(this)) },
      ],
      series: [{}, { auto: false }],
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

  #valueLabels(values, step) {
    const { labels, base } = ticks(values, step);
    this.base.textContent = base ? `axis from ${base}` : '';
    this.root.dataset.labels = labels.join(' ');
    return labels;
  }

  #listen(input) {
    const { over } = this.plot;
    const timeOf = ({ clientX }) => (
      this.plot.posToVal(clientX - over.getBoundingClientRect().left, 'x')
    );
    // A browser also reports a pointer at rest when the page moves under it.
    over.addEventListener('mousemove', (event) => {
      if (event.screenX !== pointerX) input.hover(timeOf(event));
      pointerX = event.screenX;
    });
    over.addEventListener('mouseleave', () => {
      pointerX = null;
      input.hover(null);
    });
    let pressedAt = 0;
    over.addEventListener('mousedown', (event) => { pressedAt = event.clientX; });
    over.addEventListener('click', (event) => {
      if (Math.abs(event.clientX - pressedAt) < 4) input.seek(timeOf(event));
    });
    over.addEventListener('dblclick', () => input.fit());
    over.addEventListener('wheel', (event) => {
      const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
      const isZoom = event.ctrlKey || event.metaKey;
      if (isZoom) input.zoomBy(Math.exp(event.deltaY / 300), timeOf(event));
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
    const ids = this.members.map(({ channel }) => channel.id);
    // A finding is named on the plots of its channels, or on the top one if there are none.
    const isNamed = ({ channels }) => {
      const plotted = channels.filter((id) => this.plottedIds.includes(id));
      return plotted.length ? plotted.some((id) => ids.includes(id)) : this.isTop;
    };
    this.#lines.forEach(({ measured, reference }, i) => {
      const { channel, colour, referenceColour } = this.members[i];
      drawLimits(plot, channel, colour);
      drawLine(plot, measured, colour);
      drawLine(plot, reference, referenceColour, [6, 4]);
      if (this.isWhole) drawGaps(plot, measured);
    });
    drawFindings(plot, this.#findings, isNamed);
    drawMarks(plot, this.#marks, this.isTop);
    // Last, or the label of a finding could hide the very samples that it is about.
    this.#lines.forEach(({ measured, reference }, i) => {
      const { channel } = this.members[i];
      drawViolations(plot, channel, measured);
      if (this.isCompared) drawViolations(plot, channel, reference, true);
    });
    ctx.restore();
  }

  /** Take `height` pixels in all, if that leaves the plot enough. */
  resize(height) {
    const size = {
      width: this.root.clientWidth,
      height: clamp(Math.floor(height) - this.legend.offsetHeight - 6, 120, 900),
    };
    const hasChanged = size.width !== this.plot.width || size.height !== this.plot.height;
    if (hasChanged) this.plot.setSize(size);
  }

  draw(lines, [start, end], marks, findings) {
    this.#lines = this.members.map(({ channel: { id } }) => (
      { measured: lines.measured.get(id), reference: lines.references.get(id) }
    ));
    this.members.forEach(({ channel, entry, value }, i) => {
      const { measured, reference } = this.#lines[i];
      const passesLimit = ({ values }) => values.some((each) => isPast(channel, each));
      entry.classList.toggle('past', this.#ofRuns(measured, reference).some(passesLimit));
      value.classList.toggle('paired', reference.values.some(Number.isFinite));
    });
    const columns = this.#lines.flatMap(({ measured, reference }) => (
      [measured.values, reference.values]
    ));
    this.isWhole = lines.read === 1;
    this.remark.hidden = !this.isWhole || columns.some((column) => column.some(Number.isFinite));
    this.#marks = marks.filter(({ time }) => start <= time && time <= end);
    const isInView = (finding) => start <= finding.end && finding.time <= end;
    this.#findings = findings.filter((finding) => !finding.isMarked && isInView(finding));
    this.#range = { x: [start, end], y: this.#valueRange(columns) };
    this.plot.setData(BLANK);
    Object.assign(this.root.dataset, { start, end, points: this.#lines[0].measured.times.length });
  }

  /** Limits apply to what a run measured, and so to a reference only if that is a second run. */
  #ofRuns(measured, reference) {
    return this.isCompared ? [measured, reference] : [measured];
  }

  #valueRange(columns) {
    let low = Infinity;
    let high = -Infinity;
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
    low = Math.min(low, ...limits);
    high = Math.max(high, ...limits);
    const size = Math.max(Math.abs(low), Math.abs(high));
    const isFlat = high - low <= Math.max(1e-9 * size, 1e-12);
    const margin = isFlat ? 0.1 * size + 1e-3 : 0.08 * (high - low);
    return [low - margin, high + margin];
  }

  moveCursor(time) {
    const [start, end] = this.#range.x;
    this.cursor.hidden = time < start || time > end;
    const width = this.plot.bbox.width / devicePixelRatio;
    const x = Math.min((width * (time - start)) / (end - start), width - 1);
    this.cursor.style.transform = `translateX(${Math.round(x)}px)`;
  }

  /** Show each channel's reading, with its reference's. Both are by id. */
  readOut(readings, references) {
    for (const { channel, value } of this.members) {
      const measured = readings.get(channel.id);
      const reference = references.get(channel.id);
      const bracket = Number.isFinite(reference?.value) ? ` (${readingText(reference)})` : '';
      const passesLimit = (reading) => isPast(channel, reading?.value);
      setText(value, readingText(measured) + bracket);
      value.title = Number.isFinite(measured?.value) ? String(measured.value) : '';
      value.classList.toggle('bad', this.#ofRuns(measured, reference).some(passesLimit));
      value.classList.toggle('old', measured?.age !== undefined);
    }
  }

  remove() {
    this.plot.destroy();
    this.root.remove();
  }
}
