// Marking a window of the run, and saving it as a file.

import { recalledNumbers, rememberNumbers } from './address.js';
import { byId, element, formatTime } from './dom.js';
import { post } from './requests.js';

export class Clip {
  /** The marked start and end, on the page's axis. */
  #window = recalledNumbers('window', 2);
  #isNamed = false;

  constructor(moments) {
    this.moments = moments;
    byId('clip').hidden = false;
    byId('clip').open ||= Boolean(this.#window);
    byId('clip-start').onclick = () => this.markStart();
    byId('clip-end').onclick = () => this.markEnd();
    byId('clip-view').onclick = () => this.#mark(moments.timeline.view);
    byId('clip-name').oninput = ({ target }) => { this.#isNamed = Boolean(target.value); };
    byId('clip-form').onsubmit = (event) => {
      event.preventDefault();
      this.#save();
    };
  }

  markStart() {
    const { timeline, run } = this.moments;
    const end = this.#window?.[1];
    this.#mark([timeline.cursor, end > timeline.cursor ? end : run.span[1]]);
  }

  markEnd() {
    const { timeline, run } = this.moments;
    const start = this.#window?.[0];
    this.#mark([start < timeline.cursor ? start : run.span[0], timeline.cursor]);
  }

  #mark(window) {
    this.#window = window;
    rememberNumbers('window', window);
    byId('clip').open = true;
    byId('clip-result').replaceChildren();
    this.show();
    byId('clip').scrollIntoView({ block: 'nearest' });
  }

  get #side() {
    return this.moments.sides[this.moments.place];
  }

  show() {
    const { clip } = this.#side;
    byId('clip-form').hidden = byId('window').hidden = !this.#window || !clip;
    if (byId('clip-form').hidden) return;
    const [start, end] = this.#window;
    const [first, last] = this.moments.run.span;
    const share = (time) => Math.min(Math.max((100 * (time - first)) / (last - first || 1), 0), 100);
    Object.assign(byId('window').firstChild.style, { left: `${share(start)}%`, right: `${100 - share(end)}%` });
    byId('clip-span').textContent = `${formatTime(start)} to ${formatTime(end)}, into ${clip.folder}`;
    if (!this.#isNamed) byId('clip-name').value = `${clip.stem}-${start.toFixed(1)}s-${end.toFixed(1)}s${clip.ending}`;
  }

  async #save() {
    const [start, end] = this.#window.map((time) => time - this.#side.shift);
    const say = (texts, className = '') => {
      byId('clip-result').replaceChildren(...texts.map((text) => element('p', { className }, text)));
    };
    byId('clip-save').disabled = true;
    say(['Saving…']);
    try {
      const { paths, notes } = await post('clip', { side: this.moments.place, start, end, name: byId('clip-name').value });
      say([...paths.map((path) => `Saved ${path}`), ...notes]);
    } catch (error) {
      say([error.message], 'bad');
    }
    byId('clip-save').disabled = false;
  }
}
