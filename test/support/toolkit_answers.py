"""Every answer of an Artefacts-style ``reader`` for a file, as JSON; peers import this too."""

import numpy as np


def plain(value):
    """Return JSON's types, with None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = (value.astype(np.int64) if value.dtype.kind == 'M' else value).tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and value != value else value


def attempt(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except (KeyError, ValueError) as error:
        return {'error': 'KeyError' if isinstance(error, KeyError) else 'ValueError'}


def column_answer(reader, store, column, timeline=None):
    times, values = reader.get_column(store, column, timeline)
    return {
        'times_dtype': str(times.dtype),
        'times': plain(times),
        'values_dtype': str(values.dtype),
        'values_shape': list(values.shape),
        'values': plain(values),
    }


def table_answer(reader, store, **options):
    table = reader.to_dataframe(store, **options)
    return {
        'columns': list(table.columns),
        'dtypes': [str(dtype) for dtype in table.dtypes],
        'data': {name: plain(table[name].to_numpy()) for name in table.columns},
    }


def answers(reader, path, tables, timelines=('default',)):
    """Return them in the layout of the reference files."""
    store = reader.load(path)
    entities = reader.get_entity_paths(store)
    columns = reader.get_columns(store)
    return {
        'entity_paths': entities,
        'timelines': reader.get_timelines(store),
        'columns': columns,
        'message_count': {entity: reader.get_message_count(store, entity) for entity in entities},
        'get_column': {
            name: {
                x: attempt(column_answer, reader, store, x, None if name == 'default' else name)
                for x in columns
            }
            for name in timelines
        },
        'final_message': {x: plain(attempt(reader.get_final_message, store, x)) for x in columns},
        'to_dataframe': [
            {'kwargs': options, 'result': attempt(table_answer, reader, store, **options)}
            for options in tables
        ],
    }
