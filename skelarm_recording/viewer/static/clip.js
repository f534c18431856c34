// Marking a window of the run, and saving it as a file.

import { recalledNumbers, rememberNumbers } from './address.js';
import { byId, element, formatTime, percentOf } from './dom.js';
import { post } from './requests.js';

function showResult(texts, className = '') {
  byId('clip-result').replaceChildren(...texts.map((text) => element('p', { className }, text)));
}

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
    showResult([]);
    this.show();
    byId('clip').scrollIntoView({ block: 'nearest' });
  }

  get #side() {
    return this.moments.sides[this.moments.place];
  }

  show() {
    const { clip } = this.#side;
    const isMarked = Boolean(this.#window && clip);
    byId('clip-form').hidden = !isMarked;
    byId('window').hidden = !isMarked;
    if (!isMarked) return;
    const [start, end] = this.#window;
    const { span } = this.moments.run;
    const band = byId('window').firstChild;
    band.style.left = `${percentOf(start, span)}%`;
    band.style.right = `${100 - percentOf(end, span)}%`;
    const times = `${formatTime(start)} to ${formatTime(end)}`;
    byId('clip-span').textContent = `${times}, into ${clip.folder}`;
    const suggested = `${clip.stem}-${start.toFixed(1)}s-${end.toFixed(1)}s${clip.ending}`;
    if (!this.#isNamed) byId('clip-name').value = suggested;
  }

  async #save() {
    const [start, end] = this.#window.map((time) => time - this.#side.shift);
    const query = { side: this.moments.place, start, end, name: byId('clip-name').value };
    byId('clip-save').disabled = true;
    showResult(['Saving…']);
    try {
      const { paths, notes } = await post('clip', query);
      showResult([...paths.map((path) => `Saved ${path}`), ...notes]);
    } catch (error) {
      showResult([error.message], 'bad');
    }
    byId('clip-save').disabled = false;
  }
}
