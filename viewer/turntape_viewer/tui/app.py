"""The app: themes, keys that work anywhere, loading the sources, and ending cleanly."""

from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

import msgspec
from textual.app import App, SystemCommand
from textual.screen import Screen
from textual.worker import WorkerFailed

from turntape.display import one_line, visible
from turntape.errors import TurntapeError
from turntape_viewer.tui import themes
from turntape_viewer.tui.actions import Actions
from turntape_viewer.tui.jobs import Job
from turntape_viewer.tui.keys import Keys, check_ids, key
from turntape_viewer.tui.library import Library
from turntape_viewer.tui.loading import Loading
from turntape_viewer.tui.pages.help import help_page
from turntape_viewer.tui.screens.main import MainScreen
from turntape_viewer.tui.screens.sheet import Sheet
from turntape_viewer.tui.widgets.document import Piece

_NO_PROXY = "No proxy is recording to this store. Start one with `turntape record`."


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[viewer]` table of the config file."""

    theme: str = themes.DARK.name
    keys: dict[str, str] = {}  # by binding id


class Viewer(App[None], inherit_bindings=False):
    HELP_TITLE = "Anywhere"
    BINDINGS: ClassVar[Keys] = [
        key("question_mark", "help", "Show or hide this help", footer="Help"),
        key("colon,ctrl+p", "command_palette", "Command palette"),
        key("p", "proxy", "The proxy's address and state"),
        key("exclamation_mark", "problems", "Records that could not be read"),
        key("T", "switch_theme", "Light or dark theme"),
        key("q,ctrl+c,ctrl+q", "quit", "Quit, or close this help", footer="Quit"),
    ]
    CSS_PATH = "viewer.tcss"

    def __init__(self, library: Library, actions: Actions, settings: Settings) -> None:
        super().__init__()
        self.title = one_line(library.name)
        self.crash: BaseException | None = None
        self._library, self._actions, self._settings = library, actions, settings
        self.loading = Loading(self, actions.load)
        self._asking_proxy = Job(self)
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        if settings.theme not in self.available_themes:
            raise TurntapeError(
                f"[viewer] names the theme {settings.theme!r}. "
                f"Choose one of: {', '.join(sorted(self.available_themes))}."
            )
        check_ids(settings.keys)
        self.set_reactive(App.ansi_theme_dark, themes.DARK_COLOURS)
        self.set_reactive(App.ansi_theme_light, themes.LIGHT_COLOURS)
        self.theme = settings.theme

    def get_default_screen(self) -> Screen[Any]:
        return MainScreen(self._library, self._actions, self.loading)

    def on_mount(self) -> None:
        if self._settings.keys:
            self.set_keymap(self._settings.keys)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """Every key that works here can also be found by what it does."""
        actions = {each.binding.action: each for each in screen.active_bindings.values()}
        for node, binding, _, _ in actions.values():
            if binding.id and binding.action != "command_palette":
                run = partial(self.run_action, binding.action, node)
                yield SystemCommand(binding.tooltip, self.get_key_display(binding), run)
        yield SystemCommand("Choose among all themes", "", self.action_change_theme)

    def action_help(self) -> None:
        self._toggle_sheet("Keys", help_page(self.screen, self._settings.keys))

    def action_problems(self) -> None:
        lines = [*map(str, self.loading.problems), self.loading.failure]
        text = "\n".join(filter(None, lines)) or "No record has failed to be read."
        self._toggle_sheet("Problems", [(text, "")])

    def _toggle_sheet(self, title: str, pieces: Iterable[Piece]) -> None:
        if isinstance(self.screen, Sheet):
            self.pop_screen()
        else:
            self.push_screen(Sheet(title, pieces))

    async def action_quit(self) -> None:
        if isinstance(self.screen, Sheet):
            self.pop_screen()
        else:
            self.exit()

    def action_proxy(self) -> None:
        self._asking_proxy.start(
            self._actions.proxy_status,
            lambda status: self.notify(
                visible(status or _NO_PROXY), title="Proxy", timeout=15, markup=False
            ),
        )

    def action_switch_theme(self) -> None:
        self.theme = (themes.LIGHT if self.current_theme.dark else themes.DARK).name

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, and so recorded text and secrets."""
        error = self._exception
        self.crash = error.error if isinstance(error, WorkerFailed) else error
        self._close_messages_no_wait()
