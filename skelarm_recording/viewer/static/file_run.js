// A finished run, whose points the server picks for each view.

import { formatTime } from './dom.js';
import { isWithin } from './moment.js';
import { requestJson, requestRows } from './requests.js';

export class FileRun {
  source = 'file';
  query = {};
  serverLack = '';

  constructor(description) {
    this.channels = description.channels;
    this.places = new Map(description.channels.map(({ id }, place) => [id, place]));
    this.span = description.span;
    this.step = description.step;
    this.marks = description.marks;
    this.refLabel = description.ref_label;
    this.isCompared = description.sides.length > 1;
  }

  /** Why nothing can be shown of a time, if so. */
  lackAt(time) {
    if (isWithin(time, this.span)) return '';
    return `The run lasts from ${this.span.map(formatTime).join(' to ')}.`;
  }

  /** A listed channel is asked for by its place, which keeps the request short. */
  #asked(ids) {
    return ids.map((id) => this.places.get(id) ?? id).join('\n');
  }

  /** Resolve to the time and value of each line's last sample up to a time, or null. */
  lastSamples(ids, time, isReference) {
    return requestJson('last', { ids: this.#asked(ids), time, reference: Number(isReference) });
  }

  /** Resolve to each channel's line and reference by id. A line has `times` and `values`. */
  async lines(ids, start, end, width) {
    const rows = await requestRows('lines', { ids: this.#asked(ids), start, end, width });
    this.span = rows.span;
    const [times] = rows.meta;
    const [values] = rows.data;
    const lines = [];
    let first = 0;
    for (const [count, isHeld] of rows.lines) {
      const cut = (column) => column.subarray(first, first + count);
      lines.push({ times: cut(times), values: cut(values), isHeld });
      first += count;
    }
    return {
      measured: new Map(ids.map((id, i) => [id, lines[i]])),
      references: new Map(ids.map((id, i) => [id, lines[ids.length + i]])),
      read: rows.read,
    };
  }
}
