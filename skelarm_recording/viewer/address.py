"""Where the viewer listens, and the names that it answers to."""

from __future__ import annotations

import errno
import ipaddress
import re
import socket

from skelarm_recording.errors import ParameterError

_HOST_HEADER = re.compile(r'(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?')


class Listener:
    """A listening socket. Raises ParameterError if it cannot bind `host` and `port`."""

    def __init__(self, host: str, port: int) -> None:
        if not 0 <= port <= 65535:
            raise ParameterError(f'port must be 0 to 65535, not {port}')
        if not host:
            raise ParameterError('host is empty: give 127.0.0.1, or 0.0.0.0 for every interface')
        family = socket.AF_INET6 if ':' in host else socket.AF_INET
        try:
            self.socket = socket.create_server((host, port), family=family)
        except (OSError, TypeError) as error:
            if getattr(error, 'errno', None) == errno.EADDRINUSE:
                raise ParameterError(
                    f'port {port} is busy, perhaps with another viewer: '
                    'choose another port, or port 0 for any free one'
                ) from error
            cause = str(getattr(error, 'strerror', error)).partition(' (while')[0]
            raise ParameterError(f'cannot listen on {host} port {port}: {cause}') from error
        bound, port = self.socket.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        self.loopback = address.is_loopback
        machine = socket.gethostname().lower()
        self._names = {'localhost', host.lower()}
        if not self.loopback:
            self._names |= {machine, f'{machine}.local'}
        if address.is_unspecified:
            shown = machine
        elif family == socket.AF_INET6:
            shown = f'[{host}]'
        else:
            shown = host
        self.url = f'http://{shown}:{port}/'

    def answers_to(self, host_header: str) -> bool:
        """Tell whether a request was meant for this server.

        Another site can point its own name at this address and so read the pages. It cannot do
        that with a numeric address. The port is not compared, because a tunnel changes it.
        """
        match = _HOST_HEADER.fullmatch(host_header.lower())
        if match is None:
            return False
        name = match[1] or match[2]
        try:
            return ipaddress.ip_address(name).is_loopback or not self.loopback
        except ValueError:
            return name in self._names
