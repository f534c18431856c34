"""Requests to a viewer that a test has started."""

import http.client
from urllib.parse import urlsplit


def get(viewer, path, method='GET', **headers):
    connection = http.client.HTTPConnection('127.0.0.1', urlsplit(viewer.url).port, timeout=30)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response
