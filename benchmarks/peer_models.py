"""The workloads as a PyMC user would write them by hand, and as JAGS takes them."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def observe_hurdle(name, eta, y, p_zero, alpha=None, sigma=None):
    """The two parts on their own rows, which is much quicker than PyMC's `Hurdle` mixtures."""
    eta, positive = eta[np.flatnonzero(y)], y[y > 0]
    pm.Binomial("zeros", len(y), p_zero, observed=len(y) - len(positive))
    if name == "hurdle_gamma":
        pm.Gamma("y", alpha, alpha * pm.math.exp(-eta), observed=positive)
    elif name == "hurdle_lognormal":
        pm.Normal("y", eta, sigma, observed=np.log(positive))
    else:
        mu = pm.math.exp(eta)
        law = pm.Poisson if alpha is None else partial(pm.NegativeBinomial, alpha=alpha)
        law("y", mu=mu, observed=positive)
        hazard = mu if alpha is None else alpha * (mu / alpha).log1p()
        pm.Potential("above_zero", -pm.math.log1mexp(-hazard).sum())


def observe(name, eta, y, trials, link="logit", **extra):
    """The response, as a PyMC user would write it."""
    mu, p, psi = pm.math.exp(eta), pm.math.invlogit(eta), 1 - extra.get("p_zero", 0)
    if name.startswith("hurdle"):
        return observe_hurdle(name, eta, y, **extra)
    kappa, alpha = extra.get("kappa", 1), extra.get("alpha", 1)
    if name == "weibull":  # on the log scale, which is quicker than `pm.Weibull`
        z = alpha * (np.log(y) - eta)
        return pm.Potential("y", len(y) * pm.math.log(alpha) + (z - pm.math.exp(z)).sum())
    success = {"p": pm.math.invprobit(eta)} if link == "probit" else {"logit_p": eta}
    if link == "probit in logs":  # slower, but it doesn't round to 0 or 1 under separation
        normal = pm.Normal.dist()
        success = {"logit_p": pm.logcdf(normal, eta) - pm.logcdf(normal, -eta)}
    ordered = pm.OrderedProbit if link == "probit" else pm.OrderedLogistic
    laws = {
        "gaussian": partial(pm.Normal, mu=eta, **extra),
        "bernoulli": partial(pm.Bernoulli, **success),
        "binomial": partial(pm.Binomial, n=trials, **success),
        "poisson": partial(pm.Poisson, mu=mu),
        "negative_binomial": partial(pm.NegativeBinomial, mu=mu, alpha=alpha),
        "ordinal": partial(ordered, eta=eta, compute_p=False, **extra),
        "student_t": partial(pm.StudentT, mu=eta, **extra),
        "gamma": partial(pm.Gamma, alpha=alpha, beta=alpha * pm.math.exp(-eta)),
        "lognormal": partial(pm.LogNormal, mu=eta, **extra),
        "exponential": partial(pm.Exponential, lam=pm.math.exp(-eta)),
        "beta": partial(pm.Beta, alpha=p * kappa, beta=(1 - p) * kappa),
        "beta_binomial": partial(pm.BetaBinomial, alpha=p * kappa, beta=(1 - p) * kappa, n=trials),
        "zero_inflated_poisson": partial(pm.ZeroInflatedPoisson, psi=psi, mu=mu),
        "zero_inflated_negative_binomial": partial(
            pm.ZeroInflatedNegativeBinomial, psi=psi, mu=mu, alpha=alpha
        ),
        "zero_inflated_binomial": partial(pm.ZeroInflatedBinomial, psi=psi, n=trials, p=p),
    }
    return laws[name]("y", observed=y)


def regression(template, centred_effects):
    """The template's model and priors, with centred predictors as Bambi and brms have them."""
    design, priors, family = template.design, template.specification.priors, template.family
    ordinal = family.name == "ordinal"
    X = design.X if ordinal else design.X[:, 1:]
    means, slope_prior = X.mean(axis=0), priors.coefficients[-1]
    with pm.Model() as model:
        slopes = getattr(pm, slope_prior.name)("slopes", **slope_prior.parameters, shape=len(means))
        eta = pt.dot(X - means, slopes)
        if ordinal:
            count = len(priors.extras)
            middle = pm.Flat(
                "middle",
                shape=count,
                transform=pm.distributions.transforms.ordered,
                initval=np.linspace(-1, 1, count),
            )
            cutpoints = pm.Deterministic("cutpoints", middle + means @ slopes)
            pm.Potential("prior", pm.logp(priors.extras[0].pymc_distribution(), cutpoints).sum())
            pm.Deterministic("beta", slopes)
        else:
            middle = pm.Flat("middle")
            intercept, eta = middle - means @ slopes, eta + middle
            pm.Potential("prior", pm.logp(priors.coefficients[0].pymc_distribution(), intercept))
            pm.Deterministic("beta", pt.concatenate([intercept[None], slopes]))
        for index, factor in enumerate(design.factors):
            # Centred effects mix best about the coefficients that they vary.
            mean = pt.stack([middle, slopes[0]])[: len(factor.terms)] * float(index == 0)
            eta += _effects(factor, priors.sds[index][0], priors.lkj[index], centred_effects, mean)
        if ordinal:
            extras = {"cutpoints": middle}
        else:
            pairs = zip(family.parameter_names, priors.extras, strict=True)
            extras = {name: variable(name, prior) for name, prior in pairs}
        observe(family.name, eta, design.y, 1, family.link, **extras)
    return model


def with_default_priors(template, centred_effects, link):
    """A default prior is independent on orthogonal columns, so this is Stan's QR form."""
    model, design = template.specification, template.design
    priors, family, own = model.priors, model.family, slice(int(model.has_cutpoints), None)
    unmixing = np.linalg.inv(priors.mixing[own, own])
    means, sds = np.array([[p["mu"], p["sigma"]] for p in priors.coefficients[own]]).T
    shifts = priors.mixing[0, 1:] if model.has_cutpoints else 0
    with pm.Model() as pymc_model:
        stated = means + priors.shift[own] + sds * pm.Normal("z", shape=len(means))
        beta = pm.Deterministic("beta", pt.dot(unmixing, stated))
        eta = pt.dot((design.X - shifts) @ unmixing, stated)
        eta += model.rows.offset if model.rows.offset.any() else 0
        # Centred effects mix best about the coefficients that they vary, each taken once.
        varied = {term: beta[k] for k, term in enumerate(model.terms)}
        varied |= {"Intercept": stated[0]} if "Intercept" in varied else {}
        for factor, *stated_priors in zip(
            model.factors, priors.sds, priors.lkj, priors.centrings, strict=True
        ):
            mean = pt.stack([varied.pop(term, 0.0) for term in factor.terms])
            eta += _default_effects(factor, *stated_priors, centred_effects, mean)
        if model.has_cutpoints:
            count, rising = len(priors.extras), pm.distributions.transforms.ordered
            middle = variable(
                "middle", priors.extras[0], shape=count, transform=rising,
                initval=np.linspace(-1, 1, count),
            )  # fmt: skip
            pm.Deterministic("cutpoints", middle + pt.dot(shifts, beta))
            extras = {"cutpoints": middle}
        else:
            # PyMC would start a wide LogNormal at its mean, thousands away, where chains can stick.
            extras = {
                name: variable(name, prior, initval=prior.quantile(np.array([0.5]))[0])
                for name, prior in zip(family.parameter_names, priors.extras, strict=True)
            }
        y, trials = model.rows.y.astype(family.dtype), model.rows.trials.astype(int)
        observe(family.name, eta, y, trials, link, **extras)
    return pymc_model


def _default_effects(factor, priors, lkj, centring, centred, mean):
    """The priors are for `centring @ effect`."""
    name, shape, back = factor.name, (len(factor.levels), len(priors)), np.linalg.inv(centring)
    Z = factor.Z @ back
    if len(priors) == 1:
        effects = _effects(factor, priors[0], lkj, centred, mean)
        return effects if (Z == 1).all() else effects * Z[:, 0]
    widths = np.array([prior["sigma"] for prior in priors])
    unit = getattr(pm, priors[0].name).dist(**priors[0].parameters | {"sigma": 1}, shape=shape[1])
    root, _, _ = pm.LKJCholeskyCov(
        f"{name}_root", n=shape[1], eta=lkj, sd_dist=unit, store_in_trace=False
    )
    if centred:
        effects = (
            pm.MvNormal(f"{name}_level", mean / widths, chol=root, shape=shape) * widths - mean
        )
    else:
        effects = pm.Normal(f"{name}_z", shape=shape) @ root.T * widths
    root = pt.dot(back * widths, root)
    sd = pm.Deterministic(f"{name}_sd", pt.sqrt((root**2).sum(axis=1)))
    pm.Deterministic(f"{name}_corr", root @ root.T / pt.outer(sd, sd))
    pm.Deterministic(f"{name}_effect", effects @ back.T)
    return sum(effects[:, k][factor.codes] * Z[:, k] for k in range(shape[1]))


def horseshoe(template):
    """The non-centred form that Piironen and Vehtari (2017) give, with centred predictors."""
    priors, X = template.specification.priors, template.design.X[:, 1:]
    scale, slab, means = priors.horseshoe.scale, priors.horseshoe.slab, X.mean(axis=0)
    with pm.Model() as model:
        overall = pm.HalfCauchy("horseshoe_global", 1)
        local = pm.HalfCauchy("horseshoe_local", 1, shape=len(means))
        width = pm.Deterministic("horseshoe_slab", pt.sqrt(pm.InverseGamma("square", 2, 2)))
        sds = ((scale * overall * local) ** -2 + (slab * width) ** -2) ** -0.5
        slopes = sds * pm.Normal("z", shape=len(means))
        middle = variable("middle", priors.coefficients[0])
        pm.Deterministic("beta", pt.concatenate([(middle - means @ slopes)[None], slopes]))
        eta, y = middle + pt.dot(X - means, slopes), template.design.y
        if template.family.name == "gaussian":
            pm.Normal("y", eta, variable("sigma", priors.extras[0]), observed=y)
        else:
            pm.Bernoulli("y", logit_p=eta, observed=y)
    return model


def variable(name, prior, **options):
    return getattr(pm, prior.name)(name, **prior.parameters, **options)


def _effects(factor, prior, lkj, centred, mean):
    name, shape = factor.name, (len(factor.levels), len(factor.terms))
    if shape[1] == 1:
        sd = variable(f"{name}_sd", prior, shape=1)
        if centred:
            effects = pm.Normal(f"{name}_level", mean[0], sd[0], shape=shape[0]) - mean[0]
        else:
            effects = sd[0] * pm.Normal(f"{name}_z", shape=shape[0])
        return pm.Deterministic(f"{name}_effect", effects)[factor.codes]
    sd_dist = prior.pymc_distribution(shape=shape[1])
    root, correlation, sd = pm.LKJCholeskyCov(
        f"{name}_root", n=shape[1], eta=lkj, sd_dist=sd_dist, store_in_trace=False
    )
    pm.Deterministic(f"{name}_sd", sd)
    pm.Deterministic(f"{name}_corr", correlation)
    if centred:
        effects = pm.MvNormal(f"{name}_level", mean, chol=root, shape=shape) - mean
    else:
        effects = pm.Normal(f"{name}_z", shape=shape) @ root.T
    pm.Deterministic(f"{name}_effect", effects)
    return sum(effects[:, k][factor.codes] * factor.Z[:, k] for k in range(shape[1]))


def eight_schools(y, errors):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=len(y)))
        pm.Normal("y", theta, errors, observed=y)
    return model


def beta_binomial(y, trials):
    with pm.Model() as model:
        mu, kappa = pm.Beta("mu", 1, 1), pm.Exponential("kappa", 0.01)
        theta = pm.Beta("theta", mu * kappa, (1 - mu) * kappa, shape=len(y))
        pm.Binomial("y", trials, theta, observed=y)
    return model


def gamma_poisson(y, exposure):
    with pm.Model() as model:
        alpha, beta = pm.Exponential("alpha", 0.1), pm.Exponential("beta", 0.1)
        pm.Poisson("y", pm.Gamma("theta", alpha, beta, shape=len(y)) * exposure, observed=y)
    return model


JAGS_EIGHT_SCHOOLS = """model {
  mu ~ dnorm(0, 1/25); tau ~ dt(0, 1/25, 1) T(0,)
  for (j in 1:length(y)) {
    z[j] ~ dnorm(0, 1); theta[j] <- mu + tau * z[j]; y[j] ~ dnorm(theta[j], 1/size[j]^2) } }"""
JAGS_BETA_BINOMIAL = """model {
  mu ~ dbeta(1, 1); kappa ~ dexp(0.01)
  for (j in 1:length(y)) {
    theta[j] ~ dbeta(mu * kappa, (1 - mu) * kappa); y[j] ~ dbin(theta[j], size[j]) } }"""
JAGS_GAMMA_POISSON = """model {
  alpha ~ dexp(0.1); beta ~ dexp(0.1)
  for (j in 1:length(y)) { theta[j] ~ dgamma(alpha, beta); y[j] ~ dpois(theta[j] * size[j]) } }"""
JAGS_RADON = """model {
  for (k in 1:2) { beta[k] ~ dnorm(0, 0.01) }
  sigma ~ dnorm(0, 1) T(0,); county_sd ~ dnorm(0, 1) T(0,)
  for (j in 1:max(county)) {
    a[j] ~ dnorm(beta[1], 1/county_sd^2); county_effect[j] <- a[j] - beta[1] }
  for (i in 1:length(y)) { y[i] ~ dnorm(a[county[i]] + beta[2] * floor[i], 1/sigma^2) } }"""
