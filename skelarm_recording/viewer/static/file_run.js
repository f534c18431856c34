// A finished run, whose points the server picks for each view.

import { requestRows } from './requests.js';

export class FileRun {
  constructor(description) {
    this.channels = description.channels;
    this.places = new Map(description.channels.map(({ id }, place) => [id, place]));
    this.span = description.span;
    this.step = description.step;
    this.marks = description.marks;
    this.refLabel = description.ref_label;
    this.isCompared = Boolean(description.second);
  }

  /** Resolve to each channel's line and reference by id. A line has `times` and `values`. */
  async lines(ids, start, end, width) {
    const asked = ids.map((id) => this.places.get(id) ?? id).join('\n');
    const rows = await requestRows('lines', { ids: asked, start, end, width });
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
