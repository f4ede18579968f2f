"""From a study file to a checked study."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode

from .consistency import check_languages, check_space
from .distributions import is_distribution
from .errors import InputError, KeyPath, SettingError
from .nested import Settings, assign, flatten
from .presets import STUDY_DEFAULTS, comparison_preset, default_settings, recipe_preset
from .recipe import Recipe
from .section import spelt_out
from .space import Space
from .study import StudyFile
from .training import TrainingBlock


@dataclass(frozen=True)
class Study:
    path: Path
    file: StudyFile
    training: Settings
    """The file's own training blocks, flat. They lie under every recipe, the baselines' too."""
    space: Space | None
    compared: Mapping[str, Space]
    """The named recipes, if the study lists those in place of a space."""


def load_study(path: str | Path, overrides: Iterable[str] = ()) -> Study:
    """Read and check a study file. Each override is `dotted.key=VALUE`, with the value in YAML."""
    path = Path(path)
    try:
        written = _parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Can't read the study file {path}: {error.strerror}.") from None
    if not isinstance(written, dict):
        raise InputError(f"{path} should hold keys and values, such as `source: az`.")
    for override in overrides:
        _override(written, override)
    _add_preset_defaults(written)
    with located_in(path):
        _refuse_misplaced(written)
        return _study(path, StudyFile.parse(written, context={"folder": path.parent}))


@contextmanager
def located_in(study_file: Path) -> Iterator[None]:
    """Add the file and the line to errors about settings."""
    try:
        yield
    except SettingError as error:
        line = _line_of(study_file, error.path)
        raise InputError(f"{study_file}{f', line {line}' if line else ''}: {error}") from None


def _parse_yaml(text: str | bytes, name: str) -> Any:
    # The pure loader follows YAML 1.2, where `no` is Norwegian and 1e-4 is a number.
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{name}, line {mark.line + 1}" if mark else name
        raise InputError(f"{place}: not valid UTF-8 YAML: {getattr(error, 'problem', error)}") from None


def _override(written: Settings, override: str) -> None:
    name, equals, value = override.partition("=")
    if not equals or not name:
        raise InputError(f"--set {override}: write it as dotted.key=VALUE, such as search.trials=24.")
    if name.startswith("recipe.") and isinstance(written.get("recipe"), str):
        written["recipe"] = {"preset": written["recipe"]}
    assign(written, name, _parse_yaml(value, f"--set {name}"))


def _add_preset_defaults(written: Settings) -> None:
    named = written.get("compare") or written.get("recipe")
    name = named.get("preset") if isinstance(named, Mapping) else named
    for key, default in STUDY_DEFAULTS.get(str(name), {}).items():
        given = written.get(key, default)
        written[key] = default | given if isinstance(default, dict) and isinstance(given, dict) else given


def _refuse_misplaced(written: Settings) -> None:
    for key in written:
        name = spelt_out(key)
        for block, section in (("recipe", Recipe), ("child_training", TrainingBlock)):
            if name in section.model_fields and name not in StudyFile.model_fields:
                raise SettingError((key,), f"unknown key here. Did you mean `{name}`, under `{block}`?")


def _line_of(study_file: Path, path: KeyPath) -> int | None:
    """The line of the innermost key of the path that the file has."""
    node, line = YAML(typ="safe", pure=True).compose(study_file.read_bytes()), None
    for key in path:
        if isinstance(key, int):
            # A list of one may be written without its brackets.
            if isinstance(node, SequenceNode) and key < len(node.value):
                node = node.value[key]
                line = node.start_mark.line + 1
            continue
        entries = node.value if isinstance(node, MappingNode) else []
        for name, value in entries:
            if name.value == str(key):
                node, line = value, name.start_mark.line + 1
                break
        else:
            break
    return line


def _study(path: Path, file: StudyFile) -> Study:
    check_languages(file)
    blocks = {"parent_training": file.parent_training, "child_training": file.child_training}
    training = flatten(blocks, is_distribution)
    fixed_training = Space.parse(training, at=()).fixed
    if file.compare is None:
        recipe = "auto" if file.recipe is None else file.recipe
        return Study(path, file, fixed_training, _space(recipe, ("recipe",), file, training), {})
    if file.recipe is not None:
        raise SettingError(("compare",), "it replaces `recipe`: remove one of the two.")
    named = file.compare
    if isinstance(named, str):
        named = comparison_preset(named, list(file.parents), ("compare",))
    if not isinstance(named, Mapping) or not named:
        raise SettingError(("compare",), "should be a preset's name, or a mapping of names to recipes.")
    compared = {str(name): _space(named[name], ("compare", name), file, training) for name in named}
    for space in compared.values():
        for name in space.searched:
            raise SettingError((*space.at, name), "a compared recipe is fixed: give this one value.")
    return Study(path, file, fixed_training, None, compared)


def _space(written: object, at: KeyPath, file: StudyFile, training: Settings) -> Space:
    """Layer the settings: the preset's, then the file's training blocks, then the recipe's own."""
    if isinstance(written, str):
        written = {"preset": written}
    if not isinstance(written, Mapping):
        raise SettingError(at, "should be a preset's name, or a mapping of settings.")
    own = flatten(written, is_distribution)
    named = recipe_preset(str(own.pop("preset")), file, at) if "preset" in own else {}
    space = Space.parse(default_settings(file) | flatten(named, is_distribution) | training | own, at)
    check_space(space, file)
    return space
