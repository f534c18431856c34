"""A program that gives a UDP socket the buffers of many, for DDS messages that come in fragments.

A 720p image is a burst of 43 datagrams. Under Linux's default ``net.core.rmem_max`` a socket holds
six, and without privileges no socket can hold more. But many sockets can share one port, and a
filter can choose among them. So fragments go to spare sockets, and this program passes them on, in
order, as the DDS socket has room. Small messages go straight to the DDS socket. If this program
ends, the fragments go there too.

It is a process because a thread would wait for the recorder's interpreter lock. It imports only
the standard library, takes the socket's inherited descriptor as its argument, closes its output
once it is at work, and ends with its input.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import socket
import struct
import sys

SPARE_SOCKETS = 256
_MAX_DATAGRAM_BYTES = 1 << 16
#: The most datagrams that are taken before they are passed on.
_MAX_HELD = 512
_SHORTEST_WAIT_S = 0.00005
_LONGEST_WAIT_S = 0.01
_STDIN = 0
_STDOUT = 1

# From <asm-generic/socket.h> and <linux/filter.h>. Python has no names for these.
_SO_TIMESTAMPNS = 35
_SO_ATTACH_REUSEPORT_CBPF = 51
_SO_MEMINFO = 55
_LOAD_WORD = 0x20
_LOAD_HALF = 0x28
_LOAD_BYTE_AT_X = 0x50
_LOAD_SAVED = 0x60
_SAVE = 0x02
_SET_X = 0x01
_COPY_TO_X = 0x07
_ADD = 0x04
_ADD_X = 0x0C
_SHIFT_LEFT = 0x64
_MODULO = 0x94
_JUMP_IF_EQUAL = 0x15
_RETURN = 0x06
_RETURN_RESULT = 0x16
_RANDOM_NUMBER = -0x1000 + 56
_SOURCE_PORT = -0x100000 + 20
_TIMESPEC = struct.Struct('ll')

# From the RTPS specification. INFO_DST and INFO_TS may come before a fragment.
_RTPS_HEADER_BYTES = 20
_SUBMESSAGE_HEADER_BYTES = 4
_DATA_FRAG = 0x16
_SUBMESSAGES_TO_SEARCH = 3


def _instruction(code: int, value: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack('HBBi', code, 0, skip_if_not, value)


def _steering_program(port: int) -> list[bytes]:
    """Return classic BPF that gives the number of the socket for a datagram: 0 is that of DDS."""
    to_dds = _instruction(_RETURN, 0)
    to_a_spare = [
        _instruction(_LOAD_WORD, _RANDOM_NUMBER),
        _instruction(_MODULO, SPARE_SOCKETS),
        _instruction(_ADD, 1),
        _instruction(_RETURN_RESULT),
    ]
    # Bytes 2 and 3 of a submessage are its length. Reading past the datagram's end returns 0.
    to_next_submessage = [
        _instruction(_LOAD_BYTE_AT_X, 3),
        _instruction(_SHIFT_LEFT, 8),
        _instruction(_SAVE),
        _instruction(_LOAD_BYTE_AT_X, 2),
        _instruction(_ADD_X),
        _instruction(_COPY_TO_X),
        _instruction(_LOAD_SAVED),
        _instruction(_ADD_X),
        _instruction(_ADD, _SUBMESSAGE_HEADER_BYTES),
        _instruction(_COPY_TO_X),
    ]
    program = [
        _instruction(_LOAD_HALF, _SOURCE_PORT),
        _instruction(_JUMP_IF_EQUAL, port, skip_if_not=1),  # It is being passed on.
        to_dds,
        _instruction(_SET_X, _RTPS_HEADER_BYTES),
    ]
    for _ in range(_SUBMESSAGES_TO_SEARCH):
        program.append(_instruction(_LOAD_BYTE_AT_X, 0))
        program.append(_instruction(_JUMP_IF_EQUAL, _DATA_FRAG, skip_if_not=len(to_a_spare)))
        program += to_a_spare + to_next_submessage
    return [*program, to_dds]


class Relay:
    """Shares the port of a bound socket. OSError if the kernel does not allow that."""

    def __init__(self, dds: socket.socket) -> None:
        self._dds = dds
        host, port = dds.getsockname()
        self._address = ('127.0.0.1' if host == '0.0.0.0' else host, port)
        self._capacity = dds.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        self._spares: dict[int, socket.socket] = {}
        self._poller = select.epoll()
        self._poller.register(_STDIN, select.EPOLLIN)

        dds.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._sender = self._add_spare()
        program = _steering_program(port)
        code = ctypes.create_string_buffer(b''.join(program))
        reference = struct.pack('HP', len(program), ctypes.addressof(code))
        self._sender.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_REUSEPORT_CBPF, reference)
        while len(self._spares) < SPARE_SOCKETS:
            self._add_spare()

    def _add_spare(self) -> socket.socket:
        spare = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        spare.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        spare.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        # The kernel doubles what is asked for, and reports the double.
        spare.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, self._capacity // 2)
        spare.bind(self._dds.getsockname())
        self._spares[spare.fileno()] = spare
        self._poller.register(spare, select.EPOLLIN)
        return spare

    def run(self) -> None:
        """Pass datagrams on. EOFError once the input has ended."""
        while True:
            for datagram in self._take_burst():
                self._wait_for_room()
                self._sender.sendto(datagram, self._address)

    def _take_burst(self) -> list[bytes]:
        """Wait for datagrams, take them until all sockets are empty, and return them in order."""
        taken: list[tuple[tuple[int, int], bytes]] = []
        ready = self._poller.poll()
        while ready:
            for descriptor, _ in ready:
                if descriptor == _STDIN:
                    raise EOFError
                with contextlib.suppress(BlockingIOError):  # Its checksum was wrong.
                    datagram, [(_, _, stamp)], _, _ = self._spares[descriptor].recvmsg(
                        _MAX_DATAGRAM_BYTES, socket.CMSG_SPACE(_TIMESPEC.size), socket.MSG_DONTWAIT
                    )
                    taken.append((_TIMESPEC.unpack(stamp), datagram))
            ready = self._poller.poll(0) if len(taken) < _MAX_HELD else []
        return [datagram for _, datagram in sorted(taken)]

    def _wait_for_room(self) -> None:
        """Wait until the DDS socket is at most half full. The rest is for small messages."""
        wait_s = _SHORTEST_WAIT_S
        while self._dds.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO) > self._capacity // 2:
            if select.select([_STDIN], [], [], wait_s)[0]:
                raise EOFError
            wait_s = min(2 * wait_s, _LONGEST_WAIT_S)


def main() -> None:
    """Relay for the socket that the argument names, or print why that is not possible."""
    try:
        relay = Relay(socket.socket(fileno=int(sys.argv[1])))
    except OSError as error:
        print(error)
        return
    os.close(_STDOUT)
    with contextlib.suppress(EOFError):
        relay.run()


if __name__ == '__main__':
    main()
