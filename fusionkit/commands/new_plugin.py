"""`fusionkit new-plugin`."""

import json
import re
from os import PathLike
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fusionkit.errors import InputError, hint
from fusionkit.plugin.registry import KINDS, Registry
from fusionkit.plugin.sources import plugin_of
from fusionkit.recipe.schema import VERBS

_TEMPLATES = Path(__file__).parent / "templates" / "plugin"
# With `fusionkit` in front, the first two are the names of our own packages. YAML does not read the others as text.
_RESERVED = ("builtins", "survival", "null", "true", "false")


def new_plugin(
    name: str, kind: str = "fusion", *, folder: str | PathLike[str] = ".", registry: Registry | None = None
) -> Path:
    """Writes an installable package in `folder/name`: a working operator, a recipe that uses it, and its tests."""
    kind = VERBS.get(kind, kind)
    if kind not in KINDS:
        raise InputError(f"there is no kind '{kind}'. {hint(kind, KINDS)}")
    words = re.split("[-_]", re.sub("^fusionkit[-_]", "", name.lower()))
    operator, root = "_".join(words), Path(folder) / name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name) or not operator[0].isalpha():
        raise InputError(f"'{name}' cannot be a plugin's name; start with a letter, then use letters, digits, - and _")
    owner = (registry or Registry.installed()).operators[kind].get(operator)
    if owner or operator in _RESERVED:
        raise InputError(f"the {kind} name '{operator}' is taken by {plugin_of(owner) if owner else 'fusionkit'}")
    if root.exists() and not (root.is_dir() and not any(root.iterdir())):
        raise InputError(f"{root}: already exists; choose another name, or remove it")
    module = f"fusionkit_{operator}"
    class_name = "".join(map(str.title, words)).removesuffix(kind.title()) or "My"
    values = {"name": operator, "kind": kind, "module": module, "class_name": class_name + kind.title()}
    files = {name: name for name in ("pyproject.toml", "README.md", "recipe.yaml")}
    files |= {f"{module}.py": f"{kind}.py", f"tests/test_{operator}.py": "test.py"}
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES), undefined=StrictUndefined, keep_trailing_newline=True, trim_blocks=True
    )
    (root / "tests").mkdir(parents=True)
    for path, template in files.items():
        (root / path).write_text(environment.get_template(f"{template}.jinja").render(values), encoding="utf-8")
    if kind == "reader":
        (root / "simulated.jsonl").write_text(_simulated_lines(), encoding="utf-8")
    return root


def _simulated_lines() -> str:
    """Something for the new reader to read."""
    random, lines = np.random.default_rng(0), []
    for number, (a, b) in enumerate(random.normal(size=(80, 2)).round(2)):
        outcome = {"time": round(random.exponential(24 * np.exp(-1.5 * a)), 2), "event": int(random.random() < 0.7)}
        lines.append(json.dumps({"patient_id": f"{number:03}", **outcome, "a": a, "b": b}) + "\n")
    return "".join(lines)
