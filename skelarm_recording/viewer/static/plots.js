// The stack of plots: which channels share one, drawing them, and reading them at the cursor.

import { recalled, remember } from './address.js';
import { byId, clamp } from './dom.js';
import { COLOURS, Panel } from './panel.js';
import { coalesced } from './requests.js';
import { fail, say } from './status.js';

/** Split a group's channels evenly over as few plots as have a colour for each. */
function splitEvenly(channels) {
  const count = Math.ceil(channels.length / COLOURS.length);
  const size = Math.ceil(channels.length / count);
  return Array.from({ length: count }, (_, i) => channels.slice(i * size, (i + 1) * size));
}

export class Plots {
  panels = [];
  #channels = [];
  findings = [];

  /** `onDrawn` gets the lines after each drawing, or nothing if there are no plots. */
  constructor(run, timeline, onDrawn) {
    this.run = run;
    this.timeline = timeline;
    this.onDrawn = onDrawn;
    this.main = document.querySelector('main');
    const onError = (error) => {
      fail(error);
      onDrawn();
    };
    this.draw = coalesced(() => this.#draw(), onError, { busy: this.main });
    byId('split').checked = Boolean(recalled('split'));
    byId('split').onchange = () => {
      remember('split', byId('split').checked ? '1' : '');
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
      const { id, group, unit } = channel;
      const key = byId('split').checked ? id : JSON.stringify([group, unit]);
      groups.set(key, [...(groups.get(key) ?? []), channel]);
    }
    const stack = [...groups.values()].flatMap(splitEvenly);
    const scrolled = this.main.scrollTop;
    for (const panel of this.panels) panel.remove();
    const plottedIds = this.ids;
    this.panels = stack.map((members, place) => {
      const options = { isTop: place === 0, isCompared: this.run.isCompared, plottedIds };
      return new Panel(byId('plots'), members, options, this.timeline);
    });
    this.main.scrollTop = scrolled;
    const nothing = this.timeline.isLive ? 'Waiting for data…' : 'This recording has no channels.';
    byId('empty').hidden = stack.length > 0;
    byId('empty').textContent = this.run.channels.length ? 'Choose channels to plot.' : nothing;
    say('error', '');
    this.draw();
  }

  async #draw() {
    const { panels } = this;
    const { view } = this.timeline;
    if (!panels.length) {
      say('reading', '');
      this.onDrawn();
      return;
    }
    const width = clamp(this.main.clientWidth, 100, 4096);
    const lines = await this.run.lines(this.ids, ...view, width);
    if (panels !== this.panels) return;
    const height = (this.main.clientHeight - 4) / panels.length;
    for (const panel of panels) {
      panel.draw(lines, view, this.run.marks, this.findings);
      panel.resize(height);
    }
    if (lines.read > 0) document.body.dataset.read = lines.read;
    const hasMoved = !this.timeline.isLive && String(view) !== String(this.timeline.view);
    if (lines.read < 1 || hasMoved) this.draw();
    say('reading', lines.read < 1 ? `Reading… ${Math.floor(100 * lines.read)}%` : '');
    this.onDrawn(lines);
  }

  moveCursor() {
    for (const panel of this.panels) panel.moveCursor(this.timeline.cursor);
  }
}
