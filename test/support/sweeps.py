"""Folders of short runs whose metrics are known."""

from support.harness import Harness, joints


def record_run(folder, name, effort, formats=('lac',), **labels):
    """Record 1 s in which the elbow's position is `effort` times the time.

    Its effort is `effort`, but twice that at 0.5 s. With None, the joint is a wrist instead.
    """
    folder.mkdir(exist_ok=True)
    items = tuple(f'{key}={value}' for key, value in labels.items())
    harness = Harness(folder, output=str(folder / name), labels=items, formats=formats)
    joint, scale = ('elbow', effort) if effort else ('wrist', 0)
    for step in range(51):
        seconds = step / 50
        message = joints({joint: scale * seconds}, effort=[2 * scale if step == 25 else scale])
        harness.at(1 + seconds).send('/joint_states', message)
    harness.recorder.stop()()
    return folder
