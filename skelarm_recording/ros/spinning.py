"""An executor on a thread of its own, for nodes whose main thread has other work."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node


@contextlib.contextmanager
def spinning(node: Node, every_turn: Callable[[], object] | None = None) -> Iterator[None]:
    """Serve a node's services and events. Leaving waits for the callback that is running."""
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    done = threading.Event()

    def spin() -> None:
        while not done.is_set():
            try:
                executor.spin_once(timeout_sec=0.5)
            except RuntimeError as error:  # Humble raises if a caller has left before the reply.
                node.get_logger().warning(str(error))
            if every_turn:
                every_turn()

    thread = threading.Thread(target=spin, name='services', daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        executor.wake()
        thread.join()
        executor.shutdown()
