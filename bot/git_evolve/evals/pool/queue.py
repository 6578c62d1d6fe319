"""The jobs that wait for a process, and which of those that have failed get another try."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from itertools import chain

from git_evolve.errors import EvolveError
from git_evolve.evals.pool.jobs import Job, JobGroup, Service
from git_evolve.evals.pool.pacing import CAUTIOUS_BATCH, Throttle
from git_evolve.evals.protocol import Answer, Failure


class Queue:
    """First come, first served, but a job that is tried again goes before those that are new."""

    def __init__(self, throttle: Throttle, warn: Callable[[str], None]) -> None:
        self._throttle, self._warn = throttle, warn
        self._again: dict[Job, None] = {}
        self._new: dict[Job, None] = {}
        self._largest = math.inf
        self._wrecking: set[str] = set()
        """Keys of the tasks that have crashed a batch of several."""
        self.by_service = Counter[Service]()

    def __len__(self) -> int:
        return len(self._again) + len(self._new)

    def __iter__(self) -> Iterator[Job]:
        return chain(self._again, self._new)

    def __contains__(self, job: Job) -> bool:
        return job in self._again or job in self._new

    def add(self, job: Job) -> None:
        (self._again if job.has_started else self._new)[job] = None
        self.by_service[job.group.service] += 1

    def remove(self, job: Job) -> None:
        del (self._again if job in self._again else self._new)[job]
        self.by_service[job.group.service] -= 1

    def first_ready(self, now: float, but: Collection[Service]) -> Job | None:
        ready = (job for job in self if job.group.service not in but and job.is_ready(now))
        if not self._throttle.is_down:
            return next(ready, None)
        # Scouts come from all over the queue, so that a few bad tasks do not look like an outage.
        return min(ready, key=lambda job: (job.retries, job.request.task.key), default=None)

    def batch(self, first: Job, size: float, now: float) -> list[Job]:
        """`first`, and the next jobs that can share its process."""
        service, batch = first.group.service, [first]
        name_of = service.tool.name_of
        names: set[Hashable] = {name_of(first.request)}
        size = min(size, self._largest_batch(first))
        for job in self:
            if len(batch) + 1 > size:
                break
            fits = job.group.service is service and self._largest_batch(job) > len(batch)
            # A process's replies are stored under one trial number.
            fits &= not service.metering or job.request.trial == first.request.trial
            if fits and job.is_ready(now) and (name := name_of(job.request)) not in names:
                batch.append(job)
                names.add(name)
                size = min(size, self._largest_batch(job))
        return batch

    def _largest_batch(self, job: Job) -> float:
        """A crash may waste a whole batch, so what is likely to crash goes alone."""
        group = job.group
        is_in_doubt = not group.is_answered and (group.duds or group.smoke)
        if is_in_doubt or job.request.task.key in self._wrecking:
            return 1
        return min(job.largest_batch, self._largest)

    def settle(self, job: Job, outcome: Answer | Failure, batch: int, now: float) -> None:
        """Put the job back or finish it. `batch` is how many its process had left unanswered."""
        group, earlier = job.group, job.failure
        job.failure = outcome if isinstance(outcome, Failure) else None
        if isinstance(outcome, Answer):
            group.is_answered = True
            again = False
        else:
            again = job.may_retry and self._deserves_retry(job, outcome, earlier, batch, now)
        if again and not group.fault and not group.is_hopeless:
            self.add(job)
        else:
            _finish(job)
        if group.is_hopeless:
            self.drop(lambda other: other.group is group, job.failure)

    def _deserves_retry(
        self, job: Job, failure: Failure, earlier: Failure | None, batch: int, now: float
    ) -> bool:
        match failure.kind:
            case "crash":
                if earlier and earlier.kind in ("suspect", "bystander"):
                    self._wrecking.add(job.request.task.key)
                job.group.duds.add(job.request.task.key)
                return False
            case "suspect" | "bystander":
                # The first is to blame if the runner works in order. If not, halving finds which.
                self._largest = CAUTIOUS_BATCH if failure.kind == "bystander" else self._largest
                job.largest_batch = 1 if failure.kind == "suspect" else max(batch // 2, 1)
                return True
            case "unstarted":
                return True
            case "stopped":
                return False
            case "error" if failure.has_ended_process or (failure.metered and job.retries):
                # Or a task that always meets it would starve the others of its process.
                job.largest_batch = 1
            case "denied":
                self._warn(failure.message)
                job.group.duds.add(job.request.task.key)
                return False
            case "malformed":
                self._warn(f"No usable result for {job.request}: {failure.message}")
                job.group.duds.add(job.request.task.key)
                # It was paid for, and will most likely come out the same: one more try is enough.
                if earlier and earlier.kind == "malformed":
                    return False
        job.not_before = now + self._throttle.backoff(job.retries)
        job.retries += 1
        return job.retries <= self._throttle.retries(failure)

    def drop(self, chosen: Callable[[Job], bool], failure: Failure | None = None) -> None:
        """Finish these waiting jobs with no further try."""
        for job in list(filter(chosen, self)):
            self.remove(job)
            if failure and failure.kind == "error":
                job.failure = failure
            _finish(job)

    def stop(self, group: JobGroup, fault: EvolveError) -> None:
        group.fault = group.fault or fault
        self.drop(lambda job: job.group is group)


def _finish(job: Job) -> None:
    job.is_done = True
    job.group.service.finish(job)
