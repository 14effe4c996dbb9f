"""tf.distributions and tf.contrib.distributions."""

from kit import attempt, data, f32, tol
from models import Model

CONTRIB = True


def _survey(tf, make, x, methods, *parameters, sample=True):
    """The shapes, some methods' answers and, if it follows TensorFlow's stream, a sample."""
    m = Model(tf)
    d, x = make(*(m.input(f32(each)) for each in parameters)), m.input(x)
    fetches = {"shapes": [d.batch_shape_tensor(), d.event_shape_tensor()]}
    for name in methods.split():
        if name == "kl":
            other = make(*(m.input(f32(each)) ** 2 for each in parameters))
            fetches[name] = d.kl_divergence(other)
        else:
            takes_value = name.endswith(("prob", "cdf", "function"))
            fetches[name] = getattr(d, name)(*[x] * takes_value)
    drawn = d.sample(2, seed=1)
    fetches["sample"] = drawn if sample else tf.shape(drawn)
    static = [shape.as_list() for shape in (d.batch_shape, d.event_shape, drawn.shape)]
    return m.run(fetches), static, drawn.dtype.name


_USUAL = "log_prob entropy mean variance mode"


@tol(2e-4, 1e-5)
def located(tf):
    d, x, both = tf.distributions, f32([-30, 1.5]), ([0.5, 1], 2)
    return [
        _survey(tf, d.Normal, x, _USUAL + " cdf log_cdf survival_function kl", *both),
        _survey(tf, d.Laplace, x, _USUAL + " cdf log_survival_function", *both),
        _survey(tf, tf.contrib.distributions.Logistic, x, _USUAL + " cdf", *both),
        _survey(tf, d.Uniform, x, "prob cdf entropy mean stddev", *both),
        _survey(tf, d.StudentT, x, _USUAL + " cdf", [1, 3], 0.5, 2, sample=False),
    ]


def gammas(tf):
    d, x, methods = tf.distributions, f32([0.25, 0.75]), _USUAL + " kl"
    return [
        _survey(tf, d.Gamma, x, methods + " cdf", [0.5, 3], 2, sample=False),
        _survey(tf, d.Exponential, x, methods + " cdf", [0.5, 3]),
        _survey(tf, d.Beta, x, methods, [0.5, 3], 2, sample=False),
        _survey(tf, d.Dirichlet, x, methods + " covariance", [[2, 3]], sample=False),
    ]


def discrete(tf):
    d, more = tf.distributions, tf.contrib.distributions
    logits, counts, moments = data(2, 2), f32([[1, 2], [3, 0]]), "log_prob mean covariance"
    return [
        _survey(tf, d.Bernoulli, f32([[0], [1]]), _USUAL + " kl", [0.5, -2]),
        _survey(tf, lambda p: d.Bernoulli(probs=p), f32([0, 1]), "prob entropy", [0.25, 0.5]),
        _survey(tf, d.Categorical, f32([1]), "log_prob cdf entropy mode kl", logits),
        _survey(tf, more.OneHotCategorical, f32([0, 1]), "log_prob entropy mode kl", logits),
        _survey(tf, lambda x: d.Multinomial(3.0, x), counts, moments, logits, sample=False),
        _survey(
            tf, lambda x: d.DirichletMultinomial(3.0, x), counts, moments, counts + 1, sample=False
        ),
        _survey(tf, more.Poisson, counts[0], "log_prob cdf mean mode", [0.5, 3], sample=False),
    ]


def multivariate(tf):
    d, x, methods = tf.contrib.distributions, data(2, 2, seed=1), _USUAL + " covariance kl"
    matrix = [[2, 0.5], [0.5, 1]]
    return [
        _survey(tf, d.MultivariateNormalDiag, x, methods, [1, 2], data(2, 2)),
        _survey(tf, d.MultivariateNormalTriL, x, methods, data(1, 2), [matrix]),
        _survey(tf, d.MultivariateNormalFullCovariance, x, "log_prob stddev", [1, 2], matrix),
    ]


def compound_and_relaxed(tf):
    d, x, both = tf.contrib.distributions, f32([0.25, 0.75]), (data(2, 2), data(2, 2, seed=1))

    def mixture(logits, means):
        return d.Mixture(d.Categorical(logits), [d.Normal(means[:, n], 1.0 + n) for n in (0, 1)])

    def same_family(logits, means):
        return d.MixtureSameFamily(d.Categorical(logits), d.Normal(means, 2.0))

    return [
        _survey(tf, lambda m: d.Independent(d.Normal(m, 2.0), 1), x, "log_prob kl", both[0]),
        _survey(tf, mixture, x, "log_prob mean stddev", *both, sample=False),
        _survey(tf, same_family, x, "log_prob mean variance", *both, sample=False),
        _survey(tf, lambda z: d.RelaxedBernoulli(0.5, z), x, "log_prob", [1, 2]),
        _survey(tf, lambda z: d.RelaxedOneHotCategorical(0.5, z), x, "log_prob", both[0]),
    ]


def gradients_through_samples(tf):
    m = Model(tf)
    loc, scale = m.floats(2), m.input(f32([1, 2]))
    normal = tf.distributions.Normal(loc, scale)
    y = normal.sample([1, 2], seed=4) ** 2 + normal.log_cdf(f32([-40, 30])) + normal.quantile(0.3)
    return m.run(tf.gradients(y, [loc, scale])), sorted(normal.copy(loc=1.0).parameters)


def bad_parameters(tf):
    d, m = tf.distributions, Model(tf)
    minus = m.input(f32([-1, 2]))
    return [
        attempt(d.Bernoulli),
        attempt(d.Categorical, [1.0], [1.0]),
        attempt(d.kl_divergence, d.Normal(0.0, 1.0), d.Gamma(1.0, 1.0)),
        attempt(d.Normal(0.0, 1.0).covariance),
        attempt(m.run, d.Normal(0.0, minus, True).entropy()),
        attempt(m.run, d.Categorical(probs=minus, validate_args=True).entropy()),
        attempt(m.run, d.Gamma(minus**2, 1.0, allow_nan_stats=False).mode()),
        attempt(m.run, d.Categorical(minus).log_prob(2)),
    ]
