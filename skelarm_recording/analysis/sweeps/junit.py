"""Verdicts as a JUnit XML file: a suite for each recording, and a case for each thing checked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from skelarm_recording.analysis.sweeps.gate import CheckResult
from skelarm_recording.analysis.sweeps.metrics import value_text
from skelarm_recording.recording.labels import custom_data_of
from skelarm_recording.text import printable


class _Case(NamedTuple):
    name: str
    faults: Sequence[str]
    output: Sequence[str] = ()
    properties: Mapping[str, object] = {}


def write_junit(verdicts: Sequence[CheckResult], path: Path) -> None:
    """Write the file. Each value is a property of its case, and is in the case's output too."""
    root = ElementTree.Element('testsuites', name='check')
    for verdict in verdicts:
        suite = _element(root, 'testsuite', name=verdict.path)
        labels = custom_data_of(verdict.labels)
        _add_properties(suite, {f'labels.{key}': text for key, text in labels.items()})
        for case in _cases(verdict):
            _add_case(suite, verdict.path, case)
        _count_cases(suite)
    _count_cases(root)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding='utf-8', xml_declaration=True)


def _cases(verdict: CheckResult) -> Iterator[_Case]:
    yield _Case('the recording is sound', verdict.faults, verdict.notes)
    for name, value in verdict.measured.values.items():
        if value is None:
            yield _Case(f'metric {name}', [verdict.missing_text(name)])
        else:
            yield _Case(f'metric {name}', [], [f'{name} is {value_text(value)}'], {'value': value})
    for outcome in verdict.assertions:
        properties = {'value': outcome.value, 'bound': outcome.bound, 'time': outcome.time}
        yield _Case(outcome.assertion, outcome.faults, [outcome.summary()], properties)
    if verdict.limit_faults is not None:
        yield _Case('the joints are within their limits', verdict.limit_faults)


def _add_case(suite: ElementTree.Element, recording: str, case: _Case) -> None:
    element = _element(suite, 'testcase', classname=recording, name=case.name)
    _add_properties(element, case.properties)
    if case.faults:
        failure = _element(element, 'failure', message=case.faults[0])
        failure.text = '\n'.join(map(printable, case.faults))
    if case.output:
        _element(element, 'system-out').text = '\n'.join(map(printable, case.output))


def _add_properties(parent: ElementTree.Element, values: Mapping[str, object]) -> None:
    known = {name: value for name, value in values.items() if value is not None}
    if known:
        properties = _element(parent, 'properties')
        for name, value in known.items():
            text = value_text(value) if isinstance(value, bool) else str(value)
            _element(properties, 'property', name=name, value=text)


def _element(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    # XML cannot hold control characters, not even escaped.
    spelt = {name: printable(text) for name, text in attributes.items()}
    return ElementTree.SubElement(parent, tag, spelt)


def _count_cases(element: ElementTree.Element) -> None:
    element.set('tests', str(len(element.findall('.//testcase'))))
    element.set('failures', str(len(element.findall('.//failure'))))
    element.set('errors', '0')
    element.set('skipped', '0')
