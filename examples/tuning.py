"""Tunes a planner on `val` with Optuna, and then scores it once on `test`."""

import optuna

import trajsim


def main(data="demo", trials=20, episodes=None):
    shared = {"agent": "dwa", "data": data, "predictor": None, "episodes": episodes}

    def clean_rate(trial):
        parameters = {
            "sight": trial.suggest_float("sight", 0.3, 1.0),
            "clearance": trial.suggest_float("clearance", 0.05, 2.0, log=True),
        }
        run = trajsim.evaluate("court", split="val", parameters=parameters, **shared)
        return run.summary["clean_rate"]

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(clean_rate, n_trials=trials)
    return study, trajsim.evaluate("court", parameters=study.best_params, **shared)


if __name__ == "__main__":
    study, run = main()
    print(
        f"{run.label}: {study.best_value:.1%} clean on val, {run.summary['clean_rate']:.1%} on test"
    )
