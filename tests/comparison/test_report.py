import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from known_laws import chains, off_by
from matplotlib.figure import Figure
from scipy import stats

import srai_ppl as sp
from srai_ppl.comparison.panels import kernel_density
from srai_ppl.comparison.pictures import draw_ranks
from srai_ppl.comparison.report import fit_report
from srai_ppl.results.tree import dataset, tree

pytestmark = pytest.mark.filterwarnings("error")


class Page(HTMLParser):
    """A report's visible text, tags, addresses, and the text inside its SVG pictures."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.addresses, self.drawn = "", set(), [], set()
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        for address in (value for key, value in attrs if key in ("src", "href")):
            self.addresses.append(address)
            if address.startswith("data:image/svg") and not address.endswith(","):
                picture = ElementTree.fromstring(base64.b64decode(address.partition(",")[2]))
                self.drawn |= {item.text for item in picture.findall(".//{*}text")}

    def handle_data(self, data):
        self.text += data


def fit_of(seed, labels, shift=0.0, **attrs):
    rng = np.random.default_rng(seed)
    arrays = {
        "beta": rng.normal(shift, 1, (2, 800, len(labels))),
        "count": rng.poisson(2, (2, 800)),
    }
    posterior = dataset(arrays, {"beta": ["term"]}, {"term": labels})
    return tree({"posterior": posterior}, {"seconds": 0.5, **attrs})


def test_a_comparison_is_one_file_in_which_names_stay_text(tmp_path):
    labels = ["<script>", r"$\frac$", "価格"]
    methods = {
        "<b>good</b>": fit_of(1, labels),
        "$bad^$": fit_of(2, labels, [0, 1, 0], independent=1),
        "broken": {"<i>": np.zeros((2, 9))},
    }
    open_figures = plt.get_fignums()
    result = sp.compare("y ~ <script>", methods, fit_of(0, labels, independent=1))
    page = Page(result.to_html(tmp_path / "report.html"))
    assert result.sentence in page.text
    assert "y ~ <script>" in page.text
    assert "The draws hold <i>" in page.text
    assert not page.tags & {"script", "b", "iframe"}
    assert {"beta[<script>]", r"beta[$\frac$]", "beta[価格]", "$bad^$"} <= page.drawn
    assert all(address.startswith("data:") for address in page.addresses)
    assert not re.search(r"url\(|@import|https?://", page.source)
    for part in ("Posteriors", "Forest plot", "Speed", "Trace", "Ranks", "Autocorrelation"):
        assert part in page.text
    assert "$bad^$" not in page.text.partition("Speed")[2].partition("Chains")[0]
    assert plt.get_fignums() == open_figures

    figure = result.plot([r"beta[$\frac$]", "count"])
    figure.savefig(tmp_path / "plot.png")
    assert [axes.get_title() for axes in figure.axes[::2]] == [r"beta[$\frac$]", "count"]
    plt.close(figure)


def test_hundreds_of_variables_show_as_the_main_and_the_worst(tmp_path):
    labels = [f"g{place}" for place in range(400)]
    methods = {"off": fit_of(1, labels, np.arange(400) == 321, independent=1)}
    result = sp.compare(None, methods, fit_of(0, labels, independent=1))
    page = Page(result.to_html(tmp_path / "report.html"))
    assert "beta[g321] differs in off count" in page.text
    assert "6 of 401 variables" in page.text
    assert len(page.source) < 500_000


def test_a_report_is_written_when_everything_failed(tmp_path):
    result = sp.compare(None, {"a": {"x": np.zeros(5)}}, "a")
    assert "a failed." in Page(result.to_html(tmp_path / "report.html")).text
    with pytest.raises(sp.ModelError, match="nothing to plot"):
        result.plot()


@pytest.mark.parametrize("value", [3.0, np.nan])
def test_useless_draws_still_make_a_report(tmp_path, value):
    draws = {"x": np.full((2, 100), value)}
    result = sp.compare(None, {"a": draws, "b": dict(draws)}, "a")
    assert "b is inconclusive" in Page(result.to_html(tmp_path / "report.html")).text


@pytest.mark.parametrize(
    ("shift", "method", "heading"),
    [
        (0, "exact", "independent draws from the posterior"),
        (0, "laplace", "This is an approximation"),
        (np.array([0, 3])[:, None, None], "gibbs", "has not converged: beta[<script>] has R-hat"),
    ],
)
def test_a_fit_report_says_how_far_to_trust_the_fit(tmp_path, shift, method, heading):
    fit = fit_of(0, ["<script>"], shift, method=method, independent=int(method != "gibbs"))
    page = Page(fit_report(fit, "y ~ x", tmp_path / "fit.html"))
    assert heading in page.text
    assert f"{sp.summary(fit).loc['count', 'mean']:.2f}" in page.text
    assert "script" not in page.tags


def test_a_correlation_is_shown_once_and_its_diagonal_is_not_counted(tmp_path):
    def with_correlation(seed, shift):
        fit = fit_of(seed, ["a", "b", "c"], shift, independent=1)
        r = np.random.default_rng(seed).normal(3 * shift, 1, (2, 800, 1, 1))
        fit["posterior"]["corr"] = dataset({"corr": np.where(np.eye(2), 1, r)})["corr"]
        return fit

    result = sp.compare(None, {"off": with_correlation(1, 1)}, with_correlation(0, 0))
    assert result.featured(6) == ["corr[0, 1]", "count", "beta[a]", "beta[b]", "beta[c]"]
    text = Page(result.to_html(tmp_path / "report.html")).text
    assert "6 variables were compared" in text and "5 of 6 variables differ" in text
    text = Page(fit_report(with_correlation(0, 0), None, tmp_path / "fit.html")).text
    assert "corr[0, 1]" in text and "corr[1, 0]" not in text and "corr[0, 0]" not in text


def made_up_draws(rng, sizes, flaw):
    """Draws of variables of these sizes, in which `flaw` spoils some elements or the whole."""
    shape = {"short": (1, 3), "one chain": (1, 500)}.get(flaw, (2, 500))
    draws = {f"v{place}": rng.normal(size=(*shape, size)) for place, size in enumerate(sizes)}
    for values in draws.values():
        spoilt = rng.random(values.shape[2]) < 0.3
        if flaw == "shifted":
            values[..., spoilt] += 2
        elif flaw == "far":
            values[..., spoilt] *= 1e200
        elif flaw == "apart":
            values[0, :, spoilt] += 5
        elif flaw == "few values":
            values[..., spoilt] = rng.choice([0.1, 0.2, 0.7], (*shape, 1), p=[0.98, 0.01, 0.01])
        elif flaw in ("stuck", "infinite", "missing"):
            values[..., spoilt] = {"stuck": 1.5, "infinite": np.inf, "missing": np.nan}[flaw]
    if flaw == "partial":
        del draws["v0"]
    return {"v0": np.zeros(3)} if flaw == "misshapen" else draws


FLAWS = [
    *("shifted", "far", "apart", "few values", "stuck", "infinite", "missing"),
    *("short", "one chain", "partial", "misshapen"),
]


@pytest.mark.parametrize("flaw", ["none", *FLAWS])
def test_any_number_of_variables_and_any_verdicts_make_a_report(tmp_path, monkeypatch, flaw):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)  # most of the time
    rng = np.random.default_rng(list(flaw.encode()))
    sizes = rng.choice([1, 2, 5, 7, 17, 18, 19, 40], rng.integers(1, 4))
    methods = {name: made_up_draws(rng, sizes, name) for name in rng.choice(FLAWS, 2).tolist()}
    methods["shifted"] = made_up_draws(rng, sizes, "shifted")
    result = sp.compare(None, methods, made_up_draws(rng, sizes, flaw))
    text = Page(result.to_html(tmp_path / "report.html")).text
    assert result.sentence in text
    assert all(label in text for label in result.featured(6))


@pytest.mark.parametrize("size", [7, 18, 20])
def test_a_panel_need_not_be_among_the_rows_of_the_forest(tmp_path, size):
    """A variable that is too large for the panels gives them its worst elements, not its first."""
    labels = [f"g{place}" for place in range(size)]
    methods = {"off": fit_of(1, labels, 0.03 * np.arange(size), independent=1)}
    result = sp.compare(None, methods, fit_of(0, labels, independent=1))
    text = Page(result.to_html(tmp_path / "report.html")).text
    assert all(label in text for label in result.featured(6))
    text = Page(fit_report(methods["off"], None, tmp_path / "fit.html")).text
    assert f"6 of {size + 1} variables" in text


def test_the_worst_pair_is_drawn_and_every_method_shows_the_same_chains(tmp_path):
    draws, reference = off_by(0, 0.9)(np.random.default_rng(0), 3)
    methods = {"loose": draws, "shifted": {"x": reference["x"][::-1] + np.array([0, 0, 1])}}
    page = Page(sp.compare(None, methods, reference).to_html(tmp_path / "report.html"))
    assert "loose this pair differs The correlation of x[0] and x[1]" in page.text
    assert "The scatter of x[0] &amp; x[1] under loose" in page.source
    for name in (*methods, "reference"):
        assert all(f"Ranks of x[{place}] under {name}" in page.source for place in (0, 2))


@pytest.mark.parametrize(("centres", "sd"), [([0], 1), ([-5, 5], 0.05), ([-5, 0, 40], 0.1)])
def test_a_density_is_as_narrow_as_its_modes(centres, sd):
    rng = np.random.default_rng(0)
    draws = rng.choice(centres, (4, 1000)) + sd * chains(rng, 0.5, 1)[..., 0]
    grid, density = kernel_density(draws, draws.min(), draws.max())
    truth = stats.norm.pdf(grid[:, None], centres, sd).mean(axis=1)
    assert np.trapezoid(abs(density - truth), grid) < 0.15


def test_the_rank_band_holds_chains_that_have_mixed_and_no_others():
    axes = Figure().subplots()

    def is_inside(draws):
        draw_ranks(axes, draws)
        outline = axes.collections[-1].get_paths()[0]
        lines = axes.lines[-len(draws) :]
        return all(outline.contains_points(line.get_xydata()[2:-1]).all() for line in lines)

    draws = chains(np.random.default_rng(0), 0.5, 100)
    assert sum(is_inside(draws[..., k]) for k in range(100)) >= 95 - 4 * np.sqrt(100 * 0.05 * 0.95)
    assert not is_inside(draws[..., 0] + np.c_[[1.5, 0, 0, 0]])
