"""Joins the command line to each project's config and environment, and makes the analyzer's requests of them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from tlint.analysis.request import Request, Target
from tlint.cli.options import Options
from tlint.config.files import nearest_settings, read_settings
from tlint.config.projects import Project, find_projects, is_marked
from tlint.config.settings import Settings, path_patterns
from tlint.errors import TlintError
from tlint.sources.environment import find_environment
from tlint.vocabulary.rule import Conditions

ASSUMED_TORCH = (2, 13)


@dataclass(frozen=True)
class Job:
    project: Project
    request: Request
    torch_is_assumed: bool
    #: The assumed targets that must match something. Those of an outer project's config need not match in this one.
    required: tuple[Target, ...]


def plan(paths: Sequence[str], options: Options, contents: Mapping[str, bytes]) -> list[Job]:
    chosen = Settings() if options.isolated else None
    if options.config:
        chosen = read_settings(os.path.abspath(options.config))
        if chosen is None:
            raise TlintError(f"{options.config}: has no [tool.tlint] table")

    @cache
    def settings_for(root: str) -> Settings:
        return _overridden(chosen or nearest_settings(root), options)

    return [_job(project, options, contents) for project in find_projects(paths, settings_for, options.force_exclude)]


def _overridden(settings: Settings, options: Options) -> Settings:
    excluded = (path_patterns(os.getcwd(), options.exclude),) if options.exclude else ()
    return replace(
        settings,
        selection=settings.selection.refined(options.select or None, options.ignore, options.extend_select),
        exclude=settings.exclude + excluded,
        torch_version=options.torch_version or settings.torch_version,
        strict=options.strict or settings.strict,
        assume=tuple(dict.fromkeys(settings.assume + options.assume)),
    )


def _job(project: Project, options: Options, contents: Mapping[str, bytes]) -> Job:
    settings = project.settings
    environment = find_environment(project.root, options.python)
    torch = settings.torch_version or environment.torch
    # A folder that is no project may be an installed library, or anyone's, and is not ours to write in.
    home = project.root if is_marked(project.root) else os.getcwd()
    cache_folder = os.path.abspath(options.cache_dir or os.path.join(home, ".tlint_cache"))
    request = Request(
        files=project.files,
        project_files=project.all_files,
        roots=project.import_roots,
        site_paths=environment.site_paths,
        conditions=Conditions(torch or ASSUMED_TORCH, settings.strict),
        assumed=settings.assume,
        wrappers=settings.wrappers,
        contents=contents,
        cache_folder=None if options.no_cache else cache_folder,
    )
    is_inherited = not options.config and os.path.dirname(settings.path or "") != project.root
    return Job(project, request, torch is None, options.assume if is_inherited else settings.assume)
