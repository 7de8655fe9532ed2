"""Categories with many levels, and text: in the encoding, the kernel and the file."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

import ridgekit as rk
from ridgekit.bases.kernel_features import KernelMap
from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.data.terms import Terms
from ridgekit.solvers.metric.gradient import JITTER, LearningBlock, block_gradient
from ridgekit.solvers.metric.parameters import Metric, RampCoding

FILLER = [
    "the",
    "a",
    "parcel",
    "box",
    "came",
    "with",
    "my",
    "order",
    "today",
    "and",
    "it",
    "was",
    "on",
    "shelf",
    "after",
    "two",
    "days",
]


def reviews(rows, seed=0):
    random = np.random.default_rng(seed)
    good, size = random.integers(2, size=rows), random.normal(size=rows)
    verdicts = np.where(
        good, random.choice(["superb", "Lovely!"], rows), random.choice(["awful", "broken"], rows)
    )
    texts = [" ".join(random.permutation([word, *random.choice(FILLER, 6)])) for word in verdicts]
    y = (2 * good - 1) * (1 + size) + 0.1 * random.normal(size=rows)
    return pd.DataFrame({"review": texts, "size": size, "y": y})


def shops(rows, seed=0):
    """Each shop has a slope of its own."""
    random = np.random.default_rng(seed)
    shop, price = random.integers(140, size=rows), random.uniform(-1, 1, rows)
    y = np.random.default_rng(9).normal(size=140)[shop] * price + 0.05 * random.normal(size=rows)
    return pd.DataFrame({"shop": [f"s{k}" for k in shop], "price": price, "y": y})


def test_terms_agree_with_scikit_learn():
    texts = reviews(200).review.str.replace("!", "").tolist()
    terms = Terms.learnt("review", dict.fromkeys(texts, 1), 3000)
    new = [*texts[:20], "", "SUPERB superbly unheard"]
    words = CountVectorizer(vocabulary=terms.words, token_pattern=r"\w+", binary=True)
    grams = CountVectorizer(vocabulary=terms.grams, analyzer="char_wb", ngram_range=(3, 4), binary=True)
    parts = []
    for counter in (words, grams):
        idf = 1 - np.log(counter.transform(set(texts)).toarray().mean(axis=0))
        parts.append(normalize(counter.transform(new).toarray() * idf))
    assert_allclose(terms.encode(new).toarray(), np.hstack(parts))


@pytest.mark.parametrize(("basis", "most"), [("linear", 0.6), ("kernel", 0.1), ("trees", 0.1)])
def test_text_is_read(basis, most, tmp_path):
    new = reviews(300, 1)
    (model := rk.RidgeRegressor(basis).fit(reviews(400), "y")).save(tmp_path / "m")
    assert np.mean((model.predict(new) - new.y) ** 2) < most * new.y.var()
    new.loc[:2, "review"] = [None, "", "words unheard of"]
    assert_allclose(rk.load(tmp_path / "m").predict_interval(new), model.predict_interval(new), rtol=1e-6)


@pytest.mark.filterwarnings("error::ridgekit.RidgekitWarning")
@pytest.mark.parametrize("basis", ["auto", rk.Kernel(centers=100)])
def test_a_row_alone_gets_what_it_gets_among_many(basis):
    known, new = (reviews(rows).join(shops(rows).rename(columns={"y": "y2"})) for rows in (600, 40))
    model = rk.RidgeRegressor(basis).fit(known.assign(y=known.y + known.y2).drop(columns="y2"), "y")
    new.loc[0, ["review", "shop"]], new.loc[1, "size"], new.loc[2, "price"] = [None, "new"], 100, np.nan
    for method in (model.predict, lambda rows: np.transpose(model.predict_interval(rows))):
        with pytest.warns(rk.RidgekitWarning, match="less certain"):
            *apart, together = map(method, (new[:1], new[1:2], new[2:5], new))
        assert_allclose(np.concatenate(apart), together[:5], atol=1e-5)


def test_a_known_text_alone_is_still_a_repeat(tmp_path):
    random, table = np.random.default_rng(0), reviews(200)
    table["y"] += random.normal(size=200)
    known = table.iloc[random.integers(200, size=800)]
    rk.RidgeRegressor().fit(known, "y").save(tmp_path / "m")
    model, rows = rk.load(tmp_path / "m"), known.drop_duplicates()
    assert_allclose(model.predict(rows), rows.y, atol=0.05)
    alone = [model.predict(rows[k : k + 1])[0] for k in range(len(rows))]
    assert_allclose(alone, model.predict(rows), atol=1e-5)


def test_new_texts_are_ordinary():
    model = rk.RidgeRegressor("linear").fit(reviews(200), "y")
    assert np.isfinite(model.predict(reviews(50, 1).assign(size=0.0))).all()


def test_a_streamed_file_gets_the_same_terms(tmp_path):
    (table := reviews(30_000)).to_csv(tmp_path / "t.csv", index=False)
    streamed = rk.RidgeRegressor("linear", alpha=1.0, memory="12MB").fit(tmp_path / "t.csv", "y")
    whole = rk.RidgeRegressor("linear", alpha=1.0).fit(table, "y")
    assert not hasattr(streamed, "cv_predictions_")
    assert streamed.model_.encoding.texts[0].words == whole.model_.encoding.texts[0].words
    assert streamed.cv_error_ == pytest.approx(whole.cv_error_, rel=0.02)


def test_text_without_spaces():
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("天地人山川日月火水木金土好坏"), 8)) for _ in range(300)]
    table = pd.DataFrame({"text": texts, "y": [1.0 * ("好" in text) for text in texts]})
    assert rk.RidgeRegressor("linear").fit(table, "y").cv_error_ < 0.02


@pytest.mark.parametrize("centers", ["auto", 900])
def test_levels_interact_with_numbers_in_the_kernel(centers):
    new = shops(500, 1)
    model = rk.RidgeRegressor(rk.Kernel("matern52", centers=centers)).fit(shops(1500), "y")
    assert np.mean((model.predict(new) - new.y) ** 2) < 0.15 * new.y.var()


def test_a_table_of_codes_alone_gets_the_curved_bases():
    table = shops(1500).assign(price=lambda rows: [f"p{k}" for k in (rows.price * 70).round()])
    assert {"kernel", "trees"} <= set(rk.RidgeRegressor().fit(table, "y").cv_results_["basis"])


def test_the_kernel_with_levels_is_the_formula():
    model = rk.RidgeRegressor(rk.Kernel("laplace", centers=60)).fit(shops(900), "y").model_
    kernel, X = model.predictor.leader.kernel, model.encoded(shops(30, 1)).X
    X = X[np.flatnonzero(X[:, 1:].sum(axis=1))]  # two unknown levels count as different
    overlap, (s, t) = kernel.overlap, (rows[:, 1:].toarray() for rows in (X, kernel.centres))
    squares = ((kernel.embedding(X)[:, None] - kernel.embedding(kernel.centres)) ** 2).sum(axis=2)
    expected = (
        np.exp(-np.sqrt(squares + overlap.apart - (s * overlap.near) @ t.T)) + (s * overlap.trend) @ t.T
    )
    assert_allclose(kernel(X)[:, :60], expected, atol=1e-6)
    assert_allclose(kernel.gram(X), kernel.function.values(X, X), atol=1e-6)


@pytest.mark.parametrize("name", ["near_span", "trend_span"])
def test_the_gradient_in_the_weights_of_spans(name):
    table = reviews(120)
    model = rk.RidgeRegressor("linear").fit(table, "y").model_
    X, encoding, y = model.encoded(table).X, model.encoding, table[["y"]].to_numpy()
    code = RampCoding.of(columns := X[:, : encoding.dense_size].toarray(), encoding)
    spans = tuple(X[:, span.start : span.stop] for span in encoding.sparse_spans)
    rows = LearningBlock(code.ramps(columns), code.standardizer(columns), y, np.ones((120, 1)), None, spans)

    def loss(change):
        metric = Metric(code, code.start() | {name: np.array([change, 0.0])})
        kernel = KernelMap(metric.embedding, "gaussian", X, metric.trend, metric.overlap)
        gram = kernel.gram(X)
        inverse = np.linalg.inv(gram + (metric.alpha + JITTER * gram.diagonal().mean()) * np.eye(120))
        return np.log(np.sum((inverse @ y[:, 0] / inverse.diagonal()) ** 2)) / 2

    found = block_gradient(Metric(code, code.start()), SHAPES["gaussian"], rows, False, False)[name][0]
    assert found == pytest.approx((loss(1e-4) - loss(-1e-4)) / 2e-4, rel=1e-3)


@pytest.mark.parametrize("distinct", [0.9, 0.6, 0.45])
def test_the_file_does_not_hold_addresses_that_few_rows_have(distinct, tmp_path):
    random = np.random.default_rng(0)
    people = np.append(
        np.arange(600 * distinct), random.integers(600 * distinct, size=round(600 - 600 * distinct))
    )
    table = pd.DataFrame(
        {"email": [f"user{k:.0f}@example.org" for k in people], "a": random.normal(size=600)}
    )
    table.assign(y=table.a + random.normal(size=600)).to_csv(tmp_path / "t.csv", index=False)
    rk.RidgeRegressor("linear").fit(tmp_path / "t.csv", "y").save(tmp_path / "m")
    counts, content = table.email.value_counts(), (tmp_path / "m").read_bytes()
    assert not [email for email in counts.index[counts < 3] if email.encode() in content]


def test_the_file_does_not_hold_rare_words(tmp_path):
    table = reviews(300)
    table.loc[:3, "review"] += " says Zbigniew"
    rk.RidgeRegressor("linear").fit(table, "y").save(tmp_path / "m")
    content = (tmp_path / "m").read_bytes().lower()
    assert b"superb" in content and b"zbi" not in content and table.review[7].lower().encode() not in content


def test_numbered_names_are_identifiers():
    table = shops(200).assign(shop=[f"Customer {k}" for k in range(200)])
    assert "identifier" in rk.RidgeRegressor("linear").fit(table, "y").model_.encoding.left_out["shop"]


def test_a_basis_that_cannot_read_text_says_so():
    with pytest.warns(rk.RidgekitWarning, match="'review'"):
        rk.RidgeRegressor("polynomial").fit(reviews(200), "y")


def test_text_in_chunks(tmp_path):
    table = reviews(400)
    rk.RidgeRegressor("linear").partial_fit(table[:200], "y").partial_fit(table[200:], "y").save(
        tmp_path / "m"
    )
    assert rk.load(tmp_path / "m").score(reviews(300, 1), "y") > 0.4
