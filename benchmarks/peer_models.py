"""The workloads as a PyMC user would write them by hand, and as JAGS takes them."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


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
        y = design.y
        if family.name == "gaussian":
            pm.Normal("y", eta, _variable("sigma", priors.extras[0]), observed=y)
        elif family.name == "poisson":
            pm.Poisson("y", pt.exp(eta), observed=y)
        elif family.name == "negative_binomial":
            alpha = _variable("alpha", priors.extras[0])
            pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=alpha, observed=y)
        elif ordinal:
            pm.OrderedLogistic("y", eta, middle, observed=y, compute_p=False)
        elif family.link == "probit":
            pm.Bernoulli("y", pm.math.invprobit(eta), observed=y)
        else:
            pm.Bernoulli("y", logit_p=eta, observed=y)
    return model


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
        middle = _variable("middle", priors.coefficients[0])
        pm.Deterministic("beta", pt.concatenate([(middle - means @ slopes)[None], slopes]))
        eta, y = middle + pt.dot(X - means, slopes), template.design.y
        if template.family.name == "gaussian":
            pm.Normal("y", eta, _variable("sigma", priors.extras[0]), observed=y)
        else:
            pm.Bernoulli("y", logit_p=eta, observed=y)
    return model


def _variable(name, prior, **options):
    return getattr(pm, prior.name)(name, **prior.parameters, **options)


def _effects(factor, prior, lkj, centred, mean):
    name, shape = factor.name, (len(factor.levels), len(factor.terms))
    if shape[1] == 1:
        sd = _variable(f"{name}_sd", prior, shape=1)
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
