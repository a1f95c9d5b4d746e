"""One self-contained page: the verdict first, then the plots and the checks."""

import base64
import copy
import io
import math
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from bayesbandit import models, plots
from bayesbandit.bandit.bandit import Bandit
from bayesbandit.diagnostics.diagnosis import BanditDiagnosis
from bayesbandit.inference.archive import PathLike
from bayesbandit.plots.arms import RIDGES
from bayesbandit.report.spreadsheet import as_csv
from bayesbandit.text import printable

_TABLE_ROWS = 50
_RATE_MODELS = (
    models.BetaBernoulli,
    models.HierarchicalClicks,
    models.Logistic,
    models.SharedLogistic,
)
_STYLE: Any = {
    "svg.fonttype": "none",  # the browser's fonts know more scripts than Matplotlib's
    "svg.hashsalt": "bayesbandit",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def write_report(
    bandit: Bandit,
    path: PathLike,
    *,
    tolerance: float = 0.0,
    features: Any = None,
    title: str = "Experiment report",
    facts: Mapping[str, Any] | None = None,
    diagnosis: BanditDiagnosis | None = None,
) -> None:
    """Write an HTML page that needs no other file.

    `facts` are listed at its end. A `diagnosis` made before, with an audit say, is used as it is.
    """
    bandit = copy.deepcopy(bandit)  # one state for the whole page, while the original goes on
    summary, rows = bandit.summary(features), len(bandit.rows())
    can_stop = len(bandit.active_arms) > 1 and bandit.clock.half_life is None
    diagnosis = bandit.diagnose(features) if diagnosis is None else diagnosis
    is_rate = type(bandit.model) in _RATE_MODELS
    ranked = summary.sort_values(["p_best", "mean"], ascending=False)
    page = _template(float(summary["sd"].min()), is_rate).render(
        title=title,
        verdict=bandit.should_stop(tolerance, features) if can_stop else None,
        diagnosis=diagnosis,
        is_rate=is_rate,
        largest_gap=1.0 if is_rate else math.inf,  # a bound beyond it says nothing
        arms=list(ranked.head(_TABLE_ROWS).itertuples()),
        n_arms=len(summary),
        active=set(bandit.active_arms),
        images=_images(bandit, features, rows, diagnosis),
        csv=_data_url("text/csv", as_csv(summary)),
        facts={"Rows": f"{rows:,}", "Model": getattr(bandit.model, "__name__", bandit.model)}
        | ({} if features is None else {"Values are for": features})
        | dict(facts or {}),
    )
    Path(path).write_text(page, encoding="utf-8")


def _template(precision: float, is_rate: bool) -> jinja2.Template:
    loader = jinja2.PackageLoader("bayesbandit.report", ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    amount = partial(_amount, precision=precision, is_rate=is_rate)
    environment.filters |= {"name": printable, "chance": _chance, "amount": amount}
    return environment.get_template("page.html")


def _images(bandit: Bandit, features: Any, rows: int, diagnosis: BanditDiagnosis) -> dict[str, str]:
    inches = 1.2 + 0.45 * min(n_arms := len(bandit.arms), RIDGES)
    images = {
        "posteriors": _image(partial(plots.plot_posteriors, bandit, features=features), inches)
    }
    if rows > n_arms:  # totals by arm have no history
        images["p_best"] = _image(partial(plots.plot_p_best, bandit, features=features))
        images["allocation"] = _image(partial(plots.plot_allocation, bandit))
    if diagnosis.replicates:
        images["predictive"] = _image(partial(plots.plot_predictive, diagnosis))
    return images


def _image(draw: Callable[[Any], Any], height: float = 3.0) -> str:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw((figure := Figure((8.0, height), layout="constrained")).subplots())
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return _data_url("image/svg+xml", svg.getvalue())


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _amount(value: float, precision: float, is_rate: bool, unit: str = "%") -> str:
    """With as many decimals as a standard deviation of `precision` warrants."""
    scale = 100 if is_rate else 1
    decimals = 1 - math.floor(math.log10(scale * precision)) if 0 < precision < math.inf else 3
    return f"{scale * value:z,.{min(max(decimals, 0), 12)}f}" + unit * is_rate


def _chance(chance: float) -> str:
    return "over 99.9%" if chance > 0.999 else "under 0.1%" if chance < 0.001 else f"{chance:.1%}"
