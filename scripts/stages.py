"""Running the stages of a run in order, with a report on what they made."""

from collections.abc import Sequence
from functools import partial

from boxnet.errors import BoxNetError
from boxnet.parallel import once
from boxnet.scripts.report.summary import summarise
from boxnet.training import FineStage, RefineStage, RoughStage


def run_stages(stages: Sequence[RoughStage | RefineStage | FineStage], names: Sequence[str] | None = None) -> None:
    """Run ``stages``, which share one folder; or only those called ``names``. All are checked before any runs."""
    known = [stage.name for stage in stages]
    if names is not None and not (isinstance(names, list | tuple) and names and set(names) <= set(known)):
        raise BoxNetError(f"stages: needs a list of some of {', '.join(known)}, not {names!r}")
    chosen, folder = [stage for stage in stages if names is None or stage.name in names], stages[0].folder
    for stage in chosen:
        stage.check()
    with folder.open():
        for stage in chosen:
            stage.run()
            if not isinstance(stage, RoughStage):
                once(partial(summarise, folder, stage.pixels, stage.device, with_model=isinstance(stage, FineStage)))
        folder.progress.write("Done", 1, 1, 1.0)
