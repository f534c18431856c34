"""The language of conditions, and the names in it."""

import numpy as np
import pytest
from support.harness import TYPES, joints, ns

from skelarm_recording import ParameterError
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import default_values
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.series.condition_watch import ConditionWatch
from skelarm_recording.series.conditions import Condition
from skelarm_recording.series.values import as_value

NAN = float('nan')


def truth(text, **values):
    given = {(name,): as_value(value) for name, value in values.items()}
    return Condition(text).truth(given).item()


@pytest.mark.parametrize(
    'text',
    [
        'a + b * 2 == -1',
        '-a ** 2 == -9 and a % 2 == 1 and a / b == -1.5',
        'abs(b) == sqrt(4) and not isnan(a)',
        '-3 < b < a <= 3',
        'not (0 < b < a)',
        "s == 'ESTOP' and 'STOP' in s and 'stop' not in s and s",
        "s in ('IDLE', 'ESTOP') and a not in [1, 2]",
        'true and not false and True',
        "(a if b > 0 else b) == -2 and (s if a else nan) == 'ESTOP' and isnan(1 if none else 2)",
        'none > 0 or a > 0',
        'not (none > 0 and a < 0)',
    ],
)
def test_an_expression_means_what_it_does_in_python(text):
    assert truth(text, a=3, b=-2, s='ESTOP', none=NAN) == 1


@pytest.mark.parametrize('text', ['x > 0', 'x != 0', 'not x > 0', "x == 'a'", 'x > 0 or 1 < 0'])
def test_a_value_that_is_not_known_makes_nothing_true_or_false(text):
    assert np.isnan(truth(text, x=None))


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('__import__("os").getcwd()', 'is not allowed'),
        ('open("x")', 'open is not among its functions'),
        ('max(q.a) > 1', 'max is not among its functions'),
        ('[x for x in q]', 'is not allowed'),
        ('(lambda: 1)()', 'is not allowed'),
        ('(x := 1)', 'is not allowed'),
        ('f"{x}" == "a"', 'is not allowed'),
        ('q[1:2] > 0', 'is not allowed'),
        ('x is None', 'is not allowed'),
        ('abs(a, b)', 'takes one value'),
        ('level = 40', 'compare with =='),
        ('/arm/imu.x > 1', 'as arm.imu'),
        ('', 'does not parse'),
        ('a\0', 'does not parse'),
        ('-' * 21 + 'a', 'more than 20 deep'),
        ('(' * 400 + 'a' + ')' * 400, 'does not parse'),
        ('a+' * 500 + 'a', 'limited to 1000 characters'),
    ],
)
def test_anything_else_is_refused_with_the_cause(text, cause):
    with pytest.raises(ParameterError, match=cause):
        Condition(text)


def test_huge_numbers_and_repeated_text_cost_nothing():
    assert truth('9 ** 9 ** 9 ** 9 > 1' + '0' * 200) == 1
    with pytest.raises(ParameterError, match='mixes text and numbers'):
        truth("'a' * 999999999999 == 'b'")
    with pytest.raises(ParameterError, match='mixes text and numbers'):
        truth("1 if true else 'a'")


def watched(text, *messages, now=None):
    """Return the times at which a condition holds, of (time, topic, fields)."""
    topics = {name: standard_topic(name, TYPES[name.split('/')[-1]]) for _, name, _ in messages}
    raw = [
        (
            name,
            ns(time),
            encode(_merged(default_values(topics[name].schema), own), topics[name].schema),
        )
        for time, name, own in messages
    ]
    watch = ConditionWatch(Condition(text), ['*/joint_states'])
    found = []
    watch.bind(topics)
    for first in range(0, len(raw), 2):
        drain = Drain.of_messages(topics, raw[first : first + 2], first)
        times_ns, values = watch.advance(drain.batches, drain.now_ns)
        found += (times_ns[(watch.condition.truth(values) == 1).any(axis=1)] / 1e9).tolist()
    return found, watch.unknown_names()


def _merged(values, own):
    return {
        k: _merged(v, own[k]) if isinstance(v, dict) and k in own else own.get(k, v)
        for k, v in values.items()
    }


def status(level, name):
    return {'level': level, 'name': name, 'message': '', 'hardware_id': '', 'values': []}


RUN = [
    (1, '/left/joint_states', joints({'elbow': 1, 'wrist': 0}, effort=[2, 3])),
    (2, '/right/joint_states', joints({'elbow': 5})),
    (3, '/arm/imu', {'angular_velocity': {'z': 0.5}}),
    (4, '/scan', {'ranges': np.array([9, 0.1, 7], 'f4')}),
    (5, '/mode', {'data': 'ESTOP'}),
    (6, '/left/joint_states', joints({'wrist': 4, 'elbow': 2}, effort=[0, 20])),
    (7, '/scan', {'ranges': np.array([0.1], 'f4')}),
    (8, '/diagnostics', {'status': [status(0, 'imu'), status(2, 'motor')]}),
    (9, '/joint_commands', joints({'elbow': 8})),
]


@pytest.mark.parametrize(
    ('text', 'times'),
    [
        ('tau.elbow > 10', [6]),
        ('q.elbow > 1.5', [2, 6]),
        ('q.right.elbow > 1.5', [2]),
        ("q['left/elbow'] > 1.5", [6]),
        ('q > 3', [2, 6]),
        ('arm.imu.angular_velocity.z == 0.5', [3]),
        ('gyro_z == 0.5', [3]),
        ('scan.ranges < 0.2', [4, 7]),
        ('scan.ranges[1] < 0.2', [4]),
        ('scan.ranges[-1] < 0.2', [7]),
        ("mode.data == 'ESTOP' and q.wrist < 1", [5]),
        ("diagnostics.status.level == 2 and diagnostics.status.name == 'motor'", [8]),
        ("diagnostics.status.level == 2 and diagnostics.status.name == 'imu'", []),
        ('diagnostics.status[1].level == 2', [8]),
        ('joint_commands.position.elbow - q.right.elbow == 3', [9]),
    ],
)
def test_a_name_reads_every_message_and_holds_its_value_between_them(text, times):
    assert watched(text, *RUN) == (times, [])


def test_an_age_grows_until_the_next_message_and_is_unknown_before_the_first():
    times, _ = watched('age.scan > 1.5', *RUN)
    assert [times[0], times[-1]] == [5.51, 9]
    assert max(time for time in times if time < 8.5) == 7
    assert min(t for t in times if t > 7) == 8.51


def test_a_name_that_matches_nothing_suggests_others():
    assert watched('q.elbw > 1 or age.scna > 1', *RUN)[1][0].startswith(
        'q.elbw matches no joint; did you mean q.elbow'
    )
    assert 'did you mean age.scan' in watched('age.scna > 1', *RUN)[1][0]
    with pytest.raises(ParameterError, match=r'no field of /scan; did you mean scan\.ranges'):
        watched('scan.range > 1', *RUN)
