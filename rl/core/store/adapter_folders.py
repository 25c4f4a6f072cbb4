"""Where trainers leave a LoRA adapter beside the weights of a whole model."""

from pathlib import Path

from rl.core.store.layout import adapter_of, training_record

ADAPTER_CONFIG = "adapter_config.json"
VERL_ADAPTER = "lora_adapter"


def adapters_beside(model: Path) -> list[Path]:
    """Lists the folders of the adapters that may have to be applied to the weights in `model`.

    A model of ours holds its own adapter merged, and a trainer's checkpoints are earlier models.
    """
    if (model / ADAPTER_CONFIG).is_file():
        return [model]
    found = []
    for config in sorted(model.glob(f"*/{ADAPTER_CONFIG}")):
        is_ours = config.parent == adapter_of(model) and training_record(model).exists()
        if not is_ours and not config.parent.name.startswith("checkpoint"):
            found.append(config.parent)
    sibling = model.absolute().parent / VERL_ADAPTER
    if model.absolute().name == "huggingface" and (sibling / ADAPTER_CONFIG).is_file():
        found.append(sibling)
    return found
