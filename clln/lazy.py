"""Packages whose names are imported on first use, so that nothing waits for what it never calls."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def exports(
    package: str, names: Mapping[str, str], modules: str = ""
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`.

    `names` gives each module's public names, and `modules` those that are public themselves.
    """
    homes = {name: module for module, held in names.items() for name in held.split()}
    whole = {module.rpartition(".")[2]: module for module in modules.split()}
    public = sorted(homes | whole)

    def find(name: str) -> Any:
        if name not in public:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{(homes | whole)[name]}")
        return module if name in whole else getattr(module, name)

    return find, public.copy, public
