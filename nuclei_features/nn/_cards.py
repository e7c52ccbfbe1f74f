"""What some pathology models need to be built, and state only on their model cards."""

from pathlib import Path
from typing import Any

from ._hub import Repository

GATED_MLP = {"mlp_layer": "SwiGLUPacked", "act_layer": "SiLU"}
LAYER_SCALE = {"init_values": 1e-5}
H_OPTIMUS = LAYER_SCALE | {"mean": (0.707223, 0.578729, 0.703617), "std": (0.211883, 0.230117, 0.177517)}
UNI2 = {
    **{"img_size": 224, "patch_size": 14, "depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 2.66667 * 2},
    **{"num_classes": 0, "no_embed_class": True, "reg_tokens": 8, "dynamic_img_size": True},
}

CARDS: dict[str, dict[str, Any]] = {
    "MahmoodLab/UNI": LAYER_SCALE | {"dynamic_img_size": True},
    "MahmoodLab/UNI2-h": LAYER_SCALE | GATED_MLP | UNI2,
    "paige-ai/Virchow": GATED_MLP,
    "paige-ai/Virchow2": GATED_MLP,
    "bioptimus/H-optimus-0": H_OPTIMUS,
    "bioptimus/H-optimus-1": H_OPTIMUS,
    "bioptimus/H0-mini": GATED_MLP,
    "kaiko-ai/midnight": {"img_size": 224, "mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)},
}


def card_options(repository: Repository) -> dict[str, Any]:
    """Of one of these repositories, or of a folder that has its name, such as `models/UNI2-h`."""
    own = Path(repository.name).name if repository.is_folder else repository.name
    for name, options in CARDS.items():
        if own.lower() in (name.lower(), name.lower().partition("/")[2]):
            return options
    return {}
