// A camera's picture at the cursor, with the scale and the value under the pointer for depth.

import { byId, element, formatTime, formatValue, nameTag, setText } from './dom.js';
import { PrefetchingFollower, onlyAt } from './prefetch.js';
import { coalesced, request, requestJson } from './requests.js';

/** The sizes that pictures are asked for in, as the pixels of their longer side. */
const SIZES = [320, 640, 1280];

/** Whether a picture is so old that its camera must have stopped. `step` is 0 if it is unknown. */
function hasStopped(age, step) {
  return age > (step ? Math.max(5 * step, 0.3) : 1);
}

function depthText({ value, unit }) {
  if (value === undefined) return '';
  return value === null ? 'no value' : `${formatValue(value)} ${unit}`;
}

export class Camera extends PrefetchingFollower {
  /**
   * The server then decodes one picture while the page takes in another. More would come too far
   * out of order for a video, which would be decoded again from a key frame.
   */
  maxRequests = 2;
  #canvas;
  #caption = element('span', { className: 'taken of-moment' });
  #scale = element('div', { className: 'scale', hidden: true });
  #depth = element('span', { className: 'depth of-moment' });
  #shownWidth = 0;
  /** Where the pointer is, as shares of the picture's width and height. */
  #pointer = null;
  #measure = coalesced(() => this.#showDepth(), () => setText(this.#depth, ''));

  /** `onFirst` gets the time of the first picture, when the cursor is before it. */
  constructor(name, onFirst) {
    super(element('figure'));
    this.name = name;
    this.onFirst = onFirst;
    this.#canvas = element('canvas', {
      className: 'of-moment', width: 320, height: 240, role: 'img', ariaLabel: name,
    });
    const caption = element('figcaption', {}, nameTag(name), this.#depth, this.#caption);
    this.root.append(this.#canvas, this.#scale, caption);
    this.#listenToPointer();
    new ResizeObserver(([{ contentRect }]) => {
      this.#shownWidth = contentRect.width;
      requestAnimationFrame(() => this.refresh());
    }).observe(this.#canvas);
    byId('pictures').append(this.root);
    byId('cameras').hidden = false;
  }

  #listenToPointer() {
    const canvas = this.#canvas;
    const point = ({ offsetX, offsetY }) => {
      this.#pointer = { x: offsetX / canvas.clientWidth, y: offsetY / canvas.clientHeight };
      this.#measure();
    };
    canvas.onpointermove = point;
    canvas.onpointerdown = point;
    canvas.onmouseleave = () => {
      this.#pointer = null;
      this.#measure();
    };
  }

  show(moment) {
    if (!byId('cameras').open || !this.#shownWidth) return;
    if (!moment.side.cameras.includes(this.name)) {
      this.cannotShow(`${moment.side.title} has no ${this.name}.`);
      return;
    }
    const neededPixels = this.#shownWidth * devicePixelRatio;
    const pixels = SIZES.find((size) => size >= neededPixels) ?? SIZES.at(-1);
    this.showFetched(moment, { camera: this.name, pixels });
  }

  /** Resolve to the server's `Showing`, with its `picture`. */
  async load(query, answers) {
    const known = answers.findLast(({ picture }) => picture);
    const response = await request('image', known ? { ...query, has: known.taken } : query);
    const showing = JSON.parse(response.headers.get('X-Showing'));
    if (response.status === 200) {
      showing.picture = await createImageBitmap(await response.blob());
    } else if (!showing.missing) {
      showing.picture = known.picture;
    }
    const { taken, until } = showing;
    if (until !== null) return { ...showing, from: taken ?? -Infinity, to: until };
    // A live camera's next picture may come at any time.
    const asked = onlyAt(query.time);
    return { ...showing, from: taken ?? asked.from, to: asked.to };
  }

  draw({ picture, scale }) {
    const canvas = this.#canvas;
    const context = canvas.getContext('2d');
    if (picture) {
      if (picture.width !== canvas.width || picture.height !== canvas.height) {
        canvas.width = picture.width;
        canvas.height = picture.height;
        canvas.style.setProperty('--aspect', picture.width / picture.height);
      }
      context.drawImage(picture, 0, 0);
    } else {
      context.clearRect(0, 0, canvas.width, canvas.height);
    }
    this.#scale.hidden = !scale;
    if (scale) {
      const [low, high, unit] = scale;
      const endText = (value) => `${Number(value.toPrecision(4))} ${unit}`.trim();
      this.#scale.replaceChildren(endText(low), element('span'), endText(high));
    }
    this.#measure();
  }

  label({ taken, until, step, missing }, moment) {
    const { shift } = moment.side;
    const age = moment.time - shift - taken;
    const isStopped = !missing && hasStopped(age, step);
    const isDamaged = Boolean(missing) && taken !== null;
    const timeText = isStopped ? `${age.toFixed(1)} s old` : formatTime(taken + shift);
    setText(this.#caption, missing ?? timeText);
    this.root.classList.toggle('stale', isStopped || isDamaged);
    this.root.dataset.taken = taken === null ? '' : taken + shift;
    if (taken === null && until !== null) this.onFirst(until + shift);
  }

  async #showDepth() {
    if (!this.#pointer || this.#scale.hidden) {
      setText(this.#depth, '');
      return;
    }
    const query = { camera: this.name, ...this.moment.query, ...this.#pointer };
    setText(this.#depth, depthText(await requestJson('pixel', query)));
  }
}
