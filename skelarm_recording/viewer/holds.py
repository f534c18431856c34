"""What a live viewer keeps for each tab, so that a paused page holds all that it shows."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Mapping

from skelarm_recording.viewer.query import Query, Reply
from skelarm_recording.viewer.scene import LiveScene
from skelarm_recording.viewer.scene.placing import Placer
from skelarm_recording.viewer.scene.route import scene_reply
from skelarm_recording.viewer.scene.source import SceneRun

#: Each may keep a minute of pictures and of the scene's messages from being freed.
MAX_TABS = 4

Routes = Mapping[str, Callable[[Query], Reply]]


class Tab:
    """The panes of one tab: as they are now, or as they were when it paused.

    It is the source of its own scene, so that a pause does not make the page fetch all again.
    """

    def __init__(self, routes: Routes, scene: LiveScene | None) -> None:
        self.routes = routes
        self._live_routes = routes
        self._live_scene = scene
        self._held_runs: list[SceneRun] | None = None
        self._placer = Placer(self)

    def scene(self, query: Query) -> Reply:
        """Send a view of its scene."""
        return scene_reply(query, self._placer)

    def runs(self) -> list[SceneRun]:
        """Return the scene's run."""
        assert self._live_scene
        return self._held_runs or self._live_scene.runs()

    def hold(self, routes: Routes) -> None:
        """Answer from `routes`, and from the scene as it stands, until `release`."""
        self.routes = routes
        if self._live_scene:
            self._held_runs = self._live_scene.runs()

    def release(self) -> None:
        """Answer from the live topics again."""
        self.routes = self._live_routes
        self._held_runs = None


class Tabs:
    """The tabs that asked last, by the name that each gives itself."""

    def __init__(self, routes: Routes, scene: LiveScene | None) -> None:
        self._routes = routes
        self._scene = scene
        self._tabs: collections.OrderedDict[str, Tab] = collections.OrderedDict()
        self._lock = threading.Lock()

    def of(self, query: Query) -> Tab:
        """Return the tab that a request names."""
        name = query.text('tab', '')
        with self._lock:
            if name not in self._tabs:
                self._tabs[name] = Tab(self._routes, self._scene)
            self._tabs.move_to_end(name)
            if len(self._tabs) > MAX_TABS:
                self._tabs.popitem(last=False)
            return self._tabs[name]
