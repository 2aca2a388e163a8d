"""Built-in device presets. Installed as `clln._data`."""
