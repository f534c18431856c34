// A finished run, whose points the server picks for each view.

import { requestRows } from './requests.js';

export class FileRun {
  constructor(description) {
    this.channels = description.channels;
    this.span = description.span;
    this.step = description.step;
    this.marks = description.marks;
    this.refLabel = description.ref_label;
  }

  /** Resolve to the times, and by place in the channel list the values and references. */
  async lines(places, start, end, width) {
    const rows = await requestRows('window', { channels: places.join(','), start, end, width });
    this.span = rows.span ?? this.span;
    return {
      times: rows.meta[0],
      values: new Map(places.map((place, column) => [place, rows.data[column]])),
      references: new Map(rows.ref_cols.map((column, i) => [places[column], rows.ref[i]])),
      read: rows.read,
    };
  }
}
