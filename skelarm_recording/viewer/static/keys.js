// The keys that move the cursor and the view.

export function listenToKeys(timeline, clip) {
  // Whoever came to a control with Tab needs its own keys. A click leaves the focus there unasked.
  let isTabbing = false;
  addEventListener('pointerdown', () => { isTabbing = false; }, true);
  const actions = {
    ' ': () => timeline.play(!timeline.playing),
    ArrowLeft: () => timeline.stepBy(-1),
    ArrowRight: () => timeline.stepBy(1),
    '+': () => timeline.zoomBy(0.5),
    '=': () => timeline.zoomBy(0.5),
    '-': () => timeline.zoomBy(2),
    '[': () => clip?.markStart(),
    ']': () => clip?.markEnd(),
  };
  addEventListener('keydown', (event) => {
    const { key, target } = event;
    isTabbing ||= key === 'Tab';
    if (target.matches('[type=search], [type=number], [type=text]')) {
      if (key === 'Enter' && !target.form) target.blur();
      return;
    }
    const takers = key === ' ' ? 'button, summary, select, [type=checkbox]' : 'select';
    const isForControl = isTabbing && target.matches(takers);
    const isShortcut = event.altKey || event.ctrlKey || event.metaKey;
    if (!Object.hasOwn(actions, key) || isForControl || isShortcut) return;
    event.preventDefault();
    if (!isTabbing) target.blur();
    actions[key]();
  });
}
