"""Patches of tissue as the vectors of a pretrained image model."""

from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel
from transformers.utils import logging

from fusionkit import InputError
from fusionkit_builtins.slides.reading import LEAST_TISSUE
from fusionkit_builtins.slides.stains import tissue_mask

# 224 pixels at 20x, which is what most pathology models were trained on.
_PATCH_MICRONS = 112
_BATCH = 16


class Embedder:
    """Loads only safetensors weights into an architecture that transformers has, so no code of the model's runs."""

    def __init__(self, name: str, device: str) -> None:
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        if device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
            raise InputError(f"--device {device}: torch sees {torch.cuda.device_count()} GPUs on this machine")
        place = str(Path(name).expanduser()) if name.startswith("~") else name
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            # A model's configuration could otherwise name an attention kernel to download.
            model, loaded = AutoModel.from_pretrained(
                place,
                trust_remote_code=False,
                use_safetensors=True,
                attn_implementation="eager",
                dtype=torch.float32,
                output_loading_info=True,
            )
            self._processor = AutoImageProcessor.from_pretrained(place, trust_remote_code=False)
        except ImportError as error:
            raise InputError(f"--model {name}: needs another package: {' '.join(str(error).split())}") from None
        except Exception as error:
            raise InputError(
                f"--model {name}: is not a folder or Hugging Face name of an image model with safetensors weights "
                f"and no code of its own: {str(error).strip().splitlines()[0]}"
            ) from None
        if untrained := sorted(key for key in loaded["missing_keys"] if "pooler." not in key):
            raise InputError(f"--model {name}: has no weights for {untrained[0]} and {len(untrained) - 1} more")
        self._model = getattr(model, "vision_model", model).to(device).eval()
        self._device = device

    def fingerprint(self) -> list[object]:
        """Changes with the weights or the preparation of images."""
        return [
            self._processor.to_json_string(),
            [float(weights.sum()) for weights in self._model.state_dict().values()],
        ]

    def embed(self, rgb: np.ndarray, shown: np.ndarray, mpp: float) -> pd.DataFrame:
        """A row for each patch of a tile that holds tissue. The model sees `shown`, which may be normalised."""
        side = min(round(_PATCH_MICRONS / mpp), *rgb.shape[:2])
        corners = product(*(range(length % side // 2, length - side + 1, side) for length in rgb.shape[:2]))
        windows = [np.s_[top : top + side, left : left + side] for top, left in corners]
        patches = [Image.fromarray(shown[at]) for at in windows if tissue_mask(rgb[at]).mean() >= LEAST_TISSUE]
        vectors = [self._vectors(patches[start : start + _BATCH]) for start in range(0, len(patches), _BATCH)]
        return pd.DataFrame(np.vstack(vectors) if vectors else None).add_prefix("embedding")

    @torch.inference_mode()
    def _vectors(self, patches: list[Image.Image]) -> np.ndarray:
        pixels = self._processor(images=patches, return_tensors="pt")["pixel_values"].to(self._device)
        output = self._model(pixel_values=pixels)
        # ViT's pooling layer is seldom trained, and often not even saved; its class token is what was.
        pooled = None if hasattr(getattr(self._model, "pooler", None), "dense") else output.get("pooler_output")
        if pooled is None:
            hidden = output.last_hidden_state
            pooled = hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))
        return pooled.flatten(1).cpu().numpy()


load_embedder = lru_cache(maxsize=1)(Embedder)
