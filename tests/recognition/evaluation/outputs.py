"""Helpers that run a protocol through the command line and parse its outputs."""

import csv
import json
import re

import numpy as np


def evaluate_json(run_cli, *arguments):
    status, output, errors = run_cli("evaluate", *arguments, "--json")
    assert status == 0, errors
    return json.loads(output)


def evaluate_with_outputs(run_cli, tmp_path, *arguments):
    """Return the JSON result, the rows of `--probes`, and the plot titles of `--report`."""
    probes_path = tmp_path / "probes.csv"
    report_path = tmp_path / "report.html"
    result = evaluate_json(run_cli, *arguments, "--probes", probes_path, "--report", report_path)
    plots_html = report_path.read_text("utf-8").split("<h2>")[0]
    return result, read_rows(probes_path), re.findall(r'<img alt="(.*?)"', plots_html)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def filter_rows(rows, **cells):
    return [row for row in rows if cells.items() <= row.items()]


def compute_accept_rates(rows, **cells):
    """Return the DIR and the FAR of the `rows` that match `cells`; None without such probes."""
    rows = filter_rows(rows, **cells)
    genuine = [row["answer"] == row["truth"] for row in rows if row["truth"]]
    impostor = [row["answer"] != "" for row in filter_rows(rows, truth="")]
    return tuple(np.mean(flags) if flags else None for flags in (genuine, impostor))


def compute_accuracy(rows):
    return np.mean([row["answer"] == row["truth"] for row in rows])
