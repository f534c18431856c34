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
    return isWithin(time, this.span) ? '' : `The run lasts from ${this.span.map(formatTime).join(' to ')}.`;
  }

  #asked(ids) {
    return ids.map((id) => this.places.get(id) ?? id).join('\n');
  }

  /** Resolve to the time and value of each line's last sample up to a time, or null. */
  lastSamples(ids, time, reference) {
    return requestJson('last', { ids: this.#asked(ids), time, reference });
  }

  /** Resolve to each channel's line and reference by id. A line has `times` and `values`. */
  async lines(ids, start, end, width) {
    const rows = await requestRows('lines', { ids: this.#asked(ids), start, end, width });
    this.span = rows.span;
    let at = 0;
    const lines = rows.lines.map(([count, isHeld]) => {
      const cut = ([column]) => column.subarray(at - count, at);
      at += count;
      return { times: cut(rows.meta), values: cut(rows.data), isHeld };
    });
    return {
      own: new Map(ids.map((id, i) => [id, lines[i]])),
      references: new Map(ids.map((id, i) => [id, lines[ids.length + i]])),
      read: rows.read,
    };
  }
}
