// The pane of the 3D scene. It fetches views, which `Stage` draws and `SceneControls` describes.

import { keepPane } from './address.js';
import { bodyOf, byId, clamp } from './dom.js';
import { SAME_TIME_S } from './moment.js';
import { PrefetchingFollower, onlyAt } from './prefetch.js';
import { request } from './requests.js';
import { SceneControls } from './scene_controls.js';

const ARRAY_TYPES = {
  float32: Float32Array,
  float64: Float64Array,
  uint32: Uint32Array,
  int8: Int8Array,
  uint8: Uint8Array,
};
/** By a layer's kind, the colours that its topics take in turn. */
const COLOURS = {
  scan: ['#dc2626', '#db2777', '#ea580c'],
  path: ['#16a34a', '#0d9488', '#65a30d'],
  grid: ['#475569', '#9333ea', '#0891b2'],
  cloud: ['#008cdc'],
  range: ['#0891b2'],
  pose: ['#be123c', '#7c3aed', '#0f766e', '#c2410c'],
  poses: ['#059669', '#a21caf'],
  polygon: ['#0369a1', '#4d7c0f'],
  gps: ['#9333ea', '#b45309', '#0e7490'],
  markers: ['#475569'],
  trail: ['#2563eb'],
  ghost: ['#f59e0b'],
};
/** Without a GPU, a point takes microseconds to draw. These apply only while the run plays. */
const SOFTWARE_CLOUD_POINTS = 5000;
const SOFTWARE_STEPS_S = [0.05, 0.12];
const EMPTY_VIEW = { robots: [], layers: [] };

/** Read what `_pack` in scene/route.py wrote. */
function unpack(buffer) {
  const textEnd = 4 + new DataView(buffer).getUint32(0, true);
  const text = new TextDecoder().decode(buffer.slice(4, textEnd));
  return JSON.parse(text, (_, value) => {
    if (!Array.isArray(value?.$array)) return value;
    const [type, offset, count] = value.$array;
    const isArray = Object.hasOwn(ARRAY_TYPES, type);
    return isArray ? new ARRAY_TYPES[type](buffer, textEnd + offset, count) : value;
  });
}

/** Give a view what the server left out of it because an earlier view had the same. */
function fillIn(view, earlier) {
  const partsOf = ({ layers }) => layers.flatMap((layer) => layer.parts);
  const known = new Map([...earlier.robots, ...partsOf(earlier)].map((each) => [each.key, each]));
  for (const robot of view.robots) robot.content ??= known.get(robot.key).content;
  for (const part of partsOf(view)) part.primitives ??= known.get(part.key).primitives;
}

function colourLayers({ layers }) {
  for (const layer of layers) {
    const colours = COLOURS[layer.kind];
    const place = layers.filter(({ kind }) => kind === layer.kind).indexOf(layer);
    layer.colour = colours[place % colours.length];
  }
}

/** The seconds to the next view where few can be drawn. They are best spent on each new cloud. */
function softwareStep({ time, next_cloud: nextCloud }) {
  if (nextCloud === null) return SOFTWARE_STEPS_S[0];
  return clamp(nextCloud + SAME_TIME_S - time, ...SOFTWARE_STEPS_S);
}

export class ScenePane extends PrefetchingFollower {
  #controls = new SceneControls(() => this.refresh());
  #stage = null;
  #lastFetched = EMPTY_VIEW;
  #hasNoWebGl = false;

  constructor() {
    super(bodyOf('scene'));
    byId('scene').hidden = false;
    byId('scene-fit').onclick = () => this.#stage?.fit();
    keepPane(byId('scene'), () => this.refresh());
  }

  show(moment) {
    const lack = this.#lackOf(moment.side);
    if (lack) {
      this.cannotShow(lack);
    } else if (byId('scene').open) {
      const { settings } = this.#controls;
      if (moment.speed && this.#stage?.isSoftware) settings.points = SOFTWARE_CLOUD_POINTS;
      this.showFetched(moment, settings);
    }
  }

  #lackOf({ scene, title }) {
    if (!scene) return `${title} has nothing to draw.`;
    if (this.#hasNoWebGl) return 'The scene needs WebGL, which this browser does not offer.';
    return scene.lack;
  }

  async load(query) {
    const earlier = this.#lastFetched;
    const have = [...earlier.robots, ...earlier.layers].map(({ key }) => key);
    const response = await request('scene', { ...query, have });
    const view = unpack(await response.arrayBuffer());
    fillIn(view, earlier);
    colourLayers(view);
    this.#lastFetched = view;
    if (!this.#stage) await this.#makeStage();
    const step = this.#stage.isSoftware ? softwareStep(view) : 0;
    return { view, step, ...onlyAt(query.time) };
  }

  /** three.js is large, so it is loaded only once there is something to draw. */
  async #makeStage() {
    const { Stage } = await import('./stage.js');
    try {
      this.#stage ??= new Stage(byId('stage'));
    } catch {
      this.#hasNoWebGl = true;
      throw new Error(this.#lackOf(this.moment.side));
    }
  }

  draw({ view }) {
    this.#stage.show(view, (name) => this.#controls.isTicked(name));
    this.#controls.show(view);
    byId('scene-panel').dataset.time = view.time;
  }
}
