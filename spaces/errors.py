"""The errors that are the user's to fix."""

KeyPath = tuple[str | int, ...]


class InputError(Exception):
    """Bad input. The message names the place and the cure; commands print it and exit with 2."""


class SettingError(InputError):
    """A bad setting. The loader turns its path into a line of the study file."""

    def __init__(self, path: KeyPath, problem: str) -> None:
        super().__init__(path, problem)
        self.path = path
        self.problem = problem

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.problem}" if self.path else self.problem


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))
