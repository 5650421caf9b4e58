"""Getting a model's files from the Hugging Face Hub, through its cache."""

from collections.abc import Sequence
from pathlib import Path

from tfengine.core.errors import UsageError


def download(name: str, revision: str | None, files: Sequence[str]) -> Path:
    """Gets those of the files that the model has. The folder's name is the commit."""
    # Late, since only a first start needs it.
    import huggingface_hub
    from huggingface_hub import errors

    try:
        return Path(
            huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=list(files))
        )
    except errors.RevisionNotFoundError:
        fault = f"{name} has no revision {revision!r}. Name one of its branches, tags or commits."
    except errors.GatedRepoError:
        fault = f"{name} is gated. Accept its terms on the Hub, then run `hf auth login`."
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        fault = (
            f"{name} is neither a folder nor a model on the Hugging Face Hub. Check the name, or "
            "for a private model run `hf auth login`."
        )
    except Exception as error:  # Its HTTP client's errors come through as they are.
        cause = next(iter(str(error.__cause__ or error).strip().splitlines()), type(error).__name__)
        fault = (
            f"could not download {name} ({cause:.200}). Check the name, the network and the free "
            "space, and run the command again. Without a network, name a folder with the model."
        )
    raise UsageError(f"model.pretrained: {fault}")
