"""The lock to hold around an import that is put off until it is needed.

A child that was forked while another thread imported a module would wait for that module for ever.
"""

import os
import threading

IMPORTING = threading.RLock()
os.register_at_fork(
    before=IMPORTING.acquire, after_in_parent=IMPORTING.release, after_in_child=IMPORTING.release
)
