"""Effective draws per second of `auto`, beside nutpie, MCMCpack and JAGS.

python benchmarks/samplers.py [WORD ...]    # only workloads whose name has one of the words
"""

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
from arviz_stats.base import array_stats
from timing import one_core
from workloads import WORKLOADS

import srai_ppl as sp

REPEAT_SECONDS = 4  # a sampler runs again with a new seed within this long
HEATS, FINALS = 3, 15  # the most runs of each peer, and then of the best one and of ours
MOST_DISAGREEMENT = 5  # Monte Carlo standard errors, between the means of the main parameters


@dataclass
class Result:
    speed: float
    seconds: float
    draws: dict  # of the main parameters, by variable, shaped (element, chain, draw)


def by_element(draws):
    flat = np.moveaxis(np.asarray(draws).reshape(4, 1000, -1), -1, 0)
    return np.ascontiguousarray(flat[flat.std(axis=(1, 2)) > 1e-12 * np.abs(flat).max()])


def once(sample, seed):
    """`sample(seed)` returns draws by variable, and its seconds."""
    values, seconds = sample(seed)
    draws = {name: by_element(value) for name, value in values.items()}
    least = min(array_stats.ess(each, method="bulk").min() for each in draws.values())
    main = {name: each for name, each in draws.items() if len(each) <= 100}
    return Result(least / seconds, seconds, main)


def measure(samples, most):
    """Each sampler's run of median speed. They take turns, since the machine's pace drifts."""
    runs = [[] for _ in samples]
    for seed in range(1, most + 1):
        for sample, results in zip(samples, runs, strict=True):
            if sum(result.seconds for result in results) < REPEAT_SECONDS:
                results.append(once(sample, seed))
    return [sorted(results, key=lambda run: run.speed)[len(results) // 2] for results in runs]


def ours(template, seed):
    began = time.perf_counter()
    fit = sp.fit(template(), seed=seed, progress=False)
    return dict(fit["posterior"].data_vars), time.perf_counter() - began


def with_nutpie(compiled, names, adaptation, timeout, seed):
    began = time.perf_counter()
    sampler = nutpie.sample(
        compiled, draws=1000, tune=400, chains=4, cores=1, seed=seed, save_warmup=False,
        progress_bar=False, adaptation=adaptation, blocking=False,
    )  # fmt: skip
    try:
        fit = sampler.wait(timeout=timeout)
    except TimeoutError:
        sampler.cancel()
        raise
    seconds = time.perf_counter() - began
    return {name: fit["posterior"][name] for name in names}, seconds


def with_r(table, call, names, seed):
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "data.csv"), Path(folder, "draws")
        table.to_csv(data, index=False)
        command = ["Rscript", Path(__file__).with_name("peers.R"), data, out, call, *names]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        header, seconds = printed.strip().splitlines()[-2:]
        columns = np.array([column.split("[")[0] for column in header.split()])
        draws = np.fromfile(out).reshape(4, 1000, -1)
    if call.startswith("model"):
        return {name: draws[:, :, columns == name] for name in names}, float(seconds)
    variance = columns == "sigma2"
    sigma = {"sigma": np.sqrt(draws[:, :, variance])} if variance.any() else {}
    return {"beta": draws[:, :, ~variance]} | sigma, float(seconds)


def disagreement(first, second):
    """The largest difference of means, in Monte Carlo standard errors."""
    largest = 0.0
    for name in first.draws.keys() & second.draws.keys():
        a, b = first.draws[name], second.draws[name]
        error = np.hypot(array_stats.mcse(a), array_stats.mcse(b))
        largest = max(largest, np.max(np.abs(a.mean((1, 2)) - b.mean((1, 2))) / error))
    return largest


def race(name, workload, target):
    names = list(ours(workload.template, seed=0)[0])  # this also compiles
    samples, peers = {}, {}
    for form, model in workload.pymc().items():
        compiled = nutpie.compile_pymc_model(model)
        metrics = [("nutpie low-rank", "low_rank"), ("nutpie", "diag")]
        # The likelier winner goes first, since it sets how long the other may take.
        for label, adaptation in metrics[:: 1 if compiled.n_dim <= 50 else -1]:
            # A run that takes this long can't win, even with two effective draws for each draw.
            hopeless = 8000 / max((peer.speed for peer in peers.values()), default=1e-2)
            sample = partial(with_nutpie, compiled, names, adaptation)
            samples[label + form] = partial(sample, None)
            with suppress(TimeoutError):
                (peers[label + form],) = measure([partial(sample, hopeless)], HEATS)
    if workload.r_peer and shutil.which("Rscript"):
        label, table, call = workload.r_peer
        samples[label] = partial(with_r, table, call, names)
        (peers[label],) = measure([samples[label]], HEATS)
    best = max(peers, key=lambda label: peers[label].speed)
    if peers[best].seconds < 1:
        us, peers[best] = measure([partial(ours, workload.template), samples[best]], FINALS)
    else:
        (us,) = measure([partial(ours, workload.template)], FINALS)
    print(
        name,
        {label: round(peer.speed) for label, peer in peers.items()},
        round(us.speed),
        file=sys.stderr,
    )
    return {
        "Workload": name,
        "Ours, ESS/s": us.speed,
        "Ours, seconds": us.seconds,
        "Best peer": best,
        "Peer, ESS/s": peers[best].speed,
        "Ratio": us.speed / peers[best].speed,
        "Goal": target,
        "Answers agree": "yes" if disagreement(us, peers[best]) < MOST_DISAGREEMENT else "NO",
    }


def run(words=()):
    rows = []
    with one_core(), warnings.catch_warnings():
        warnings.simplefilter("ignore", sp.ModelWarning)
        for name, (make, target) in WORKLOADS.items():
            if not words or any(word in name for word in words):
                try:
                    rows.append(race(name, make(), target))
                except FileNotFoundError:
                    print(f"{name}: left out, since its data are absent", file=sys.stderr)
    return rows


if __name__ == "__main__":
    print(pd.DataFrame(run(sys.argv[1:])).to_string(index=False, float_format="{:.4g}".format))
