"""An experiment file, with parameters on top and .env underneath."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import field_validator

from agentlab.config.arm import Arm, load_arm
from agentlab.config.parameters import RunKeys
from agentlab.config.settings import (
    REHEARSAL,
    DatasetSettings,
    Limits,
    ModelName,
    ModelSettings,
    ProviderSettings,
    RepositorySettings,
    ResourceSettings,
    Table,
)
from agentlab.config.validation import read_table, validate
from agentlab.core.errors import UserError, choices
from agentlab.core.parameters import as_names, is_unset
from agentlab.core.project import Project

DEFAULT_EXPERIMENT = "edit-tools"
FOR_REPOSITORIES = ("agents_md", "no_agents_md")  # shipped arms that only run where they are named


class ExperimentSettings(RunKeys, Table):
    """data/experiments/<name>.toml. Without `arms` or `tasks`, it has all of the project's."""

    _as_names = field_validator("arms", "tasks", mode="before")(as_names)

    description: str = ""
    baseline: str | None = None  # None: the first arm
    dataset: DatasetSettings | None = None  # with one, `tasks` names some of its selected ids
    repository: RepositorySettings | None = None
    shared_config: str | None = None  # a folder or file of agent config for all arms, from the project's root
    limits: Limits = Limits()
    resources: ResourceSettings = ResourceSettings()
    providers: dict[str, ProviderSettings] = {}
    models: dict[str, ModelSettings] = {}


@dataclass(frozen=True)
class Experiment:
    name: str
    source: Path
    project: Project
    settings: ExperimentSettings

    def changed(self, **settings: object) -> "Experiment":
        return replace(self, settings=self.settings.model_copy(update=settings))

    def arm(self, name: str) -> Arm:
        """By name or path, whether or not it is one of `arms`."""
        return load_arm(self.project.path_of("arm", name))

    @property
    def arms(self) -> list[str]:
        return self.settings.arms or [
            name for name in self.project.own("arm") if name not in FOR_REPOSITORIES
        ]

    @property
    def tasks(self) -> list[str]:
        return self.settings.tasks or list(self.project.own("task"))

    @property
    def removes_images(self) -> bool:
        return self.settings.dataset is not None and self.settings.dataset.remove_images

    @property
    def model(self) -> ModelName:
        return ModelName.parse(self.settings.model or REHEARSAL)

    @property
    def out(self) -> Path:
        if self.settings.out:
            return self.project.root / Path(self.settings.out).expanduser()
        model = re.sub(r"[^\w.-]", "-", str(self.model))
        mined = [self.repository.name] if self.repository else []
        return self.project.root / "data" / "runs" / "--".join([self.name, *mined, model])

    @property
    def repository(self) -> RepositorySettings | None:
        """With a folder's whole path. None unless a repository is named."""
        table = self.settings.repository
        if table is None or table.repo is None:
            return None
        folder = (self.project.root / Path(table.repo).expanduser()).resolve()
        return table if table.is_url else table.model_copy(update={"repo": str(folder)})


def load_experiment(name: object = None, parameters: Mapping[str, Any] | None = None) -> Experiment:
    project = Project.find()
    source = project.path_of("experiment", DEFAULT_EXPERIMENT if is_unset(name) else str(name))
    saved = validate(ExperimentSettings, read_table(source), source)
    if saved.arms and saved.baseline not in (None, *(Path(arm).name for arm in saved.arms)):
        raise UserError(
            f"{source}: baseline {saved.baseline!r} is not in 'arms'. {choices(saved.baseline or '', saved.arms)}"
        )
    _check_declared_models(saved, source)
    table = saved.model_dump()
    table["model"] = saved.model or project.environ().get("AGENTLAB_MODEL")
    table["baseline"] = saved.baseline or (Path(saved.arms[0]).name if saved.arms else None)
    given = dict(parameters or {})
    if not is_unset(given.get("repo")):
        table |= {"tasks": None, "dataset": None}
    for key, value in given.items():
        _override(table, key, value)
    _check_repository(table, given, source)
    settings = validate(ExperimentSettings, table, "parameters")
    attempts = max(settings.attempts, settings.wave or 1)
    return Experiment(source.stem, source, project, settings).changed(attempts=attempts)


def _check_declared_models(saved: ExperimentSettings, source: Path) -> None:
    """A table under any other name would be ignored, and its prices with it."""
    for name in saved.models:
        if name != REHEARSAL and not re.fullmatch(r"[^/#\s]+/[^#\s]+", name):
            raise UserError(
                f'{source}: [models."{name}"] names no model. Write [models."provider/id"], with no #variant.'
            )


def _check_repository(table: Mapping[str, Any], given: Mapping[str, Any], source: Path) -> None:
    if (repository := table["repository"]) is None:
        return
    if repository.get("repo") and table["dataset"]:
        raise UserError(f"{source} has both [repository] and [dataset]. Remove one of the two.")
    idle = [key for key in RepositorySettings.model_fields if not is_unset(given.get(key))]
    idle = [key for key in idle if key != "describe" or not table["tasks"]]  # it chooses among their prompts
    if idle and not repository.get("repo"):
        raise UserError(f"{idle[0]!r} is for mining a repository. Name one with --repo, or leave it out.")


def _override(table: dict[str, Any], key: str, value: Any) -> None:
    if key in ("arms", "tasks"):
        value = as_names(value)
    if is_unset(value):
        return
    if key in Limits.model_fields:
        table["limits"][key] = value
    elif key in RepositorySettings.model_fields:
        if key == "repo" and not RepositorySettings.model_validate({key: str(value)}).is_url:
            value = str(Path(str(value)).expanduser().resolve())
        value = str(value).lower() if key in ("setup", "test") and isinstance(value, bool) else value
        table["repository"] = {**(table["repository"] or {}), key: value}
    elif key == "out":
        table[key] = str(Path(str(value)).expanduser().resolve())
    elif key in ("agent_version", "profile") and isinstance(value, int):  # papermill makes numbers of digits
        table[key] = str(value)
    else:
        table[key] = value
