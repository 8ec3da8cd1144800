"""Any recipe gives a sound result or a clear error. They are made from the registry, to cover every operator."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from sksurv.metrics import concordance_index_censored

import fusionkit
from fusionkit import InputError, Registry
from fusionkit.documents import parse_document, read_document
from fusionkit.recipe.schema import VERBS
from helpers import quick_run, simulated_cohort

REGISTRY = Registry.installed()
COHORT = simulated_cohort(60, {"expression": 6, "pathology": 4}, absent=0.15)
# Options that only cost time are kept small.
EFFORT = {"trees": 5, "rounds": 5, "width": 4, "rank": 2, "widths": [4], "top": 3}
FOLDERS = itertools.count()


def seeded(examples):
    """A failure is not shrunk, which would take minutes."""
    quick = {"phases": [Phase.generate], "deadline": None, "suppress_health_check": HealthCheck}
    return settings(max_examples=examples, derandomize=True, database=None, **quick)


def values_for(schema):
    """Values near those that an option's JSON schema allows."""
    if "anyOf" in schema:
        return st.one_of([values_for(each) for each in schema["anyOf"]])
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if schema.get("type") == "array":
        return st.lists(values_for(schema.get("items", {})), min_size=1, max_size=2)
    least = schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
    by_type = {"boolean": [True, False], "integer": [int(least), int(least) + 1, 4], "number": [0.01, 0.5, 0.9]}
    return st.sampled_from(by_type.get(schema.get("type"), [None]))


@st.composite
def nodes(draw, verb, inputs):
    name, operator = draw(st.sampled_from(sorted(REGISTRY.operators[VERBS[verb]].items())))
    known = operator.Options.model_json_schema().get("properties", {})
    options = {key: value for key, value in EFFORT.items() if key in known}
    for key in draw(st.lists(st.sampled_from(sorted(known)), max_size=2)) if known else []:
        values = values_for(known[key])
        options[key] = draw(st.one_of(values, values, st.fixed_dictionaries({"choice": st.tuples(values, values)})))
    return {verb: name, "inputs": inputs, "with": options}


@st.composite
def graphs(draw, depth=0):
    graph, last = {}, draw(st.sampled_from(["modalities", "expression", ["modalities", "clinical"]]))
    ending = draw(st.sampled_from(["fit", "head", "stack"][: 3 - depth]))
    verbs = draw(st.lists(st.sampled_from(["transform", "select"]), max_size=2))
    for number, verb in enumerate(verbs + (["encode", "fuse", "head"] if ending == "head" else [])):
        graph[f"n{number}"], last = draw(nodes(verb, last)), f"n{number}"
    if ending == "stack":
        graph["members"] = {"graph": draw(graphs(1)), "inputs": last, "each": True, "train": {"epochs": 2}}
        last = "members"
    return graph if ending == "head" else graph | {"risk": draw(nodes("fit", last))}


TRAINS = st.fixed_dictionaries(
    {"epochs": st.just(2)},
    optional={
        "batch_size": st.sampled_from([2, 7, 29]),
        "patience": st.just(1),
        "modality_dropout": st.just(0.5),
        "ensemble": st.just(2),
        "learning_rate": st.just({"loguniform": [1e-4, 1.0]}),
    },
)


@pytest.mark.filterwarnings("ignore:Initializing zero-element tensors")
def test_a_generated_graph_gives_scores_that_its_predictions_bear_out():
    finished = []

    @seeded(80)
    @given(graphs(), TRAINS)
    def holds(graph, train):
        recipe = {"model": graph, "train": train, "evaluate": {"folds": 2, "inner_folds": 2}, "search": {"trials": 2}}
        try:
            run = quick_run(recipe, data=COHORT, out=f"out{next(FOLDERS)}", registry=REGISTRY)
        except InputError as error:
            assert "model" in str(error) and "Error" not in str(error)
            return
        assert not [error for error in run.trials["error"].dropna() if "Error" in error]
        predictions = run.predictions.query("model == 'model'")
        assert len(predictions) == 60 and np.isfinite(predictions["risk"]).all()
        folds = [fold for _, fold in predictions.groupby("fold")]
        expected = [concordance_index_censored(fold["event"] == 1, fold["time"], fold["risk"])[0] for fold in folds]
        assert run.summary["models"]["model"]["c_index"]["mean"] == pytest.approx(np.mean(expected))
        finished.append(run)

    holds()
    assert len(finished) >= 15


WORDS = st.sampled_from(
    [*VERBS, "graph", "inputs", "with", "each", "only", "train", "output", "model", "extends", "data", "evaluate"]
) | st.sampled_from(["choice", "uniform", "randint", "modalities", "clinical", "risk", "cox", "", ".", "a.b", "?", "0"])
JUNK = st.recursive(
    st.one_of(WORDS, st.none(), st.booleans(), st.integers(-1, 3), st.sampled_from([0.5, np.nan, np.inf, 10**18])),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@seeded(300)
@given(st.sampled_from(sorted(REGISTRY.recipes)), st.data())
def test_a_damaged_recipe_is_accepted_or_refused_with_a_message(name, data):
    recipe = read_document(REGISTRY.recipes[name]).data
    found = list(places(recipe))
    parent, key = found[data.draw(st.integers(0, len(found) - 1))]
    if isinstance(parent, dict) and data.draw(st.booleans()):
        key = data.draw(WORDS)
    parent[key] = data.draw(JUNK)
    try:
        assert fusionkit.check(recipe, data=COHORT, registry=REGISTRY).models["model"]["fits"] > 1
    except InputError as error:
        assert all(problem and "Traceback" not in problem for problem in error.args)


PIECES = ["a", "1", "0x", "0o", "_", ".", "-", "- ", ": ", "? ", "\n", " ", ",", "&a ", "*a", "<<", "=", "~", "|", "#"]
PIECES += [*"[]{}\"'\\%\t\0", "!!int ", "!!float ", "!!map ", "!!str ", "!!seq ", "!x ", "---", "%YAML 1.1\n"]


@seeded(600)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_is_plain_data_or_refused_with_its_name(text):
    try:
        data = parse_document(text, "some.yaml").data
    except InputError as error:
        assert str(error).startswith("some.yaml")
    else:
        assert json.loads(json.dumps(data)) == data
