"""Weight files: downloading them to a cache, and reading them without running their pickles."""

import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from fgdg.errors import FgdgError, listing, setting

# Training scripts pickle their settings beside the weights. Read as plain dictionaries, these import and run nothing.
_SETTINGS_CLASSES = ("yacs.config.CfgNode", "argparse.Namespace")
# Where training scripts put the weights, and their moving average.
_PLAIN_KEYS, _AVERAGE_KEYS = ("model", "state_dict"), ("model_ema", "state_dict_ema")


def read_state_dict(file: str | Path, averaged: bool = True) -> dict[str, Tensor]:
    """Read the weights in a safetensors file, a saved state dict or a training checkpoint onto the CPU.

    A checkpoint may hold both the trained weights and their moving average. `averaged` says which to prefer.

    Raises:
        FgdgError: The file is missing, damaged, or holds something else.
    """
    path = Path(file).expanduser()
    remedy = f"set {setting('model.pretrained')} to a .pth or .safetensors file of weights"
    if not path.is_file():
        raise FgdgError(f"no weight file at {path}", remedy)
    try:
        content = load_file(path) if path.suffix.lower() == ".safetensors" else _unpickle(path)
    except Exception as error:  # Arbitrary bytes make an unpickler raise nearly anything.
        raise FgdgError(f"{path} {_diagnose(error)}", remedy) from error

    if isinstance(content, dict):
        keys = _AVERAGE_KEYS + _PLAIN_KEYS if averaged else _PLAIN_KEYS + _AVERAGE_KEYS
        content = next((content[key] for key in keys if isinstance(content.get(key), dict)), content)
    if not (isinstance(content, dict) and content and all(_is_weight(*item) for item in content.items())):
        raise FgdgError(f"{path} holds no state dict", remedy)
    # DistributedDataParallel puts this before every key.
    prefix = "module." if all(key.startswith("module.") for key in content) else ""
    return {key.removeprefix(prefix): value for key, value in content.items()}


def require_fit(
    state: Mapping[str, Tensor],
    shapes: Mapping[str, torch.Size],
    file: str | Path,
    remedy: str,
    fits: Callable[[Tensor, torch.Size], bool] = lambda weight, shape: weight.shape == shape,
) -> None:
    """Raise FgdgError unless `state`, read from `file`, has exactly the keys of `shapes`, and weights that fit them."""
    problems = {
        "missing": [key for key in shapes if key not in state],
        "unexpected": [key for key in state if key not in shapes],
        "wrong shape": [key for key in shapes if key in state and not fits(state[key], shapes[key])],
    }
    if any(problems.values()):
        details = "; ".join(f"{problem}: {listing(keys, 2)}" for problem, keys in problems.items() if keys)
        raise FgdgError(f"{file} does not fit the model ({details})", remedy)


def load_exactly(module: nn.Module, state: Mapping[str, Tensor], file: str | Path, remedy: str) -> None:
    """Give `module` the weights `state`, read from `file`, which must have its keys and shapes."""
    require_fit(state, {key: value.shape for key, value in module.state_dict().items()}, file, remedy)
    module.load_state_dict(state)


@contextmanager
def downloaded(url: str) -> Iterator[Path]:
    """Give the cached copy of `url`, fetching it first if need be. The environment variable FGDG_CACHE moves the cache.

    With no published checksums, loading a file is its only check: if the `with` block raises FgdgError, the file is
    taken out of the cache.
    """
    import pooch
    from tqdm import tqdm

    name = url.rpartition("/")[2]
    cache = pooch.create(pooch.os_cache("fgdg"), base_url="", env="FGDG_CACHE", registry={name: None}, urls={name: url})
    remedy = f"try again, or fetch it another way and pass {setting('model.pretrained', 'FILE')}"
    try:
        # pooch leaves its own bar open when a download breaks off. The delay hides this one for a cached file.
        with tqdm(desc=name, total=1, unit="B", unit_scale=True, delay=1) as bar:
            path = Path(cache.fetch(name, progressbar=bar))
    except OSError as error:  # The base of the errors of requests, too.
        if (response := getattr(error, "response", None)) is not None:
            reason = f"HTTP {response.status_code}"
        else:
            reason = type(error).__name__
            if not hasattr(error, "response"):
                remedy = f"set FGDG_CACHE to a writable folder with room (it is {cache.abspath}), or {remedy}"
        raise FgdgError(f"could not download {url} ({reason})", remedy) from error
    try:
        yield path
    except FgdgError as error:
        path.unlink(missing_ok=True)
        cause = str(error).splitlines()[0].replace(str(path), "it")
        raise FgdgError(f"discarded the download of {url}: {cause}", remedy) from error


def download_failed(name: str, error: Exception, source: str) -> FgdgError:
    """The error for weights that a hub's client could not fetch from `source`."""
    if is_gated(error):
        return FgdgError(f"the weights of {name} are only for those who have been given access", login_remedy(source))
    return FgdgError(
        f"could not download the weights of {name} ({type(error).__name__})",
        f"get the file from {source} and pass {setting('model.pretrained', 'FILE')}",
        f"or train from random weights with {setting('model.pretrained', False)}",
    )


def is_gated(error: BaseException | None) -> bool:
    """Whether the hub refused for want of access. open_clip raises an error of its own in place of the hub's."""
    from huggingface_hub.errors import GatedRepoError

    return error is not None and (isinstance(error, GatedRepoError) or is_gated(error.__context__))


def login_remedy(page: str) -> str:
    """What to do about a gated repository."""
    return f"accept the terms at {page}, and then run `hf auth login` or set HF_TOKEN"


def _unpickle(path: Path) -> object:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, and does not look at them.
            if (damaged := archive.testzip()) and archive.getinfo(damaged).CRC:  # It can be told to leave them 0.
                raise zipfile.BadZipFile
    stand_ins = [(OrderedDict, name) for name in _SETTINGS_CLASSES]
    with torch.serialization.safe_globals([*stand_ins]), warnings.catch_warnings(), path.open("rb") as stream:
        warnings.filterwarnings("ignore", "Detected pickle protocol")
        return torch.load(stream, map_location="cpu", weights_only=True)


def _is_weight(key: object, value: object) -> bool:
    return isinstance(key, str) and isinstance(value, Tensor)


def _diagnose(error: Exception) -> str:
    if isinstance(error, PermissionError):
        return "may not be read"
    if isinstance(error, zipfile.BadZipFile):
        return "is damaged: its content does not match its checksums"
    if "GLOBAL" in str(error):
        return "holds pickled Python objects, which are not safe to load"
    return "is not a weight file: it may be cut short, a saved web page or a Git LFS pointer"
