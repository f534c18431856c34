// The stack of plots: which channels share one, drawing them, and reading them at the cursor.

import { recalled, remember } from './address.js';
import { byId } from './dom.js';
import { COLOURS, Panel } from './panel.js';
import { coalesced } from './requests.js';
import { fail, say } from './status.js';

export class Plots {
  panels = [];
  #channels = [];
  findings = [];

  /** `onDrawn` gets the lines after each drawing, or nothing if there are no plots. */
  constructor(run, timeline, onDrawn) {
    Object.assign(this, { run, timeline, onDrawn, main: document.querySelector('main') });
    const onError = (error) => {
      fail(error);
      onDrawn();
    };
    this.draw = coalesced(() => this.#draw(), onError, { busy: this.main });
    byId('split').checked = Boolean(recalled('split'));
    byId('split').onchange = () => {
      remember('split', byId('split').checked && '1');
      this.show(this.#channels);
    };
    new ResizeObserver(this.draw).observe(this.main);
  }

  get ids() {
    return this.#channels.map((channel) => channel.id);
  }

  show(channels) {
    this.#channels = channels;
    const groups = new Map();
    for (const channel of channels) {
      const key = byId('split').checked ? channel.id : JSON.stringify([channel.group, channel.unit]);
      groups.set(key, [...(groups.get(key) ?? []), channel]);
    }
    const stack = [...groups.values()].flatMap((members) => {
      const count = Math.ceil(members.length / COLOURS.length);
      const size = Math.ceil(members.length / count);
      return Array.from({ length: count }, (_, i) => members.slice(i * size, (i + 1) * size));
    });
    const scrolled = this.main.scrollTop;
    for (const panel of this.panels) panel.remove();
    const look = (i) => ({ isTop: i === 0, isCompared: this.run.isCompared });
    this.panels = stack.map((members, i) => new Panel(byId('plots'), members, look(i), this.timeline));
    this.main.scrollTop = scrolled;
    const nothing = this.timeline.isLive ? 'Waiting for data…' : 'This recording has no channels.';
    byId('empty').hidden = stack.length > 0;
    byId('empty').textContent = this.run.channels.length ? 'Choose channels to plot.' : nothing;
    say('error', '');
    this.draw();
  }

  async #draw() {
    const [panels, view] = [this.panels, this.timeline.view];
    if (!panels.length) {
      say('reading', '');
      return this.onDrawn();
    }
    const width = Math.min(Math.max(this.main.clientWidth, 100), 4096);
    const lines = await this.run.lines(this.ids, ...view, width);
    if (panels !== this.panels) return;
    const height = (this.main.clientHeight - 4) / panels.length;
    for (const panel of panels) {
      panel.draw(lines, view, this.run.marks, this.findings);
      panel.resize(height);
    }
    if (lines.read > 0) document.body.dataset.read = lines.read;
    if (lines.read < 1 || (!this.timeline.isLive && String(view) !== String(this.timeline.view))) this.draw();
    say('reading', lines.read < 1 ? `Reading… ${Math.floor(100 * lines.read)}%` : '');
    this.onDrawn(lines);
  }

  moveCursor() {
    for (const panel of this.panels) panel.moveCursor(this.timeline.cursor);
  }
}
