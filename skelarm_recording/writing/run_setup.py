"""What a node's run_writer, snapshot or log begins with."""

from __future__ import annotations

import dataclasses
import socket
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.formats import naming
from skelarm_recording.formats.robot_description import RobotDescription
from skelarm_recording.messages.images.stubs import ImageConverter
from skelarm_recording.recording.causes import Cause
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.sampling.frameless import FramelessSampler
from skelarm_recording.sampling.sampler import Sampler, SamplerSettings
from skelarm_recording.sampling.stamps import MAX_WALL_LEAD_NS
from skelarm_recording.version import __version__
from skelarm_recording.writing.parts.part_files import PartFiles
from skelarm_recording.writing.run_writer import RunWriter, TopicRegistry
from skelarm_recording.writing.settings import RecorderSettings


@dataclass(frozen=True)
class Setup:
    """What a recorder was given. Its log stores it, as the files are made with it.

    Attributes
    ----------
    clock
        ``wall`` or ``simulated``.
    host
        The recorder's machine, which need not be the one that finishes its files.
    """

    settings: RecorderSettings
    clock: str
    robot: RobotDescription = dataclasses.field(default_factory=RobotDescription)
    host: str = dataclasses.field(default_factory=socket.gethostname)

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form. Its ``name`` is empty where files are named by the time."""
        output = self.settings.output
        robot = self.robot
        return {
            'settings': dataclasses.asdict(self.settings),
            'clock': self.clock,
            'host': self.host,
            'robot': {'urdf': robot.urdf, 'skeleton': robot.skeleton, 'is_given': robot.is_given},
            'name': '' if naming.is_folder(output) else naming.prefix_for(output).name,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Setup:
        """Read the stored form. FormatError if it is malformed."""
        try:
            settings = RecorderSettings.from_dict(stored['settings'], output=stored['name'])
            stored_robot = stored['robot']
            robot = RobotDescription(skeleton=stored_robot['skeleton']).with_urdf(
                stored_robot['urdf']
            )
            robot = dataclasses.replace(robot, is_given=stored_robot['is_given'])
            return cls(settings, stored['clock'], robot, str(stored.get('host', '')))
        except (LookupError, TypeError, AttributeError, ParameterError) as error:
            raise FormatError(f'its settings are malformed ({error!r})') from error

    def writing_to(self, output: str, **changes: Any) -> Setup:
        """Return one that saves all of what is on disk: the space kept free is for that."""
        limits: dict[str, Any] = dict.fromkeys(('duration', 'max_size', 'min_free_space'), 0.0)
        settings = dataclasses.replace(self.settings, output=output, **limits, **changes)
        return dataclasses.replace(self, settings=settings)

    @property
    def sampling(self) -> SamplerSettings:
        """The settings of its sampler."""
        if self.clock == 'wall':
            return dataclasses.replace(self.settings.sampling, max_lead_ns=MAX_WALL_LEAD_NS)
        return self.settings.sampling

    def metadata(self) -> Metadata:
        """Return the metadata of the first part of a new run."""
        settings = self.settings
        metadata = first_part_metadata(settings, self.robot, Metadata(clock=self.clock))
        metadata.recorded_as = naming.prefix_for(settings.output).name
        metadata.has_on_saved = bool(settings.on_saved)
        if self.host:
            metadata.system = {'host': self.host}
        return metadata

    def begin(
        self,
        registry: TopicRegistry,
        convert: ImageConverter | None,
        live: bool = False,
        causes: Sequence[Cause] = (),
    ) -> RunWriter:
        """Return the writer of a new run or snapshot.

        Parameters
        ----------
        registry
            The topics, which the caller may go on adding to.
        convert
            What gives images the encoding of ``image_encoding``, if that is set.
        live
            Whether messages come in real time, so that writing must keep up with them.
        causes
            What triggered it, if it is a snapshot.
        """
        metadata = dataclasses.replace(self.metadata(), causes=list(causes))
        files = PartFiles(self.settings, metadata, live=live, convert=convert)
        kind = FramelessSampler if live and self.settings.is_bag_alone else Sampler
        return RunWriter(files, registry, self.robot, kind(self.sampling, registry.topics))


def first_part_metadata(
    settings: RecorderSettings, robot: RobotDescription, known: Metadata
) -> Metadata:
    """Return the metadata of a first part, with what is `known` where the settings are silent."""
    return dataclasses.replace(
        known,
        producer=known.producer or f'skelarm_recording {__version__}',
        description=settings.description or known.description,
        task=settings.task or known.task,
        skeleton=robot.skeleton or known.skeleton,
        urdf=robot.urdf or known.urdf,
        rate=float(settings.rate),
        recording_id=uuid.uuid4().hex,
        part=1,
        health={},
        recorded_as='',
    )
