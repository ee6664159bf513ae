"""The one training loop."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from copy import deepcopy
from typing import Any

import torch
from monai.engines import SupervisedTrainer
from monai.inferers import Inferer
from torch import distributed, nn
from torch.utils.data import Dataset

from boxnet.errors import BoxNetError
from boxnet.networks.boundary import BoundaryNet
from boxnet.networks.convnext import ConvNeXtUNet
from boxnet.networks.devices import fast_numbers, one_thread_at_a_time, pick_device, place, send
from boxnet.networks.fcn import PaperFCN
from boxnet.networks.unet import ResidualUNet
from boxnet.networks.volume_unet import VolumeUNet
from boxnet.parallel import in_threads

EPOCH_LENGTH = 20  # steps. The loss is read once an epoch, since that makes a GPU wait.


class Trainer(SupervisedTrainer):
    """Trains any network on sampled batches. Call ``reset``, and then ``run``; one trainer may serve several stages.

    Step n depends only on the seed, on n and on the state before it, so a run that is restored from ``checkpoint``
    goes on exactly as an unbroken one. In a process group it trains with DDP.

    Args:
        dataset: item n is the n-th batch of all processes together, as (inputs, targets). Threads may share it.
        schedule: from the share of training that is done to a factor on the learning rate.
        augment: changes each batch of inputs, on the device.
        max_epochs: if given, each run has this many epochs of 20 steps, whatever ``reset`` is told.
    """

    def __init__(
        self,
        *,
        device: str | torch.device,
        dataset: Dataset,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss_function: Callable,
        schedule: Callable[[float], float],
        inferer: Inferer | None = None,
        augment: Callable[[torch.Tensor], torch.Tensor] | None = None,
        train_handlers: Sequence | None = None,
        max_epochs: int | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(seed, int) or not 0 <= seed < 2**62:
            raise BoxNetError(f"seed: needs a whole number from 0, not {seed!r}")
        device = pick_device(device)
        super().__init__(
            device=device,
            max_epochs=1,
            train_data_loader=(),
            epoch_length=EPOCH_LENGTH,
            network=place(network, device),
            optimizer=optimizer,
            loss_function=loss_function,
            inferer=inferer,
            train_handlers=train_handlers,
            decollate=False,
        )
        self.logger.setLevel("CRITICAL")  # it would log every epoch, and every error that is raised anyway
        self.dataset, self.schedule, self.augment, self.seed = dataset, schedule, augment, seed
        self.steps, self._fixed_steps = 0, max_epochs and max_epochs * EPOCH_LENGTH
        self.curve: list[tuple[int, float]] = []
        self._rates = [group["lr"] for group in optimizer.param_groups]
        self._losses: list[torch.Tensor] = []
        self._parallel: nn.Module = network
        self._untrained = deepcopy(self.checkpoint())

    def reset(self, steps: int) -> None:
        """Make ``run`` train for ``steps`` from the start, with the first weights and a new optimiser state."""
        self.restore(deepcopy(self._untrained) | {"steps": self._fixed_steps or steps})
        self._initialise()

    def _initialise(self) -> None:
        """Give a BoxNet network the random weights of this seed. Those that start at zero are meant to, and stay so.

        Any other network keeps the weights that it was built with, since nothing tells pretrained ones from random
        ones. Call ``torch.manual_seed`` before building it.
        """
        if type(self.network) not in (ConvNeXtUNet, ResidualUNet, VolumeUNet, PaperFCN, BoundaryNet):
            return
        torch.manual_seed(self.seed)
        for module in self.network.modules():
            if hasattr(module, "reset_parameters") and any(p.any() for p in module.parameters(recurse=False)):
                module.reset_parameters()  # type: ignore[operator]

    def checkpoint(self) -> dict[str, Any]:
        """All that ``restore`` needs. Take it at the end of an epoch."""
        parts = {"network": self.network.state_dict(), "optimizer": self.optimizer.state_dict()}
        return parts | {"step": self.state.iteration, "steps": self.steps, "curve": self.curve}

    def restore(self, checkpoint: dict[str, Any]) -> None:
        """Make ``run`` go on from a checkpoint, to the length that it began with, whatever this machine's default."""
        self.network.load_state_dict(checkpoint["network"])
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.state.iteration, self.steps, self.curve = checkpoint["step"], checkpoint["steps"], checkpoint["curve"]
        self.state.epoch = self.state.iteration // EPOCH_LENGTH
        self.state.max_epochs = math.ceil(self.steps / EPOCH_LENGTH)

    def run(self) -> None:  # type: ignore[override]
        """Train to the last step."""
        if distributed.is_initialized():
            self._parallel = nn.parallel.DistributedDataParallel(self.network, gradient_as_bucket_view=True)
        self._parallel.train()
        with closing(self._batches()) as self.data_loader:
            if self.state.iteration < self.steps:
                super().run()
        self._parallel = self.network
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
        if step % EPOCH_LENGTH == 0 or step == self.steps:
            mean = torch.stack(self._losses).mean()
            # Weights that have diverged show in the next step's loss, but the last step has no next.
            weights = self.network.state_dict().values() if step == self.steps else ()
            if not all(value.isfinite().all() for value in (mean, *weights)):
                raise BoxNetError(f"training stopped at step {step}: the loss is not finite; lower the learning rate")
            self.curve.append((step, mean.item()))
            self._losses.clear()
        if step == self.steps and step % EPOCH_LENGTH:
            self.terminate()
        return loss.detach()
