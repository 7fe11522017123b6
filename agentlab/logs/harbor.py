"""A trial's folder in a Harbor job: the agent's logs, Harbor's result and the verifier's files."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from agentlab.core.errors import UserError
from agentlab.core.trajectory import Ending, Json, Trajectory
from agentlab.logs import source, values
from agentlab.logs.formats import FORMATS
from agentlab.logs.reader import COUNTS, add_totals, blame, cause_of
from agentlab.logs.sessions import Sessions
from agentlab.logs.source import Problems

_RECORDS = ("result.json", "config.json")  # a trial that never finished has only the second
_VERIFIER_ERROR = re.compile(r"Verifier|RewardFile|AddTestsDir")
_ENDINGS: dict[Ending, str] = {
    "timeout": r"AgentTimeout",
    "limit": r"Context(Window|Length)|Output(Token|Length)",
    "completed": r"SafetyRefusal|ContentPolicy",
    "interrupted": r"Cancelled|KeyboardInterrupt",
    "infra_error": r"Api|API|Environment|Sandbox|Setup|Healthcheck|Auth|RateLimit|Connection|Server|Service"
    r"|NotFound|Budget|Unsupported|BadRequest|PermissionDenied|Memory|GKE|SSH|RuntimeRequest|^Timeout"
    r"|Unprocessable|Regrade|MissingExtra|DspyImport|Credential|Infrastructure|Daytona|Vercel|Docker|Image",
}
# What these share is counted once, so a trial's several sessions add up.
_SESSION_FILES = ("claude-session", "codex-rollout", "opencode-export")
_INCIDENTAL_SETTINGS = ("n_concurrent", "concurrency_group", "include_logs", "exclude_logs")


def is_trial(folder: Path) -> bool:
    for path in filter(Path.is_file, (folder / name for name in _RECORDS)):
        start = source.head(path)
        if b'"trial_name"' in start and re.search(rb'"(task_name|trials_dir|task)"', start):
            return b'"n_total_trials"' not in start
    return False


@dataclass(frozen=True)
class HarborTrial:
    path: Path

    def trajectory(self) -> Trajectory:
        done, config = (self.path / name for name in _RECORDS)
        result: Json = _json(done) if done.is_file() else {"config": _json(config), "unfinished": True}
        # A task in several steps has a folder like a trial's for each.
        stages = [values.mapping(stage) for stage in result.get("step_results") or ()]
        parts = [_agent_run(self.path / "steps" / Path(str(s.get("step_name"))).name, s) for s in stages]
        trajectory = _in_turn(parts or [_agent_run(self.path, result)])
        errors = [values.mapping(record.get("exception_info")) for record in (result, *stages)]
        _add_outcome(trajectory, result, max(errors, key=lambda error: (_voids_reward(error), bool(error))))
        _add_names(trajectory, result)
        return trajectory

    def patch(self) -> str | None:
        return self.trajectory().patch

    def test_output(self) -> str | None:
        path = self.path / "verifier" / "test-stdout.txt"
        return source.content(path, Problems()).decode("utf-8", "replace") if path.is_file() else None

    def tests(self) -> list[dict[str, str | None]]:
        """From the verifier's report, which only some tasks write."""
        try:
            tests = _json(self.path / "verifier" / "ctrf.json")["results"]["tests"]
            names = {"name": "name", "status": "status", "file": "file_path", "message": "message"}
            return [{ours: values.name(test.get(theirs)) for ours, theirs in names.items()} for test in tests]
        except (UserError, KeyError, TypeError, AttributeError):
            return []


def _json(path: Path) -> Json:
    try:
        return values.mapping(source.parse(source.content(path, Problems())))
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read: {error}.") from error


def _in_turn(parts: list[Trajectory]) -> Trajectory:
    whole, *rest = parts
    for part in rest:
        whole.steps += part.steps
        add_totals(whole, part)
    return whole


def _agent_run(folder: Path, record: Json) -> Trajectory:
    """Harbor keeps one run in up to three forms. The agent's own are preferred to Harbor's conversion."""
    sessions = Sessions(sorted(filter(Path.is_file, (folder / "agent").rglob("*"))))
    found = sorted((trajectory for _, trajectory in sessions), key=_rank)
    best = found[0] if found else Trajectory("harbor", unknown=COUNTS)
    alike = [trajectory for trajectory in found if trajectory.format == best.format]
    if best.format in _SESSION_FILES:
        distinct = {trajectory.session_id: trajectory for trajectory in reversed(alike)}.values()
        best = _in_turn(sorted(distinct, key=lambda trajectory: trajectory.started_at or 0))
    elif more := len(alike[1:]):
        best.complete = False
        best.warnings.append(
            f"further sessions in a Harbor trial left out, so totals are lower bounds ({more})"
        )
    best.prompt = next((trajectory.prompt for trajectory in found if trajectory.prompt), None)
    best.warnings += [f"{error} (1)" for error in sessions.errors]
    stated = values.mapping(record.get("agent_result"))
    if best.usage.output_tokens is None:
        prompt, cached, output = (stated.get(f"n_{kind}_tokens") for kind in ("input", "cache", "output"))
        best.usage = values.openai_usage(prompt or None, cached, None, output or None)
    best.cost_usd = best.cost_usd or values.price(stated.get("cost_usd"))
    return best


def _rank(trajectory: Trajectory) -> tuple[bool, bool, int, int]:
    # A stream's totals are in its last event, and a session file outlives a kill.
    cut_off = trajectory.format in ("claude-stream", "codex-exec") and not trajectory.complete
    return not trajectory.steps, cut_off, list(FORMATS).index(trajectory.format), -len(trajectory.steps)


def _voids_reward(error: Json) -> bool:
    """Harbor's policy for the exception, which the job may set. Older results state none."""
    stated = values.at(error, "policy_override", "has_valid_reward")
    if isinstance(stated, bool):
        return not stated
    kind = str(error.get("exception_type") or "")
    by_name = _ending_named(kind) in ("infra_error", "interrupted") or bool(_VERIFIER_ERROR.search(kind))
    return by_name or values.at(error, "policy", "has_valid_reward") is False


def _add_outcome(trajectory: Trajectory, result: Json, error: Json) -> None:
    kind = str(error.get("exception_type") or "")
    rewards = dict(values.mapping(result.get("verifier_result"), "rewards"))
    disowned = bool(rewards) and 0 in (result.get("reward_valid"), rewards.pop("reward_valid", None))
    void = disowned or _voids_reward(error)
    ungraded = void and (not kind or bool(_VERIFIER_ERROR.search(kind)))
    if result.get("unfinished"):
        trajectory.status, trajectory.reason = "interrupted", "still running, or killed"
    elif kind and not ungraded:
        trajectory.status = _ending(trajectory, error, void=void)
    else:
        trajectory.status = trajectory.status or "completed"
    if kind:
        trajectory.reason = f"{kind}: {error.get('exception_message')}"[:300]
    elif disowned:
        trajectory.reason = "Harbor marks its reward as not valid"
    reward = _reward(rewards, trajectory)
    if trajectory.status in ("infra_error", "interrupted"):
        return
    if ungraded:
        trajectory.about["grade"] = "grader_error"
    elif reward is not None:
        score = min(1.0, max(0.0, reward))
        trajectory.about |= {"grade": "graded", "score": score, "resolved": reward >= 1}
        if score != reward:
            trajectory.warnings.append("Harbor rewards outside 0 to 1, cut to that range as `score` (1)")


def _ending_named(exception: str) -> Ending | None:
    return next((ending for ending, names in _ENDINGS.items() if re.search(names, exception)), None)


def _ending(trajectory: Trajectory, error: Json, *, void: bool) -> Ending:
    named = _ending_named(kind := str(error["exception_type"]))
    if void:
        return "interrupted" if named == "interrupted" else "infra_error"
    if named:  # a fault's name gets here only where the job chose to score it
        return "agent_error" if named in ("infra_error", "interrupted") else named
    if trajectory.status in ("infra_error", "limit"):
        return trajectory.status
    reached_model = bool(trajectory.steps or trajectory.usage.output_tokens)
    if kind == "NonZeroAgentExitCodeError":  # its message quotes the task and all that the agent printed
        return "agent_error" if reached_model else "infra_error"
    cause = cause_of(values.text(error.get("exception_message"))[:300])
    return cause or blame(trajectory, kind, reached_model=reached_model)


def _reward(rewards: Json, trajectory: Trajectory) -> float | None:
    reward = next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward")
    if rewards and reward is None:
        trajectory.warnings.append("Harbor trials left ungraded: none of their rewards is named `reward` (1)")
    return float(reward) if isinstance(reward, int | float) and math.isfinite(reward) else None


def _add_names(trajectory: Trajectory, result: Json) -> None:
    config, info = values.mapping(result.get("config")), values.mapping(result.get("agent_info"))
    agent, task = values.mapping(config.get("agent")), values.mapping(config.get("task"))
    name = values.name(info.get("name") or agent.get("name") or agent.get("import_path")) or "unknown"
    model = values.name(agent.get("model_name") or values.at(info, "model_info", "name"))
    trajectory.agent = name
    if info.get("version") != "unknown":
        trajectory.agent_version = values.name(info.get("version")) or trajectory.agent_version
    timing = values.mapping(result, "agent_execution")
    start, end = (values.seconds(timing.get(key)) for key in ("started_at", "finished_at"))
    trajectory.started_at = start or trajectory.started_at
    trajectory.wall_s = values.span(start, end) or trajectory.wall_s
    trajectory.about |= {
        "task": values.name(result.get("task_name") or task.get("name")) or Path(str(task.get("path"))).name,
        "arm": f"{name}__{model.rpartition('/')[2]}" if model else name,
        "model": model,
        "config": values.digest(_settings(config, agent)),
    }


def _settings(config: Json, agent: Json) -> Json:
    """All that sets one arm apart from another."""
    settings = {key: value for key, value in agent.items() if value and key not in _INCIDENTAL_SETTINGS}
    for key, value in config.items():
        if ("timeout_multiplier" in key and value not in (None, 1)) or (key.startswith("extra_") and value):
            settings[key] = value
    return settings
