"""A fork waits for the call that another thread has under way, so the child finds Plait whole."""

import gc
import os
import threading

from plait import _native

# For state in Python. Whoever holds it may call C, and not the reverse.
lock = threading.RLock()
_was_collecting: list[bool] = []


def _pause() -> None:
    lock.acquire()
    # A model that was collected in this thread would wait for the end of the pause.
    _was_collecting.append(gc.isenabled())
    gc.disable()
    _native.pause()


def _resume(is_child: bool) -> None:
    _native.resume(is_child)
    if _was_collecting.pop():
        gc.enable()
    lock.release()


os.register_at_fork(
    before=_pause, after_in_parent=lambda: _resume(False), after_in_child=lambda: _resume(True)
)
