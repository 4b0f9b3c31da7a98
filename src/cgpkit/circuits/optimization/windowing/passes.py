"""One pass, for gates or for mapped nodes: annealing its windows, proving them, and inserting them.

A pass's windows and their lengths are fixed before any is annealed, and they count in that order. So the
thread count has no effect, and a stopped search keeps the windows before the first unfinished one.
"""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from cgpkit.circuits.optimization.windowing.insertion import Patch, PatchInserter, insert_patches
from cgpkit.circuits.optimization.windowing.partitioning import Window
from cgpkit.circuits.verification.logic import EquivalenceChecker, PollCallback, ProofCancelled
from cgpkit.circuits.verification.steps import Lemma, ProofNetwork, prove_insertion
from cgpkit.runtime.budget import Stop
from cgpkit.runtime.driver import Driver
from cgpkit.runtime.slices import Chain, advance

_SLICE_LENGTH = 20_000


class WindowResult(NamedTuple):
    patch: Patch
    lemma: Lemma | None  # None if the proof exceeded its conflict limit, or the circuit is approximate
    failed_attempts: int = 0  # of the patch's gates

    @classmethod
    def from_proof(cls, window: Window, patch: Patch, lemma: Lemma | None) -> WindowResult:
        """A patch without a lemma gains nothing."""
        patch = patch if lemma else patch._replace(gain=0)
        return cls(patch, lemma, 0 if patch.gain > 0 else window.failed_attempts + 1)


class WindowPass:
    """The windows of a pass, and the `results` of a prefix of them."""

    def __init__(self, windows: list[Window]) -> None:
        self.windows, self.results = windows, list[WindowResult]()

    @property
    def evaluations(self) -> int:
        return sum(window.length for window in self.windows[: len(self.results)])

    @property
    def is_finished(self) -> bool:
        return len(self.results) == len(self.windows)

    def anneal_windows[Worker](
        self,
        driver: Driver,
        max_evaluations: int,
        get_workers: Callable[[int], Sequence[Worker]],
        anneal_window: Callable[[Window, Worker], WindowResult],
    ) -> Stop | None:
        """Extend `results` until the pass has `max_evaluations`, or to the first window that is cancelled.

        Each worker gets a thread, and takes the next window that no other has taken.

        Returns:
            `Stop.EVALUATIONS` if the next window does not fit.
        """
        results, ends = self.results, itertools.accumulate(window.length for window in self.windows)
        affordable_count = sum(end <= max_evaluations for end in ends)
        pending_indices, finished = iter(range(len(results), affordable_count)), dict[int, WindowResult]()

        def run_worker(worker: Worker) -> None:
            with suppress(ProofCancelled):  # the window stays unfinished
                for index in pending_indices:
                    finished[index] = anneal_window(self.windows[index], worker)

        def collect_results() -> None:
            while len(results) in finished:
                results.append(finished.pop(len(results)))

        if (thread_count := min(driver.thread_count, affordable_count - len(results))) > 0:
            driver.run_tasks([partial(run_worker, one) for one in get_workers(thread_count)], collect_results)
        return Stop.EVALUATIONS if affordable_count <= len(results) < len(self.windows) else None


def run_chain(chain: Chain, length: int, poll: PollCallback) -> None:
    """Advance `chain` to `length` evaluations, unless `poll` raises."""
    while chain.evaluations < length:
        poll()
        advance(chain, min(chain.evaluations + _SLICE_LENGTH, length))


class _ProvableView(Protocol):
    @property
    def wiring(self) -> ProofNetwork: ...


def insert_results[View: _ProvableView, Inserter: PatchInserter](
    old: View,
    results: Sequence[WindowResult],
    create_inserter: Callable[[View, list[Patch]], Inserter],
    create_view: Callable[[Inserter, Sequence[WindowResult]], tuple[View, set[int]]],
    checker: type[EquivalenceChecker] | None,
) -> View:
    """Insert the patches, except those that close a cycle or are rejected, and prove the new network.

    Args:
        create_view: Returns the new network, and the patches to reject, counted from 1.
        checker: None for an approximate circuit, which has no lemmas.
    """
    results = [result for result in results if result.lemma or not checker]
    while True:
        inserter = create_inserter(old, [result.patch for result in results])
        insert_patches(inserter)
        rejected_ids = set(np.flatnonzero(inserter.closes_cycle).tolist())
        if not rejected_ids:
            view, rejected_ids = create_view(inserter, results)
            if not (rejected_ids and results):
                break
        results = [result for patch_id, result in enumerate(results, 1) if patch_id not in rejected_ids]
    if checker:
        lemmas, order = [one.lemma for one in results if one.lemma], inserter.order[: inserter.visited_count]
        prove_insertion(old.wiring, lemmas, order.tolist(), view.wiring, checker=checker)
    return view
