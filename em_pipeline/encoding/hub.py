"""Where a pretrained model's files are: in the user's folder, in the Hugging Face cache, or else on the hub."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from em_pipeline.core.errors import PipelineError

HUB_TIMEOUT_SECONDS = 10
# A whole model's download asks for this file last, so the cache knows of it only once the rest has arrived.
LAST_FILE = "config.json"
# The commits of the default models that results were measured with. Any other model is taken as it is now.
REVISIONS = {
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/all-MiniLM-L12-v2": "a50ef00143b4d5391434df20ae11632588ac25be",
}
HOW_TO_GIVE_A_FOLDER = (
    "Copy the model's folder to this machine and give its path, with --encoder FOLDER or as `matching.encoder` in "
    "pipeline.yaml."
)


def model_folder(name_or_folder: str | Path, files: Sequence[str] | None = None) -> Path:
    """The folder that holds `files`, or the whole model. The network is used only for what the cache lacks."""
    folder = Path(name_or_folder).expanduser()
    if folder.is_dir():
        if missing := [file for file in files or () if not (folder / file).is_file()]:
            raise PipelineError(f"The model folder {folder} has no {' and no '.join(missing)}.")
        return folder

    from huggingface_hub import constants
    from huggingface_hub.errors import HFValidationError

    constants.HF_HUB_DISABLE_TELEMETRY = True
    name = str(name_or_folder) if "/" in str(name_or_folder) else f"sentence-transformers/{name_or_folder}"
    try:
        if not _is_cached(name, files):
            _download(name, files)
        return _cached_folder(name)
    except HFValidationError:
        raise PipelineError(f"There is no model folder {folder}. {HOW_TO_GIVE_A_FOLDER}") from None
    except Exception as error:  # the hub client lets its transport's own exceptions through
        raise PipelineError(
            f"The model {name_or_folder} is not a folder, is not in the cache, and could not be downloaded from "
            f"Hugging Face ({type(error).__name__}). {HOW_TO_GIVE_A_FOLDER}"
        ) from error


def _cached_folder(name: str) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, revision=REVISIONS.get(name), local_files_only=True, allow_patterns=[]))


def _is_cached(name: str, files: Sequence[str] | None) -> bool:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        folder = _cached_folder(name)
    except LocalEntryNotFoundError:
        return False
    if files:
        return all((folder / file).is_file() for file in files)
    has_weights = any(file.suffix in (".safetensors", ".bin") for file in folder.rglob("*"))
    return has_weights and try_to_load_from_cache(name, LAST_FILE, revision=REVISIONS.get(name)) is not None


def _download(name: str, files: Sequence[str] | None) -> None:
    from huggingface_hub import hf_hub_download, model_info
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils import disable_progress_bars

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    revision = REVISIONS.get(name)
    # Unlike a download, which keeps retrying, this request fails at once when there is no hub.
    found = model_info(name, revision=revision, timeout=HUB_TIMEOUT_SECONDS)
    listed = [file.rfilename for file in found.siblings or ()]
    with disable_progress_bars():
        for file in files or _needed(listed):
            hf_hub_download(name, file, revision=revision)
        if not files:
            with suppress(RemoteEntryNotFoundError):  # the cache remembers an absence too
                hf_hub_download(name, LAST_FILE, revision=revision)


def _needed(listed: list[str]) -> list[str]:
    """Settings, vocabularies and one copy of the weights. A repository often holds exports for other runtimes too."""
    paths = [PurePosixPath(file) for file in listed if file != LAST_FILE]
    # A sentence-transformer's modules are at the top or in numbered folders, such as 1_Pooling.
    paths = [path for path in paths if len(path.parts) == 1 or path.parts[0][0].isdigit()]
    has_safetensors = {path.parent for path in paths if path.suffix == ".safetensors"}
    return [
        str(path)
        for path in paths
        if path.suffix in (".json", ".txt", ".model", ".safetensors")
        or (path.match("pytorch_model*.bin") and path.parent not in has_safetensors)
    ]
