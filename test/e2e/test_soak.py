"""A short run of scripts/soak, in which every kind of fault has its turn."""

import os
import re
import subprocess

from harness.system import CHECKOUT

FAULTS = ["RELOAD", "PAUSE and RESUME", "RECONNECT", "upgrades", "cancel requests",
          "fast restarts of the primary", "immediate restarts of the primary", "restarts of the replica"]


def test_nothing_is_lost_under_faults(build_dir, installation):
    command = [CHECKOUT / "scripts/soak", "--seed=1", "--duration=3", "--clients=100",
               f"--binary={build_dir / 'pgcarpool'}", f"--pg-bin={installation.programs}"]
    with subprocess.Popen(command, env={**os.environ, "PGCARPOOL_PATIENCE": "60"}, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as soak:
        try:
            output, _ = soak.communicate()
        finally:
            soak.terminate()
    assert soak.returncode == 0, output
    for name in [*FAULTS, "acknowledged"]:
        assert re.search(rf"^ *[1-9][\d,]*  {name}$", output, re.MULTILINE), output
