// The page's copy of a rolling record, which asks only for the rows that it lacks.

import { formatTime, formatValue } from './dom.js';
import { isPast } from './drawing.js';
import { SAME_TIME_S, isWithin } from './moment.js';
import { requestRows } from './requests.js';

const TURN = 2 * Math.PI;
/** Passings of a limit that are less far apart are one. */
const MERGE_S = 0.5;
const NO_LINE = { times: [], values: [] };

/** The last rows of one column, contiguous in memory. */
class RollingColumn {
  constructor(horizon, wraps) {
    this.horizon = horizon;
    this.wraps = wraps;
    this.buffer = new Float64Array(2 * horizon + 2);
    this.length = 0;
    this.last = NaN;
  }

  /** Add values. An angle starts on the turn nearest to that of `beside`. */
  add(values, beside) {
    for (let row = 0; row < values.length; row++) {
      if (this.length === this.buffer.length) {
        this.buffer.copyWithin(0, this.length - this.horizon);
        this.length = this.horizon;
      }
      let value = values[row];
      if (this.wraps && Number.isFinite(value)) {
        const near = Number.isFinite(beside?.[row]) ? beside[row] : this.last;
        if (Number.isFinite(near)) value += TURN * Math.round((near - value) / TURN);
        values[row] = value;
        this.last = value;
      }
      this.buffer[this.length] = value;
      this.length += 1;
    }
  }

  get values() {
    return this.buffer.subarray(Math.max(0, this.length - this.horizon), this.length);
  }
}

function resetFinding({ time, label }) {
  return {
    time,
    end: time,
    peak: time,
    kind: 'reset',
    level: 'INFO',
    channels: [],
    text: label,
    isMarked: true,
  };
}

function violationFinding({ earlier, ...finding }) {
  if (earlier) finding.text += ` (and ${earlier} earlier time${earlier > 1 ? 's' : ''})`;
  return finding;
}

export class LiveRun {
  channels = [];
  marks = [];
  span = [0, 0];
  step = 0;
  /** The environment that the user chose, whose rows may be yet to come. */
  env = 0;
  /** Counts the jumps of the clock. Times from before and after one do not compare. */
  clockEpoch = null;
  /** While paused, the clock's epoch of what the server holds for this page. */
  heldClockEpoch = null;
  /** By channel, the last time that it passed a limit, and how often it has. */
  #violations = new Map();
  #tab = String(Math.random()).slice(2);
  #rowsEnv = null;
  #epoch = 0;
  #end = 0;

  get source() {
    return `${this.#rowsEnv} ${this.clockEpoch}`;
  }

  get query() {
    return { clock_epoch: this.clockEpoch ?? '', tab: this.#tab };
  }

  /** Why the server's panes have nothing of these rows, if so. */
  get serverLack() {
    const hasJumped = this.heldClockEpoch !== null && this.heldClockEpoch !== this.clockEpoch;
    return hasJumped ? 'This moment is from before the clock jumped, and is no longer kept.' : '';
  }

  /** Why nothing can be shown of a time, if so. */
  lackAt(time) {
    if (this.#rowsEnv !== this.env) return 'Reading…';
    if (!this.times.length) return 'No rows are kept of this moment.';
    if (isWithin(time, this.span)) return '';
    const kept = `The page has ${this.span.map(formatTime).join(' to ')}.`;
    const why = time < this.span[0] ? 'no longer kept' : 'newer than the rows';
    return `This moment is ${why}. ${kept}`;
  }

  /** The resets, and only one finding for each channel past a limit, or those would bury them. */
  get findings() {
    const resets = this.marks.filter(({ isReset }) => isReset);
    return [...resets.map(resetFinding), ...[...this.#violations.values()].map(violationFinding)];
  }

  fetchRows() {
    return requestRows('rows', { env: this.env, since: this.#end, epoch: this.#epoch });
  }

  /** Take what `fetchRows` gave. If it is `fresh`, the rows and the channels begin anew. */
  add(rows) {
    if (rows.fresh) this.#begin(rows);
    if (rows.lost) {
      for (const column of [...this.data, ...this.references.values()]) column.add([NaN]);
      this.times.add([(rows.start - 1) / rows.fps]);
    }
    const count = rows.end - rows.start;
    const times = Float64Array.from({ length: count }, (_, i) => (rows.start + i) / rows.fps);
    this.times.add(times);
    this.data.forEach((column, place) => column.add(rows.data[place]));
    [...this.references].forEach(([place, column], i) => {
      column.add(rows.ref[i], rows.data[place]);
    });
    this.#end = rows.end;
    const kept = this.times.values;
    this.span = kept.length ? [kept[0], kept.at(-1)] : [rows.end / rows.fps, rows.end / rows.fps];
    this.channels.forEach((channel, place) => {
      this.#findViolations(channel, times, rows.data[place]);
    });
    if (rows.meta.length) this.#mark(times, rows.meta);
  }

  #begin(rows) {
    const horizon = Math.round(rows.history_s * rows.fps);
    const column = (place) => new RollingColumn(horizon, rows.channels[place].wrap);
    this.#epoch = rows.epoch;
    this.#rowsEnv = rows.env;
    this.clockEpoch = rows.clock_epoch ?? null;
    this.channels = rows.channels;
    this.places = new Map(rows.channels.map(({ id }, place) => [id, place]));
    this.#violations.clear();
    this.clips = rows.clips;
    this.step = 1 / rows.fps;
    this.refLabel = rows.ref_cols.length ? rows.ref_label : '';
    this.times = new RollingColumn(horizon, false);
    this.data = rows.channels.map((_, place) => column(place));
    this.references = new Map(rows.ref_cols.map((place) => [place, column(place)]));
    this.marks = [];
    this.previous = null;
  }

  #findViolations(channel, times, values) {
    const { id, name, group, unit, lower, upper } = channel;
    if (lower == null && upper == null) return;
    values.forEach((value, row) => {
      if (!isPast(channel, value)) return;
      const time = times[row];
      const limit = value > (upper ?? Infinity) ? upper : lower;
      let found = this.#violations.get(id);
      if (!found || time - found.end > MERGE_S) {
        const earlier = found ? found.earlier + 1 : 0;
        found = { time, kind: 'limit', level: 'ERROR', channels: [id], excess: 0, earlier };
        this.#violations.set(id, found);
      }
      found.end = time;
      const excess = Math.abs(value - limit);
      if (excess <= found.excess) return;
      found.peak = time;
      found.excess = excess;
      found.text = `${name} (${group}) is ${formatValue(value)} ${unit}, `
        + `past its limit of ${formatValue(limit)}`;
    });
  }

  /** Mark where a simulator resets or begins another clip. */
  #mark(times, [clips, , steps]) {
    times.forEach((time, row) => {
      const clip = clips[row];
      const step = steps[row];
      const isReset = step < this.previous?.step;
      const words = isReset ? ['reset'] : [];
      const isNewClip = this.previous && clip !== this.previous.clip;
      if (isNewClip) words.push(this.clips[clip] ?? `clip ${clip}`);
      if (words.length) this.marks.push({ time, isReset, label: words.join(': ') });
      this.previous = { clip, step };
    });
    this.marks = this.marks.filter((mark) => mark.time >= this.span[0]);
  }

  /** Resolve to the time and value of each channel's last sample up to a time, or null. */
  async lastSamples(ids, time) {
    const times = this.times.values;
    return ids.map((id) => {
      const values = this.data[this.places.get(id)]?.values ?? [];
      const isKnown = (value, row) => times[row] <= time + SAME_TIME_S && Number.isFinite(value);
      const row = values.findLastIndex(isKnown);
      return row < 0 ? null : [times[row], values[row]];
    });
  }

  async lines(ids, start, end) {
    const times = this.times.values;
    const first = Math.max(0, times.findLastIndex((time) => time <= start));
    const last = times.findIndex((time) => time >= end);
    const cut = (column) => column.values.slice(first, last < 0 ? times.length : last + 1);
    const timesInView = cut(this.times);
    const linesFrom = (columnAt) => new Map(ids.map((id) => {
      const column = columnAt(this.places.get(id));
      return [id, column ? { times: timesInView, values: cut(column) } : NO_LINE];
    }));
    return {
      measured: linesFrom((place) => this.data[place]),
      references: linesFrom((place) => this.references.get(place)),
      read: 1,
    };
  }
}
