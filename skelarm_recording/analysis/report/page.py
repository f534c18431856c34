"""The report of one run: its findings, the moments around them, and what changed."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from skelarm_recording.analysis.findings.columns import RunColumns
from skelarm_recording.analysis.findings.finding import Finding, listed
from skelarm_recording.analysis.findings.merging import by_time
from skelarm_recording.analysis.findings.search import KINDS, Findings
from skelarm_recording.analysis.report.changes import AlignedRun, find_changes
from skelarm_recording.analysis.report.charts import Interval, timeline
from skelarm_recording.analysis.report.markup import document, note, table, tag
from skelarm_recording.analysis.report.pieces import (
    Plot,
    liveliest,
    log_excerpt,
    plots_of,
    trace_chart,
    window_plots,
)
from skelarm_recording.analysis.report.surroundings import Views, robot_plots
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.recording import Recording

#: The most rows of a table, and moments shown in detail. With these a page has a bounded size.
MAX_ROWS = 200
MAX_MOMENTS = 20
#: The most that one moment has of each.
MAX_PLOTS = 4
MAX_MOMENT_FINDINGS = 8
MARGIN_S = 2.0
#: Findings this near to each other share their plots and pictures.
_NEAR_S = 0.5
#: Of a longer finding, only the time around its worst moment is plotted.
_MAX_WINDOW_S = 20.0
#: The most charts that one moment has of the measures in which its findings were found.
_MAX_TRACES = 2


@dataclass
class _Moment:
    """The finding that a moment is centred on, and all that are near enough to share it."""

    lead: Finding
    findings: list[Finding] = field(default_factory=list)

    @property
    def window(self) -> Interval:
        lead = self.lead
        is_short = lead.end - lead.time <= _MAX_WINDOW_S
        return (lead.time, lead.end) if is_short else (lead.peak, lead.peak)

    def has(self, finding: Finding) -> bool:
        return abs(finding.peak - self.lead.peak) <= _NEAR_S


def counts_of(found: Findings) -> dict[str, str]:
    """Return a phrase for each kind, which gives no count of 0 for what was not checked."""
    counts = collections.Counter(finding.kind for finding in found.items)
    phrases = {}
    for kind in KINDS:
        is_whole = all(each.is_checked for each in found.coverage if each.kind == kind)
        count = f'{counts[kind]:,}' + ('' if is_whole else ' (partly checked)')
        is_known = counts[kind] or found.is_checked(kind)
        phrases[kind] = f'{KINDS[kind]}: {count if is_known else "not checked"}'
    return phrases


def report_page(
    recording: Recording, found: Findings, good: tuple[Recording, Findings] | None = None
) -> str:
    """Return the HTML of a run's report, compared with a `good` run if one is given."""
    run = RunColumns(recording)
    other = AlignedRun(good[0], recording) if good else None
    chosen = _in_turn(found.items)[:MAX_ROWS]
    moments = _moments(chosen)
    whole = whole_window(recording)
    body = [_facts(recording), *_summary(recording, found, chosen, moments)]
    if good and other:
        body += _comparison(run, other, good[1], whole)
    if moments:
        body.append(tag('h2', 'Around the findings'))
    views = Views(recording)
    for number, moment in enumerate(moments):
        details = _details(moment, run, other, found, views)
        body.append(tag('section', *details, id=f'moment{number}'))
    body += _coverage(found)
    body += [tag('h2', 'The whole run'), *_plots(run, other, [], whole, [])]
    body += views.pictures(sum(whole) / 2)
    body += _topics(recording)
    return document(f'Report of {_name(recording)}', body)


def _name(recording: Recording) -> str:
    return recording.path.absolute().name if recording.path else 'a recording'


def whole_window(recording: Recording) -> Interval:
    """Return the first and last time of a run."""
    has_only_frames = len(recording) and not recording.metadata.topics
    start = float(recording.times.min()) if has_only_frames else 0.0
    return start, start + max(recording.duration(), 0.001)


def _in_turn(findings: Sequence[Finding]) -> list[Finding]:
    """Order by the first of each kind, then the second: a flood of one kind hides no other."""
    kinds = [[each for each in findings if each.kind == kind] for kind in KINDS]
    kinds = [sorted(of_kind, key=lambda each: each.level != 'FATAL') for of_kind in kinds]
    return [each for turn in itertools.zip_longest(*kinds) for each in turn if each]


def _moments(findings: Sequence[Finding]) -> list[_Moment]:
    moments: list[_Moment] = []
    for finding in (each for each in findings if math.isfinite(each.time)):
        if moment := next((moment for moment in moments if moment.has(finding)), None):
            moment.findings.append(finding)
        elif len(moments) < MAX_MOMENTS:
            moments.append(_Moment(finding, [finding]))
    return sorted(moments, key=lambda moment: moment.lead.peak)


def _facts(recording: Recording) -> Element:
    metadata = recording.metadata
    facts = [
        f'{recording.duration():.3f} s',
        metadata.created_at and f'recorded {metadata.created_at}',
        metadata.task and f'task: {metadata.task}',
        metadata.description,
        listed([f'{key}={value}' for key, value in metadata.labels.items()]),
        metadata.ended_because and f'ended because {metadata.ended_because}',
    ]
    return note(' · '.join(filter(None, facts)))


def _counts(found: Findings) -> Element:
    levels = {finding.kind: finding.level for finding in found.items}
    chips = (
        tag('span', text, class_=levels.get(kind, '' if found.is_checked(kind) else 'unchecked'))
        for kind, text in counts_of(found).items()
    )
    return tag('div', *chips, class_='counts')


def _row(finding: Finding, topics: Mapping[str, Topic], link: str = '') -> list[Element | str]:
    when = 'no time' if math.isnan(finding.time) else f'{finding.time:.3f} s'
    if finding.end > finding.time:
        when += f' to {finding.end:.3f} s'
    kind = tag('b', finding.kind, class_=finding.level)
    what = tag('span', finding.text)
    # A topic's name need not say what it is.
    if topic := topics.get(finding.subject):
        what.append(tag('span', f'  ({topic.name} is a {topic.type})', class_='note'))
    elif ' -> ' in finding.subject:
        what.append(tag('span', f'  ({finding.subject} is a tf link)', class_='note'))
    return [tag('a', when, href=link) if link else when, kind, what]


def _summary(
    recording: Recording, found: Findings, chosen: Sequence[Finding], moments: Sequence[_Moment]
) -> Iterator[Element]:
    yield tag('h2', 'Findings')
    yield _counts(found)
    events = collections.defaultdict(list)
    for each in (each for each in found.items if math.isfinite(each.time)):
        events[each.kind].append((each.time, each.end, each.level))
    if events:
        bars = {kind: events[kind] for kind in KINDS if kind in events}
        yield timeline(bars, whole_window(recording))
    links = {
        id(each): f'#moment{n}' for n, moment in enumerate(moments) for each in moment.findings
    }
    if chosen:
        topics = recording.metadata.topics
        rows = (_row(each, topics, links.get(id(each), '')) for each in by_time(chosen))
        yield table(('Time', 'Kind', 'What'), rows, 'timed findings')
    else:
        yield tag('p', 'Nothing was found in what was looked at.')
    left = collections.Counter(each.kind for each in found.items)
    if left := left - collections.Counter(each.kind for each in chosen):
        kinds = ', '.join(f'{count:,} {KINDS[kind]}' for kind, count in left.items())
        yield note(f'The list has the first of each kind, and leaves out {kinds}.')
    if plain := sum(math.isfinite(each.time) for each in chosen) - len(links):
        yield note(f'{MAX_MOMENTS} moments are shown below. {plain} rows with no link have none.')


def limited(heads: Sequence[str], rows: Sequence[Sequence[str]], style: str = '') -> list[Element]:
    """Return a table of the first rows, and a note if there are more."""
    more = [note(f'{len(rows) - MAX_ROWS:,} more are left out.')] if len(rows) > MAX_ROWS else []
    return [table(heads, rows[:MAX_ROWS], style), *more] if rows else []


def _coverage(found: Findings) -> Iterator[Element]:
    yield tag('h2', 'What was looked at')
    rows = [
        ('checked' if each.is_checked else 'NOT checked', KINDS[each.kind], each.text)
        for each in sorted(found.coverage, key=lambda each: each.is_checked)
    ]
    yield from limited((), rows, 'timed coverage')


def _details(
    moment: _Moment, run: RunColumns, other: RunColumns | None, found: Findings, views: Views
) -> Iterator[Element]:
    start, end = moment.window
    time = moment.lead.peak
    window = (start - MARGIN_S, end + MARGIN_S)
    first = moment.findings[:MAX_MOMENT_FINDINGS]
    yield tag('h3', f'At {time:.3f} s')
    topics = run.recording.metadata.topics
    yield table((), (_row(each, topics) for each in by_time(first)), 'timed')
    if more := sum(map(moment.has, found.items)) - len(first):
        yield note(f'{more:,} more findings are near this time.')
    plots = []
    traces = []
    for each in first:
        if each.kind in ('limit', 'tracking'):
            plots.append(Plot(each.channels[0], each.channels, each.reference, each.limits))
        # The robot's own plots have the command beside the speed, and a scan is a picture.
        elif each.kind != 'stuck' and not views.shows(each.subject):
            plots += liveliest(run, plots_of(run, each.channels), window, 1 if each.trace else 2)
        if each.trace:
            around = each.time - 2 * MARGIN_S, each.end + 2 * MARGIN_S
            # Where it fits, it shares the time axis of the plots beside it.
            is_within = start <= each.time and each.end <= end
            shown = window if is_within else around
            traces += trace_chart(each.trace, shown, (each.time, each.end))
    shaded = [(each.time, each.end) for each in first]
    yield from _plots(run, other, plots, window, shaded, traces[:_MAX_TRACES])
    yield from views.pictures(time, moment.lead)
    yield from log_excerpt(found.logs, window, time)


def _plots(
    run: RunColumns,
    other: RunColumns | None,
    plots: list[Plot],
    window: Interval,
    shaded: list[Interval],
    traces: Sequence[Element] = (),
) -> Iterator[Element]:
    """Yield the plots asked for, and beside a single one or none, what the robot was doing."""
    plots = list(dict.fromkeys(plots))
    if len(plots) < 2:
        titles = [plot.title for plot in plots]
        others = [plot for plot in robot_plots(run) if plot.title not in titles]
        plots = (plots + others)[: MAX_PLOTS if plots else None]
    if plots or traces:
        yield window_plots(run, plots[:MAX_PLOTS], window, shaded, other, before=traces)
    else:
        yield note('The run has no numbers to plot.')
    if left := [plot.title for plot in plots[MAX_PLOTS:]]:
        yield note(f'Not plotted: {listed(left)}.')


def _comparison(
    run: RunColumns, good: AlignedRun, found: Findings, whole: Interval
) -> Iterator[Element]:
    yield tag('h2', f'Compared with {_name(good.recording)}')
    yield _facts(good.recording)
    yield note("The good run's own findings:")
    yield _counts(found)
    for changes in find_changes(run, good):
        count = f': {len(changes.items):,} differ' if changes.is_compared else ''
        yield tag('h3', changes.subject + count)
        yield note(changes.how)
        rows = [(change.name, change.now, change.good) for change in changes.items]
        yield from limited(('Name', 'This run', 'Good run'), rows, 'changes')
    names = [change.plotted for change in changes.items if change.plotted]
    if plots := [Plot(name, (name,)) for name in names[:MAX_PLOTS]]:
        window = whole[0], max(whole[1], whole_window(good.recording)[1] + good.shift)
        yield window_plots(run, plots, window, other=good)


def _topics(recording: Recording) -> Iterator[Element]:
    rows = [
        (name, str(report.get('type', '')), f'{report["received"]:,}', f'{report["rate"]:.4g}')
        for name, report in recording.metadata.health.get('topics', {}).items()
    ]
    yield from limited(('Topic', 'Type', 'Messages', 'Hz'), rows)
