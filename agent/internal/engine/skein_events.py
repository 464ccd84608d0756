"""Ansible callback that tells skein-agent about a run, one JSON object a line."""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING, Any

from ansible import constants
from ansible.plugins.callback import CallbackBase

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ansible.executor.stats import AggregateStats
    from ansible.executor.task_result import CallbackTaskResult
    from ansible.playbook import Playbook
    from ansible.playbook.play import Play

# The agent drops the end of a line that is over 1 MiB, and JSON may need 12
# bytes for one character.
MAX_TEXT = 32_000
# These arguments say what a task works on, so an error may repeat them.
NAMING_ARGUMENTS = {"name", "path", "dest", "src", "state"}
# Ansible gives a reason when a condition is false or a debug task is quiet, and none in check mode.
SKIP_REASONS = ("skip_reason", "skipped_reason")


def emit(**event: object) -> None:
    sys.stdout.write("\n" + json.dumps(event) + "\n")
    sys.stdout.flush()


def parts_of(result: CallbackTaskResult) -> list[Mapping[str, Any]]:
    """Return a task's result and, for a loop, that of each item."""
    items = result._result.get("results")
    items = items if isinstance(items, list) else []
    return [part for part in [*items, result._result] if isinstance(part, dict)]


def values_in(message: str, part: Mapping[str, Any]) -> list[str]:
    """Return the task's arguments that its error message repeats."""
    arguments = part.get("invocation", {}).get("module_args", {})
    return [
        value
        for name, value in arguments.items()
        if name not in NAMING_ARGUMENTS and isinstance(value, str) and value in message
    ]


def keep_skip_reasons() -> None:
    """Have no_log leave in why a task was skipped. Where that fails, such a task counts as not judged."""
    module = sys.modules.get("ansible.executor.task_result")
    kept = getattr(module, "_PRESERVE", None)
    if module and isinstance(kept, (set, tuple)):
        vars(module)["_PRESERVE"] = type(kept)([*kept, *SKIP_REASONS])


def skipped_by_check_mode(result: CallbackTaskResult) -> bool:
    """Tell a task that an apply would run from one that it would skip too."""
    task = result._task
    guarded = task.action.split(".")[-1] == "script" and ("creates" in task.args or "removes" in task.args)
    return bool(task.check_mode) and not guarded and not any(key in result._result for key in SKIP_REASONS)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "skein_events"

    play = ""

    def v2_playbook_on_start(self, playbook: Playbook) -> None:
        keep_skip_reasons()
        _, origin = constants.config.get_config_value_and_origin("DEFAULT_HOST_LIST")
        if origin != "default":
            emit(event="inventory", place=origin)

    def v2_playbook_on_play_start(self, play: Play) -> None:
        self.play = play.get_name()

    def v2_playbook_on_no_hosts_matched(self) -> None:
        emit(event="skipped", play=self.play)

    def v2_runner_on_ok(self, result: CallbackTaskResult) -> None:
        self._changed(result, counted=True)

    def v2_runner_on_failed(self, result: CallbackTaskResult, ignore_errors: bool | None = False) -> None:
        if ignore_errors or not result._task.check_mode:
            self._changed(result, counted=bool(ignore_errors))
        if ignore_errors:
            return
        parts = parts_of(result)
        part = next((part for part in parts if part.get("failed") or part.get("unreachable")), result._result)
        message = str(part.get("msg") or part.get("reason") or part.get("censored") or "")[:MAX_TEXT]
        self._task_event("failed", result, message=message, values=values_in(message, part))

    def v2_runner_on_skipped(self, result: CallbackTaskResult) -> None:
        if result._task.loop is None and not result._task.loop_with:  # Each item of a loop has spoken for itself.
            self.v2_runner_item_on_skipped(result)

    def v2_runner_item_on_skipped(self, result: CallbackTaskResult) -> None:
        if skipped_by_check_mode(result):
            self._task_event("unjudged", result)

    def v2_runner_on_unreachable(self, result: CallbackTaskResult) -> None:
        self.v2_runner_on_failed(result)

    def v2_playbook_on_stats(self, stats: AggregateStats) -> None:
        totals = [stats.summarize(host) for host in stats.processed]
        emit(
            event="stats",
            hosts=len(totals),
            changes=sum(t["changed"] for t in totals),
            failures=sum(t["failures"] + t["unreachable"] for t in totals),
            rescues=sum(t["rescued"] for t in totals),
        )

    def _changed(self, result: CallbackTaskResult, counted: bool) -> None:
        """Tell of a change, and whether Ansible's totals count it."""
        if not result._result.get("changed"):
            return
        diff = ""
        if os.environ.get("SKEIN_DIFF"):
            changed = [part for part in parts_of(result) if part.get("changed") and part.get("diff")]
            diff = "".join(self._get_diff(part["diff"]) for part in changed)  # type: ignore[no-untyped-call]
        if len(diff) > MAX_TEXT:
            diff = diff[:MAX_TEXT] + "\n… the rest is left out\n"
        self._task_event("changed", result, diff=diff, applied=not result._task.check_mode, counted=counted)

    def _task_event(self, event: str, result: CallbackTaskResult, **details: object) -> None:
        task = result._task
        emit(event=event, task=task.get_name(), module=task.action.split(".")[-1], place=task.get_path(), **details)
