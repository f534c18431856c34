// A camera's picture at the cursor, with the scale and the value under the pointer for depth.

import { byId, element, formatTime, formatValue, nameTag } from './dom.js';
import { Follower } from './moment.js';
import { Pictures, holdsAt } from './pictures.js';
import { coalesced, requestJson } from './requests.js';

const PIXELS = [320, 640, 1280];

export class Camera extends Follower {
  #pictures = null;
  #drawn = null;
  #pointer = null;

  /** `onFirst` gets the time of the first picture, when the cursor is before it. */
  constructor(name, onFirst) {
    super(element('figure'));
    Object.assign(this, { name, onFirst });
    this.canvas = element('canvas', { className: 'of-moment', width: 320, height: 240, role: 'img', ariaLabel: name });
    this.caption = element('span', { className: 'taken of-moment' });
    this.scale = element('div', { className: 'scale', hidden: true });
    this.depth = element('span', { className: 'depth of-moment' });
    this.root.append(this.canvas, this.scale, element('figcaption', {}, nameTag(name), this.depth, this.caption));
    this.update = coalesced(() => this.#load(), (error) => this.cannotShow(error.message));
    this.measure = coalesced(() => this.#measure(), () => { this.depth.textContent = ''; });
    this.canvas.onpointermove = this.canvas.onpointerdown = (event) => {
      this.#pointer = { x: event.offsetX / this.canvas.clientWidth, y: event.offsetY / this.canvas.clientHeight };
      this.measure();
    };
    this.canvas.onmouseleave = () => {
      this.#pointer = null;
      this.measure();
    };
    this.width = 0;
    new ResizeObserver(([{ contentRect }]) => {
      this.width = contentRect.width;
      requestAnimationFrame(() => this.refresh());
    }).observe(this.canvas);
    byId('pictures').append(this.root);
    byId('cameras').hidden = false;
  }

  show(moment) {
    const { query, side, source, speed } = moment;
    if (!byId('cameras').open || !this.width) return;
    if (!side.cameras.includes(this.name)) {
      this.cannotShow(`${side.title} has no ${this.name}.`);
      return;
    }
    const pixels = PIXELS.find((size) => size >= this.width * devicePixelRatio) ?? PIXELS.at(-1);
    if (this.#pictures?.source !== source || this.#pictures.pixels !== pixels) {
      this.#pictures = new Pictures(this.name, source, pixels);
    }
    const isPlayed = speed > 0 && !('segment' in query);
    const latest = this.#pictures.latest(query.time, speed);
    if (latest && holdsAt(latest, query.time)) this.#present(latest, moment);
    else if (latest && isPlayed) this.#present(latest, { ...moment, time: latest.to + side.shift });
    else if (!this.#pictures.isFetchingAhead || !isPlayed) this.update();
    if (isPlayed) this.#pictures.fetchAhead(query, speed, (error) => this.cannotShow(error.message));
  }

  async #load() {
    const { moment } = this;
    const pictures = this.#pictures;
    if (moment.lack || moment.source !== pictures.source) return;
    const showing = await pictures.fetch(moment.query);
    // A picture that came late is better than none, unless one for the cursor is there already.
    const isCurrent = this.#drawn?.pictures === this.#pictures && holdsAt(this.#drawn.showing, this.moment.query.time);
    if (pictures !== this.#pictures || this.moment.source !== pictures.source) return;
    if (holdsAt(showing, this.moment.query.time)) this.#present(showing, this.moment);
    else if (!isCurrent) this.#present(showing, moment);
  }

  #present(showing, moment) {
    const { taken, until, step, missing } = showing;
    const { shift } = moment.side;
    if (showing.picture !== this.#drawn?.showing.picture) this.#draw(showing);
    this.#drawn = { showing, pictures: this.#pictures };
    this.root.dataset.taken = taken === null ? '' : taken + shift;
    const age = moment.time - shift - taken;
    const hasStopped = !missing && age > (step ? Math.max(5 * step, 0.3) : 1);
    this.caption.textContent = missing ?? (hasStopped ? `${age.toFixed(1)} s old` : formatTime(taken + shift));
    this.root.classList.toggle('stale', hasStopped || (Boolean(missing) && taken !== null));
    this.didShow(moment);
    if (taken === null && until !== null) this.onFirst(until + shift);
  }

  #draw({ picture, scale }) {
    const { canvas } = this;
    if (picture && (picture.width !== canvas.width || picture.height !== canvas.height)) {
      Object.assign(canvas, { width: picture.width, height: picture.height });
      canvas.style.setProperty('--aspect', picture.width / picture.height);
    }
    if (picture) canvas.getContext('2d').drawImage(picture, 0, 0);
    else canvas.getContext('2d').clearRect(0, 0, canvas.width, canvas.height);
    this.scale.hidden = !scale;
    if (scale) {
      const [low, high, unit] = scale;
      const end = (value) => `${Number(value.toPrecision(4))} ${unit}`.trim();
      this.scale.replaceChildren(end(low), element('span'), end(high));
    }
    this.measure();
  }

  async #measure() {
    const asked = this.#pointer && !this.scale.hidden && { camera: this.name, ...this.moment.query, ...this.#pointer };
    const { value, unit } = asked ? await requestJson('pixel', asked) : {};
    this.depth.textContent = value === undefined ? '' : value === null ? 'no value' : `${formatValue(value)} ${unit}`;
  }
}
