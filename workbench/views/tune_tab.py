"""The launch panel's Tune tab. Nothing of the tuner is imported or built until the tab is opened."""

from typing import TYPE_CHECKING

from workbench.views.tabs import Tab

if TYPE_CHECKING:
    from workbench.views.tune import ViewTune


class TuneTab(Tab):
    title = "Tune"
    tune: "ViewTune | None" = None

    def refresh(self) -> None:
        if self.tune is None:
            from workbench.views.tune import ViewTune

            self.tune = ViewTune(self.panel)
            self.children = [self.tune]
        self.tune.follow()
