"""Built-in task files. Installed as `clln._tasks`."""
