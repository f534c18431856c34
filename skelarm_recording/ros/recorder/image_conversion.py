"""Converting images to another encoding, with cv_bridge."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from sensor_msgs.msg import Image

from skelarm_recording.errors import MissingExtraError, ParameterError
from skelarm_recording.messages.images.pixels import array_to_image, image_to_array, pixel_layout
from skelarm_recording.messages.values import Values
from skelarm_recording.ros.message_types import to_message


def image_converter(encoding: str, warn: Callable[[str], None]) -> Callable[[Values], Values]:
    """Return a converter of images' values. What it cannot convert it keeps, warning once."""
    if pixel_layout(encoding) is None:
        raise ParameterError(f'image_encoding must be like rgb8 or mono16, not {encoding!r}')
    try:
        from cv_bridge import CvBridge, CvBridgeError
    except ImportError as error:
        raise MissingExtraError(
            f'image_encoding needs cv_bridge ({error}). Run: sudo apt install '
            'ros-$ROS_DISTRO-cv-bridge (or python3-cv-bridge where no ROS is installed)'
        ) from error
    bridge = CvBridge()
    unconvertible = {encoding}

    def convert(image: Values) -> Values:
        sent = image['encoding']
        if sent in unconvertible:
            return image
        # Some releases of cv_bridge mishandle padded rows and big-endian samples.
        plain = array_to_image(image_to_array(image), sent)
        try:
            pixels = bridge.imgmsg_to_cv2(to_message(plain, Image), encoding)
        except (CvBridgeError, RuntimeError, ValueError, TypeError) as error:
            unconvertible.add(sent)
            warn(f'{sent} images are kept as they are, not as {encoding}: {error}')
            return image
        return {**image, **array_to_image(np.asarray(pixels)), 'encoding': encoding}

    return convert
