"""The books of a run: what its files hold and count, held against what it was sent."""

import contextlib
import traceback
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import yaml

from skelarm_recording import open_recording
from support.runs import LATCHED_TOPIC

MISSING_KINDS = ('dropped', 'lost', 'damaged')


@dataclass
class Books:
    """One recording in one format, over all of its parts.

    Attributes
    ----------
    stored
        By topic, the bytes of its messages in order.
    counted
        By kind and then by topic, the messages that its health reports count as missing.
    """

    paths: list = field(default_factory=list)
    metadata: list = field(default_factory=list)
    stored: defaultdict = field(default_factory=lambda: defaultdict(list))
    counted: defaultdict = field(default_factory=lambda: defaultdict(Counter))
    marks: set = field(default_factory=set)

    @property
    def name(self):
        return self.paths[0].name

    @property
    def is_complete(self):
        return all(metadata.complete for metadata in self.metadata)

    @property
    def missing(self):
        """By topic, all that is counted as missing."""
        return sum((self.counted[kind] for kind in MISSING_KINDS), Counter())

    def add(self, recording, messages):
        """Take the next part."""
        self.paths.append(recording.path)
        self.metadata.append(recording.metadata)
        self.marks.update(recording.marks['text'])
        for topic, own in messages.items():
            if topic == LATCHED_TOPIC and own and own[0] in self.stored[topic]:
                own = own[1:]  # Each part begins with what is latched.
            self.stored[topic] += own
        for topic, report in recording.metadata.health.get('topics', {}).items():
            for kind in MISSING_KINDS:
                self.counted[kind][topic] += report.get(kind) or 0


def read_books(run, folder):
    """Return the fullest recording of each format in a folder, after checking every file.

    Only a black box makes more than one recording.
    """
    fullest = []
    for ending in run.endings:
        recordings = defaultdict(Books)
        with contextlib.ExitStack() as stack:
            parts = [stack.enter_context(open_recording(x)) for x in _files(folder, ending)]
            for part in sorted(parts, key=lambda part: part.metadata.part):
                if ending == '.sklog.npz':
                    part.to_dataframe()
                else:
                    messages = run.read(part)
                    _assert_report_matches(part, messages)
                    recordings[part.metadata.recording_id].add(part, messages)
                assert not part.warnings, f'{part.path.name} is not whole: {part.warnings}'
        for books in recordings.values():
            assert_nothing_wrong(run, books)
        if recordings:
            fullest.append(max(recordings.values(), key=_fullness))
    _assert_each_format_is_there(run, folder)
    return fullest


def _files(folder, ending):
    """Return the files of a format, also from a bag folder, whose metadata must list just them."""
    files = list(folder.glob(f'*{ending}'))
    for bag in (path for path in folder.glob('run*') if path.is_dir() and not path.suffix):
        members = sorted(bag.glob('*.mcap'))
        stated = yaml.safe_load((bag / 'metadata.yaml').read_text())['rosbag2_bagfile_information']
        assert stated['relative_file_paths'] == [path.name for path in members]
        files += members
    return files


def _fullness(books):
    return sum(map(len, books.stored.values())) + books.missing.total() + len(books.marks)


def _assert_each_format_is_there(run, folder):
    names = {
        ending: sorted(path.name.removesuffix(ending) for path in _files(folder, ending))
        for ending in run.endings
    }
    assert len(set(map(tuple, names.values()))) == 1, f'the formats differ in files: {names}'


def _assert_report_matches(recording, messages):
    for topic, report in recording.metadata.health.get('topics', {}).items():
        count = len(messages.get(topic, ()))
        assert report['stored'] == count, (
            f'{recording.path.name} holds {count} of {topic}, and reports {report["stored"]}'
        )


def assert_nothing_wrong(run, books):
    """Check that each stored message was sent on its topic, and is there once and in order."""
    for topic, messages in books.stored.items():
        places = {data: place for place, data in enumerate(run.sent.get(topic, ()))}
        found = [places.get(data) for data in messages]
        where = f'{books.name}, {topic}'
        assert None not in found, f'{where}: a message was never sent there: {found}'
        assert len(set(found)) == len(found), f'{where}: a message is there twice: {found}'
        assert found == sorted(found), f'{where}: the messages are out of order: {found}'


def absent(run, books, tally):
    """Return by topic the places of the messages within a tally that are not stored."""
    found = {}
    for topic, count in tally.sent.items():
        stored = set(books.stored[topic])
        if places := [n for n in range(count) if run.sent[topic][n] not in stored]:
            found[topic] = places
    return found


def assert_balanced(run, books):
    """Check that for each topic, sent = stored + counted as missing."""
    tally = run.tally()
    stored = Counter({topic: len(messages) for topic, messages in books.stored.items()})
    for topic in {*tally.sent, *stored, *books.missing}:
        sent = tally.sent[topic] + tally.lost[topic]
        assert sent == stored[topic] + books.missing[topic], (
            f'{books.name}, {topic}: {sent} sent, {stored[topic]} stored, '
            f'{books.missing[topic]} counted as missing'
        )


def assert_holds(run, every_books, tally):
    """Check that each format has all within a tally, and no hole in what came after."""
    assert every_books or not tally.sent, 'there is no recording'
    for books in every_books:
        lacking = absent(run, books, tally)
        assert not lacking, f'{books.name} lacks {lacking} of {dict(tally.sent)}'
        assert books.marks >= set(tally.marks), f'{books.name} has only the marks {books.marks}'
        uncounted = tally.lost - books.counted['lost']
        assert not uncounted, f'{books.name} does not count the lost {dict(uncounted)}'
        invented = books.missing - run.lost
        assert not invented, f'{books.name} counts too many as missing: {dict(invented)}'
        for topic, messages in books.stored.items():
            assert messages == run.sent[topic][: len(messages)], f'{books.name}: {topic} has holes'


class Trials:
    """Runs many trials in one test, and reports all of those that fail."""

    def __init__(self):
        self.failures = []

    @contextlib.contextmanager
    def trial(self, name):
        try:
            yield
        except AssertionError as error:
            self.failures.append(f'{name}: {error}')
        except Exception:
            self.failures.append(f'{name}: {traceback.format_exc(limit=-4)}')

    def assert_all_passed(self):
        assert not self.failures, '\n'.join([f'{len(self.failures)} failed', *self.failures])
