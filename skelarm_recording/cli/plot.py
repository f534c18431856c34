"""``plot``: draw the channels of a recording, or the runs of a folder, into a file."""

from __future__ import annotations

import argparse
import contextlib
import math
import warnings
from pathlib import Path

from skelarm_recording.analysis.plotting.figure import draw_figure, drawn_topics
from skelarm_recording.analysis.plotting.figure_style import FORMATS
from skelarm_recording.analysis.plotting.message_lines import message_lines, message_name
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.sweeps.curves import DrawnWindow
from skelarm_recording.cli.flags import add_flags
from skelarm_recording.cli.metric_flags import add_metric_flag
from skelarm_recording.cli.parallel import add_job_flags
from skelarm_recording.cli.plot_runs import is_of_many_runs, plot_runs
from skelarm_recording.cli.plotted_run import add_run_flags, opened_runs, plotted_run
from skelarm_recording.errors import ParameterError, RecordingWarning
from skelarm_recording.files import atomic_output
from skelarm_recording.viewer.settings import LiveViewSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags."""
    parser.add_argument(
        'file', metavar='FILE', help='a recording in any readable format, or a folder of runs'
    )
    parser.add_argument('-o', '--output', required=True, type=Path, help='a .png, .svg or .pdf')
    parser.add_argument(
        '--channels',
        nargs='+',
        action='extend',
        default=[],
        metavar='GLOB',
        help="ids, names or groups, such as 'tau:*' or 'left leg'; "
        "or 'scan.ranges[540]' or 'latency.scan', from every message",
    )
    parser.add_argument(
        '--tf',
        nargs='+',
        action='extend',
        default=[],
        metavar='TARGET:SOURCE',
        help='draw the pose of SOURCE in TARGET, over time and as a path',
    )
    parser.add_argument('--start', type=float, metavar='S', help='the first second to draw')
    parser.add_argument('--end', type=float, metavar='S', help='the last second to draw')
    add_metric_flag(parser, "draw a value of each run, or a series such as 'tracking.elbow'")
    parser.add_argument(
        '--by',
        nargs='+',
        action='extend',
        default=[],
        metavar='EXPRESSION',
        help="what tells a folder's runs apart, such as labels.speed; "
        'a second one gives metrics a line for each of its values',
    )
    parser.add_argument('--where', metavar='CONDITION', help='only the runs that meet this')
    add_run_flags(parser)
    live = ('host', 'port', 'topics', 'exclude', 'joint_topics', 'rate')
    add_flags(parser, LiveViewSettings, skip=live)
    parser.add_argument('--force', action='store_true', help='overwrite the output')
    add_job_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Draw the figure."""
    output = arguments.output
    if output.suffix[1:].lower() not in FORMATS or output.is_dir():
        raise ParameterError(f'{output}: the output must be a .png, .svg or .pdf file')
    start = -math.inf if arguments.start is None else arguments.start
    end = math.inf if arguments.end is None else arguments.end
    if is_of_many_runs(arguments):
        notes = plot_runs(arguments, DrawnWindow(start, end))
    else:
        notes = _plot_recording(arguments, start, end)
    for note in notes:
        warnings.warn(note, RecordingWarning, stacklevel=1)
    print(output)
    return 0


def _plot_recording(arguments: argparse.Namespace, start: float, end: float) -> list[str]:
    with contextlib.ExitStack() as stack:
        opened = stack.enter_context(opened_runs(arguments))
        recording, other = opened
        names = {text: message_name(recording, text) for text in arguments.channels}
        patterns = [text for text, name in names.items() if not name]
        path = stack.enter_context(atomic_output(arguments.output, arguments.force))
        named = list(filter(None, names.values()))
        extra = message_lines(recording, other, arguments.tf, named, (start, end))
        if patterns or not extra.lines:
            topics = drawn_topics(recording, patterns)
            if arguments.command_topic:
                topics.add('/' + arguments.command_topic.lstrip('/'))
            plotted = stack.enter_context(
                plotted_run(arguments, span=(start, end), opened=opened, whole_topics=topics)
            )
        else:
            plotted = PlottedRun.without_channels(recording, other)
            stack.callback(plotted.close)
        return draw_figure(plotted, path, patterns, arguments.start, arguments.end, extra)
