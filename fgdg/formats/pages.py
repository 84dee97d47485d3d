"""HTML pages that hold all they show, so that they can be mailed."""

import base64
from importlib.resources import files
from typing import Any

import jinja2

from fgdg.version import __version__


def render(template: str, **values: Any) -> str:
    """Fill in the text of a template that extends `page.html`. Every value is escaped, so it stays text.

    The filters are `percent` for a share from 0 to 1, `count` for a whole number, and `data_url` for a picture's bytes.
    """
    frame = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.DictLoader({"page.html": frame}),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": _percent, "count": "{:,}".format, "data_url": _data_url}
    return environment.from_string(template).render(version=__version__, **values)


def _percent(share: float | None, digits: int = 0) -> str:
    return "–" if share is None else f"{share:.{digits}%}"


def _data_url(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
