"""The metadata of several parts, as those of one recording."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from skelarm_recording.recording.events import join_events
from skelarm_recording.recording.joined_health import joined_health
from skelarm_recording.recording.metadata import Metadata


def joined_metadata(parts: Sequence[tuple[Metadata, int]], first: Metadata) -> Metadata:
    """Return the metadata of parts, each with its shift in ns. Time starts as `first`'s does."""
    known = [metadata for metadata, _ in parts]
    whole = dataclasses.replace(
        known[0],
        start_ns=first.start_ns,
        urdf=next((part.urdf for part in known if part.urdf), ''),
        complete=all(part.complete for part in known),
        ended_because=known[-1].ended_because,
        topics={name: item for part in known for name, item in part.topics.items()},
        examples={name: item for part in reversed(known) for name, item in part.examples.items()},
        lossy={name: item for part in known for name, item in part.lossy.items()},
        health=joined_health(parts, first.start_ns),
        notes=list(dict.fromkeys(text for part in known for text in part.notes)),
    )
    join_events(whole, parts)
    return whole
