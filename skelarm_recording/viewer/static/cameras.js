// A camera's picture at the cursor, with the scale and the value under the pointer for depth.

import { byId, element, formatValue, nameTag } from './dom.js';
import { coalesced, request, requestJson } from './requests.js';

/** While playing, pictures are fetched this far ahead, so that each is ready when it is due. */
const LEAD_S = 0.3;
const MAX_FETCHING = 2;

export class Camera {
  #has = '';
  #moment = null;
  #pointer = null;
  /** While playing: the replies that are not yet `due`, and the last time asked for. */
  #ahead = null;
  step = 0;

  /** `onFirst` gets the time of the first picture, when the cursor is before it. */
  constructor(name, onFirst) {
    Object.assign(this, { name, onFirst });
    this.canvas = element('canvas', { width: 320, height: 240, role: 'img', ariaLabel: name });
    this.caption = element('span', { className: 'taken' });
    this.scale = element('div', { className: 'scale', hidden: true });
    this.depth = element('span', { className: 'depth' });
    const caption = element('figcaption', {}, nameTag(name), this.depth, this.caption);
    this.root = element('figure', {}, this.canvas, this.scale, caption);
    this.update = coalesced(() => this.#load(), (error) => this.#show(error.message, true));
    this.measure = coalesced(() => this.#measure(), () => { this.depth.textContent = ''; });
    this.canvas.onpointermove = this.canvas.onpointerdown = (event) => {
      this.#pointer = { x: event.offsetX / this.canvas.clientWidth, y: event.offsetY / this.canvas.clientHeight };
      this.measure();
    };
    this.canvas.onmouseleave = () => {
      this.#pointer = null;
      this.measure();
    };
    byId('pictures').append(this.root);
    byId('cameras').hidden = false;
  }

  /** A `moment` has a `time`, and live a clock `segment`. `speed` is 0 unless a file is playing. */
  seek(moment, speed) {
    const before = this.#moment;
    const isShown = this.#has && !this.#ahead && JSON.stringify(moment) === JSON.stringify(before);
    if (isShown || !byId('cameras').open) return;
    if (moment.segment !== before?.segment) this.#has = '';
    this.#moment = moment;
    const isSteady = speed > 0 && moment.time >= before?.time && moment.time - before.time < speed;
    this.#ahead = isSteady ? this.#ahead ?? { replies: [], asked: -Infinity, fetching: 0, has: '' } : null;
    if (this.#ahead) this.#play(this.#ahead, moment.time, speed);
    if (!this.#ahead?.hasBegun) this.update();
  }

  #play(ahead, time, speed) {
    const reply = ahead.replies.findLast(({ due }) => due <= time);
    ahead.replies = ahead.replies.filter(({ due }) => due > time);
    if (reply) {
      ahead.hasBegun = true;
      this.#present(reply, time);
    }
    const later = time + LEAD_S * speed;
    if (ahead.fetching >= MAX_FETCHING || later < ahead.asked + Math.min(this.step / 2, 0.1)) return;
    ahead.asked = later;
    ahead.fetching++;
    this.#fetch({ time: later }, ahead.has).then((fetched) => {
      // An unchanged picture is not sent again, but the reply that had it may be skipped.
      if (fetched.picture) Object.assign(ahead, { has: fetched.header('Taken'), picture: fetched.picture });
      const picture = fetched.header('Taken') === ahead.has ? ahead.picture : fetched.picture;
      ahead.replies.push({ ...fetched, picture, due: fetched.picture ? Number(ahead.has) : later });
      ahead.replies.sort((a, b) => a.due - b.due);
    }, (error) => this.#show(error.message, true)).finally(() => ahead.fetching--);
  }

  async #fetch(moment, has) {
    const response = await request('image', { camera: this.name, ...moment, has });
    const picture = response.status === 200 ? await createImageBitmap(await response.blob()) : null;
    return { picture, header: (name) => response.headers.get(`X-${name}`) ?? '' };
  }

  async #load() {
    const [moment, has] = [this.#moment, this.#has];
    const reply = await this.#fetch(moment, has);
    if (this.#ahead?.hasBegun) return;
    if (has === this.#has || reply.picture) this.#present(reply, moment.time);
    else this.update();
  }

  #present({ picture, header }, time) {
    const context = this.canvas.getContext('2d');
    const taken = header('Taken');
    if (picture && taken !== this.#has) {
      if (picture.width !== this.canvas.width || picture.height !== this.canvas.height) {
        Object.assign(this.canvas, { width: picture.width, height: picture.height });
      }
      context.drawImage(picture, 0, 0);
      this.#showScale(header('Scale'));
      this.measure();
    }
    this.#has = this.root.dataset.taken = taken;
    if (!taken) {
      context.clearRect(0, 0, this.canvas.width, this.canvas.height);
      this.#show(header('Missing') || 'no image yet', false);
      if (header('First')) this.onFirst(Number(header('First')));
      return;
    }
    this.step = Number(header('Step')) || this.step;
    const age = time - Number(taken);
    const stale = this.step > 0 && age > Math.max(5 * this.step, 0.3);
    this.#show(stale ? `${age.toFixed(1)} s old` : `${Number(taken).toFixed(3)} s`, stale);
  }

  #showScale(header) {
    this.scale.hidden = !header;
    if (!header) return;
    const [low, high, unit] = JSON.parse(header);
    const end = (value) => `${Number(value.toPrecision(4))} ${unit}`.trim();
    this.scale.replaceChildren(end(low), element('span'), end(high));
  }

  async #measure() {
    const asked = this.#pointer && !this.scale.hidden && { camera: this.name, ...this.#moment, ...this.#pointer };
    const { value, unit } = asked ? await requestJson('pixel', asked) : {};
    this.depth.textContent = value === undefined ? '' : value === null ? 'no value' : `${formatValue(value)} ${unit}`;
  }

  #show(text, stale) {
    this.caption.textContent = text;
    this.root.classList.toggle('stale', stale);
  }
}
