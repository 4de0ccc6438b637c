"""Small things that every widget here needs."""

from html import escape
from typing import Any

import ipywidgets


def error_html(error: Exception) -> str:
    return f'<div class="wb-error" role="alert">{escape(str(error))}</div>'


def close_parts(widget: Any) -> None:
    """Close all that `widget` holds. Closing a widget leaves its children, layout and style open."""
    for part in (
        *getattr(widget, "children", ()),
        getattr(widget, "layout", None),
        getattr(widget, "style", None),
    ):
        if isinstance(part, ipywidgets.Widget):
            close_parts(part)
            part.close()
