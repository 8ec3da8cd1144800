"""A demand that several fusions make of their inputs."""

from collections.abc import Mapping

from fusionkit import InputError


def common_width(widths: Mapping[str, int]) -> int:
    if len(set(widths.values())) > 1:
        found = ", ".join(f"{name} has {width}" for name, width in widths.items())
        raise InputError(f"needs inputs of one width, but {found}; put an encoder before it")
    return next(iter(widths.values()))
