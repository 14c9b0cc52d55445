"""What a run has counted, and the promises that it has seen broken."""
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


class Broken(Exception):
    """A check has failed."""


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise Broken(f"{what}: expected {wanted!r:.300}, found {found!r:.300}")


class Record:
    """For any thread."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        self.violations: list[str] = []
        self._lock = threading.Lock()

    def count(self, group: str, name: str, amount: int = 1) -> None:
        with self._lock:
            self.counts[group, name] += amount

    @contextmanager
    def watching(self, who: object) -> Iterator[None]:
        """Whatever the block raises is a violation."""
        try:
            yield
        except Exception as failure:
            kind = "hang: " if isinstance(failure, TimeoutError) else ""
            text = str(failure) if isinstance(failure, Broken | TimeoutError) else traceback.format_exc()
            self.violations.append(f"{time.strftime('%T')} {who}: {kind}{text}")

    def report(self) -> str:
        lines = []
        for group in sorted({group for group, _ in self.counts}):
            lines.append(f"{group}:")
            lines += [f"{number:>10,}  {name}" for (its, name), number in sorted(self.counts.items())
                      if its == group]
        return "\n".join([*lines, f"violations: {len(self.violations)}", *self.violations[:20]])
