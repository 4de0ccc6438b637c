"""A view that draws one variant of its op, so that the picture and the launch must name the same one."""

from typing import Any, ClassVar

from workbench.views.view import View


class VariantView(View):
    """The control `variant_control` and the launch panel's variant follow each other."""

    variant_control: ClassVar[str]

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.panel.variant_choice.observe(self._variant_chosen, "value")
        self.panel.op_choice.observe(lambda _: self._choose_variant(), "value")

    def update(self, **changes: Any) -> None:
        before = self.settings[self.variant_control] if self.canvas.picture else None
        super().update(**changes)
        if self.settings[self.variant_control] != before:
            self._choose_variant()

    def _choose_variant(self) -> None:
        self.panel.variant_choice.value = self.settings[self.variant_control]

    def _variant_chosen(self, change: Any) -> None:
        control = self.inputs[self.variant_control]
        if change.new in control.options:
            control.value = change.new
