#!/usr/bin/env python3
"""Made trees-1.dump: what the agent writes for tests/programs/agent, without the JDK's own code.

The file shows that version 1 of the inline trees stays readable, so a later version gets a new one.
usage: testdata/jvm/record.py JITINJECT OUTPUT
"""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

HEADER_SIZE = 40
NAME_OFFSET = 56
LOAD = 0


def record(jitinject: Path) -> bytes:
    sources = (Path(__file__).resolve().parents[2] / "tests/programs/agent").glob("*/*.java")
    with tempfile.TemporaryDirectory() as folder:
        for command in [
            [jitinject, "jvm-agent", "agent.so"],
            ["javac", "-d", ".", *sources],
            ["java", f"-agentpath:{folder}/agent.so=.", "-Xbatch", "shop.Till", "3000"],
        ]:
            subprocess.run(command, cwd=folder, env={"PATH": "/usr/bin:/bin"}, check=True)
        return next(Path(folder).glob("jit-*.dump")).read_bytes()


def own_methods(dump: bytes) -> bytes:
    kept = dump[:HEADER_SIZE]
    start = offset = HEADER_SIZE
    while offset < len(dump):
        kind, size = struct.unpack_from("=II", dump, offset)
        if kind == LOAD:
            if dump.startswith((b"Lshop/", b"Lutil/"), offset + NAME_OFFSET):
                kept += dump[start : offset + size]
            start = offset + size
        offset += size
    return kept


Path(sys.argv[2]).write_bytes(own_methods(record(Path(sys.argv[1]).resolve())))
