"""Debian's PgBouncer, configured like a Pooler."""

import subprocess

from .pooler import Pooler
from .system import environment


class PgBouncer(Pooler):
    def __init__(self, owner, database):
        super().__init__(owner, "/usr/sbin/pgbouncer", None, database)

    def start(self):
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(self._command([self.ini_path]), env=environment(), stderr=log)
        self.await_log("process up")
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()
