"""The one training loop."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

import torch
from monai.engines import SupervisedTrainer
from monai.inferers import Inferer
from torch import distributed, nn
from torch.utils.data import Dataset

from boxnet.errors import BoxNetError
from boxnet.networks.boundary import BoundaryNet
from boxnet.networks.devices import fast_numbers, one_thread_at_a_time, pick_device, place, send
from boxnet.networks.fcn import PaperFCN
from boxnet.networks.unet import ResidualUNet
from boxnet.parallel import in_threads

LOG_EVERY = 20  # steps; reading the loss makes a GPU wait


class Trainer(SupervisedTrainer):
    """Trains any network, one batch an epoch, so that ``max_epochs`` is the number of steps.

    Step n depends only on the seed, on n and on the state before it, so a run that is restored from ``checkpoint``
    goes on exactly as an unbroken one. In a process group it trains with DDP.

    Args:
        dataset: item n is the n-th batch of all processes together, as (inputs, targets). Threads may share it.
        schedule: from the share of training that is done to a factor on the learning rate.
        augment: changes each batch of inputs, on the device.
    """

    def __init__(
        self,
        *,
        device: str | torch.device,
        max_epochs: int,
        dataset: Dataset,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss_function: Callable,
        schedule: Callable[[float], float],
        inferer: Inferer | None = None,
        augment: Callable[[torch.Tensor], torch.Tensor] | None = None,
        train_handlers: Sequence | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(max_epochs, int) or max_epochs < 1:
            raise BoxNetError(f"steps: needs a whole number from 1, not {max_epochs!r}")
        if not isinstance(seed, int) or not 0 <= seed < 2**62:
            raise BoxNetError(f"seed: needs a whole number from 0, not {seed!r}")
        device = pick_device(device)
        super().__init__(
            device=device,
            max_epochs=max_epochs,
            train_data_loader=(),
            epoch_length=1,
            network=place(network, device),
            optimizer=optimizer,
            loss_function=loss_function,
            inferer=inferer,
            train_handlers=train_handlers,
            decollate=False,
        )
        self.logger.setLevel("CRITICAL")  # it would log every step, and every error that is raised anyway
        self.dataset, self.schedule, self.augment, self.seed = dataset, schedule, augment, seed
        self.steps = max_epochs
        self.curve: list[tuple[int, float]] = []
        self._rates = [group["lr"] for group in optimizer.param_groups]
        self._losses: list[torch.Tensor] = []
        self._parallel: nn.Module = network

    def initialise(self) -> None:
        """Give a BoxNet network the random weights of this seed. Those that start at zero are meant to, and stay so.

        Any other network keeps the weights that it was built with, since nothing tells pretrained ones from random
        ones. Call ``torch.manual_seed`` before building it.
        """
        if type(self.network) not in (ResidualUNet, PaperFCN, BoundaryNet):
            return
        torch.manual_seed(self.seed)
        for module in self.network.modules():
            if hasattr(module, "reset_parameters") and any(p.any() for p in module.parameters(recurse=False)):
                module.reset_parameters()  # type: ignore[operator]

    def checkpoint(self) -> dict[str, Any]:
        """All that ``restore`` needs. Take it after a multiple of ``LOG_EVERY`` steps."""
        parts = {"network": self.network.state_dict(), "optimizer": self.optimizer.state_dict()}
        return parts | {"step": self.state.iteration, "steps": self.steps, "curve": self.curve}

    def restore(self, checkpoint: dict[str, Any]) -> None:
        """Make ``run`` go on from a checkpoint, to the length that it began with, whatever this machine's default."""
        self.network.load_state_dict(checkpoint["network"])
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.state.epoch = self.state.iteration = checkpoint["step"]
        self.steps = self.state.max_epochs = checkpoint["steps"]
        self.curve = checkpoint["curve"]

    def run(self) -> None:  # type: ignore[override]
        """Train to the last step."""
        if distributed.is_initialized():
            self._parallel = nn.parallel.DistributedDataParallel(self.network, gradient_as_bucket_view=True)
        self._parallel.train()
        with closing(self._batches()) as self.data_loader:
            if self.state.iteration < self.steps:
                super().run()
        if distributed.is_initialized():
            for buffer in self.network.buffers():
                distributed.broadcast(buffer, 0)

    def _batches(self) -> Generator[Any]:
        ranks = distributed.get_world_size() if distributed.is_initialized() else 1
        numbers = range(self.state.iteration * ranks + self.state.rank, self.steps * ranks, ranks)
        # Threads, since a loader's processes would run the user's script again. A CPU has no core to spare for them.
        each = map if self.state.device.type == "cpu" else in_threads
        yield from each(self.dataset.__getitem__, numbers)

    def _iteration(self, engine: SupervisedTrainer, batchdata: Any) -> dict[str, Any]:
        with one_thread_at_a_time(self.state.device):
            return {"loss": self._step([torch.as_tensor(part) for part in batchdata])}

    def _step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        step, device = self.state.iteration, self.state.device
        torch.manual_seed(hash((self.seed, step, self.state.rank)) % 2**32)
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * self.schedule((step - 0.5) / self.steps)
        inputs, targets = (send(part.pin_memory() if device.type == "cuda" else part, device) for part in batch)
        with fast_numbers(device):
            logits = self.inferer(self.augment(inputs) if self.augment else inputs, self._parallel)
        loss = self.loss_function(logits.float(), targets)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self._losses.append(loss.detach())
        if step % LOG_EVERY == 0 or step == self.steps:
            mean = torch.stack(self._losses).mean()
            # Weights that have diverged show in the next step's loss, but the last step has no next.
            weights = self.network.state_dict().values() if step == self.steps else ()
            if not all(value.isfinite().all() for value in (mean, *weights)):
                raise BoxNetError(f"training stopped at step {step}: the loss is not finite; lower the learning rate")
            self.curve.append((step, mean.item()))
            self._losses.clear()
        return loss.detach()
