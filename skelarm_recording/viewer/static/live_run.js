// The page's copy of a rolling record, which asks only for the rows that it lacks.

import { formatTime, formatValue } from './dom.js';
import { isPast } from './drawing.js';
import { SAME_TIME_S, isWithin } from './moment.js';
import { requestRows } from './requests.js';

const TURN = 2 * Math.PI;
const MERGE_S = 0.5;

/** The last rows of one column, contiguous in memory. */
class Column {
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
        values[row] = this.last = value;
      }
      this.buffer[this.length++] = value;
    }
  }

  get values() {
    return this.buffer.subarray(Math.max(0, this.length - this.horizon), this.length);
  }
}

export class LiveRun {
  channels = [];
  marks = [];
  span = [0, 0];
  step = 0;
  /** The environment that the user chose, whose rows may be yet to come. */
  env = 0;
  segment = null;
  /** While paused, the epoch of what the server holds for this page. */
  heldSegment = null;
  /** By channel, the last time that it passed a limit, and how often it has. */
  #violations = new Map();
  #tab = String(Math.random()).slice(2);
  #rowsEnv = null;
  #epoch = 0;
  #end = 0;

  get source() {
    return `${this.#rowsEnv} ${this.segment}`;
  }

  get query() {
    return { segment: this.segment ?? '', tab: this.#tab };
  }

  /** Why the server's panes have nothing of these rows, if so. */
  get serverLack() {
    const hasJumped = this.heldSegment !== null && this.heldSegment !== this.segment;
    return hasJumped ? 'This moment is from before the clock jumped, and is no longer kept.' : '';
  }

  /** Why nothing can be shown of a time, if so. */
  lackAt(time) {
    if (this.#rowsEnv !== this.env) return 'Reading…';
    if (!this.times.length) return 'No rows are kept of this moment.';
    if (isWithin(time, this.span)) return '';
    const kept = `The page has ${this.span.map(formatTime).join(' to ')}.`;
    return `This moment is ${time < this.span[0] ? 'no longer kept' : 'newer than the rows'}. ${kept}`;
  }

  /** The resets, and one finding for each channel that passed a limit, which else would bury them. */
  get findings() {
    const resets = this.marks.filter(({ isReset }) => isReset).map(({ time, label }) => (
      { time, end: time, peak: time, kind: 'reset', level: 'INFO', channels: [], text: label, isMarked: true }));
    const violations = [...this.#violations.values()].map(({ text, earlier, ...found }) => (
      { ...found, text: earlier ? `${text} (and ${earlier} earlier time${earlier > 1 ? 's' : ''})` : text }));
    return [...resets, ...violations];
  }

  fetchRows() {
    return requestRows('rows', { env: this.env, since: this.#end, epoch: this.#epoch });
  }

  /** Take what `fetchRows` gave. If it is `fresh`, the record begins anew, perhaps with other channels. */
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
    [...this.references].forEach(([place, column], i) => column.add(rows.ref[i], rows.data[place]));
    this.#end = rows.end;
    const kept = this.times.values;
    this.span = kept.length ? [kept[0], kept.at(-1)] : [rows.end / rows.fps, rows.end / rows.fps];
    this.channels.forEach((channel, place) => this.#findViolations(channel, times, rows.data[place]));
    if (rows.meta.length) this.#mark(times, rows.meta);
  }

  #begin(rows) {
    const horizon = Math.round(rows.history_s * rows.fps);
    const column = (place) => new Column(horizon, rows.channels[place].wrap);
    this.#epoch = rows.epoch;
    this.#rowsEnv = rows.env;
    this.segment = rows.segment ?? null;
    this.channels = rows.channels;
    this.places = new Map(rows.channels.map(({ id }, place) => [id, place]));
    this.#violations.clear();
    this.clips = rows.clips;
    this.step = 1 / rows.fps;
    this.refLabel = rows.ref_cols.length ? rows.ref_label : '';
    this.times = new Column(horizon, false);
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
      const [time, limit] = [times[row], value > (upper ?? Infinity) ? upper : lower];
      let found = this.#violations.get(id);
      if (!found || time - found.end > MERGE_S) {
        found = { time, kind: 'limit', level: 'ERROR', channels: [id], excess: 0, earlier: found ? found.earlier + 1 : 0 };
        this.#violations.set(id, found);
      }
      found.end = time;
      if (Math.abs(value - limit) <= found.excess) return;
      const text = `${name} (${group}) is ${formatValue(value)} ${unit}, past its limit of ${formatValue(limit)}`;
      Object.assign(found, { peak: time, excess: Math.abs(value - limit), text });
    });
  }

  #mark(times, [clips, , steps]) {
    times.forEach((time, row) => {
      const [clip, step] = [clips[row], steps[row]];
      const isReset = step < this.previous?.step;
      const isNewClip = this.previous && clip !== this.previous.clip;
      const words = [isReset && 'reset', isNewClip && String(this.clips[clip] ?? `clip ${clip}`)];
      if (isReset || isNewClip) this.marks.push({ time, isReset, label: words.filter(Boolean).join(': ') });
      this.previous = { clip, step };
    });
    this.marks = this.marks.filter((mark) => mark.time >= this.span[0]);
  }

  /** Resolve to the time and value of each channel's last sample up to a time, or null. */
  async lastSamples(ids, time) {
    const times = this.times.values;
    return ids.map((id) => {
      const values = this.data[this.places.get(id)]?.values ?? [];
      const row = values.findLastIndex((value, i) => times[i] <= time + SAME_TIME_S && Number.isFinite(value));
      return row < 0 ? null : [times[row], values[row]];
    });
  }

  async lines(ids, start, end) {
    const times = this.times.values;
    const first = Math.max(0, times.findLastIndex((time) => time <= start));
    const last = times.findIndex((time) => time >= end);
    const cut = (column) => column.values.slice(first, last < 0 ? times.length : last + 1);
    const own = cut(this.times);
    const line = (column) => (column ? { times: own, values: cut(column) } : { times: [], values: [] });
    return {
      own: new Map(ids.map((id) => [id, line(this.data[this.places.get(id)])])),
      references: new Map(ids.map((id) => [id, line(this.references.get(this.places.get(id)))])),
      read: 1,
    };
  }
}
