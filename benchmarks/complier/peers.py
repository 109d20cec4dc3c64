"""The usual confidence sets, written apart from ivbits, on dense matrices. Each returns its width and if it misses."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegression


class Linear:
    """A drawn study's columns, net of its controls, and scaled by the root of any weights."""

    def __init__(self, rows, options):
        def names(role):
            given = options.get(role, [])
            return [given] if isinstance(given, str) else list(given)

        self.rows, self.covariates, self.fixed = rows, names("covariates"), names("fixed_effects")
        self.weight = rows[options["weight"]].to_numpy() if "weight" in options else np.ones(len(rows))
        self.clusters = [pd.factorize(rows[name])[0] for name in names("cluster")]
        z = rows[names("instrument")]
        judged = z.shape[1] == 1 and z.dtypes.iloc[0].kind == "i" and z.nunique().iloc[0] > 2
        z = pd.get_dummies(z.iloc[:, 0]) if judged else z
        first, *others = [pd.factorize(rows[name])[0] for name in self.fixed] or [np.zeros(len(rows), int)]

        def within(values):
            totals = pd.DataFrame(values * self.weight[:, None]).groupby(first).sum().to_numpy()
            return (values - (totals / np.bincount(first, self.weight)[:, None])[first]) * self.weight[
                :, None
            ] ** 0.5

        dummies = [np.eye(one.max() + 1)[one] for one in others]
        controls = _basis(within(np.column_stack([rows[self.covariates].to_numpy(float), *dummies])))
        net = within(np.column_stack([rows[["y", "x"]], z]).astype(float))
        net -= controls @ (controls.T @ net)
        self.responses, self.basis = net[:, :2], _basis(net[:, 2:])
        nested = any(pd.Series(way).groupby(first).nunique().max() == 1 for way in self.clusters)
        self.terms = controls.shape[1] + (1 if nested else first.max() + 1)
        units = min((way.max() + 1 for way in self.clusters), default=len(rows))
        self.critical = stats.t.ppf(0.975, units - 1)
        self.correction = (len(rows) - 1) / (len(rows) - self.terms - 1) * units / (units - 1)

    def covariance(self, scores):
        ways = [(1, way) for way in self.clusters or [np.arange(len(scores))]]
        ways += [(-1, pd.factorize(ways[0][1] * len(scores) + ways[1][1])[0])] if len(ways) == 2 else []
        totals = [(sign, np.column_stack([np.bincount(way, one) for one in scores.T])) for sign, way in ways]
        return sum(sign * one.T @ one for sign, one in totals)

    def anderson_rubin(self, truth):
        """The robust t test of the instrument in a regression of Y − τ·X, with HC1 or CR1."""
        totals = self.basis[:, 0] @ self.responses
        errors = self.responses - self.basis * totals
        return _fieller(totals, self.correction * self.covariance(self.basis * errors), self.critical, truth)

    def aipw(self, truth):
        """The same for the LATE: cell means within strata, or else a logistic score and a line in each arm."""
        rows, responses = self.rows, self.rows[["y", "x"]]
        if self.fixed:
            rows = rows[rows.groupby(self.fixed[0]).z.transform("nunique") == 2]
            responses, stratum = rows[["y", "x"]], rows[self.fixed[0]]
            chance = rows.z.groupby(stratum).transform("mean").to_numpy()
            means = [
                responses[rows.z == arm].groupby(stratum).mean().loc[stratum].to_numpy() for arm in (0, 1)
            ]
        else:
            values = np.column_stack([np.ones(len(rows)), rows[self.covariates]])
            chance = (
                LogisticRegression(C=np.inf).fit(values[:, 1:], rows.z).predict_proba(values[:, 1:])[:, 1]
            )
            means = [
                values @ np.linalg.lstsq(values[rows.z == arm], responses[rows.z == arm])[0] for arm in (0, 1)
            ]
        z = rows.z.to_numpy()[:, None]
        inverse = (z - chance[:, None]) / (chance * (1 - chance))[:, None]
        scores = means[1] - means[0] + inverse * (responses.to_numpy() - np.where(z, means[1], means[0]))
        centred = pd.DataFrame(scores - scores.mean(axis=0), rows.index)
        if self.fixed and len(rows) < 20 * stratum.nunique():
            centred = centred.groupby(stratum).sum()
        return _fieller(scores.sum(axis=0), (centred.T @ centred).to_numpy(), 1.96, truth)

    def two_stage(self, truth):
        return self._wald(self.basis @ (self.basis.T @ self.responses[:, 1]), truth)

    def jive(self, truth):
        """The improved JIVE of Ackerberg and Devereux, with its usual robust error."""
        leverage, treatment = (self.basis**2).sum(axis=1), self.responses[:, 1]
        return self._wald(
            (self.basis @ (self.basis.T @ treatment) - leverage * treatment) / (1 - leverage), truth
        )

    def likelihood_ratio(self, truth):
        """Moreira's conditional test, from ivmodels. It takes the variances to be equal, and the rows independent."""
        from ivmodels.tests import inverse_conditional_likelihood_ratio_test as invert

        found = invert(self.basis, self.responses[:, 1:], self.responses[:, 0], fit_intercept=False, tol=1e-3)
        return found.length(), not any(lower <= truth <= upper for lower, upper in found.boundaries)

    def _wald(self, instrument, truth):
        crossed = instrument @ self.responses
        estimate = crossed[0] / crossed[1]
        variance = self.covariance((instrument * (self.responses @ [1, -estimate]))[:, None]).item()
        margin = self.critical * np.sqrt(abs(variance) * self.correction) / abs(crossed[1])
        return 2 * margin, abs(estimate - truth) > margin


def _basis(columns):
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > 1e-9 * values.max(initial=0)
    return columns @ (vectors[:, kept] / values[kept] ** 0.5)


def _fieller(totals, covariance, critical, truth):
    form = np.outer(totals, totals) - critical**2 * covariance
    finite = form[1, 1] > 0 >= np.linalg.det(form)
    return 2 * np.sqrt(-np.linalg.det(form)) / form[1, 1] if finite else np.inf, np.array(
        [1, -truth]
    ) @ form @ [1, -truth] > 0
