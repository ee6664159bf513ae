"""Training one network in a way that can be killed and resumed."""

import time
from collections.abc import Callable
from pathlib import Path

from ignite.engine import Events

from boxnet.folder import write_record
from boxnet.networks import Trainer
from boxnet.networks.weights import load_weights, read_weights, write_weights
from boxnet.parallel import is_first, once
from boxnet.training.progress_file import ProgressFile

SAVE_EVERY = 15  # seconds


def train(
    trainer: Trainer,
    steps: int,
    work: Path,
    progress: ProgressFile,
    title: str,
    start: Callable[[], object] | None = None,
) -> None:
    """Leave ``weights.pt`` and ``curve.json`` in ``work``. ``start`` may load first weights, if training is new."""
    checkpoint, weights = work / "checkpoint.pt", work / "weights.pt"
    if once(weights.exists):
        load_weights(trainer.network, weights)
        return
    trainer.reset(steps)
    if once(checkpoint.exists):
        trainer.restore(read_weights(checkpoint))
    elif start:
        start()
    done, saved = trainer.state.iteration, time.monotonic()
    ticks = progress.track(range(done, trainer.steps), title, trainer.steps, done)

    def tick() -> None:
        next(ticks)

    def save() -> None:
        nonlocal saved
        if is_first() and time.monotonic() - saved > SAVE_EVERY:
            write_weights(checkpoint, trainer.checkpoint())
            saved = time.monotonic()

    def keep() -> None:
        write_record(work / "curve.json", {"curve": trainer.curve})
        write_weights(weights, {name: value.cpu() for name, value in trainer.network.state_dict().items()})
        checkpoint.unlink(missing_ok=True)

    on = trainer.add_event_handler
    with on(Events.ITERATION_STARTED, tick), on(Events.EPOCH_COMPLETED, save):
        trainer.run()
    next(ticks, None)
    once(keep)
