// The page's copy of a rolling record, which asks only for the rows that it lacks.

import { requestRows } from './requests.js';

const TURN = 2 * Math.PI;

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
  env = 0;
  #epoch = 0;
  #end = 0;

  /** Fetch new rows. Resolves to whether the record began anew, perhaps with other channels. */
  async update() {
    const env = this.env;
    const rows = await requestRows('rows', { env, since: this.#end, epoch: this.#epoch });
    if (env !== this.env) return false;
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
    if (rows.meta.length) this.#mark(times, rows.meta);
    return rows.fresh;
  }

  #begin(rows) {
    const horizon = Math.round(rows.history_s * rows.fps);
    const column = (place) => new Column(horizon, rows.channels[place].wrap);
    this.#epoch = rows.epoch;
    this.channels = rows.channels;
    this.clips = rows.clips;
    this.step = 1 / rows.fps;
    this.refLabel = rows.ref_cols.length ? rows.ref_label : '';
    this.times = new Column(horizon, false);
    this.data = rows.channels.map((_, place) => column(place));
    this.references = new Map(rows.ref_cols.map((place) => [place, column(place)]));
    this.marks = [];
    this.previous = null;
  }

  #mark(times, [clips, , steps]) {
    times.forEach((time, row) => {
      const [clip, step] = [clips[row], steps[row]];
      if (this.previous && clip !== this.previous.clip) {
        this.marks.push({ time, label: String(this.clips[clip] ?? `clip ${clip}`) });
      } else if (this.previous && step < this.previous.step) {
        this.marks.push({ time, label: 'reset' });
      }
      this.previous = { clip, step };
    });
    this.marks = this.marks.filter((mark) => mark.time >= this.span[0]);
  }

  async lines(places, start, end) {
    const times = this.times.values;
    const first = Math.max(0, times.findLastIndex((time) => time <= start));
    const last = times.findIndex((time) => time >= end);
    const cut = (column) => column.values.slice(first, last < 0 ? times.length : last + 1);
    const paired = places.filter((place) => this.references.has(place));
    return {
      times: cut(this.times),
      values: new Map(places.map((place) => [place, cut(this.data[place])])),
      references: new Map(paired.map((place) => [place, cut(this.references.get(place))])),
      read: 1,
    };
  }
}
