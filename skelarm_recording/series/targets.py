"""Which number is each joint's target. Findings, plots, the viewer and ``tracking`` ask here."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.messages.trajectories import CONTROLLER_STATE, TRAJECTORY
from skelarm_recording.robot.model import JointModel, bare_name
from skelarm_recording.sampling.joint_roles import is_named_like_command
from skelarm_recording.series.joint_topics import recorded_commands
from skelarm_recording.series.run_series import RunSeries
from skelarm_recording.series.set_points import controlled_joints

#: The channel in which skelarm logs the joint targets.
SKELARM_TARGETS = 'q_ref'
#: A joint whose limits span this share of a turn may report either of two angles.
_NEARLY_A_TURN = 0.99


class MeasuredJoint(NamedTuple):
    """A joint, and the name in `RunSeries` of its position."""

    name: str
    column: str


class TargetSource(NamedTuple):
    """A topic or channel of targets.

    Attributes
    ----------
    type
        That of its messages; empty for a channel.
    targets
        By joint as it names them, the name in `RunSeries` of the target.
    followers
        The same for each measured joint that it commands.
    is_certain
        Whether it was asked for, or its type or name says that it is a command. Any other may be,
        say, a second arm with the same names for its joints.
    """

    name: str
    type: str
    targets: Mapping[str, str]
    followers: Mapping[MeasuredJoint, str]
    is_certain: bool


class Targets(NamedTuple):
    """The measured joints, and what commands them."""

    joints: list[MeasuredJoint]
    commands: list[TargetSource]

    def drawn(self) -> dict[MeasuredJoint, TargetSource]:
        """Return each joint's first command among those that are certain."""
        certain = [command for command in self.commands if command.is_certain]
        return {joint: command for command in reversed(certain) for joint in command.followers}


def targets_of(run: RunSeries, topic: str = '') -> Targets:
    """Return the targets on `topic`, or else on all that command joints.

    A controller's state comes first, and replaces the trajectories of its joints: it also has
    those that came as actions, and is right whatever the controller's parameters.

    Raises
    ------
    ParameterError
        If there is no such `topic`.
    """
    positions = _positions_by_source(run)
    sources = {**_controller_topics(run), **positions}
    topics = run.recording.metadata.topics
    if topic:
        names = ['/' + topic.lstrip('/')]
        if names[0] not in sources:
            known = ', '.join([name for name in sources if name.startswith('/')][:8]) or 'none'
            raise ParameterError(f'there is no joint command topic {topic}; it has {known}')
    else:
        joint_commands = recorded_commands(run.recording)
        names = [name for name in sources if name not in positions]
        names += sorted(positions.keys() & {*joint_commands, SKELARM_TARGETS})
    # `q` has the joints of a robot's own state. Without it, they are on the other topics.
    measured = ['q'] if 'q' in positions else [name for name in positions if name not in names]
    joints = [MeasuredJoint(*each) for source in measured for each in positions[source].items()]
    commands = []
    reported: set[MeasuredJoint] = set()
    controllers: set[str] = set()
    for name in names:
        kind = topics[name].type if name in topics else ''
        followers = dict(_followers(run, joints, name, sources[name]))
        if kind == CONTROLLER_STATE:
            # Humble's controller sends its state twice, under an old name and a new one.
            controller = name.rpartition('/')[0]
            if controller in controllers:
                continue
            controllers.add(controller)
            reported.update(followers)
        elif kind == TRAJECTORY and followers and reported.issuperset(followers):
            continue
        is_certain = bool(topic) or kind in ('', CONTROLLER_STATE) or _is_named_for_joints(name)
        commands.append(TargetSource(name, kind, sources[name], followers, is_certain))
    return Targets([_named(joint) for joint in joints], commands)


def _is_named_for_joints(topic: str) -> bool:
    return is_named_like_command(topic) or topic.endswith('joint_trajectory')


def _positions_by_source(run: RunSeries) -> dict[str, dict[str, str]]:
    """Return the columns of ``q``, of skelarm's targets and of each other ``JointState`` topic."""
    meta = run.outline.meta
    topics = run.recording.metadata.topics
    others = {name for name, topic in topics.items() if topic.type != JOINT_STATE} | {''}
    found: dict[str, dict[str, str]] = {}
    for name, column in run.columns.items():
        joint = name.removeprefix(f'{column.channel}.')
        if column.channel in ('q', SKELARM_TARGETS):
            found.setdefault(column.channel, {})[joint] = name
        elif (
            column.topic not in others and meta.get(column.channel, {}).get('field') == 'position'
        ):
            found.setdefault(column.topic, {})[joint] = name
    return found


def _controller_topics(run: RunSeries) -> dict[str, dict[str, str]]:
    log = run.recording.recorded_log
    return {
        name: {joint: f'{name}:target.@{joint}' for joint in joints}
        for kind in (CONTROLLER_STATE, TRAJECTORY)
        for name, topic in sorted(log.topics.items() if log else ())
        if topic.type == kind and (joints := controlled_joints(run.recording, name))
    }


def _followers(
    run: RunSeries, joints: Sequence[MeasuredJoint], command: str, targets: Mapping[str, str]
) -> Iterator[tuple[MeasuredJoint, str]]:
    # Of two arms with the same names for their joints, a command is for the one that it is under.
    namesakes = collections.defaultdict(list)
    for joint in joints:
        namesakes[bare_name(joint.name)].append(joint)
    for place, joint in enumerate(joints):
        arms = [
            namesake
            for namesake in namesakes[bare_name(joint.name)]
            if command.startswith(run.columns[namesake.column].topic.rpartition('/')[0] + '/')
        ]
        bare = bare_name(joint.name) if joint in arms or not arms else joint.name
        # Joints that have no names pair off by their places.
        if name := next((n for n in (joint.name, bare, str(place)) if n in targets), ''):
            yield _named(joint), targets[name]


def _named(joint: MeasuredJoint) -> MeasuredJoint:
    """Joints that have no names are j1, j2 and so on, as in a skeleton."""
    return joint._replace(name=f'j{int(joint.name) + 1}') if joint.name.isdecimal() else joint


def turn_of(model: JointModel | None, unit: str) -> float:
    """Return a whole turn in a joint's unit if that is no error for it, and otherwise 0."""
    if unit == 'm' or (model and model.slide):
        return 0.0
    lower, upper = model.position if model else (None, None)
    if lower is not None and upper is not None and upper - lower < _NEARLY_A_TURN * math.tau:
        return 0.0
    return 360.0 if unit.lower().startswith('deg') else math.tau
