import numpy as np
import pandas as pd
import pytest

import fusionkit
from fusionkit import InputError
from fusionkit.prediction.mlflow_model import log_model, stores_patients
from helpers import simulated_cohort, write_cohort


# MLflow's own modules warn of their type hints when they are imported.
@pytest.mark.filterwarnings("ignore::UserWarning:mlflow")
def test_the_logged_model_gives_the_same_risks(models, tmp_path, monkeypatch):
    store = f"sqlite:///{tmp_path / 'mlflow.db'}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    import mlflow.pyfunc

    client = mlflow.MlflowClient(store)
    run = client.create_run(client.create_experiment("models", (tmp_path / "artifacts").as_uri())).info.run_id
    uri = log_model(client, run, models / "linear")
    assert uri == f"runs:/{run}/models/linear" and not stores_patients(models / "linear")
    loaded = mlflow.pyfunc.load_model(uri)

    cohort = simulated_cohort(30, seed=3)
    expected = fusionkit.predict(models / "linear", cohort).table
    tables = cohort["modalities"] | {"clinical": cohort["clinical"]["file"][["age", "sex", "stage"]]}
    for data in (tables, cohort, str(write_cohort(tmp_path / "new", cohort))):
        pd.testing.assert_frame_equal(loaded.predict(data), expected)
    for frame in (pd.concat(tables, axis=1), pd.concat(tables.values(), axis=1)):
        backwards = loaded.predict(frame[::-1])
        assert list(backwards.index) == list(frame.index[::-1])
        np.testing.assert_allclose(backwards["risk"][::-1], expected["risk"], atol=1e-6)
    with pytest.raises(InputError, match=r"row 30 \(counting from 0\)"):
        loaded.predict(frame.reindex([*frame.index, "nobody"]))
    with pytest.warns(UserWarning, match="'pathology' is absent"):
        loaded.predict(frame.drop(columns=tables["pathology"].columns))
