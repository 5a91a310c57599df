"""Names the runs of a merged page by what differs between them."""

from collections.abc import Sequence
from pathlib import Path

from .._util.files import StrPath
from ..results import Report
from .cases import subjects_in_brief


def differences(reports: Sequence[Report], files: Sequence[StrPath] = ()) -> list[Sequence[str]]:
    """Each setting that is not the same in all the runs, as a phrase for each run. The most telling come first."""
    settings = [_settings(report) for report in reports]
    for own, file in zip(settings, files, strict=False):  # what is left when only the code has changed
        own |= {"file": Path(file).name, "folder": Path(file).parent.name}
    phrases = ([own.get(name, "") for own in settings] for name in {name: None for own in settings for name in own})
    return [setting for setting in phrases if len(set(filter(None, setting))) > 1]


def run_names(reports: Sequence[Report], files: Sequence[StrPath] = ()) -> list[str]:
    """Each name takes a further difference only while another run shares it, and in the end the run's number."""
    names: list[tuple[str, ...]] = [()] * len(reports)
    for setting in (*differences(reports, files), [f"run {run + 1}" for run in range(len(reports))]):
        pairs = list(zip(names, setting, strict=True))
        names = [
            (*name, own) if any(name == other and own != theirs for other, theirs in pairs) else name
            for name, own in pairs
        ]
    return [", ".join(filter(None, name)) or f"run {run + 1}" for run, name in enumerate(names)]


def in_brief(names: Sequence[str]) -> list[str]:
    """For the cells of a table. Names of more than two words go without those that they all have."""
    words = [name.replace("Python ", "").split() for name in names]
    shared = set(words[0]).intersection(*words)
    return [" ".join(word for word in own if word not in shared or not own[2:]) or " ".join(own) for own in words]


def _settings(report: Report) -> dict[str, str]:
    planned = [about.subject for about in report.subjects] or [result.subject for result in report.results]
    return {
        "Python": "",  # first of all; the versions below fill it in
        "subjects": subjects_in_brief(planned) if planned else "",
        **{f"noise of {about.subject}": about.noise.partition(";")[0] for about in report.subjects},
        **{f"data of {about.subject}": about.data for about in report.subjects},
        "effort": f"{report.effort} effort",
        **{package: f"{package} {version}" for package, version in report.versions.items()},
        "seed": f"seed {report.seed}",
        "alpha": f"alpha {report.alpha:g}",
    }
