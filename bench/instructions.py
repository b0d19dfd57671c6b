"""Counts the service's instructions with Valgrind. Unlike its time, they don't depend on what fits
in the processor's caches, so they show whether the work itself grows faster than the input."""

import re
import subprocess
from collections.abc import Callable

from harness import DATA, Server

# A time that grows more than this for ten times the input is checked by counting.
LINEAR = 10


class CountedServer(Server):  # type: ignore[misc]
    """It has one thread, since a second would spin while it waits."""

    dumps = 0

    def __init__(self, *flags: object) -> None:
        super().__init__("--threads", 1, *flags, roots=[DATA])

    def launcher(self) -> list[str]:
        output = f"--callgrind-out-file={self.folder}/.counts"
        return ["valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no", output]

    def tell(self, *command: str) -> None:
        vgdb = ["vgdb", f"--pid={self.process.pid}", *command]
        subprocess.run(vgdb, check=True, capture_output=True)

    def instructions(self, action: Callable[[], object]) -> int:
        self.tell("instrumentation", "on")
        action()
        self.tell("dump")
        self.tell("instrumentation", "off")
        self.dumps += 1
        counts = (self.folder / f".counts.{self.dumps}").read_text()
        return int(re.findall(r"^totals: (\d+)", counts, re.MULTILINE)[-1])
