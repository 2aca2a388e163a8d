"""Exercises the examples of a Markdown page, in order, in the current folder.

| fence | what happens |
|---|---|
| `python`, `sh` | it runs as written |
| `text` | commands that need a user's files, a cluster, a download or minutes: each is rehearsed |
| `toml` | one of clln's readers must accept it |
| `LANGUAGE NAME` | it is saved as the file NAME, which another example must use |
| `output`, `math` | it is no example |

Commands in running text are rehearsed too. Any other fence fails.
"""

import argparse
import contextlib
import os
import pkgutil
import re
import runpy
import shlex
import socket
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path
from unittest import mock

import typer
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from clln.cli import app, console
from clln.errors import CllnError

ROOT = Path(__file__).parents[1]
READERS = [
    "clln:Experiment.load",
    "clln.ladder:Protocol.load",
    "clln.devices.device:Device.load",
    "clln.devices.sampler:SamplerParts.load",
    "clln.spice:Design.load",
    "clln.board:read",
    "clln.digital:Protocol.load",
]
PLACEHOLDER = re.compile(r"\[.*|[A-Z_]{3,}|\.\.\.|…")
ABSENT = re.compile(r"No such file|There is no |nor a file|holds no finished result")


def exercise(text):
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    blocks, names = [token for token in tokens if token.type == "fence"], {}
    for block in blocks:
        try:
            _exercise_block(block, [other.content for other in blocks if other is not block], names)
        except BaseException as error:
            error.add_note(f"In the block at line {block.map[0] + 1}:\n{block.content}")
            raise
    for token in tokens:
        for span in token.children or []:
            program, space, _ = span.content.partition(" ")
            if span.type == "code_inline" and space and program in REHEARSALS:
                _rehearse_mention(*shlex.split(span.content))


def _exercise_block(block, others, names):
    language, _, file = block.info.partition(" ")
    if file:
        Path(file).write_text(block.content)
        assert any(file in other for other in others), f"No example uses {file}."
    if language == "toml":
        _read_toml(block.content)
    elif file or language in ("output", "math"):
        pass
    elif language == "python":
        exec(compile(block.content, "example", "exec"), names)
    elif language == "sh":
        _run_shell(block.content)
    else:
        assert language == "text", f"Nothing exercises a {language!r} block.\n{__doc__}"
        for line in block.content.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                assert words[0] in REHEARSALS, f"Nothing rehearses {line!r}.\n{__doc__}"
                REHEARSALS[words[0]](words[1:])


def _run_shell(code):
    assert not re.search(r"^(pip|make) |--download|--scheduler", code, re.M), "Label it `text`."
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    command = ["bash", "-euo", "pipefail", "-c", code]
    ended = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def _lacks_a_users_file(error, words):
    """A built-in name has no dot and no slash, so a wrong one is never excused."""
    files = [word.rstrip("/") for word in words if re.search(r"\.[a-z]|/", word)]
    return ABSENT.search(str(error)) and any(file in str(error) for file in files)


def _read_toml(code):
    (path := Path("example.toml")).write_text(code)
    refusals = []
    for reader in READERS:
        try:
            pkgutil.resolve_name(reader)(path)
        except CllnError as error:
            if not _lacks_a_users_file(error, re.findall(r'"(.*?)"', code)):
                refusals.append(f"{reader}: {error}")
                continue
        return
    raise AssertionError("\n".join(["No reader accepts it.", *refusals]))


class _ReadyError(Exception):
    """The arguments have passed, and the long work would start."""


def _rehearse_mention(program, *arguments):
    """In running text, a command may lack its arguments or have placeholders for them."""
    if program == "clln":
        command, rest = typer.main.get_command(app), list(arguments)
        while rest and rest[0] in getattr(command, "commands", {}):
            command = command.commands[rest.pop(0)]
        if not rest or rest[-1].startswith("--") or any(map(PLACEHOLDER.fullmatch, rest)):
            options = {name for parameter in command.params for name in parameter.opts}
            options |= {name for parameter in command.params for name in parameter.secondary_opts}
            strange = [word for word in rest if word.startswith("--") and word not in options]
            assert strange in ([], ["--help"]), f"No such option: {strange}"
            return
    REHEARSALS[program](list(arguments))


def _clln(arguments):
    """The real command, up to its progress bar."""
    commands = [module for name, module in sys.modules.items() if name.startswith("clln.cli.")]
    bar = console.progress
    with contextlib.ExitStack() as patches:
        for module in commands:
            if getattr(module, "progress", None) is bar:
                patches.enter_context(
                    mock.patch.object(module, "progress", side_effect=_ReadyError)
                )
        for name in ("getaddrinfo", "create_connection"):  # should a command have no bar
            patches.enter_context(mock.patch.object(socket, name, side_effect=AssertionError))
        ended = CliRunner().invoke(app, arguments)
    error = ended.exception
    assert (
        error is None
        or isinstance(error, _ReadyError)
        or (isinstance(error, CllnError) and _lacks_a_users_file(error, arguments))
    ), f"clln {shlex.join(arguments)}: {error!r}\n{ended.output}"


def _make(arguments):
    ended = subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, capture_output=True)
    assert ended.returncode == 0, ended.stderr


def _pip(arguments):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert arguments[0] == "install"
    for wanted in re.findall(r"(?:^| )(?:\.|clln)\[(.*?)\]", " ".join(arguments)):
        assert set(wanted.split(",")) <= set(extras), wanted


def _python(arguments):
    """A script of the repository runs until its arguments are parsed."""
    script, parse = ROOT / arguments[0], argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse(parser, arguments[1:])
        raise _ReadyError

    assert script.is_file(), script
    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
        mock.patch.object(sys, "path", [str(script.parent), *sys.path]),
        mock.patch.dict(os.environ),
        contextlib.suppress(_ReadyError),
    ):
        parses = ".parse_args()" in script.read_text()
        runpy.run_path(str(script), run_name="__main__" if parses else "imported")


def _dask(arguments):
    from distributed.cli import dask_scheduler, dask_worker

    command = {"scheduler": dask_scheduler, "worker": dask_worker}[arguments[0]].main
    command.make_context("dask", arguments[1:])


REHEARSALS = {"clln": _clln, "make": _make, "pip": _pip, "python": _python, "dask": _dask}
