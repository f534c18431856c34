// The scene's menus and tick boxes, which the address keeps, and the lines under its picture.

import { keepValue, recalled, remember } from './address.js';
import { byId, element, refill, setText } from './dom.js';

/** Asks for no trail where there would be one by default. */
const NO_TRAIL = '-';
const GHOST_COLOUR = '#f59e0b';

/** Round so that a tiny negative number does not read "-0.000". */
function rounded(value, digits) {
  return Number(value.toFixed(digits)).toFixed(digits);
}

function poseText({ xyz, rpy }) {
  if (!xyz) return 'unknown at this time';
  const [x, y, z] = xyz.map((metres) => rounded(metres, 3));
  const [roll, pitch, yaw] = rpy.map((radians) => rounded((radians * 180) / Math.PI, 1));
  return `x ${x}, y ${y}, z ${z} m; roll ${roll}°, pitch ${pitch}°, yaw ${yaw}°`;
}

/** A line for each run, with the pose of its robot in the fixed frame. */
function readoutText({ robots, fixed }) {
  const lines = [];
  robots.forEach(({ readout }, place) => {
    const run = place ? 'compared ' : '';
    if (readout) lines.push(`${run}${readout.frame} in ${fixed}: ${poseText(readout)}`);
  });
  return lines.join('\n');
}

function problemText({ name, parts, problem }) {
  return `${parts.length ? 'Part of ' : ''}${name} is not drawn: ${problem}`;
}

/** Give a menu its options and its value, and leave it alone if it has them: it may be open. */
function fillMenu(menu, values, chosen, textOf = (value) => value) {
  refill(menu, values, () => values.map((value) => new Option(textOf(value), value)));
  if (menu.value !== chosen) menu.value = chosen;
}

export class SceneControls {
  /** Each is '' for its default. `hide` lists what is unticked, and `names` is '1' if ticked. */
  #chosen = {};

  constructor(onChange) {
    this.onChange = onChange;
    for (const name of ['fixed', 'trail', 'hide', 'names']) {
      this.#chosen[name] = recalled(name) ?? '';
    }
    for (const name of ['fixed', 'trail']) {
      byId(name).onchange = ({ target }) => this.#choose(name, target.value);
    }
    keepValue(byId('colour'), 'colour', onChange);
  }

  get settings() {
    return { ...this.#chosen, colour: byId('colour').value };
  }

  get #hidden() {
    return this.#chosen.hide.split(',').filter(Boolean);
  }

  /** `name` is a topic, 'robot', 'ghost', 'frames' or 'names'. */
  isTicked(name) {
    return name === 'names' ? this.#chosen.names === '1' : !this.#hidden.includes(name);
  }

  #choose(name, value) {
    this.#chosen[name] = value;
    remember(name, value);
    this.onChange();
  }

  #tick(name, isTicked) {
    if (name === 'names') {
      this.#choose('names', isTicked ? '1' : '');
      return;
    }
    const hidden = this.#hidden.filter((each) => each !== name);
    if (!isTicked) hidden.push(name);
    this.#choose('hide', hidden.join());
  }

  show(view) {
    fillMenu(byId('fixed'), view.frames, view.fixed);
    this.#showTrails(view);
    byId('colouring').hidden = !view.layers.some(({ kind }) => kind === 'cloud');
    setText(byId('readout'), readoutText(view));
    this.#showLayers(view);
    const problems = view.layers.filter(({ problem }) => problem).map(problemText);
    refill(byId('scene-notes'), [problems, view.notes], () => [
      ...problems.map((text) => element('li', { className: 'bad' }, text)),
      ...view.notes.map((text) => element('li', {}, text)),
    ]);
  }

  #showTrails({ frames, usual_trail: usualTrail }) {
    const none = usualTrail ? NO_TRAIL : '';
    const trail = this.#chosen.trail === NO_TRAIL ? none : this.#chosen.trail || usualTrail;
    const choices = [...new Set([none, ...frames, trail])];
    fillMenu(byId('trail'), choices, trail, (name) => (name === none ? 'none' : name));
  }

  #showLayers({ robots, layers }) {
    const boxes = [{ name: 'robot' }];
    if (robots.length > 1) boxes.push({ name: 'ghost', colour: GHOST_COLOUR });
    boxes.push({ name: 'frames' }, { name: 'names' });
    boxes.push(...layers.filter(({ kind }) => kind !== 'trail' && kind !== 'ghost'));
    const list = byId('layers');
    const looks = boxes.map(({ name, colour }) => [name, colour]);
    refill(list, looks, () => boxes.map((box) => this.#tickBox(box)));
    boxes.forEach(({ remark = '' }, place) => setText(list.children[place].lastChild, remark));
  }

  #tickBox({ name, colour = '' }) {
    const box = element('input', { type: 'checkbox', name, checked: this.isTicked(name) });
    box.onchange = () => this.#tick(name, box.checked);
    box.style.accentColor = colour;
    return element('label', {}, box, element('span', {}, name), element('small'));
  }
}
