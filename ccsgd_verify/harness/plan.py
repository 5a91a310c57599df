"""Lists the cases of a run and fixes their level, without calling any score."""

import platform
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from itertools import pairwise

from .._util.validation import as_list, error_rate, one_of, whole_number
from ..checks.check import Check
from ..checks.descriptions import describe
from ..checks.effort import EFFORTS, Effort
from ..checks.own import OwnCheck
from ..checks.suites import suite_of
from ..results import Description, Report, Result
from ..results.grouping import by_case
from ..stats.budget import stage_level
from ..subjects.problem import Problem
from ..subjects.subject import Subject

DEFAULT = "default"  # among the names of checks, it stands for all that the effort includes

Checks = str | OwnCheck | Iterable[str | OwnCheck] | None


@dataclass(frozen=True)
class Case:
    """One check of one subject at one noise. ``label`` is the subject's name, made unique in its run."""

    subject: Subject
    label: str
    check: Check
    variant: str
    effort: Effort
    seed: int
    level: float

    @cached_property
    def id(self) -> str:
        return "/".join(filter(None, (slug(self.label), self.check.name, self.variant)))

    @property
    def names(self) -> set[str]:
        """Any of these selects it."""
        is_default = self.effort.runs_optional_checks or not self.check.optional
        return {self.id, self.check.name, DEFAULT} if is_default else {self.id, self.check.name}

    def prerequisites(self) -> list["Case"]:
        """The cases of this subject that must not fail for the others to run."""
        return [replace(self, check=check, variant="") for check in suite_of(self.subject).checks if check.prerequisite]


@dataclass(frozen=True)
class Plan:
    """Every case that the subjects have, and the ones that are selected to run."""

    everything: tuple[Case, ...]
    cases: tuple[Case, ...]
    seed: int
    effort: str
    alpha: float

    @property
    def checks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(case.check.name for case in self.everything))

    def report(self, results: Iterable[Result]) -> Report:
        """Results in the order of the plan; selected cases without one are marked as unfinished."""
        found = by_case(results)
        libraries = {name: version(name) for name in ("ccsgd_verify", "numpy", "scipy")}
        return Report(
            results=tuple(found[case.id] for case in self.everything if case.id in found),
            seed=self.seed,
            effort=self.effort,
            alpha=self.alpha,
            versions={"Python": platform.python_version(), **libraries},
            checks=self.checks,
            unfinished=tuple(case.id for case in self.cases if case.id not in found),
            subjects=descriptions({case.label: case.subject for case in self.cases}),
        )


def plan(
    subjects: Subject | Iterable[Subject],
    *,
    seed: int,
    effort: str,
    alpha: float,
    checks: Checks = None,
    own_checks: Mapping[Subject, list[OwnCheck]] | None = None,
    level: float | None = None,
) -> Plan:
    """Every case of the subjects, at the level that keeps the chance of a false failure under ``alpha``.

    ``checks`` selects some, which changes no level. Each problem gets the user's checks among them, and its
    ``own_checks``. A replay gives the ``level`` of the larger run that its case was part of.
    """
    subjects, selected = subject_list(subjects), check_list(checks)
    for_all = [check for check in selected if isinstance(check, OwnCheck)]
    if for_all and not any(isinstance(subject, Problem) for subject in subjects):
        raise ValueError(f"The check {for_all[0].name} takes a Problem, but no subject is one.")
    seed = whole_number("seed", seed, least=0)
    chosen = EFFORTS[one_of("effort", effort, EFFORTS)]
    alpha = error_rate(alpha)
    labels = distinct_labels(subject.name for subject in subjects)
    specs = [
        (subject, label, check, variant)
        for subject, label in zip(subjects, labels, strict=True)
        for check in _checks_of(subject, for_all + (own_checks or {}).get(subject, []))
        for variant in check.variants(subject, chosen)
    ]
    level = level or stage_level(alpha, len(specs))
    everything = tuple(Case(*spec, chosen, seed, level) for spec in specs)
    wanted = {check if isinstance(check, str) else check.name for check in selected}
    planned = Plan(everything, tuple(case for case in everything if case.names & wanted), seed, effort, alpha)
    if unknown := wanted - {name for case in everything for name in case.names}:
        raise ValueError(
            f"{min(unknown)!r} is neither a check nor a case of this run; the checks are {', '.join(planned.checks)}, "
            f"and a case looks like {everything[0].id}."
        )
    return planned


def check_list(given: Checks) -> list[str | OwnCheck]:
    """The argument ``checks``, as a list of its own."""
    checks = as_list(DEFAULT if given is None else given)
    if not checks:
        raise ValueError("checks is empty; name at least one check, or leave it out to run them all.")
    for check in checks:
        if not isinstance(check, str | OwnCheck):
            raise TypeError(f"checks must be names of checks, or functions under @cv.check, got {check!r:.60}.")
    return checks


def _checks_of(subject: Subject, own: list[OwnCheck]) -> list[Check]:
    checks = [*suite_of(subject).checks, *dict.fromkeys(own if isinstance(subject, Problem) else ())]
    names = [check.name for check in checks]
    if (clash := Counter([DEFAULT, *names]).most_common(1)[0])[1] > 1:
        raise ValueError(f"Two checks are named {clash[0]}; give your function another name.")
    for name in subject.expected_failures:
        one_of("each key of expected_failures", name, names)
    return checks


def descriptions(subjects: Mapping[str, Subject]) -> tuple[Description, ...]:
    """The subjects in words, each under the name that its results carry."""
    return tuple(replace(describe(subject), subject=label) for label, subject in subjects.items())


def slug(label: str) -> str:
    """A name as it stands in an id: safe in a shell, a URL and ``pytest -k``."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", label).strip("_.-") or "subject"


def subject_list(given: Subject | Iterable[Subject]) -> list[Subject]:
    """The subjects of an argument, checked, and in an order that is the same in every process."""
    subjects = as_list(given)
    if not subjects:
        raise ValueError("subjects is empty; give at least one Problem.")
    for subject in subjects:
        if not isinstance(subject, Subject):
            raise TypeError(f"subjects must be such as Problem(score, dim=...), got {subject!r:.60}.")
    return in_fixed_order(given) if isinstance(given, Set) else subjects


def in_fixed_order(subjects: Iterable[Subject]) -> list[Subject]:
    """A set's order differs between processes, and with it which of two namesakes an id would mean."""
    ordered = sorted(subjects, key=lambda subject: subject.name)
    for first, second in pairwise(ordered):
        if first.name == second.name:
            raise ValueError(f"Two subjects in a set are named {first.name!r}; give each its own name, or use a list.")
    return ordered


def distinct_labels(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with "-2", "-3" and so on added where a slug would equal an earlier one, or one that is ``taken``.

    >>> distinct_labels(["a", "b", "a", "a-2"], taken=["b"])
    ['a', 'b-2', 'a-2', 'a-2-2']
    """
    slugs, clashes, labels = set(taken), Counter[str](), []
    for name in names:
        label = name
        while slug(label) in slugs:
            clashes[name] += 1
            label = f"{name}-{clashes[name] + 1}"
        slugs.add(slug(label))
        labels.append(label)
    return labels
