"""Publishing bytes without holding the GIL.

rclpy holds the GIL while it publishes, and Cyclone DDS and Zenoh block there for as long as a
subscriber does not read. No signal handler, service or key would then be served.
"""

from __future__ import annotations

import ctypes
import struct

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.publisher import Publisher

# A symbol is looked up in a library's dependencies too, so this is the rcl that rclpy uses.
_rcl = ctypes.CDLL(rclpy_implementation.__file__)
_publish = _rcl.rcl_publish_serialized_message
#: ``rcl_serialized_message_t``: a buffer, its length and its capacity. Publishing only reads it,
#: so the allocator that follows stays empty.
_MESSAGE = struct.Struct('PNN')
_ALLOCATOR_BYTES = 5 * struct.calcsize('P')
#: Copying this much takes less time than having ctypes find the address of the bytes.
_COPIED_BYTES = 8192


class RawPublisher:
    """Publishes for one thread, and only until the publisher's node is destroyed."""

    def __init__(self, publisher: Publisher) -> None:
        self.publisher = publisher
        self.subscription_count = publisher.handle.get_subscription_count
        copy = ctypes.create_string_buffer(_COPIED_BYTES)
        self._copy = memoryview(copy).cast('B')
        self._copy_address = ctypes.addressof(copy)
        message = ctypes.create_string_buffer(_MESSAGE.size + _ALLOCATOR_BYTES)
        self._message = memoryview(message).cast('B')
        handle = ctypes.c_void_p.from_param(publisher.handle.pointer)
        self._arguments = handle, ctypes.byref(message), None

    def publish(self, data: bytes) -> bool:
        """Return whether the middleware took the message."""
        size = len(data)
        address: int | None = self._copy_address
        if size <= _COPIED_BYTES:
            self._copy[:size] = data
        else:
            address = ctypes.c_void_p.from_buffer(ctypes.c_char_p(data)).value
        _MESSAGE.pack_into(self._message, 0, address, size, size)
        if _publish(*self._arguments):
            _rcl.rcutils_reset_error()
            return False
        return True
