"""Search both autoencoders' settings at each rate, and test the winners beside the baselines."""

import hashlib
import os
from functools import partial
from itertools import product
from typing import Any

import pandas as pd

import reknit
from reknit import progress
from reknit.files import read
from reknit.imputers.imputer import Imputer
from reknit.imputers.methods.base import Method, Task
from reknit.imputers.methods.dae_emergency import DaeEmergency
from reknit.imputers.methods.lstm_dae import LstmDae
from reknit.studies.checkpoint import Checkpoint
from reknit.studies.emergency.cases import Cases, Exam
from reknit.studies.emergency.presentation import present
from reknit.studies.emergency_cohort import emergency_cohort
from reknit.studies.output import Findings, Printable
from reknit.table.plan import Plan
from reknit.table.schema import Schema

RATES = (0.2, 0.3, 0.4, 0.5)
BASELINES = ("mean", "knn", "iterative", "tree", "linear")
MODELS = (DaeEmergency, LstmDae)
# Batch size, hidden layers and units. The paper lists only its winners, which are the first three.
SHAPES = (
    *((64, 1, 64), (16, 1, 64), (32, 1, 32), (64, 0, 64)),
    *((16, 0, 32), (32, 0, 16), (64, 2, 32), (32, 2, 16)),
)
SETTINGS: list[dict[str, Any]] = [
    {"learning_rate": rate, "batch_size": batch, "n_layers": layers, "n_units": units}
    for (batch, layers, units), rate in product(SHAPES, (0.0001, 0.001, 0.01))
]
TRIAL_STEPS, FULL_STEPS = 500, 5_000
QUICK_ROWS, QUICK_TRIAL_STEPS, QUICK_FULL_STEPS = 3_000, 150, 1_000
QUICK_SETTINGS = [SETTINGS[number] for number in (1, 8, 11)]


def run(
    folder: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    quick: bool = False,
    seed: int = 0,
    trial_steps: int | None = None,
) -> Printable:
    """`trial_steps` bounds the training of each searched setting. The winner is trained anew."""
    table = emergency_cohort(seed=seed) if data is None else read(data)
    if quick and len(table) > QUICK_ROWS:
        table = table.sample(QUICK_ROWS, random_state=seed)
    cases = Cases.read(table)
    settings = QUICK_SETTINGS if quick else SETTINGS
    trial_steps = trial_steps or (QUICK_TRIAL_STEPS if quick else TRIAL_STEPS)
    full_steps = max(trial_steps, QUICK_FULL_STEPS if quick else FULL_STEPS)
    findings = Findings(folder, "Emergency vitals")
    done = Checkpoint(findings.folder, _fingerprint(cases, quick, seed, trial_steps))
    exams = {rate: cases.exam(rate, seed) for rate in RATES}

    searched, results = [], {}
    with progress.task("Searching", len(RATES) * len(MODELS) * len(settings)) as advance:
        for (rate, exam), model in product(exams.items(), MODELS):
            losses, task = [], Task(Plan.infer(exam.training, Schema()).columns, seed)
            for setting in settings:
                work = partial(
                    _validation_loss, model(**setting, max_steps=trial_steps), exam, task
                )
                losses.append(done.step(f"{model.name} {rate} {setting}", work))
                advance(1)
            best = settings[losses.index(min(losses))]
            searched += [
                {"method": model.name, "rate": rate, **setting}
                | {"validation_loss": loss, "chosen": setting == best}
                for setting, loss in zip(settings, losses, strict=True)
            ]
            winner = model(**best, max_steps=full_steps)
            # Its error comes from forcing each row to sum to 1, which more steps cannot mend.
            softmax = model(**best, output="softmax", max_steps=trial_steps)
            for name, method in ((model.name, winner), (f"{model.name}, softmax", softmax)):
                results[name, rate] = done.step(f"{name} {rate}", partial(_sit, exam, method, seed))
    for name, (rate, exam) in product((*BASELINES, "auto"), exams.items()):
        results[name, rate] = done.step(f"{name} {rate}", partial(_sit, exam, name, seed))

    n_rows, n_columns = cases.measurements.shape
    findings.say(
        f"{'Simulated' if data is None else 'Your'} data: {n_rows:,} rows and {n_columns} "
        f"measurements, with {len(exams[RATES[0]].truth):,} complete rows as the test set. Each of "
        f"{len(settings)} settings trained for at most {trial_steps:,} steps. The best on the "
        f"validation rows was trained anew, with early stopping, for at most {full_steps:,} "
        f"({trial_steps:,} with a softmax output)."
    )
    present(findings, results, pd.DataFrame(searched), cases.diagnosis)
    return findings.finish()


def _fingerprint(cases: Cases, *options: object) -> str:
    digest = hashlib.sha256(repr([reknit.__version__, *cases.measurements, *options]).encode())
    digest.update(cases.measurements.to_numpy().tobytes() + cases.rare.tobytes())
    return digest.hexdigest()[:12]


def _validation_loss(method: Method, exam: Exam, task: Task) -> float:
    method.fit(exam.training.to_numpy(), task)
    assert method.history is not None
    return min(method.history.held_out)


def _sit(exam: Exam, method: str | Method, seed: int) -> dict[str, Any]:
    imputer = Imputer(method, rounding=False, random_state=seed, fill_anyway=True)
    filled = imputer.fit(exam.training).transform(exam.gappy).to_numpy(float)
    steps = imputer.history_.steps[-1] if imputer.history_ else None
    return {"errors": exam.errors(filled), "curves": exam.curves(filled), "steps": steps}
