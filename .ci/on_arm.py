"""Runs a marked program under the tools, and checks its report. Usage: on_arm.py OUTPUT_FOLDER"""

import json
import os
import platform
import subprocess
import sys

PROGRAM = """
import threading, time, numpy, pyroctx

@pyroctx.region("pas à pas")
def step():
    assert pyroctx.range_push("nap") == 0
    time.sleep(0.02)
    pyroctx.count("items", 7)
    assert pyroctx.range_pop() == 0
    pyroctx.mark("woke")

threads = [threading.Thread(target=step) for _ in range(5)]
for each in threads:
    each.start()
for each in threads:
    each.join()
with pyroctx.region("array"):
    numpy.ones(1_000_000)
"""


def python(*arguments: str, **variables: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=os.environ | variables, text=True, timeout=600)


assert platform.machine() == "aarch64"
folder = sys.argv[1]
python("-c", PROGRAM, PYROCTX_TOOLS_LIBS="timer,memory,trace", PYROCTX_OUTPUT_DIR=folder)
report = json.loads(python("-m", "pyroctx", "report", folder, "--format", "json"))
rows = {"/".join(row["path"]): row for row in report["rows"] if row["path"]}
calls = {path: row["calls"] for path, row in rows.items()}
assert calls == {"pas à pas": 5, "pas à pas/nap": 5, "array": 1}, calls
nap = rows["pas à pas/nap"]
assert rows["pas à pas"]["total_ns"] > nap["total_ns"] >= 5 * 20_000_000, nap
assert nap["count.items"] == 35, nap
assert 8_000_000 <= rows["array"]["peak_bytes"] < 8_001_000, rows["array"]
print("Marks, the tools and the report work on aarch64.")
