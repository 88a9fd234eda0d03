"""Each estimator against scikit-learn's contract and against an independent solver."""

import pickle

import numpy as np
import pytest
from scipy import linalg, optimize
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.utils.estimator_checks import estimator_checks_generator

from agelens.predictors.larr import Larr
from agelens.predictors.linear import Affine
from agelens_train.estimators import (
    LARR,
    OLPP,
    CumulativeAttributes,
    GroupLassoRidge,
    JointGenderAge,
    MultiLabelRanking,
    QuadraticModel,
    hinge,
)
from agelens_train.estimators.larr import narrowed, pair_svm
from agelens_train.estimators.nystroem import kernel_features
from agelens_train.estimators.ranking import classification_terms, mean_loss, ranking_terms

REGRESSORS = [
    LARR(),
    LARR(vote="soft"),
    QuadraticModel(),
    *(JointGenderAge(ordinal, kernel=kernel) for ordinal in ("kdlor", "svor") for kernel in ("linear", "rbf")),
    CumulativeAttributes(),
    CumulativeAttributes(relation=1.0),
    *(MultiLabelRanking(loss, norm) for loss in ("ranking", "classification") for norm in ("trace", "frobenius")),
    MultiLabelRanking(decode="median"),
    GroupLassoRidge(),
]


def faces(count=300, width=6, oldest=40, seed=0, noise=0.15):
    """Features that carry age and gender along oblique directions."""
    random = np.random.default_rng(seed)
    ages, gender = random.integers(0, oldest, count).astype(float), random.integers(0, 2, count)
    rows = random.normal(0, noise, (count, width))
    rows[:, 0] += 4 * ages / oldest + 0.5 * gender
    rows[:, 1] += gender
    rows[:, 2] += np.sin(3 * ages / oldest)
    return rows, ages, gender


def constrained_minimum(objective, size, constraints):
    result = optimize.minimize(
        objective, np.zeros(size), method="SLSQP", constraints={"type": "ineq", "fun": constraints},
        options={"maxiter": 1000, "ftol": 1e-10},
    )  # fmt: skip
    return result.x, result.fun


CHECKS = [
    pytest.param(estimator, check, id=f"{estimator!r}-{check.func.__name__}")
    for each in (OLPP(n_components=2), *REGRESSORS)
    for estimator, check in estimator_checks_generator(each)
    if "array_api" not in check.func.__name__  # it runs only with SciPy's experimental array API switched on
]


@pytest.mark.parametrize(("estimator", "check"), CHECKS)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=repr)
def test_learns_age_and_survives_pickling(estimator):
    rows, ages, _ = faces(400)
    fitted = pickle.loads(pickle.dumps(clone(estimator).fit(rows[:300], ages[:300])))
    assert np.abs(fitted.predict(rows[300:]) - ages[300:]).mean() < 3.5  # guessing gives 10


def test_pipeline_and_search_pass_gender_through():
    rows, ages, gender = faces()
    grid = {"jointgenderage__coupling": [0, 1e3]}
    search = GridSearchCV(make_pipeline(OLPP(4), JointGenderAge()), grid, cv=2, n_jobs=2, error_score="raise")
    best = search.fit(rows, ages, jointgenderage__gender=gender).best_estimator_
    assert ((best[-1].gender_score(best[0].transform(rows)) > 0) == gender).mean() > 0.8  # chance is 0.5


def test_olpp_equals_the_published_recurrence():
    rows, ages, _ = faces(oldest=8)
    model = OLPP(4).fit(rows, ages)
    weights, centred = model.graph_.toarray(), rows - rows.mean(axis=0)
    degree = np.diag(weights.sum(axis=1))
    inverse, roughness = np.linalg.inv(centred.T @ degree @ centred), centred.T @ (degree - weights) @ centred
    found = np.zeros((6, 0))
    for component in model.components_:
        deflate = np.eye(6) - inverse @ found @ np.linalg.inv(found.T @ inverse @ found) @ found.T
        values, vectors = np.linalg.eig(deflate @ inverse @ roughness)
        direction = vectors[:, np.argsort(values.real)[found.shape[1]]].real
        assert abs(direction @ component) == pytest.approx(1, abs=1e-6)
        found = np.column_stack([found, direction])
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-10)


def test_olpp_joins_only_equal_ages_and_a_lone_age_changes_nothing():
    rows, ages, _ = faces(oldest=8)
    graph = OLPP(2, n_neighbors=5).fit(rows, ages).graph_
    with_lone = OLPP(2, n_neighbors=5).fit(np.vstack([rows, rows[:1]]), np.append(ages, 99)).graph_
    starts, ends = graph.nonzero()
    assert (ages[starts] == ages[ends]).all()
    assert (graph > 0).sum(axis=1).min() >= 5
    np.testing.assert_allclose(with_lone.toarray()[:-1, :-1], graph.toarray(), atol=1e-9)


def test_quadratic_model_is_least_squares():
    rows, ages, _ = faces()
    terms = np.hstack([rows, rows**2])
    expected = LinearRegression().fit(terms, ages).predict(terms)
    np.testing.assert_allclose(QuadraticModel(alpha=1e-10).fit(rows, ages).predict(rows), expected, atol=1e-5)


@pytest.mark.parametrize(("count", "tolerance"), [(300, 1e-6), (2500, 0.1)], ids=["exact", "nystroem"])
def test_larr_with_a_window_of_one_is_its_svr(count, tolerance):
    rows, ages, _ = faces(count)
    svr = SVR(C=10, gamma=0.5 / rows.var(axis=0).sum(), epsilon=0.05).fit(rows, ages)
    assert np.abs(LARR(window=1, C=10, power=1).fit(rows, ages).predict(rows) - svr.predict(rows)).mean() < tolerance


@pytest.mark.parametrize("width", [4, 80], ids=["primal", "dual"])
def test_pair_svm_equals_liblinear(width):
    random = np.random.default_rng(0)
    younger, older = random.normal(0, 1, (15, width)), random.normal(0.6, 1, (35, width))
    middle = (younger.mean(axis=0) + older.mean(axis=0)) / 2
    rows = np.vstack([younger, older]) - middle
    unit = np.sqrt(np.square(rows).sum() / 50)
    expected = LinearSVC(C=0.3, class_weight="balanced", intercept_scaling=unit, tol=1e-9, dual=False)
    expected.fit(rows, np.repeat([0, 1], [15, 35]))
    found = pair_svm(younger, older, 0.3)
    np.testing.assert_allclose((rows + middle) @ found[:-1] + found[-1], expected.decision_function(rows), atol=1e-4)


@pytest.mark.parametrize("window", [2, 3, 4, 5])
def test_the_tree_picks_the_nearest_seen_age_inside_its_window(window):
    ages = np.array([1.0, 2, 5, 9, 10, 30, 31])  # with gaps
    pairs = np.zeros((len(ages), window - 1, 3))
    for first, gap in np.ndindex(pairs.shape[:2]):
        if first + gap + 1 < len(ages):  # the second feature is the true age
            pairs[first, gap] = 0, 1, -(ages[first] + ages[first + gap + 1]) / 2
    model = Larr(Affine(np.array([1.0, 0]), 0.0), 1.0, ages, pairs, soft=False)
    estimate_and_truth = np.array([[6, 8.8], [6, 4.0], [-3, 100], [80, 0]])
    assert model.predict(estimate_and_truth).tolist() == [9, 5, ages[window - 1], ages[-window]]


def test_a_narrowed_larr_equals_one_fitted_narrow():
    rows, ages, _ = faces()
    wide = LARR(window=16).fit(rows, ages).predictor_
    np.testing.assert_allclose(narrowed(wide, 4, "soft").predict(rows), LARR(4, "soft").fit(rows, ages).predict(rows))


def test_hinge_solver_equals_libsvm():
    rows, _, gender = faces(noise=0.6)
    expected = SVC(kernel="linear", C=0.5, tol=1e-8).fit(rows, gender)
    direction, bias = hinge.classification(gender, 0.5).solve(rows)
    np.testing.assert_allclose(rows @ direction + bias, expected.decision_function(rows), atol=0.02)


def test_kernel_features_are_exact_on_few_rows():
    rows = faces(60)[0]
    features = kernel_features(rows, 0.4, 400, 0).predict(rows)
    np.testing.assert_allclose(features @ features.T, rbf_kernel(rows, gamma=0.4), atol=1e-6)


def test_coupled_svor_step_equals_a_generic_solver():
    rows, ages, gender = faces(24, width=3, oldest=4, noise=0.7)
    model = JointGenderAge("svor", coupling=5.0, n_ranks=None).fit(rows, ages, gender)
    rank = ages.astype(int)
    over, under = np.flatnonzero(rank > 0), np.flatnonzero(rank < 3)

    def objective(z):
        return z[:3] @ z[:3] / 2 + 5 * (z[:3] @ model.gender_direction_) ** 2 + z[6:].sum()

    def constraints(z):
        scores, thresholds = rows @ z[:3], z[3:6]
        margins = np.append(scores[over] - thresholds[rank[over] - 1], thresholds[rank[under]] - scores[under])
        return np.concatenate([margins - 1 + z[6:], z[6:], np.diff(thresholds)])

    expected, _ = constrained_minimum(objective, 6 + len(over) + len(under), constraints)
    np.testing.assert_allclose(model.age_direction_, expected[:3], atol=0.01)


def test_coupled_kdlor_step_equals_a_generic_solver():
    rows, ages, gender = faces(80, width=4, oldest=4, noise=0.5)
    model = JointGenderAge("kdlor", coupling=5.0, shrinkage=0, n_ranks=None).fit(rows, ages, gender)
    means = np.array([rows[ages == age].mean(axis=0) for age in range(4)])
    within = rows - means[ages.astype(int)]

    def objective(z):
        return np.square(within @ z[:4]).mean() + 5 * (z[:4] @ model.gender_direction_) ** 2 - z[4]

    expected, _ = constrained_minimum(objective, 5, lambda z: np.diff(means, axis=0) @ z[:4] - z[4])
    np.testing.assert_allclose(model.age_direction_, expected[:4], atol=1e-3)


@pytest.mark.parametrize("ordinal", ["kdlor", "svor"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_coupling_turns_the_directions_square_and_never_raises_the_objective(ordinal, kernel):
    rows, ages, gender = faces(150)
    apart, mild, extreme = (
        JointGenderAge(ordinal, coupling, kernel=kernel).fit(rows, ages, gender) for coupling in (0, 10, 1e15)
    )
    assert abs(extreme.angle_ - 90) < 1e-4
    assert abs(mild.angle_ - 90) < abs(apart.angle_ - 90) / 2
    assert (np.diff(mild.objective_) <= 1e-3 * np.abs(mild.objective_).max()).all()
    assert ((extreme.gender_score(rows) > 0) == gender).mean() > 0.9


def test_plain_cumulative_coding_is_ridge_and_the_nearest_code():
    rows, ages, _ = faces()
    classes = np.arange(40)
    predicted = Ridge(3.0).fit(rows, classes <= ages[:, None]).predict(rows)
    nearest = np.square(predicted[:, None] - (classes <= classes[:, None])).sum(axis=2).argmin(axis=1)
    np.testing.assert_array_equal(CumulativeAttributes(3.0).fit(rows, ages).predict(rows), nearest)


@pytest.mark.parametrize("aware", [False, True])
def test_feature_relationships_reach_the_convex_optimum(aware):
    rows, ages, gender = faces(80, width=3, oldest=8, noise=0.5)
    model = CumulativeAttributes(1.0, 2.0, aware, max_iter=3000, tol=1e-13)
    model.fit(np.column_stack([rows, gender]) if aware else rows, ages)
    parts = [gender == 0, gender == 1] if aware else [np.ones(80, bool)]
    codes = (np.arange(8) <= ages[:, None]).astype(float)
    design = linalg.block_diag(*(rows[part] - rows[part].mean(axis=0) for part in parts))
    target = np.vstack([codes[part] - codes[part].mean(axis=0) for part in parts])

    def objective(flat):  # with the best Ω put in, the penalty is the squared trace norm
        weights = flat.reshape(-1, 8)
        return np.square(target - design @ weights).sum() + flat @ flat + 2 * np.linalg.norm(weights, "nuc") ** 2

    best = optimize.minimize(objective, np.linalg.pinv(design).dot(target).ravel(), method="BFGS").fun
    assert objective(model.coef_.ravel()) == pytest.approx(model.objective_[-1])
    assert model.objective_[-1] == pytest.approx(best, rel=2e-3)
    assert (np.diff(model.objective_) < 1e-9).all()
    assert np.trace(model.relationships_) == pytest.approx(1)


def test_gender_aware_coding_learns_opposite_aging():
    rows, ages, gender = faces()
    both = np.column_stack([rows * np.where(gender, 1, -1)[:, None], gender])
    assert np.abs(CumulativeAttributes(relation=1.0, gender_aware=True).fit(both, ages).predict(both) - ages).mean() < 2


@pytest.mark.parametrize("terms", [ranking_terms, classification_terms])
def test_ranking_gradients_match_finite_differences(terms):
    random = np.random.default_rng(0)
    design, relevant = random.normal(size=(300, 3)), random.integers(0, 5, (300, 1)) + np.arange(3)
    loss = lambda flat: mean_loss(terms, design, relevant, flat.reshape(3, 7))  # noqa: E731
    start = random.normal(size=21)
    np.testing.assert_allclose(loss(start)[1].ravel(), optimize.approx_fprime(start, lambda w: loss(w)[0]), atol=1e-6)


@pytest.mark.parametrize("loss", ["ranking", "classification"])
@pytest.mark.parametrize("norm", ["trace", "frobenius"])
def test_ranking_reaches_the_optimum_of_the_written_out_objective(loss, norm):
    rows, ages, _ = faces(30, width=3, oldest=5, noise=0.5)
    model = MultiLabelRanking(loss, norm, alpha=0.01, radius=1, max_iter=2000, tol=1e-10).fit(rows, ages)
    design = np.column_stack([(rows - rows.mean(axis=0)) / np.sqrt(rows.var(axis=0).sum()), np.full(30, 0.3)])
    relevant = np.abs(np.arange(-1, 6) - ages[:, None]) <= 1

    def objective(flat):  # |W|_* is the least (|U|² + |V|²) / 2 with W = U V, which is smooth
        weights = flat[:16].reshape(4, 4) @ flat[16:].reshape(4, 7)
        scores = design @ weights
        pairs = (scores[:, None, :] - scores[:, :, None])[relevant[:, :, None] & ~relevant[:, None, :]]
        misfit = np.logaddexp(0, pairs if loss == "ranking" else np.where(relevant, -scores, scores)).mean()
        return misfit + 0.01 * (flat @ flat / 2 if norm == "trace" else np.linalg.norm(weights))

    best = optimize.minimize(objective, np.random.default_rng(0).normal(size=44), method="BFGS").fun
    assert model.objective_[-1] == pytest.approx(best, rel=1e-3)
    assert (np.diff(model.objective_) <= 1e-12).all()


def test_group_lasso_meets_its_optimality_conditions():
    rows, ages, gender = faces(width=10)
    model = GroupLassoRidge(alpha=0.05, tol=1e-10, max_iter=20_000).fit(rows, ages, gender)
    pull = []
    for each, weights in enumerate(model.task_coef_.T):
        part = rows[gender == each] - rows[gender == each].mean(axis=0)
        pull.append(part.T @ (ages[gender == each] - part @ weights) / len(rows))
    pull, kept = np.array(pull).T, model.support_
    assert 0 < kept.sum() < 10
    unit = model.task_coef_[kept] / np.linalg.norm(model.task_coef_[kept], axis=1, keepdims=True)
    np.testing.assert_allclose(pull[kept], model.penalty_ * unit, atol=1e-5)
    assert np.linalg.norm(pull[~kept], axis=1).max() <= model.penalty_
