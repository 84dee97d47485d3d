"""`fgdg download`: each archive is fetched, checked and unpacked out of sight, and then appears in one step."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pooch
from requests.exceptions import ChunkedEncodingError, RequestException
from tqdm import tqdm

from fgdg.data.archives import DRIVE, Archive
from fgdg.data.base import DomainData
from fgdg.data.benchmarks import downloadable
from fgdg.data.screening import likely_mistakes
from fgdg.data.unpacking import BadArchive, check_kind, unpack
from fgdg.errors import FgdgError, listing, setting, shell_command

log = logging.getLogger(__name__)

_SCRATCH = ".fgdg-download-"


def download(
    benchmark: str,
    *,
    root: str | None = None,
    only: str | None = None,
    archive: dict[str, str] | None = None,
    checksums: bool = True,
) -> None:
    """Fetch and unpack a benchmark, or give the steps for what has to be fetched by hand.

    Args:
        benchmark: The name of its config, such as cub, pacs or domain_net.
        root: The folder to fill. By default, the one that the benchmark's config reads.
        only: The one archive to get, such as nabirds.
        archive: Your own copy of an archive, as a file or a URL: --archive.nabirds FILE.
        checksums: Compare each archive with its published checksum. Turn this off for a repacked copy.
    """
    known = downloadable()
    if benchmark not in known:
        raise FgdgError(f"unknown benchmark {benchmark}", f"choose from: {listing(sorted(known), 30)}")
    data, archives = known[benchmark], known[benchmark].archives
    given = archive or {}
    if unknown := [name for name in [*given, only] if name is not None and name not in archives]:
        raise FgdgError(f"{benchmark} has no archive called {listing(unknown)}", f"choose from: {listing(archives)}")
    folder = Path(root or data.default_root or f"data/{benchmark}").expanduser()
    if leftovers := sorted(folder.glob(f"{_SCRATCH}*")):
        log.warning("unless another download is running, you can delete %s", listing(leftovers))

    failures = []
    for name in [only] if only else archives:
        try:
            _Download(benchmark, name, archives[name], data, folder, checksums).run(given.get(name))
        except FgdgError as error:  # One dead link should not hold up the other archives.
            failures.append(str(error))
    if failures:
        raise FgdgError("\n".join(failures))
    log.info(
        "next, check the images with %s and %s",
        setting("config", f"{benchmark}.yaml"),
        setting("data.root", str(folder)),
    )


@dataclass
class _Download:
    """Puts one archive into the root."""

    benchmark: str
    name: str
    archive: Archive
    data: type[DomainData]
    root: Path
    checksums: bool

    def run(self, source: str | None) -> None:
        archive, place = self.archive, self.root / self.archive.folder
        if self._found(self.root):
            if not self._report("is already in"):
                log.warning("if that copy is incomplete, move it away and run this again")
            return
        log.info("%s\n  terms: %s\n  read them at %s", archive.title, archive.terms, archive.page)
        if place.is_symlink() or (place.exists() and (not place.is_dir() or any(place.iterdir()))):
            raise FgdgError(f"{place} exists, but does not hold {archive.title}", "move it away, and try again")
        source = source or (str(self.root / archive.file) if (self.root / archive.file).is_file() else archive.url)
        if source is None:
            raise FgdgError(f"{archive.title} has to be fetched by hand", *self._steps())
        try:
            with _scratch(self.root) as scratch:
                staged = self._unpacked(self._file(source, scratch), scratch)
                if source == archive.url:
                    self._fetch_lists(scratch)
                staged.rename(place)
        except BadArchive as error:
            raise FgdgError(f"{archive.title}: {source} {error}", *self._steps()) from error
        except OSError as error:
            raise FgdgError(
                f"cannot put {archive.title} into {self.root}: {error.strerror or error}",
                f"set {setting('root')} to a writable folder with room for the archive and its images",
            ) from error
        self._report("is now in")

    def _file(self, source: str, scratch: Path) -> Path:
        """The archive on disk, checked."""
        if source.startswith(("http://", "https://")):
            _fetch(source, file := scratch / "archive")
        elif not (file := Path(source).expanduser()).is_file():
            raise BadArchive("is not a file")
        check_kind(file)
        if self.archive.md5 is None:
            log.info("  no checksum is published for it")
        elif self.checksums and (found := pooch.file_hash(str(file), "md5")) != self.archive.md5:
            raise BadArchive(
                f"has the wrong checksum: MD5 {found}, where {self.archive.md5} is published\n"
                "  it is incomplete or not the original; "
                f"for a repacked copy that you trust, add {setting('checksums', False)}"
            )
        return file

    def _unpacked(self, file: Path, scratch: Path) -> Path:
        """The archive's content as one folder, which the benchmark's data module can read."""
        content, staged = scratch / "content", scratch / "root" / self.archive.folder
        content.mkdir()
        staged.parent.mkdir()
        unpack(file, content, self.archive.keeps or (lambda path: True))
        folders = [path for path in content.iterdir() if path.is_dir()]
        # Its own top folder, whatever that is called. Notes beside it move into it.
        if len(folders) == 1 and not self._holds(content):
            for note in [path for path in content.iterdir() if path.is_file()]:
                if not (folders[0] / note.name).exists():
                    note.rename(folders[0] / note.name)
            content = folders[0]
        content.rename(staged)
        if not self._found(staged.parent):
            expected = "paths" if self.archive.holds else "class folders"
            raise BadArchive(f"does not hold {expected} such as {self.archive.example}")
        return staged

    def _fetch_lists(self, scratch: Path) -> None:
        """A dead link to a list must not cost the images, which have just been fetched."""
        try:
            for url in self.archive.lists:
                _fetch(url, file := scratch / url.rpartition("/")[2])
                check_kind(file)
        except BadArchive as error:
            log.warning("%s %s; save %s in %s yourself", url, error, listing(self.archive.lists), self.root)
        else:
            for name in (url.rpartition("/")[2] for url in self.archive.lists):
                (scratch / name).replace(self.root / name)

    def _holds(self, folder: Path) -> bool:
        return bool(self.archive.holds and any(folder.glob(self.archive.holds)))

    def _found(self, root: Path) -> bool:
        """Whether the data module finds this archive's domains under `root`."""
        if not root.is_dir():
            return False
        if self._holds(root / self.archive.folder):
            return True
        try:
            domains = self.data(root=root).index.domains
        except FgdgError:
            if root == self.root and self.data.domains:  # A module with no fixed domains raises for an empty root.
                raise
            return False
        wanted = {self.name} if self.name in self.data.domains else set(self.data.domains)
        return bool(domains) and wanted <= set(domains)

    def _report(self, verb: str) -> bool:
        """Say how many images there are, and whether that is as published."""
        data = self.data(root=self.root)
        table = data.index.table
        table = table[table["domain"] == self.name] if self.name in self.data.domains else table
        log.info("%s %s %s%s", self.archive.title, verb, self.root, f": {len(table):,} images" if len(table) else "")
        found = likely_mistakes(table, data.expected_counts)
        for warning in found:
            log.warning("%s", warning)
        return not found

    def _steps(self) -> tuple[str, str]:
        archive = self.archive
        options = {"root": self.root, "only": self.name, f"archive.{self.name}": "FILE"}
        return (
            archive.by_hand or f"try again, or fetch it in a browser from {archive.url} or through {archive.page}",
            f"then run: {shell_command('download', self.benchmark, **options)}",
        )


@contextmanager
def _scratch(root: Path) -> Iterator[Path]:
    """A hidden folder on the root's own disk. Folders that were made only to hold it go with it."""
    made = [folder for folder in (root, *root.parents) if not folder.exists()]
    try:
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root, prefix=_SCRATCH) as scratch:
            yield Path(scratch)
    finally:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


def _fetch(url: str, file: Path) -> None:
    import gdown

    try:
        if url.startswith(DRIVE):
            gdown.download(url, str(file), use_cookies=False)
        else:
            with tqdm(desc="downloading", total=1, unit="B", unit_scale=True, delay=1) as bar:
                pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16, timeout=60)(url, str(file), None)
    except RequestException as error:
        if error.response is not None:
            raise BadArchive(f"could not be fetched: HTTP {error.response.status_code}") from error
        if isinstance(error, ChunkedEncodingError) or (file.exists() and file.stat().st_size):
            raise BadArchive("was cut short") from error
        raise BadArchive(f"could not be reached ({type(error).__name__})") from error
    except Exception as error:
        if not type(error).__module__.startswith("gdown"):  # Its errors have a common base only in later releases.
            raise
        raise BadArchive("could not be fetched: the link is dead, over Google Drive's quota, or broke off") from error
