"""What a study would do, found without training anything."""

import shutil
import tempfile
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import regex

from ..corpus.faults import Fault, find_faults
from ..spaces.loading import Study, located_in
from ..spaces.locations import address, is_remote, relocated, settled
from ..spaces.study import StudyFile
from ..stages.bucket_store import open_store
from ..stages.corpora import Located
from ..stages.fetching import local_copy, local_data
from ..stages.ingest import write_dropped
from ..stages.plans import Plan
from ..stages.prepare import Prepared, prepare
from ..stages.stage import Stage
from .observer import Observer
from .pace import SHARE_FOR_TRIALS, affordable_flops
from .ranking import Ranked, rank_parents
from .sampling import Sampler, cost_in


@dataclass(frozen=True)
class Preview:
    prepared: Prepared
    ranking: list[Ranked]
    latin_overlaps: dict[str, float]
    """Each parent's overlap after transliteration, where that would change a script."""
    plans: list[Plan]
    """Every fixed recipe, or a search's first trial as a CPU would get it."""
    stored: set[Stage]
    faults: list[Fault]


def preview(
    study: Study,
    out: Path | None,
    store_folder: Path | None,
    observer: Observer,
    dropped_file: Path | None = None,
) -> Preview:
    """`out` and the store say what is done already. Nothing is written to `out` itself."""
    with tempfile.TemporaryDirectory() as folder, located_in(study.path), local_data(study.file) as file:
        scratch = Path(folder)
        if out:
            with local_copy(out := settled(out, "--out"), "vocabulary") as copy:
                if (copy / "vocabulary").is_dir():
                    shutil.copytree(copy / "vocabulary", scratch / "vocabulary")
        own = out if out and (is_remote(out) or (out / "store").is_dir()) else scratch
        store = open_store(settled(store_folder, "--store") if store_folder else own / "store")
        prepared = prepare(file, store, scratch, observer.note, observer.stage)
        if dropped_file:
            write_dropped(prepared.cleaning, dropped_file)
        task, seed = prepared.task, study.file.child_seed
        ranking = rank_parents(task, store)
        corpora = (task.child, *task.parents.values())
        samples = "".join(line for each in corpora for line in islice(store.lines(each.train.source), 50))
        other_script = task.shared_side == "target" and regex.search(r"(?!\p{Latin})\p{L}", samples)
        latin = rank_parents(task, store, transliterate=True) if other_script else []
        plans = [Plan.of(task, each.fixed, seed) for each in study.compared.values()]
        if study.space:
            sampler = Sampler(
                study.space,
                study.file.search.sampler,
                study.file.seed,
                ranking=ranking,
                plan=lambda settings: Plan.of(task, settings, seed),
                cost=cost_in(store),
            )
            seconds = study.file.search.time and SHARE_FOR_TRIALS * study.file.search.time
            first = sampler.ask(affordable_flops(seconds, [], store, gpus=0))
            plans += [first.plan] if first else []
        stored = {stage for plan in plans for stage in plan.main_stages if store.has(stage)}
        return Preview(
            prepared,
            ranking,
            {each.name: each.overlap for each in latin},
            plans,
            stored,
            _named_as_written(_faults(Located.of(file)), file, study.file),
        )


def _named_as_written(faults: list[Fault], local: StudyFile, written: StudyFile) -> list[Fault]:
    """The local copies of a bucket's files are gone by the time that the user reads this."""
    for copy, place in zip(_places(local), _places(written), strict=True):
        if is_remote(place):
            folders = f"{copy.parent}/", f"{address(place.parent)}/"
            faults = [fault._replace(message=fault.message.replace(*folders)) for fault in faults]
    return faults


def _places(file: StudyFile) -> list[Path]:
    found: list[Path] = []

    def keep(place: Path) -> Path:
        found.append(place)
        return place

    relocated(file, keep)
    return found


def _faults(located: Located) -> list[Fault]:
    parents = located.parents.values()
    training = [located.train, *(train for train, _ in parents), *located.monolingual.values()]
    held_out = [located.valid, *located.tests.values(), *(valid for _, valid in parents)]
    faults = (
        fault
        for corpora in (training, held_out)
        for source in chain.from_iterable(corpora)
        for fault in find_faults(source, held_out=corpora is held_out)
    )
    return list(dict.fromkeys(faults))
