"""The exception that the extension raises."""

from collections.abc import Iterable

from troupe._native import ErrorCode


class Error(RuntimeError):
    """A call was refused or has failed. `culprits` are the ranks at fault, if any are."""

    def __init__(self, message: str, code: ErrorCode, culprits: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.culprits = tuple(culprits)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.code, self.culprits), self.__dict__
