"""The two errors that users see, and the phrases their messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# Comparing two names takes time in the product of their lengths.
_LONGEST_NAME = 200


class InputError(ValueError):
    """One or more mistakes in a recipe, a cohort or a command. The command line exits with status 2."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*dict.fromkeys(problems))

    def __str__(self) -> str:
        return "\n".join(self.args)


class RunError(RuntimeError):
    """Work that could not be finished although the input was accepted. The command line exits with status 1."""


class Problems:
    """Gathers mistakes so that they are reported together."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def add(self, message: str) -> None:
        self.found.append(message)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.found.extend(error.args)

    def raise_any(self) -> None:
        if self.found:
            raise InputError(*self.found)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Puts `place` in front of any mistake raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(*(f"{place}: {problem}" for problem in error.args)) from None


@contextmanager
def with_notices(notices: Iterable[str]) -> Iterator[None]:
    """Adds what may explain any mistake raised inside, such as a plugin that did not load."""
    try:
        yield
    except InputError as error:
        raise InputError(*error.args, *notices) from None


def listing(items: Iterable[object], limit: int = 5) -> str:
    names = [str(item) for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def hint(name: object, valid: Iterable[object]) -> str:
    """A sentence that offers the nearest valid name, or else lists the valid ones."""
    names = {str(option).casefold(): str(option) for option in valid}
    if nearest := get_close_matches(str(name).casefold()[:_LONGEST_NAME], names, n=1):
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {listing(names.values(), 15)}." if names else "There are none."
