"""A temporary folder that goes even if its process is killed. Run as a script, this is its janitor."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def scratch_folder(within: str | None = None) -> Iterator[Path]:
    folder = tempfile.mkdtemp(prefix="fb", dir=within)
    # The pipe closes however this process ends. In its own session, the janitor doesn't share its signals.
    with subprocess.Popen(
        [sys.executable, "-P", __file__, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as janitor:
        try:
            yield Path(folder)
        finally:
            # A forked child may hold the pipe open, so closing it isn't enough.
            janitor.communicate(b"\n")


def _clear_when_abandoned(folder: str) -> None:
    sys.stdin.readline()
    if Path(folder, "session_latest").is_symlink():
        _kill_ray_processes(folder)
    shutil.rmtree(folder, ignore_errors=True)


def _kill_ray_processes(folder: str) -> None:
    """Ray's agents outlive a killed driver. They rename themselves, but their logs show whose they are."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            command = process.cmdline()
            if f"--temp-dir={folder}" in command or (
                "".join(command).startswith("ray::")
                and any(
                    Path(file.path).is_relative_to(Path(folder).resolve()) for file in process.open_files()
                )
            ):
                process.kill()


if __name__ == "__main__":
    _clear_when_abandoned(sys.argv[1])
