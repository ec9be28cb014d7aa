"""Revisions of models on the Hugging Face hub."""

from pathlib import Path


def current_revision(repository: str) -> str:
    """The commit that the hub serves now or, offline, the one that it served last."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, "config.json")).parent.name
