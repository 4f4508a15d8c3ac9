"""The manual's recording rules, evaluated by Prometheus's own tool."""

import json
import re
import subprocess
from pathlib import Path

from tests.programs import require

RECIPES = Path(__file__).parents[2] / "docs/recipes.md"
P99, RATIO = "job:http_request_duration_seconds:p99", "job:http_errors:ratio"


def job(name, requests, errors):
    """Two instances, each with this many requests a minute, of which 2% take over 0.25 s."""
    buckets = {"0.25": 0.98 * requests, "0.5": requests, "+Inf": requests}
    steps = {f'http_request_duration_seconds_bucket{{le="{le}",': n for le, n in buckets.items()}
    steps["http_request_duration_seconds_count{"] = requests
    steps['http_requests_total{code="200",'] = requests - errors
    if errors:  # A client library makes this series at the first error.
        steps['http_requests_total{code="503",'] = errors
    return [
        {"series": f'{start}job="{name}",instance="{instance}"}}', "values": f"0+{step}x10"}
        for start, step in steps.items()
        for instance in "ab"
    ]


def test_the_rules_give_quantiles_and_ratios_of_the_jobs_that_have_traffic(tmp_path):
    require("promtool")
    [rules] = re.findall(r"^```yaml\n(.*?)^```", RECIPES.read_text(), re.M | re.S)
    (tmp_path / "rules.yml").write_text(rules)
    series = (
        job("failing", 1000, 50) + job("sound", 1000, 0) + job("quiet", 2, 1) + job("idle", 0, 0)
    )
    expected = {P99: {"failing": 375, "sound": 375}, RATIO: {"failing": 50, "sound": 0}}
    checks = [
        {
            "expr": f"round(1000 * {name})",
            "eval_time": "10m",
            "exp_samples": [{"labels": f'{{job="{j}"}}', "value": v} for j, v in values.items()],
        }
        for name, values in expected.items()
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", "test.yml"], cwd=tmp_path, check=True)
