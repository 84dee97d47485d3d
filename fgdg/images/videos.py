"""Videos: which of their frames are looked at, and the picture of one."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from fgdg.images.reading import UnreadableImage

MOST_FRAMES = 8
"""Of one video. A shorter one gives a frame for each second."""
_CONTAINERS = "mov,avi,matroska,asf,mpeg,mpegts,flv"
"""A playlist under a video's name would make FFmpeg open other files and addresses."""


class Video(NamedTuple):
    """What a video's header says."""

    size: tuple[int, int]
    """The width and height of an upright frame."""
    frames: list[int]
    """The numbers, from 0, of evenly spaced frames."""
    time: str | None
    """When it was made, in ISO 8601."""


def read_video(path: Path) -> Video:
    """The header, and the frames to sample."""
    with _opened(path) as (container, stream):
        size = _upright(next(container.decode(stream))).size
        rate = _rate(stream)
        count = stream.frames or round((container.duration or 0) / 1e6 * rate) or 1
        wanted = min(count, MOST_FRAMES, max(1, round(count / rate)))
        frames = [int((place + 0.5) * count / wanted) for place in range(wanted)]
        return Video(size, frames, container.metadata.get("creation_time"))


def frame_rate(path: Path) -> float:
    """Frames a second."""
    with _opened(path) as (_, stream):
        return _rate(stream)


def read_frame(path: Path, number: int) -> Image.Image:
    """The upright RGB picture of the frame with that number, from 0."""
    with _opened(path) as (container, stream):
        step = 1 / (_rate(stream) * stream.time_base)
        moment = (stream.start_time or 0) + (number - 0.5) * step
        frame = None
        with suppress(Exception):
            container.seek(max(0, int(moment)), stream=stream)
            frames = container.decode(stream)
            frame = next(frames)
        if frame is None or frame.pts is None or frame.pts > moment + step:  # Some formats have no index to seek by.
            return _counted(path, number)
        return _upright(next(later for later in chain([frame], frames) if later.pts >= moment))


def _counted(path: Path, number: int) -> Image.Image:
    with _opened(path) as (container, stream):
        return _upright(next(frame for place, frame in enumerate(container.decode(stream)) if place == number))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    try:
        if not path.is_file():
            raise ValueError("there is no such file")
        options = {"format_whitelist": _CONTAINERS}
        with path.open("rb") as file, av.open(file, container_options=options, metadata_errors="replace") as container:
            if not container.streams.video:
                raise ValueError("it holds no pictures")
            yield container, container.streams.video[0]
    except StopIteration as error:
        raise UnreadableImage(f"cannot read the video {path}: it is cut short") from error
    except av.FFmpegError as error:
        raise UnreadableImage(f"cannot read the video {path}: it is damaged, or not in a supported format") from error
    except (OSError, ValueError) as error:
        raise UnreadableImage(f"cannot read the video {path}: {getattr(error, 'strerror', None) or error}") from error


def _rate(stream: Any) -> float:
    return float(stream.average_rate or stream.guessed_rate or 25)


def _upright(frame: Any) -> Image.Image:
    return frame.to_image().rotate(frame.rotation, expand=True)
