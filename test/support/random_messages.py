"""Seeded random schemas, and random messages of any schema."""

import numpy as np

from skelarm_recording.messages.schema import DTYPES, VARIABLE, Field, Schema


def random_schema(dice, depth=0):
    def field(number):
        kind = dice.choice([*DTYPES, 'string', 'string', 'wstring'])
        if depth < 2 and dice.random() < 0.3:
            kind = random_schema(dice, depth + 1)
        return Field(f'f{number}', kind, dice.choice([None, None, None, VARIABLE, 3]))

    count = dice.randrange(0 if depth else 1, 6)
    return Schema(f'test/msg/T{depth}', tuple(map(field, range(count))))


def _numbers(dice, dtype, count):
    if dtype == 'bool':
        return np.array([dice.random() < 0.5 for _ in range(count)], bool)
    if dtype.startswith('float'):
        odd = [np.nan, np.inf, -0.0]
        return np.array([dice.choice([dice.gauss(0, 99)] * 9 + odd) for _ in range(count)], dtype)
    return np.frombuffer(dice.randbytes(count * np.dtype(dtype).itemsize), dtype)


def random_values(dice, schema):
    values = {}
    for field in schema.fields:
        count = dice.choice([0, 1, 2, 3, 14]) if field.length == VARIABLE else field.length or 1
        if field.dtype:
            items = _numbers(dice, field.dtype, count)
        elif not isinstance(field.type, Schema):
            items = [''.join(dice.choices('ab_é"%', k=dice.randrange(7))) for _ in range(count)]
        elif count > 3:  # Runs of elements that are alike, as a path has.
            models = [random_values(dice, field.type) for _ in range(2)]
            items = [varied(dice, field.type, models[n > 11]) for n in range(count)]
        else:
            items = [random_values(dice, field.type) for _ in range(count)]
        single = field.length is None
        values[field.name] = (items.tolist() if field.dtype else items)[0] if single else items
    return values


def varied(dice, schema, model):
    """Return a message with the lengths and strings of `model`, and other numbers."""
    values = dict(model)
    for field in schema.fields:
        old = model[field.name]
        single = field.length is None
        if field.dtype:
            numbers = _numbers(dice, field.dtype, 1 if single else len(old))
            values[field.name] = numbers.item() if single else numbers
        elif isinstance(field.type, Schema):
            items = [varied(dice, field.type, item) for item in ([old] if single else old)]
            values[field.name] = items[0] if single else items
    return values
