"""The one optimisation loop: schedule, progress, resuming, mixed precision, several processes."""

import time

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm.auto import tqdm

from mvdzoo.devices import has_fast_bfloat16
from mvdzoo.training.recipe import Schedule
from mvdzoo.training.run import Run

SECONDS_BETWEEN_SAVES = 20.0  # the most work that a kill can lose
_STEPS_BETWEEN_CHECKS = 10  # each check of the clock makes the processes meet
_WARM_UP = 0.05  # of the steps, while the optimiser's moments settle


class Objective(nn.Module):
    """A stage of training. Whatever it needs in order to resume is in its state dict."""

    def forward(self, batch_size: int) -> Tensor:
        """The loss of one random batch."""
        raise NotImplementedError

    def begin_round(self, index: int) -> None:
        """Renew what depends on the whole data set."""

    def optimiser(self, weight_decay: float) -> torch.optim.Optimizer:
        parameters = [p for p in self.parameters() if p.requires_grad]
        return torch.optim.AdamW(parameters, weight_decay=weight_decay, fused=True)


def optimise(
    run: Run, name: str, objective: Objective, schedule: Schedule, n_items: int, time_share: float
) -> None:
    """Train `objective`, for at most `time_share` of what is left of the run's time budget."""
    steps = schedule.steps_for(n_items)
    if not steps:
        return
    objective.to(run.device)
    optimiser = objective.optimiser(schedule.weight_decay)
    step, done, rounds_begun, losses = 0, 0.0, 0, []
    if saved := run.from_leader(lambda: run.load(name)):
        objective.load_state_dict(saved["objective"])
        optimiser.load_state_dict(saved["optimiser"])
        step, done, rounds_begun, losses = saved["position"]
    module: nn.Module = objective
    if run.world_size > 1:
        module = DistributedDataParallel(objective, find_unused_parameters=True)
    batch_size = max(2, min(schedule.batch_size, max(n_items, 16)) // run.world_size)
    seconds, started, done_at_start = run.seconds_for(time_share), time.monotonic(), done
    last_save = started

    def share_state() -> None:
        if run.world_size > 1:
            # By way of the CPU, or each process would put a copy on the first one's GPU.
            state = run.from_leader(lambda: {k: v.cpu() for k, v in objective.state_dict().items()})
            objective.load_state_dict(state)

    def save() -> None:
        position = (step, done, rounds_begun, losses)
        state = {"objective": objective.state_dict(), "optimiser": optimiser.state_dict()}
        run.save(name, state | {"position": position})

    def clock_progress() -> float:
        elapsed = (time.monotonic() - started) / seconds if seconds else 0.0
        return done_at_start + (1 - done_at_start) * elapsed

    with tqdm(desc=name, total=steps, initial=int(done * steps), disable=not run.progress) as bar:
        while done < 1:
            if (index := int(done * schedule.rounds)) >= rounds_begun:
                run.reseed(name, "round", index)
                if run.leads:
                    with torch.no_grad():
                        objective.eval().begin_round(index)
                share_state()
                rounds_begun = index + 1
            objective.train()
            batch_losses = []
            for _ in range(max(1, min(_STEPS_BETWEEN_CHECKS, steps - step))):
                run.reseed(name, step, run.rank)
                rate = _rate(max(done, (step + 0.5) / steps))
                optimiser.param_groups[0]["lr"] = schedule.learning_rate * rate
                optimiser.zero_grad()
                loss = module(batch_size)
                loss.backward()
                optimiser.step()
                batch_losses.append(loss.detach())
                step += 1
                if seconds and run.from_leader(clock_progress) >= 1:  # a backbone's steps are long
                    break
            done = min(1.0, max(step / steps, run.from_leader(clock_progress) if seconds else 0))
            # The losses stay on the device, so that CUDA is not waited for.
            losses.append(torch.stack(batch_losses).mean())
            bar.update(int(done * steps) - bar.n)
            if done >= 1 or time.monotonic() - last_save >= SECONDS_BETWEEN_SAVES:
                save()
                last_save = time.monotonic()
    share_state()
    objective.eval()
    run.reseed(name, "over")  # the steps drew other numbers in each process, and on resuming
    run.history[name] = [round(float(loss), 4) for loss in losses]
    if not all(parameter.isfinite().all() for parameter in optimiser.param_groups[0]["params"]):
        raise FloatingPointError(f"The {name} stage diverged. Lower its learning rate.")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 for the heavy layers on a GPU that has it. It needs no loss scaling."""
    enabled = device.type == "cuda" and has_fast_bfloat16(device)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def _rate(done: float) -> float:
    return max(0.0, min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)))
