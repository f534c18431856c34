"""``convert SRC... DST``."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import functools
import math
import sys
from collections.abc import Iterable
from pathlib import Path

from skelarm_recording.analysis.listing.runs import describe_runs
from skelarm_recording.cli.parallel import add_job_flags, run_jobs
from skelarm_recording.cli.printing import progress
from skelarm_recording.convert import files, planning
from skelarm_recording.convert.ledger import Ledger, TargetState
from skelarm_recording.convert.lerobot.episodes import (
    EpisodeJob,
    EpisodeOptions,
    PreparedEpisode,
    camera_fps,
    prepare_episodes,
)
from skelarm_recording.convert.options import ReadOptions, Selection
from skelarm_recording.convert.progress import Progress, no_progress
from skelarm_recording.convert.protection import SourceFiles, check_target, refuse_sources
from skelarm_recording.convert.sources import scratch_folder
from skelarm_recording.convert.transcoding import CodecOptions
from skelarm_recording.errors import FormatError, ParameterError, RecordingError, WriteError
from skelarm_recording.files import atomic_output
from skelarm_recording.formats.csv_log import CsvOptions
from skelarm_recording.formats.csv_log.clock import UNITS
from skelarm_recording.formats.lerobot.appending import appending
from skelarm_recording.formats.lerobot.dataset import DatasetWriter
from skelarm_recording.formats.lerobot.episode import action_text
from skelarm_recording.formats.lerobot.layout import episode_number, is_dataset, open_dataset
from skelarm_recording.formats.naming import with_ending
from skelarm_recording.formats.registry import BAG_FORMATS, FORMATS
from skelarm_recording.messages.codecs import IMAGE_FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the verb's arguments."""
    add = parser.add_argument
    add('sources', nargs='+', type=_path, metavar='SRC', help='recordings, bags or folders')
    add('destination', metavar='DST', help='a file, or a folder for many files or a dataset')
    add('--to', type=str.lower, choices=FORMATS, help="the format, where DST's ending gives none")
    add('--force', action='store_true', help='replace output that exists')
    add(
        '--start',
        default='0',
        metavar='S_OR_TEXT',
        help='skip this many seconds; -5 is 5 s before the end; or the text of a mark or log line',
    )
    add(
        '--start-offset',
        type=float,
        default=0.0,
        metavar='S',
        help='start this long after that mark or line; -5 is 5 s before it',
    )
    ends = parser.add_mutually_exclusive_group().add_argument
    ends('--end', type=float, default=math.inf, metavar='S', help='stop at this many seconds')
    ends('--duration', type=float, default=math.inf, metavar='S', help='or after this many')
    add('--rate', type=float, default=0.0, metavar='HZ', help='resample to this frame rate')
    _add_names(parser, '--topics', 'keep these topics, channels or cameras (globs too)')
    _add_names(parser, '--exclude', 'leave these out (globs too)')
    add('--where', metavar='CONDITION', help='only the sources that meet this condition')
    add('--merge', action='store_true', help='interleave all sources into one, by time')
    add(
        '--table',
        default='',
        metavar='TOPIC',
        help='to CSV, Parquet or TUM: a row a message',
    )
    add_job_flags(parser)

    group = parser.add_argument_group('to an archive or a bag')
    group.add_argument(
        '--image-format',
        type=str.lower,
        choices=IMAGE_FORMATS,
        help='h264 encodes grey and colour cameras, and png makes plain images of them again',
    )
    group.add_argument(
        '--cloud-resolution',
        type=float,
        default=0.0,
        metavar='METRES',
        help="round clouds' x, y and z to this",
    )
    group = parser.add_argument_group('from a bag')
    group.add_argument(
        '--clock',
        type=str.lower,
        choices=('stamps', 'received'),
        help='the time axis (default: the stamps, also where they are on a clock of their own)',
    )
    _add_names(group, '--joint-topics', 'the JointState topics that make q, dq and tau')
    group.add_argument(
        '--msg-path',
        type=_path,
        action='append',
        default=[],
        metavar='FOLDER',
        help='.msg files for the types that the bag does not define',
    )
    group = parser.add_argument_group('from CSV')
    group.add_argument('--time-column', default='', metavar='NAME', help='its name or number')
    group.add_argument('--time-unit', choices=UNITS, help='the unit of the time column')
    group.add_argument('--decimal', choices=('.', ','), metavar='MARK', help='. or ,')
    _add_names(group, '--joint-columns', 'the columns of joint positions (globs too)')
    group = parser.add_argument_group('to LeRobot')
    _add_names(group, '--state', 'the channels or topics of the state (default: the joints)')
    _add_names(group, '--action', 'those of the action (default: as commanded, or the next state)')
    group.add_argument('--task', default='', help="the task's text (default: as recorded)")
    group.add_argument('--robot-type', default='', metavar='NAME', help='such as so101_follower')
    group.add_argument('--append', action='store_true', help="add to the dataset's episodes")


def _add_names(parser: argparse._ActionsContainer, flag: str, help: str) -> None:
    parser.add_argument(flag, nargs='+', action='extend', default=[], metavar='NAME', help=help)


def _names(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(name.strip() for word in words for name in word.split(',') if name.strip())


def _path(text: str) -> Path:
    return Path(text).expanduser()


def run(arguments: argparse.Namespace) -> int:
    """Convert, and return 1 if any source failed."""
    # The workers of a cluster have working directories of their own.
    place = Path.absolute if arguments.scheduler else Path
    destination = place(_path(arguments.destination))
    named = [place(source) for source in arguments.sources]
    by_name = '' if destination.is_dir() else planning.format_by_name(destination)
    format = _format(arguments, by_name)
    options = _read_options(arguments, tuple(map(place, arguments.msg_path)))
    found = planning.find_sources(named, destination)
    sources = planning.fullest_forms(found)
    protected = SourceFiles(found)
    if arguments.where is not None:
        chosen = {row['path'] for row in describe_runs(sources, arguments.where)}
        print(f'{len(chosen)} of {len(sources)} sources meet the condition')
        sources = {path: name for path, name in sources.items() if str(path) in chosen}
        if not sources:
            raise ParameterError(f'no source meets {arguments.where!r}, so nothing is written')
    if format == 'lerobot':
        refuse_sources(destination, protected.at_risk_from(destination))
        return _to_dataset(list(sources), destination, options, arguments)

    def job(source: Path, target: Path, merged: Iterable[Path] = ()) -> files.ConversionJob:
        return files.ConversionJob(
            source,
            target,
            format,
            options,
            overwrite=arguments.force,
            table=arguments.table,
            protected=protected.at_risk_from(target),
            merged=tuple(merged),
        )

    def to_one_file(source: Path, *merged: Path) -> int:
        target = destination
        if not by_name and not destination.suffix:
            target = with_ending(destination, FORMATS[format].ending)
        return _to_files([job(source, target, merged)], arguments)

    if arguments.merge and len(sources) > 1:
        return to_one_file(*sources)
    is_single = len(sources) == 1 and next(iter(sources)) in named
    if by_name and len(sources) > 1 and (whole := planning.common_prefix(sources)):
        sources = {whole: whole}
    if by_name and len(sources) > 1:
        raise ParameterError(
            f'{len(sources)} recordings cannot go into the one file {destination}: '
            f'give --merge; or name a folder, and give --to {format}'
        )
    is_bag = format == 'bag' and (destination / 'metadata.yaml').exists()
    into_folder = arguments.destination.endswith('/') or (destination.is_dir() and not is_bag)
    if by_name or (is_single and not into_folder):
        return to_one_file(*sources)
    ledger = Ledger(destination, repr((options, arguments.table)))
    jobs = []
    refused = 0
    for target, owners in planning.targets_in(destination, sources, format).items():
        if len(owners) > 1:
            both = ' and '.join(map(str, owners))
            _fail(owners[0], ParameterError(f'{both} would share {target}: convert them apart'))
            refused += len(owners)
            continue
        (source,) = owners
        ledger.note_source(source, target)
        try:
            standing = TargetState.ABSENT if arguments.force else ledger.state_of(source, target)
        except WriteError as error:
            _fail(source, error)
            refused += 1
            continue
        if standing is TargetState.OUTDATED:
            _report(source, [f'it has changed, so {target} is made again'])
            jobs.append(dataclasses.replace(job(source, target), overwrite=True))
        elif standing is TargetState.ABSENT:
            jobs.append(job(source, target))
    return _to_files(jobs, arguments, len(sources) - len(jobs) - refused, refused, ledger)


def _window(arguments: argparse.Namespace) -> Selection:
    text = arguments.start
    offset = arguments.start_offset
    duration = arguments.duration
    if not duration >= 0:
        raise ParameterError(f'--duration must be 0 or more seconds, not {duration:g}')
    try:
        start = float(text)
    except ValueError:
        if not text.strip():
            raise ParameterError('--start needs seconds, or some text') from None
        return Selection(offset, arguments.end, start_at=text, duration=duration)
    if offset:
        raise ParameterError('--start-offset counts from a mark or a log line: name it in --start')
    # A start that counts from the end has an end that does so too, or none.
    is_past_end = start < 0 <= start + duration
    return Selection(start, arguments.end if is_past_end else min(arguments.end, start + duration))


def _read_options(arguments: argparse.Namespace, msg_paths: tuple[Path, ...]) -> ReadOptions:
    selection = dataclasses.replace(
        _window(arguments),
        rate=arguments.rate,
        topics=_names(arguments.topics),
        exclude=_names(arguments.exclude),
    )
    csv = CsvOptions(
        arguments.time_column,
        arguments.time_unit or '',
        arguments.decimal or '',
        _names(arguments.joint_columns),
        arguments.rate,
    )
    joint_topics = _names(arguments.joint_topics)
    codecs = CodecOptions(arguments.image_format or '', arguments.cloud_resolution)
    return ReadOptions(selection, csv, msg_paths, joint_topics, arguments.clock or '', codecs)


def _format(arguments: argparse.Namespace, by_name: str) -> str:
    format = arguments.to or by_name
    if not format:
        endings = ', '.join(known.ending for known in FORMATS.values() if known.ending)
        raise ParameterError(f'{arguments.destination}: give --to, or end the name in {endings}')
    if by_name not in ('', format):
        raise ParameterError(f'{arguments.destination} is named as {by_name}, not as {format}')
    if FORMATS[format].write_poses:
        if not arguments.table:
            raise ParameterError(f'{format} needs --table: a pose topic, or tf.TARGET.SOURCE')
    elif not FORMATS[format].write and format not in ('lac', 'lerobot', *BAG_FORMATS):
        raise ParameterError(f'{format} is read, but cannot be written')
    elif arguments.table and not FORMATS[format].write_table:
        raise ParameterError('--table is for csv, parquet and tum')
    has_codecs = arguments.image_format or arguments.cloud_resolution
    if has_codecs and format not in ('lac', *BAG_FORMATS):
        raise ParameterError('--image-format and --cloud-resolution are for lac, mcap and bag')
    if arguments.image_format == 'jpg' and format != 'lac':
        raise ParameterError('a bag cannot hold --image-format jpg: give h264')
    if format != 'lerobot' and (arguments.state or arguments.action or arguments.task):
        raise ParameterError('--state, --action and --task are for --to lerobot')
    if format != 'lerobot' and (arguments.append or arguments.robot_type):
        raise ParameterError('--append and --robot-type are for --to lerobot')
    if arguments.append and arguments.force:
        raise ParameterError('--append keeps the dataset and --force replaces it: give one')
    if format == 'lerobot' and arguments.merge:
        raise ParameterError('--merge makes one recording: merge first, then convert to lerobot')
    if format == 'lerobot' and arguments.rate % 1:
        raise ParameterError(f'LeRobot needs a whole --rate, not {arguments.rate:g}')
    return format


def _progress(arguments: argparse.Namespace) -> Progress:
    alone = arguments.jobs == 1 and not arguments.scheduler
    return progress if alone and sys.stderr.isatty() else no_progress


def _report(source: Path | str, notes: Iterable[str]) -> None:
    for note in notes:
        named = note if str(source) in note else f'{source}: {note}'
        print(f'note: {named}', file=sys.stderr)


def _fail(source: Path | str, error: RecordingError) -> None:
    named = error if str(source) in str(error) else f'{source}: {error}'
    print(f'error: {named}', file=sys.stderr)


def _to_files(
    jobs: list[files.ConversionJob],
    arguments: argparse.Namespace,
    skipped: int = 0,
    failed: int = 0,
    ledger: Ledger | None = None,
) -> int:
    total = len(jobs) + skipped + failed
    work = functools.partial(files.convert, progress=_progress(arguments))
    for number, (job, result) in enumerate(run_jobs(work, jobs, arguments), 1):
        if isinstance(result, RecordingError):
            _fail(job.source, result)
            failed += 1
        else:
            if ledger:
                ledger.add(job.target)
            _report(job.source, result.notes)
            count = f'[{number}/{len(jobs)}] ' if len(jobs) > 1 else ''
            print(f'{count}{job.source} -> {", ".join(map(str, result.paths))}', flush=True)
    if skipped or total > 1:
        print(f'{total - skipped - failed} converted, {skipped} already there, {failed} failed')
    return 1 if failed else 0


def _to_dataset(
    sources: list[Path], root: Path, options: ReadOptions, arguments: argparse.Namespace
) -> int:
    appends = arguments.append and is_dataset(root)
    is_empty = root.is_dir() and not any(root.iterdir())
    if arguments.append and root.exists() and not (appends or is_empty):
        raise ParameterError(f'{root} is not a LeRobot dataset, so nothing can be appended to it')
    if is_dataset(root) and not (appends or arguments.force):
        raise WriteError(f'{root} exists: give --append to add to it, or --force to replace it')
    if not appends:
        check_target(root, 'lerobot', arguments.force or is_empty)
    fps = _dataset_fps(sources, root if appends else None, options)
    episode_options = EpisodeOptions(
        state=_names(arguments.state),
        action=_names(arguments.action),
        task=arguments.task,
        robot_type=arguments.robot_type,
        fps=fps,
        may_repeat=bool(arguments.rate),
    )
    work = functools.partial(prepare_episodes, progress=_progress(arguments))
    failed = 0
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder(root.resolve() if appends else root))
        if appends:
            path, old = stack.enter_context(appending(root))
        else:
            path = stack.enter_context(atomic_output(root, root.exists()))
            old = None
        dataset = stack.enter_context(contextlib.closing(DatasetWriter(path, fps, old)))
        before = dataset.episodes
        jobs = [
            EpisodeJob(source, Path(scratch, str(number)), options, episode_options)
            for number, source in enumerate(sources)
        ]
        for job, result in run_jobs(work, jobs, arguments):
            if isinstance(result, RecordingError):
                _fail(job.source, result)
                failed += 1
                continue
            parts, notes = result
            _report(job.source, notes)
            for number, part in enumerate(parts, 1):
                name = f'{job.source}, part {number}' if len(parts) > 1 else str(job.source)
                failed += not _add_episode(dataset, name, part)
        if dataset.episodes == before:
            outcome = 'unchanged' if appends else 'not written'
            raise FormatError(f'{root} is {outcome}, as there is no episode to put in it')
        dataset.finish()
    print(f'{root}: {dataset.episodes} episodes, {dataset.frames} frames, {failed} failed')
    return 1 if failed else 0


def _dataset_fps(sources: list[Path], appended_to: Path | None, options: ReadOptions) -> int:
    rate = options.selection.rate
    if appended_to:
        fps = open_dataset(appended_to).fps
        if rate not in (0, fps) or fps % 1:
            raise ParameterError(
                f'{appended_to} has {fps:g} frames a second, not {round(rate or fps)}'
            )
        return round(fps)
    if not rate and episode_number(sources[0]) is not None:
        rate = open_dataset(sources[0].parent).fps
    return round(rate) or camera_fps(sources, options)


def _add_episode(dataset: DatasetWriter, name: str, part: PreparedEpisode) -> bool:
    try:
        if isinstance(part.episode, RecordingError):
            raise part.episode
        notes = dataset.check(part.episode)
    except RecordingError as error:
        _fail(name, error)
        return False
    _report(name, part.notes + notes)
    length = part.episode.length
    action = action_text(part.episode.action_sources)
    print(f'{name} -> episode {dataset.episodes}, {length} frames, action: {action}')
    dataset.add(part.episode)
    return True
