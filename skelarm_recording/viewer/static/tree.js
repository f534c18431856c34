// The searchable tree of channels, and which of them are chosen.

import { byId, element, wrappingName } from './dom.js';

const MAX_CHOSEN = 256;
const FIRST_GROUPS = 4;
const FIRST_OF_GROUP = 8;
// The groups that are plotted at first, best first.
const PREFERRED = [
  /^((Left|Right) (leg|arm)|Legs|Arms|Torso|Head|Other|Joints|Other joints)$/,
  /^(Joint torques|Feet \(|Rewards \(weighted)/,
  /^(Joint velocities|Root position)$/,
  /^(?!Age of|clock\.|rosout|mission_time|.*covariance)/,
  /^/,
];

export class Tree {
  #groups = [];
  #chosen = new Set();
  #touched = false;

  constructor(onChange) {
    this.onChange = onChange;
    byId('search').oninput = () => this.#filter();
    byId('search').onkeydown = (event) => {
      if (event.key !== 'Enter') return;
      this.#chosen.clear();
      this.#choose(this.#leaves.filter((leaf) => !leaf.label.hidden), true);
    };
    byId('none').onclick = () => this.#choose(this.#leaves, false);
  }

  get #leaves() {
    return this.#groups.flatMap((group) => group.leaves);
  }

  /** The chosen places in the channel list. */
  get places() {
    return this.#leaves.filter((leaf) => this.#chosen.has(leaf.id)).map((leaf) => leaf.place);
  }

  /** List the channels. Those already chosen stay so. */
  show(channels) {
    const members = new Map();
    channels.forEach((channel, place) => {
      if (!members.has(channel.group)) members.set(channel.group, []);
      members.get(channel.group).push(this.#leaf(channel, place));
    });
    this.#groups = [...members].map(([name, leaves]) => this.#group(name, leaves));
    if (!this.#touched) this.#chooseFirst();
    for (const group of this.#groups) {
      group.details.open = group.leaves.some((leaf) => this.#chosen.has(leaf.id));
    }
    byId('tree').replaceChildren(...this.#groups.map((group) => group.details));
    this.#filter();
  }

  #chooseFirst() {
    const rank = (group) => PREFERRED.findIndex((pattern) => pattern.test(group.name));
    const groups = [...this.#groups].sort((a, b) => rank(a) - rank(b)).slice(0, FIRST_GROUPS);
    const leaves = groups.flatMap((group) => group.leaves.slice(0, FIRST_OF_GROUP));
    this.#chosen = new Set(leaves.map((leaf) => leaf.id));
  }

  #leaf(channel, place) {
    const box = element('input', { type: 'checkbox' });
    const label = element('label', {}, box, wrappingName(channel.name, channel.id));
    const text = `${channel.group} ${channel.id} ${channel.name}`.toLowerCase();
    const leaf = { id: channel.id, place, box, label, text };
    box.onchange = () => this.#choose([leaf], box.checked);
    return leaf;
  }

  #group(name, leaves) {
    const box = element('input', { type: 'checkbox', ariaLabel: name });
    const count = element('span', { className: 'count' });
    const details = element('details', {}, element('summary', {}, box, wrappingName(name), count));
    for (const leaf of leaves) details.append(leaf.label);
    box.onchange = () => this.#choose(leaves.filter((leaf) => !leaf.label.hidden), box.checked);
    return { name, leaves, box, count, details };
  }

  #choose(leaves, wanted) {
    this.#touched = true;
    for (const { id } of leaves) {
      if (!wanted) this.#chosen.delete(id);
      else if (this.#chosen.size < MAX_CHOSEN) this.#chosen.add(id);
    }
    byId('full').hidden = this.#chosen.size < MAX_CHOSEN;
    this.#tick();
    this.onChange();
  }

  #filter() {
    const words = byId('search').value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const { leaves, details } of this.#groups) {
      for (const leaf of leaves) leaf.label.hidden = !words.every((word) => leaf.text.includes(word));
      details.hidden = leaves.every((leaf) => leaf.label.hidden);
      if (words.length) details.open = true;
    }
    this.#tick();
  }

  #tick() {
    for (const { leaves, box, count } of this.#groups) {
      for (const leaf of leaves) leaf.box.checked = this.#chosen.has(leaf.id);
      const listed = leaves.filter((leaf) => !leaf.label.hidden);
      box.checked = listed.every((leaf) => leaf.box.checked);
      box.indeterminate = !box.checked && listed.some((leaf) => leaf.box.checked);
      count.textContent = listed.length;
    }
  }
}
