"""A recording's topics and services, as ``info`` lists them for the flags of ``ros2 bag info``."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from skelarm_recording.playback.requests import REQUEST_EVENTS, is_request, service_of
from skelarm_recording.recording.recording import Recording


def topic_names(recording: Recording, order: str) -> list[str]:
    """Return the topics, but for those of services, by ``name``, ``type`` or ``count``."""
    counts = _counts(recording)
    topics = {**recording.metadata.topics, **recording.topics}
    names = sorted(name for name, topic in topics.items() if not service_of(topic))
    if order == 'type':
        names.sort(key=lambda name: topics[name].type)
    elif order == 'count':
        names.sort(key=lambda name: counts[name])
    return names


def topic_lines(recording: Recording, order: str) -> Iterator[str]:
    """Yield a section with each topic's type and count, and one with each service's calls."""
    counts = _counts(recording)
    topics = {**recording.metadata.topics, **recording.topics}
    rows = [
        (name, topics[name].type, f'{counts[name]} messages')
        for name in topic_names(recording, order)
    ]
    yield from _section('topics', rows)
    rows = [
        (service, topic.type.removesuffix('_Event'), _calls_text(recording, name))
        for name, topic in sorted(topics.items())
        if (service := service_of(topic))
    ]
    yield from _section('services', rows)


def _counts(recording: Recording) -> Counter[str]:
    log = recording.log
    return Counter({name: log.count(name) for name in log.topics})


def _calls_text(recording: Recording, topic: str) -> str:
    """Count a service's events. The client and the server may each report the same call."""
    requests = 0
    responses = 0
    for event in recording.log.read([topic]) if topic in recording.log.topics else ():
        if any(is_request(event, source) for source in REQUEST_EVENTS):
            requests += 1
        else:
            responses += 1
    return f'{requests} request events, {responses} response events'


def _section(title: str, rows: list[tuple[str, str, str]]) -> Iterator[str]:
    if not rows:
        return
    name_width = max(len(name) for name, _, _ in rows)
    type_width = max(len(kind) for _, kind, _ in rows)
    yield title
    for name, kind, text in rows:
        yield f'  {name:<{name_width}}  {kind:<{type_width}}  {text}'
