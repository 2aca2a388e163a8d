"""Running ngspice as a separate process, and reading what it wrote.

PySpice's own runners depend on the version of ngspice, and cannot be given a time limit.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from clln.errors import CllnError
from clln.spec import FloatArray

TIME_LIMIT = 300.0  # s
# ngspice exits with 0 after most of these, having simulated something other than what was asked.
_NO_CONVERGENCE = re.compile(r"timestep too small|no convergence|iteration limit reached", re.I)
_TROUBLE = re.compile(
    r"\b(error|warning|fatal|singular|unrecognized|unknown|undefined|aborted)\b", re.I
)
_HARMLESS = re.compile(
    r"gmin step(ping)? failed|further gmin increment|^circuit:|initialization file", re.I
)


class SpiceError(CllnError, RuntimeError):
    """ngspice gave no result that can be trusted. `folder` holds its netlist and log."""

    def __init__(self, message: str, folder: Path | None = None) -> None:
        super().__init__(f"{message} The netlist and log are in {folder}" if folder else message)
        self.folder = folder


def simulate(netlist: str, time_limit: float = TIME_LIMIT) -> dict[str, FloatArray]:
    """Run a netlist with one analysis. Returns each vector by name, such as `time` or `v(out)`."""
    folder = Path(tempfile.mkdtemp(prefix="clln-ngspice-"))
    keep = False
    try:
        (folder / "circuit.cir").write_text(netlist, encoding="utf-8")
        _run(folder, time_limit)
        return _vectors(folder)
    except SpiceError:
        keep = True
        raise
    finally:
        if not keep:
            shutil.rmtree(folder)


def _run(folder: Path, time_limit: float) -> None:
    command = ["ngspice", "-n", "-b", "-r", "result.raw", "circuit.cir"]
    log = b""
    try:
        # A pipe, because waiting on a process alone polls, and most runs take some 30 ms.
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=time_limit,
        )
        status, log = done.returncode, done.stdout
    except OSError as error:
        raise SpiceError(
            f"ngspice cannot be started: {error.strerror}. Install it (on Debian or Ubuntu, "
            "`apt-get install ngspice`) and put it on the PATH.",
            folder,
        ) from None
    except subprocess.TimeoutExpired as error:
        log = error.output or b""
        raise SpiceError(
            f"ngspice was stopped after {time_limit:g} s without a result. "
            "Check the circuit, or raise the time limit.",
            folder,
        ) from None
    finally:
        (folder / "ngspice.log").write_bytes(log)
    text = log.decode(errors="replace")
    lines = [" ".join(line.split()) for line in text.splitlines() if not _HARMLESS.search(line)]
    for pattern, meaning in [(_NO_CONVERGENCE, "did not converge"), (_TROUBLE, "reported a fault")]:
        for number, line in enumerate(lines):
            if pattern.search(line):
                quoted = " ".join(lines[number : number + 3]).strip()[:240]
                raise SpiceError(f"ngspice {meaning}: {quoted!r}.", folder)
    if status:
        raise SpiceError(f"ngspice ended with status {status}.", folder)


def _vectors(folder: Path) -> dict[str, FloatArray]:
    path = folder / "result.raw"
    header, _, body = (path.read_bytes() if path.exists() else b"").partition(b"Binary:\n")
    text = header.decode(errors="replace")
    names = re.findall(r"^\t\d+\t(\S+)", text, re.M)
    points = re.search(r"^No\. Points:\s*(\d+)", text, re.M)
    if not (body and points and len(body) == 8 * len(names) * int(points[1])):
        raise SpiceError("ngspice wrote no complete, real result of one analysis.", folder)
    values = np.frombuffer(body).reshape(-1, len(names))
    if not np.isfinite(values).all():
        raise SpiceError("ngspice did not converge: its result is not finite.", folder)
    return dict(zip(names, values.T, strict=True))
