"""What a network is asked to learn."""

from clln.tasks.published import ring, ring_panel, xor
from clln.tasks.task import Site, Task

__all__ = ["Site", "Task", "ring", "ring_panel", "xor"]
