"""Revisions of models on the Hugging Face hub."""


def current_revision(repository: str) -> str:
    """The commit that the hub serves now or, offline, the one that it served last. Raises OSError if there is none."""
    from huggingface_hub import errors, resolve_revision

    try:
        return resolve_revision(repository).resolved
    except (errors.RevisionResolutionError, errors.HFValidationError) as error:
        raise OSError(str(error)) from error
