import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image
from simulated_slides import save_image, tissue

import fusionkit
from fusionkit import InputError

VIT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8, "image_size": 32}


def save_model(kind="vit", seed=0):
    torch.manual_seed(seed)
    if kind == "vit":
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**VIT))
    else:
        config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], layer_type="basic")
        model = transformers.ResNetForImageClassification(config)
    model.save_pretrained("model")
    preparation = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    Path("model/preprocessor_config.json").write_text(json.dumps(preparation))
    return model.base_model.eval()


def embed(**options):
    rgb = np.full((448, 448, 3), 244, np.uint8)
    rgb[:224, :224], rgb[224:, :224] = tissue(112)[0], tissue(112, radius=3, seed=1)[0]
    if not Path("in").exists():
        save_image(Path("in/a.png"), rgb)
    tables = fusionkit.slides("in", out="out", mpp=0.5, model="model", device="cpu", quiet=True, **options).tables
    return rgb, *(pd.read_csv(tables[name], index_col=0).to_numpy() for name in ("patches", "embeddings"))


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_each_patch_of_tissue_gets_the_models_own_vector(kind):
    model = save_model(kind)
    rgb, patches, mean = embed(normalize=False)
    small = [Image.fromarray(rgb[top : top + 224, :224]).resize((32, 32), Image.BILINEAR) for top in (0, 224)]
    with torch.no_grad():
        hidden = model(torch.tensor(np.array(small)).permute(0, 3, 1, 2) / 127.5 - 1).last_hidden_state
    np.testing.assert_allclose(patches, hidden[:, 0] if kind == "vit" else hidden.mean((2, 3)), atol=1e-2)
    np.testing.assert_allclose(mean[0], patches.mean(0), atol=1e-4)


def test_new_weights_and_normalisation_are_not_taken_for_finished_work():
    save_model()
    first, plain = embed()[2], embed(normalize=False)[2]
    save_model(seed=1)
    assert not np.allclose(first, plain, atol=1e-4)
    assert not np.allclose(embed(normalize=False)[2], plain, atol=1e-4)


def test_a_models_own_code_never_runs():
    save_model()
    Path("model/own.py").write_text(f"open({str(Path('ran').absolute())!r}, 'w').close()")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    Path("model/config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="no code of its own"):
        embed()
    assert not Path("ran").exists()


@pytest.mark.skipif(bool(find_spec("timm")), reason="needs timm to be absent")
def test_a_package_that_the_model_needs_is_named():
    save_model()
    Path("model/config.json").write_text(json.dumps({"model_type": "timm_wrapper", "architecture": "resnet18"}))
    with pytest.raises(InputError, match=r"needs another package: .*pip install timm"):
        embed()


def test_incomplete_or_pickled_weights_are_refused():
    save_model("resnet")
    file = Path("model/model.safetensors")
    weights = safetensors.torch.load(file.read_bytes())
    safetensors.torch.save_file({key: value for key, value in weights.items() if "embedder" not in key}, file)
    with pytest.raises(InputError, match="has no weights for embedder"):
        embed()
    torch.save(weights, "model/pytorch_model.bin")
    file.unlink()
    with pytest.raises(InputError, match="with safetensors weights"):
        embed()
