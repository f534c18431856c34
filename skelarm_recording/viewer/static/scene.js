// The 3D panel: its controls, and the requests that keep it at the cursor.

const NEWEST_EVERY_MS = 100;
const RETRY_MS = 1000;
const NO_TRAIL = '-';
const ARRAYS = {
  float32: Float32Array, float64: Float64Array, uint32: Uint32Array, int8: Int8Array, uint8: Uint8Array,
};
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
const STYLE = `
.scene-panel { display: flex; flex-direction: column; gap: 4px; height: 100%; min-height: 300px; }
.scene-readout { margin: 0; font-size: 12px; font-variant-numeric: tabular-nums; white-space: pre-line; }
.scene-bar, .scene-layers { display: flex; flex-wrap: wrap; align-items: center; gap: 2px 12px; }
.scene-panel label { display: inline-flex; align-items: center; gap: 4px; min-width: 0; overflow-wrap: anywhere; }
.scene-panel label[hidden] { display: none; }
.scene-bar select { max-width: 11em; font: inherit; }
.scene-layers { flex: none; max-height: 5.6em; overflow-y: auto; }
.scene-layers input { margin: 0; }
.scene-layers small, .scene-notes, .scene-stage::after { color: #5b6b7c; font-size: 12px; }
.scene-stage { position: relative; flex: 1; min-height: 160px; overflow: hidden; background: #eef2f7; }
.scene-stage canvas, .scene-labels { position: absolute; inset: 0; width: 100%; height: 100%; }
.scene-stage::after { content: attr(data-cell); position: absolute; right: 6px; bottom: 2px; }
.scene-labels { pointer-events: none; font-size: 11px; }
.scene-notes { flex: 0 1 auto; max-height: 5.6em; margin: 0; padding: 0; overflow-y: auto; list-style: none; overflow-wrap: anywhere; }
.scene-notes .bad { color: #dc2626; }`;

function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Read what the server's pack() wrote. */
function unpack(buffer) {
  const end = 4 + new DataView(buffer).getUint32(0, true);
  return JSON.parse(new TextDecoder().decode(buffer.slice(4, end)), (_, value) => {
    const [type, offset, count] = Array.isArray(value?.$array) ? value.$array : [];
    return Object.hasOwn(ARRAYS, type) ? new ARRAYS[type](buffer, end + offset, count) : value;
  });
}

/** Fill an element anew only if `data` has changed, so that an open menu or a click survives. */
function refill(parent, data, children) {
  const text = JSON.stringify(data);
  if (parent.filledWith !== text) parent.replaceChildren(...children());
  parent.filledWith = text;
}

/** A line for each run, with the pose of its robot in the fixed frame. */
function readoutText({ robots, fixed }) {
  const rounded = (value, digits) => Number(value.toFixed(digits)).toFixed(digits);
  return robots.filter(({ readout }) => readout).map(({ readout: { frame, xyz, rpy } }, isGhost) => {
    const title = `${isGhost ? 'compared ' : ''}${frame} in ${fixed}`;
    if (!xyz) return `${title}: unknown at this time`;
    const position = ['x', 'y', 'z'].map((name, at) => `${name} ${rounded(xyz[at], 3)}`);
    const angles = ['roll', 'pitch', 'yaw'].map((name, at) => `${name} ${rounded(rpy[at] * 180 / Math.PI, 1)}°`);
    return `${title}: ${position.join(', ')} m; ${angles.join(', ')}`;
  }).join('\n');
}

/**
 * Fill `element` with the scene. It takes the element's height, and at least 300 px.
 *
 * `prefix` is the one given to Scene.add_routes, absolute or relative to the page. `state` holds
 * strings: `fixed` and `trail` are frames, `hide` lists what is unticked, `colour` is what colours
 * clouds, and `names` is '1' to label the frames. Any may be absent or '', for the default. When
 * the user changes one, `onState` gets them all.
 *
 * `setTime(seconds)` moves to a time on the page's axis, and may be called at any rate.
 * `setTime(null)`, which is how it starts, keeps showing the newest. `destroy()` empties the element.
 */
export function createScene(element, prefix, state, onState) {
  const base = new URL(`${prefix.replace(/\/$/, '')}/`, document.baseURI);
  const chosen = Object.fromEntries(
    ['fixed', 'trail', 'hide', 'names', 'colour'].map((name) => [name, state?.[name] ?? '']));
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(STYLE);
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];

  const menu = (name) => make('select', { name, onchange: (e) => choose(name, e.target.value) });
  const [fixed, trail] = [menu('fixed'), menu('trail')];
  const fit = make('button', { type: 'button', onclick: () => stage?.fit() }, 'Fit');
  const colour = menu('colour');
  colour.append(new Option('automatic', ''), ...['height', 'intensity', 'rgb'].map((name) => new Option(name)));
  colour.value = chosen.colour;
  const colourLabel = make('label', { hidden: true }, 'Clouds', colour);
  const readout = make('p', { className: 'scene-readout' });
  const holder = make('div', { className: 'scene-stage' });
  const layers = make('div', { className: 'scene-layers' });
  const notes = make('ul', { className: 'scene-notes' }, make('li', {}, 'Reading the scene…'));
  const bar = make('div', { className: 'scene-bar' },
    make('label', {}, 'Fixed frame', fixed), make('label', {}, 'Trail', trail), colourLabel, fit);
  const panel = make('div', { className: 'scene-panel' }, bar, holder, readout, layers, notes);
  element.replaceChildren(panel);

  const aborter = new AbortController();
  let [stage, time, timer, isBusy, isStale] = [null, null, null, false, false];
  const hidden = () => chosen.hide.split(',').filter(Boolean);
  const shown = (name) => (name === 'names' ? chosen.names === '1' : !hidden().includes(name));

  function choose(name, value) {
    chosen[name] = value;
    onState?.({ ...chosen });
    update();
  }

  function toggle(name, isOn) {
    if (name === 'names') return choose(name, isOn ? '1' : '');
    return choose('hide', [...hidden().filter((each) => each !== name), ...(isOn ? [] : [name])].join());
  }

  function say(problems, remarks = []) {
    refill(notes, [problems, remarks], () => [
      ...problems.map((text) => make('li', { className: 'bad' }, text)),
      ...remarks.map((text) => make('li', {}, text)),
    ]);
  }

  function showControls(view) {
    const none = view.usual_trail ? NO_TRAIL : '';
    const trailed = chosen.trail === NO_TRAIL ? none : chosen.trail || view.usual_trail;
    const options = (names) => names.map((name) => new Option(name === none ? 'none' : name, name));
    const trails = [...new Set([none, ...view.frames, trailed])];
    refill(fixed, view.frames, () => options(view.frames));
    refill(trail, trails, () => options(trails));
    colourLabel.hidden = !view.layers.some(({ kind }) => kind === 'cloud');
    readout.textContent = readoutText(view);
    if (fixed.value !== view.fixed) fixed.value = view.fixed;
    if (trail.value !== trailed) trail.value = trailed;
    const topics = view.layers.filter(({ kind }) => kind !== 'trail' && kind !== 'ghost');
    const ghost = view.robots.length > 1 ? [['ghost', COLOURS.ghost[0]]] : [];
    const boxes = [['robot'], ...ghost, ['frames'], ['names'], ...topics.map((t) => [t.name, t.colour])];
    refill(layers, boxes, () => boxes.map(([name, colour = '']) => {
      const onchange = (event) => toggle(name, event.target.checked);
      const box = make('input', { type: 'checkbox', name, checked: shown(name), onchange });
      box.style.accentColor = colour;
      return make('label', {}, box, name, make('small'));
    }));
    topics.forEach(({ remark = '' }, at) => {
      layers.children[boxes.length - topics.length + at].lastChild.textContent = remark;
    });
    const failed = view.layers.filter(({ problem }) => problem);
    const sentence = ({ name, parts, problem }) => `${parts.length ? 'Part of ' : ''}${name} is not drawn: ${problem}`;
    say(failed.map(sentence), view.notes);
  }

  async function showView() {
    const query = new URLSearchParams({ ...chosen, have: stage?.keys ?? '' });
    if (time !== null) query.set('time', time);
    const response = await fetch(new URL(`view?${query}`, base), { signal: aborter.signal })
      .catch(() => { throw new Error('The server does not answer.'); });
    if (!response.ok) throw new Error(await response.text());
    const view = unpack(await response.arrayBuffer());
    const { Stage } = await import(new URL('stage.js', base));
    if (aborter.signal.aborted) return;
    for (const layer of view.layers) {
      const alike = view.layers.filter(({ kind }) => kind === layer.kind);
      layer.colour = COLOURS[layer.kind][alike.indexOf(layer) % COLOURS[layer.kind].length];
    }
    try {
      stage ??= new Stage(holder);
    } catch {
      aborter.abort();
      say(['The scene needs WebGL, which this browser does not offer.']);
      return;
    }
    stage.show(view, shown);
    showControls(view);
    Object.assign(panel.dataset, { time: view.time, fixed: view.fixed });
  }

  /** One request at a time, and then one more if anything changed meanwhile. */
  async function update() {
    isStale = true;
    if (isBusy) return;
    isBusy = true;
    clearTimeout(timer);
    let hasFailed = false;
    while (isStale && !aborter.signal.aborted) {
      isStale = false;
      hasFailed = await showView().then(() => false, (error) => say([error.message]) ?? true);
      // No faster than the screen, and not at all in a hidden tab.
      await new Promise(requestAnimationFrame);
    }
    isBusy = false;
    if (!aborter.signal.aborted && (hasFailed || time === null)) {
      timer = setTimeout(update, hasFailed ? RETRY_MS : NEWEST_EVERY_MS);
    }
  }

  timer = setTimeout(update);
  return {
    setTime(seconds) {
      const wanted = Number.isFinite(seconds) ? seconds : null;
      if (wanted === time) return;
      time = wanted;
      update();
    },
    destroy() {
      aborter.abort();
      clearTimeout(timer);
      stage?.destroy();
      stage = null;
      panel.remove();
      document.adoptedStyleSheets = document.adoptedStyleSheets.filter((each) => each !== sheet);
    },
  };
}
