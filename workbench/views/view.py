"""What all views share. A view declares its controls, draws a picture and gives its ops their arguments.

class Stripes(View):
    ops = ("tile",)
    size = Slider(8, "size", 1, 64)

    def draw(self) -> Picture:
        cells = np.arange(self.size**2).reshape(self.size, -1)
        return Picture("A colour for each row.", [[Grid("cells", pastel(cells // self.size), labels=cells)]])

    def arguments(self, op: str) -> Arguments: ...
"""

import os
from collections.abc import Mapping
from functools import partial
from html import escape
from pathlib import Path
from typing import Any, ClassVar

import ipywidgets
from numpy.typing import NDArray

from workbench.draw import Picture, palette
from workbench.ops import Arguments, Verification
from workbench.views.canvas import Canvas
from workbench.views.controls import Control, Toggle
from workbench.views.panel import LaunchPanel
from workbench.views.widgets import close_parts, error_html

Changes = Mapping[str, Any]


class View(ipywidgets.VBox):  # type: ignore[misc]
    """Every control is a keyword of the constructor, and an attribute that can be set."""

    ops: ClassVar[tuple[str, ...]]
    enlarged = Toggle(False, "larger cells", cosmetic=True)

    def __init__(self, **settings: Any) -> None:
        super().__init__(_dom_classes=["wb-view"])
        declared = [
            item for kind in type(self).__mro__[::-1] if kind is not View for item in vars(kind).items()
        ]
        self._controls: dict[str, Control[Any]] = {
            name: control
            for name, control in [*declared, *vars(View).items()]
            if isinstance(control, Control)
        }
        self.settings: dict[str, Any] = {name: control.default for name, control in self._controls.items()}
        self.inputs = {name: control.widget() for name, control in self._controls.items()}
        self.canvas = Canvas(self._click, self._drag)
        self.error: str | None = None
        self._refused: dict[str, Any] = {}
        self._chosen: set[str] = set()
        self._showing = False
        self._message, self._code = ipywidgets.HTML(), ipywidgets.HTML(tooltip="This line recreates the view")
        controls = ipywidgets.Box(list(self.inputs.values()), _dom_classes=["wb-controls"])
        self.panel = LaunchPanel(self)
        self.children = [controls, self._message, self.canvas, self._code, self.panel]
        try:
            self.update(**settings)
        except Exception:
            self.close()
            raise
        for name, widget in self.inputs.items():
            widget.observe(partial(self._edited, name), "value")

    def draw(self) -> Picture:
        """The picture of the current settings. A ValueError or TypeError refuses them."""
        raise NotImplementedError

    def arguments(self, op: str) -> Arguments:
        """The drawn problem, as the arguments of one of `ops`."""
        raise NotImplementedError

    def arranged(self, op: str, output: NDArray[Any]) -> NDArray[Any]:
        """An output, or its reference, in the shape to draw it in. Leading axes are drawn as rows."""
        return output

    def shade(self, values: NDArray[Any], largest: float) -> palette.Colours:
        """The colours of an output's cells."""
        return palette.shades(values, largest)

    @property
    def drawn_op(self) -> str:
        """The op that the picture is about."""
        return self.ops[0]

    def clicked(self, pane: str, row: int, column: int) -> Changes | None:
        """The settings that a click on a cell changes."""
        return None

    def dragged(self, pane: str, rows: int, columns: int) -> Changes | None:
        """The settings that change when a draggable pane is dragged by so many cells."""
        return None

    def update(self, **changes: Any) -> None:
        """Change several settings at once. If they are refused, all stay as they were."""
        if unknown := changes.keys() - self._controls.keys():
            raise TypeError(
                f"{type(self).__name__} has no setting {min(unknown)!r}; it has {', '.join(self._controls)}"
            )
        with self.panel.lock:  # A launch in the background must not read settings that are half changed.
            previous, self.settings = self.settings, dict(self.settings)
            try:
                for name, control in self._controls.items():
                    if name in changes:
                        self.settings[name] = control.parse(changes[name], self)
                    elif name in self._chosen:
                        self.settings[name] = control.carry(previous[name], self)
                    else:
                        self.settings[name] = control.initial(self)
                self.canvas.show(self.draw(), self.enlarged)
            except BaseException:
                self.settings = previous
                raise
            self._chosen.update(changes)
            self._show_settings()
            self.panel.follow(
                {name: value for name, value in self.settings.items() if not self._controls[name].cosmetic}
            )

    def launch(
        self,
        op: str | None = None,
        variant: str | None = None,
        device: str | None = None,
        compare: bool = False,
    ) -> Verification:
        """Run the drawn problem, wait, and show and return the result, whose `.ok` says that it was right.

        `op` and `variant` default to the panel's. `compare` also runs the other variants for the plot.
        """
        return self.panel.launch(op, variant, device, compare)

    @property
    def picture(self) -> Picture:
        assert self.canvas.picture is not None
        return self.canvas.picture

    @property
    def code(self) -> str:
        """The line of Python that recreates this view."""
        changed = [
            f"{name}={value!r}"
            for name, value in self.settings.items()
            if value != self._controls[name].initial(self)
        ]
        return f"wb.views.{type(self).__name__}({', '.join(changed)})"

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the picture as PNG, SVG or PDF, as the name's ending says."""
        return self.picture.save(path)

    def close(self) -> None:
        """Remove the view from the notebook and free its widgets."""
        if self.comm is not None:
            super().close()
            close_parts(self)

    def __repr__(self) -> str:
        return self.code

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        png, metadata = self.picture._repr_png_()
        bundle = super()._repr_mimebundle_(**options) | {"text/plain": self.code, "image/png": png}
        return bundle, {"image/png": metadata}

    def _show_settings(self) -> None:
        self._showing = True
        try:
            for name, control in self._controls.items():
                control.show(self.inputs[name], self.settings[name], self)
        finally:
            self._showing = False
        for name in self._refused:
            self.inputs[name].remove_class("wb-refused")
        self.error, self._refused, self._message.value = None, {}, ""
        self._code.value = f'<span class="wb-code">{escape(self.code)}</span>'

    def _edited(self, name: str, change: Any) -> None:
        if self._showing:
            return
        # Two edits may be right only together (a shape of rank 3, then its tiles), so refused ones wait.
        edit = {name: change.new}
        if not (self._refused and self._attempt(self._refused | edit)) and not self._attempt(edit):
            self._refused |= edit
            self.inputs[name].add_class("wb-refused")

    def _attempt(self, changes: Changes) -> bool:
        try:
            self.update(**changes)
        except (ValueError, TypeError) as error:
            self.error, self._message.value = str(error), error_html(error)
        return self.error is None

    def _click(self, pane: str, row: int, column: int) -> bool:
        changes = self.clicked(pane, row, column)
        return self._attempt(changes) if changes else False

    def _drag(self, pane: str, rows: int, columns: int) -> None:
        if changes := self.dragged(pane, rows, columns):
            self._attempt(changes)
