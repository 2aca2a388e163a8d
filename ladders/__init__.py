"""Built-in ladder protocols. Installed as `clln._ladders`."""
