// The pane of the 3D scene, which is made only while the pane is open.

import { keepPane, recalledAll, remember } from './address.js';
import { bodyOf, byId } from './dom.js';
import { Follower } from './moment.js';
import { createScene } from './scene.js';

export class ScenePane extends Follower {
  #scene = null;
  #prefix = '';

  constructor() {
    super(bodyOf('scene'));
    byId('scene').hidden = false;
    keepPane(byId('scene'), () => this.refresh());
    // The scene gives its panel the time that it has drawn.
    const observer = new MutationObserver((changes) => this.#drawn(changes.at(-1).target));
    observer.observe(byId('stage'), { subtree: true, attributeFilter: ['data-time'] });
  }

  show(moment) {
    const { side, query: { time, segment, ...run } } = moment;
    const why = side.scene ? side.scene.lack : `${side.title} has nothing to draw.`;
    // The scene makes its own queries, so its run is named in its path.
    const prefix = `api/scene/${new URLSearchParams([...new URLSearchParams(location.search), ...Object.entries(run)])}`;
    const isWanted = !why && byId('scene').open;
    if (this.#scene && (!isWanted || prefix !== this.#prefix)) {
      this.#scene.destroy();
      this.#scene = null;
    }
    if (why) this.cannotShow(why);
    if (!isWanted) return;
    if (!this.#scene) {
      this.#prefix = prefix;
      this.#scene = createScene(byId('stage'), prefix, recalledAll(), (state) => {
        for (const [name, value] of Object.entries(state)) remember(name, value);
      });
      this.didShow(null);
    }
    this.asked = moment;
    this.#scene.setTime(time);
  }

  #drawn(panel) {
    if (!panel.isConnected) return;
    this.didShow({ ...this.asked, time: Number(panel.dataset.time) + this.asked.side.shift });
  }
}
