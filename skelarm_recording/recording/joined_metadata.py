"""The metadata and health of several parts, as those of one recording."""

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
        urdf=next((own.urdf for own in known if own.urdf), ''),
        complete=all(own.complete for own in known),
        ended_because=known[-1].ended_because,
        topics={k: v for own in known for k, v in own.topics.items()},
        examples={k: v for own in reversed(known) for k, v in own.examples.items()},
        lossy={k: v for own in known for k, v in own.lossy.items()},
        health=joined_health(parts, first.start_ns),
        notes=list(dict.fromkeys(text for own in known for text in own.notes)),
    )
    join_events(whole, parts)
    return whole
