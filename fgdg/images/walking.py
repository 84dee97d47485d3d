"""Finding the image files below a folder, each once, without what systems leave beside them."""

import logging
import os
import re
from collections import deque
from collections.abc import Callable
from pathlib import Path

from fgdg.errors import FgdgError, listing
from fgdg.images.rasters import is_image

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".gif", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".tif", ".tiff", ".btf", ".tf8", ".gtiff", ".geotiff", ".qptiff", ".lsm", ".stk", ".svs", ".tga", ".pfm"),
    *(".jp2", ".j2k", ".j2c", ".jpf", ".jpx", ".avif", ".heic", ".heif", ".hif", ".jxl"),
)
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".mpg", ".mpeg", ".mts", ".m2ts")
_NOT_READ = (
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw"),
    *(".czi", ".nd2", ".lif", ".oib", ".ndpi", ".dcm", ".fits", ".exr", ".psd"),
    *(".oir", ".vsi", ".ims", ".zvi", ".mrxs", ".scn", ".mrc", ".dm3", ".dm4", ".nii", ".nii.gz", ".fit"),
    *(".npy", ".nc", ".hdf", ".img", ".bil", ".bsq", ".ecw", ".sid", ".ntf", ".is2", ".irb"),
)
"""Camera raw files and instruments' own formats, which are reported and not just passed over."""

_DOWNLOADED = re.compile(r"[^.]*|.*(\?|%3F|\.\w+@).*|.*\.\d+")
"""Names that come from an address: with no suffix, or with a query or a number after it. Their content decides."""

_SYSTEM_NAMES = "|".join(
    [
        r"\._.*|\.DS_Store|_+MACOSX.*|\.Trash.*|\.AppleDouble|Network Trash Folder|Temporary Items",  # macOS
        r"\$RECYCLE\.BIN|RECYCLER|System Volume Information|FOUND\.\d{3}|~\$.*|AlbumArt(Small|_\{.*)\.jpg",  # Windows
        r"@eaDir.*|@tmp|@sharebin|@Syno.*|#recycle|#snapshot|SYNO(PHOTO|FILE)_(THUMB|FILM).*",  # Synology
        r"\.?@__thumb|@Recycle|@Recently-Snapshot|@Transcode|~snapshot",  # QNAP and NetApp
        r"lost\+found|\.thumbnails|\.ipynb_checkpoints|__pycache__|_gsdata_|_vti_cnf|CaptureOne|.*\.lrdata",
    ]
)
SYSTEM_FILES = re.compile(_SYSTEM_NAMES, re.IGNORECASE)
"""The names of bins, snapshots, previews and resource forks."""
_PREVIEWS = re.compile(r"[_@]*(thumbs|thumbnails?|previews?)_*", re.IGNORECASE)
_NO_CLASS = re.compile(r"[_@].*|thumbnails", re.IGNORECASE)
"""Of those names, the ones that are no class even where they stand among classes."""

log = logging.getLogger(__name__)


def is_hidden(name: str) -> bool:
    """Whether a file or folder is one that systems leave beside the data, such as `.DS_Store` and `@eaDir`."""
    return name.startswith(".") or bool(SYSTEM_FILES.fullmatch(name))


def is_video(path: str | os.PathLike[str]) -> bool:
    """Whether a file is named as a video."""
    return os.fspath(path).lower().endswith(VIDEO_SUFFIXES)


def list_images(root: Path, enter: Callable[[Path], bool] | None = None, videos: bool = False) -> list[str]:
    """The images below `root`, as sorted relative paths with forward slashes.

    Links are followed, but no folder is listed twice: it keeps its own place if that is below `root`.

    Args:
        root: The folder to search. If there is none, the list is empty.
        enter: Says whether a folder is worth searching.
        videos: List them too. Otherwise they are reported.
    """
    if not root.is_dir():
        return []
    images: list[str] = []
    left_out: dict[str, list[str]] = {}
    top = root.resolve()
    seen = set(top.parents)
    waiting = deque([("", top)])
    while waiting:
        prefix, real = waiting.popleft()
        if real in seen:
            left_out.setdefault("links to folders that are read already, or that hold them", []).append(prefix)
            continue
        seen.add(real)
        files, folders = _entries(root / prefix)
        if prefix and _is_our_output(real.name, {entry.name for entry in files}):
            continue
        before = len(images)
        for entry in files:
            if not entry.is_file(follow_symlinks=False) and Path(entry).exists() and not Path(entry).is_file():
                left_out.setdefault("pipes or devices", []).append(prefix + entry.name)
            elif entry.name.lower().endswith(SUFFIXES) or (videos and is_video(entry.name)):
                images.append(prefix + entry.name)
            elif is_video(entry.name):
                left_out.setdefault("videos", []).append(prefix + entry.name)
            elif entry.name.lower().endswith(_NOT_READ):
                kind = "camera raw files or instruments' own formats (export them as JPEG or TIFF to use them)"
                left_out.setdefault(kind, []).append(prefix + entry.name)
            elif entry.is_symlink() and not Path(entry).exists():
                left_out.setdefault("links that lead nowhere", []).append(prefix + entry.name)
            elif _DOWNLOADED.fullmatch(entry.name) and is_image(Path(entry)):
                images.append(prefix + entry.name)
        for entry in folders:
            if _PREVIEWS.fullmatch(entry.name) and (len(images) > before or _NO_CLASS.fullmatch(entry.name)):
                left_out.setdefault("folders of previews", []).append(f"{prefix}{entry.name}/")
            elif enter is not None and not enter(Path(entry)):
                continue
            elif entry.is_symlink():  # After every folder that can be reached without it.
                waiting.append((f"{prefix}{entry.name}/", Path(entry).resolve()))
            else:
                waiting.appendleft((f"{prefix}{entry.name}/", real / entry.name))
    for kind, names in left_out.items():
        log.warning("under %s, these are left out as %s: %s", root, kind, listing(sorted(names), 3))
    return sorted(images)


def _is_our_output(folder: str, files: set[str]) -> bool:
    """After `fgdg fit .` or `fgdg check .`, their figures lie among the images."""
    return (folder.startswith("version_") and "config.yaml" in files) or {"check.txt", "counts.csv"} <= files


def _entries(folder: Path) -> tuple[list[os.DirEntry[str]], list[os.DirEntry[str]]]:
    """The files, and the folders in the order of their names."""
    files: list[os.DirEntry[str]] = []
    folders: list[os.DirEntry[str]] = []
    try:
        with os.scandir(folder) as scan:
            for entry in scan:
                if not is_hidden(entry.name):
                    is_folder = Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()
                    (folders if is_folder else files).append(entry)
    except OSError as error:
        raise FgdgError(
            f"cannot list {error.filename}: {error.strerror}", "make it readable, or move it out of the images' folder"
        ) from error
    return files, sorted(folders, key=lambda entry: entry.name)
