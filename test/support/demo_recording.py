"""A short recording of the demo robot, made with no ROS."""

from skelarm_recording.demo.arm import SKELETON
from skelarm_recording.demo.robot import TOPICS, simulate
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.writing.settings import RecorderSettings
from support.harness import import_values


def make_demo_run(folder, seconds=3.0):
    """Write ``run.lac`` and ``run.sklog.npz`` into `folder`, and return it."""
    outputs = {'lac': folder / 'run.lac', 'sklog': folder / 'run.sklog.npz'}
    metadata = Metadata(producer='demo_robot', clock='simulated', skeleton=SKELETON.to_dict())
    settings = RecorderSettings(all=True, description='The demo arm tours its poses.')
    import_values(outputs, TOPICS.values(), simulate(seconds), settings, metadata=metadata)
    return folder
