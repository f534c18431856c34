"""The documented parameters follow the declared ones."""

import dataclasses
import re

from skelarm_recording.writing.settings import RecorderSettings


def test_the_table_of_parameters_has_each_with_its_default(project):
    page = (project / 'docs' / 'reference' / 'recording.md').read_text()
    table = page.partition('## Parameters')[2].partition('\n## ')[0]
    documented = {}
    for names, default in re.findall(r'^\| (`.+?`) \| (.+?) \|', table, re.MULTILINE):
        documented.update(dict.fromkeys(re.findall(r'\w+', names), default.replace('`', '')))

    def spelt(value):
        text = ', '.join(value) if isinstance(value, tuple) else value
        return f'{value:g}' if isinstance(value, float) else str(text).lower() or 'none'

    assert documented == {f.name: spelt(f.default) for f in dataclasses.fields(RecorderSettings)}
