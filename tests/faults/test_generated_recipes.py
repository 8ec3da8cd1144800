"""Any recipe gives a sound result or a clear error. They are made from the registry, to cover every operator.

A seed fixes each recipe. Hypothesis's examples would change with the modules that other tests have imported.
"""

import json
from random import Random

import numpy as np
import pytest
from sksurv.metrics import concordance_index_censored

import fusionkit
from fusionkit import InputError, Registry
from fusionkit.documents import parse_document, read_document
from fusionkit.recipe.schema import VERBS
from helpers import quick_run, simulated_cohort

REGISTRY = Registry.installed()
COHORT = simulated_cohort(60, {"expression": 6, "pathology": 4}, absent=0.15)
# Options that only cost time are kept small.
EFFORT = {"trees": 5, "rounds": 5, "width": 4, "rank": 2, "widths": [4], "top": 3, "trees_per_draw": 2, "folds": 2}
TRAIN = {
    "batch_size": 29,
    "patience": 1,
    "modality_dropout": 0.5,
    "ensemble": 2,
    "learning_rate": {"loguniform": [1e-4, 1.0]},
}


def value_for(random, schema):
    """A value near those that an option's JSON schema allows."""
    if "anyOf" in schema:
        return value_for(random, random.choice(schema["anyOf"]))
    if schema.get("type") == "array":
        return [value_for(random, schema.get("items", {})) for _ in range(random.randint(1, 2))]
    least = schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
    by_type = {"boolean": [True, False], "integer": [int(least), int(least) + 1, 4], "number": [0.01, 0.5, 0.9]}
    return random.choice(schema.get("enum") or by_type.get(schema.get("type"), [None]))


def node(random, verb, inputs):
    name, operator = random.choice(sorted(REGISTRY.operators[VERBS[verb]].items()))
    known = operator.Options.model_json_schema().get("properties", {})
    options = {key: value for key, value in EFFORT.items() if key in known}
    for key in random.choices(sorted(known), k=random.randint(0, 2)) if known else []:
        values = [value_for(random, known[key]) for _ in range(2)]
        options[key] = {"choice": values} if random.random() < 0.15 else values[0]
    return {verb: name, "inputs": inputs, "with": options}


def graph(random, endings=("fit", "head", "stack")):
    nodes, last = {}, random.choice(["modalities", "expression", ["modalities", "clinical"]])
    ending, verbs = random.choice(endings), random.choices(["transform", "select"], k=random.randint(0, 2))
    for number, verb in enumerate(verbs + (["encode", "fuse", "head"] if ending == "head" else [])):
        nodes[f"n{number}"], last = node(random, verb, last), f"n{number}"
    if ending == "stack":
        nodes["members"] = {"graph": graph(random, endings[:2]), "inputs": last, "each": True, "train": {"epochs": 2}}
        last = "members"
    return nodes if ending == "head" else nodes | {"risk": node(random, "fit", last)}


def finishes_soundly(seed):
    """False if the recipe is refused with a message."""
    random = Random(seed)
    train = {"epochs": 2} | {key: value for key, value in TRAIN.items() if random.random() < 0.3}
    recipe = {"model": graph(random), "train": train, "evaluate": {"folds": 2, "inner_folds": 2}}
    print(seed, recipe)
    try:
        run = quick_run(recipe | {"search": {"trials": 2}}, data=COHORT, out=f"out{seed}", registry=REGISTRY)
    except InputError as error:
        assert "model" in str(error) and "Error" not in str(error)
        return False
    assert not [error for error in run.trials["error"].dropna() if "Error" in error or "Warning" in error]
    predictions = run.predictions.query("model == 'model'")
    assert len(predictions) == 60 and np.isfinite(predictions["risk"]).all()
    folds = [fold for _, fold in predictions.groupby("fold")]
    expected = [concordance_index_censored(fold["event"] == 1, fold["time"], fold["risk"])[0] for fold in folds]
    assert run.summary["models"]["model"]["c_index"]["mean"] == pytest.approx(np.mean(expected))
    return True


def test_a_generated_graph_gives_scores_that_its_predictions_bear_out():
    assert sum(finishes_soundly(seed) for seed in range(100)) >= 15


WORDS = [*VERBS, "graph", "inputs", "with", "each", "only", "train", "output", "model", "extends", "data", "evaluate"]
WORDS += ["choice", "uniform", "randint", "modalities", "clinical", "risk", "cox", "", ".", "a.b", "?", "0"]
SCALARS = [None, True, False, -1, 0, 1, 3, 0.5, np.nan, np.inf, 10**18]


def junk(random, depth=2):
    shape = random.choice([str, float, list, dict] if depth else [str, float])
    if shape in (str, float):
        return random.choice(WORDS if shape is str else SCALARS)
    items = [junk(random, depth - 1) for _ in range(random.randint(0, 2))]
    return items if shape is list else {random.choice(WORDS): item for item in items}


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def is_accepted_though_damaged(seed):
    random = Random(seed)
    recipe = read_document(REGISTRY.recipes[random.choice(sorted(REGISTRY.recipes))]).data
    parent, key = random.choice(list(places(recipe)))
    parent[random.choice(WORDS) if isinstance(parent, dict) and random.random() < 0.5 else key] = junk(random)
    print(seed, recipe)
    try:
        assert fusionkit.check(recipe, data=COHORT, registry=REGISTRY).models["model"]["fits"] > 1
    except InputError as error:
        assert all(problem and "Traceback" not in problem for problem in error.args)
        return False
    return True


def test_a_damaged_recipe_is_accepted_or_refused_with_a_message():
    assert 0 < sum(map(is_accepted_though_damaged, range(300))) < 100


PIECES = ["a", "1", "0x", "0o", "_", ".", "-", "- ", ": ", "? ", "\n", " ", ",", "&a ", "*a", "<<", "=", "~", "|", "#"]
PIECES += [*"[]{}\"'\\%\t\0", "!!int ", "!!float ", "!!map ", "!!str ", "!!seq ", "!x ", "---", "%YAML 1.1\n"]


def test_any_text_is_plain_data_or_refused_with_its_name():
    random = Random(0)
    for _ in range(5000):
        text = "".join(random.choices(PIECES, k=random.randint(0, 8)))
        try:
            data = parse_document(text, "some.yaml").data
        except InputError as error:
            assert str(error).startswith("some.yaml"), text
        else:
            assert json.loads(json.dumps(data)) == data, text
