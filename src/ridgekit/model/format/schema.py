"""Format 2: every record of a model file, and the Python object that it stands for.

The quoted names and the keywords are the format. After renaming an attribute, write `old=("new", codec)`.
"""

from ridgekit.bases import specs
from ridgekit.bases.b_splines import Curve, Cycle, SplineMap
from ridgekit.bases.embedding import Embedding
from ridgekit.bases.feature_maps import Affine, LinearMap
from ridgekit.bases.forest import Forest, Projection, TreeInputs
from ridgekit.bases.kernel_features import KernelMap, KernelStack
from ridgekit.bases.kernel_shapes import SHAPES
from ridgekit.bases.monomials import PolynomialMap
from ridgekit.bases.overlap import Overlap
from ridgekit.bases.ramps import Ramps
from ridgekit.bases.similarities import SimilarityMap
from ridgekit.data.encoding import Category, Date, Encoding
from ridgekit.data.offsets import Offset
from ridgekit.data.ranges import Ranges
from ridgekit.data.targets import Target
from ridgekit.data.terms import Terms
from ridgekit.losses.links import Link
from ridgekit.model.added_variance import Background, Drift, Extrapolation
from ridgekit.model.effects import ColumnEffect
from ridgekit.model.fence import Fence
from ridgekit.model.format.codecs import (
    ARRAY,
    FLAG,
    INTEGER,
    LABELS,
    MATRIX,
    NUMBER,
    OBJECT,
    SCALAR,
    TEXT,
    Argument,
    Keyword,
    Lazy,
    ListOf,
    MapOf,
    Nullable,
    OneOf,
    Struct,
)
from ridgekit.model.held_out_summary import HeldOutRows, HeldOutSummary, Scatter
from ridgekit.model.intervals import Intervals, Noise, Precision, Residuals
from ridgekit.model.log_scale import LogScale
from ridgekit.model.logits import Calibration
from ridgekit.model.model import Model
from ridgekit.model.population import Histograms, MadeUpRows, Population
from ridgekit.model.predictor import Bands, Member
from ridgekit.model.quantiles import Quantiles
from ridgekit.model.repeats import Repeats
from ridgekit.model.tuning_record import Backtest, CandidateSummary, Diagnostics, LeadingColumn, TuningRecord
from ridgekit.solvers.solver import Covariance, Inference


def _whole(model: Model) -> Model:
    return model


def _terms(model: Model) -> list[Member]:
    return [member for fit in model.fits for member in fit.predictor.members]


NAMES, MAYBE_ARRAY, ARGUMENT = Nullable(ListOf(TEXT)), Nullable(ARRAY), Argument()

# Inputs and outputs

DATE = Struct("date", Date, name=TEXT, fill=NUMBER, flagged=FLAG, waves=ListOf(ListOf(SCALAR)))
CATEGORY = Struct(
    "category", Category, name=TEXT, levels=ListOf(TEXT), flagged=FLAG, sparse=FLAG, pooled=FLAG
)
TERMS = Struct("terms", Terms, name=TEXT, words=ListOf(TEXT), grams=ListOf(TEXT), idf=ARRAY)
ENCODING = Struct(
    "encoding",
    Encoding,
    columns=("inputs", NAMES),
    numbers=NAMES,
    fill=ARRAY,
    flagged=ARRAY,
    dates=ListOf(DATE),
    categories=ListOf(CATEGORY),
    texts=ListOf(TERMS),
    left_out=MapOf(TEXT),
    text_names=FLAG,
)
RANGES = Struct("ranges", Ranges, columns=ARRAY, low=ARRAY, high=ARRAY)
INPUTS = Struct("inputs", encoding=ENCODING, formats=OBJECT, ranges=Nullable(RANGES))
OFFSET = Struct("offset", Offset, column=("source", Nullable(TEXT)), is_exposure=FLAG)
OUTPUTS = Struct(
    "outputs",
    Target,
    count=INTEGER,
    flat=FLAG,
    names=NAMES,
    classes=Nullable(LABELS),
    offset=Nullable(OFFSET),
)

# Prediction

SCALE = Struct("scale", Affine, shift=ARRAY, factor=ARRAY)
SCALED = OneOf("op", SCALE)
RAMPS = Struct("ramps", Ramps, columns=ARRAY, starts=ARRAY, lengths=ARRAY)
WARP = Struct("warp", Embedding, columns=INTEGER, ramps=RAMPS, centre=ARRAY, mixing=ARRAY, heights=ARRAY)
CURVE = Struct("curve", Curve, column=INTEGER, knots=ARRAY, mixing=ARRAY)
OVERLAP = Struct("overlap", Overlap, apart=NUMBER, near=ARRAY, trend=ARRAY)
CYCLE = Struct("cycle", Cycle, column=INTEGER, mixing=ARRAY)
OWN_KERNEL = Keyword(
    {name: name for name in specs.OWN_KERNELS},
    "a model file holds no code, so not a kernel function; use Kernel('precomputed'), or pickle the model",
)
KERNEL = Struct(
    "kernel",
    KernelMap,
    embedding=OneOf("op", SCALE, WARP),
    shape=Keyword({name: name for name in SHAPES}),
    centres=MATRIX,
    trend=Nullable(SCALED),
    overlap=Nullable(OVERLAP),
    made_up=FLAG,
    rounded=FLAG,
)
PROJECTION = Struct("projection", Projection, start=INTEGER, matrix=ARRAY)
TREE_INPUTS = Struct("tree_inputs", TreeInputs, columns=INTEGER, pairs=ARRAY, projections=ListOf(PROJECTION))
TREES = Struct(
    "trees",
    Forest,
    inputs=TREE_INPUTS,
    size=INTEGER,
    outputs=ARRAY,
    split_counts=ARRAY,
    columns=ARRAY,
    thresholds=ARRAY,
    children=ARRAY,
    values=ARRAY,
)
FEATURES = OneOf(
    "op",
    Struct("identity", LinearMap, size=INTEGER),
    SCALE,
    Struct("monomials", PolynomialMap, inputs=SCALED, parents=ARRAY, columns=ARRAY),
    Struct("splines", SplineMap, inputs=SCALED, curves=ListOf(OneOf("op", CURVE, CYCLE))),
    Struct("similarity", SimilarityMap, kernel=OWN_KERNEL, centres=ARRAY, columns=MAYBE_ARRAY),
    KERNEL,
    TREES,
    Struct("concatenate", KernelStack, kernels=ListOf(OneOf("op", KERNEL))),
)
CALIBRATION = Struct(
    "calibration",
    Calibration,
    matrix=ARRAY,
    offset=ARRAY,
    bends=MAYBE_ARRAY,
    threshold=NUMBER,
    positive=INTEGER,
)
LOG_SCALE = Struct("log_scale", LogScale, shift=ARRAY, factor=ARRAY, highest=ARRAY)
TERM = Struct(
    "term",
    features=FEATURES,
    coefficients=("solution.coef", ARRAY),
    intercept=("solution.intercept", ARRAY),
    log_scale=Nullable(LOG_SCALE),
    calibration=Nullable(CALIBRATION),
)
CLAMP = Struct(
    "clamp", Fence, low=ARRAY, high=ARRAY, slopes=("straight", ARRAY), limited_slopes=("limited", ARRAY)
)
REPEATS = Struct("repeats", Repeats, centres=MATRIX, coefficients=("coef", ARRAY))
FIT = Struct(
    "fit",
    terms=("predictor.members", ListOf(TERM)),
    weights=("predictor.shares", MAYBE_ARRAY),
    clamp=("predictor.fence", Nullable(CLAMP)),
    repeats=("predictor.repeats", Nullable(REPEATS)),
    floor=("predictor.floor", MAYBE_ARRAY),
)
PREDICTION = Struct(
    "prediction",
    fits=ListOf(FIT),
    order=("predictor.order", MAYBE_ARRAY),
    link=("predictor.link", Keyword({"identity": Link.IDENTITY, "log": Link.LOG})),
    calibration=Nullable(CALIBRATION),
)

# Uncertainty

COVARIANCE = Struct(
    "covariance",
    Covariance,
    vectors=ARRAY,
    values=("gains", ARRAY),
    diagonal=("prior", MAYBE_ARRAY),
    centre=ARRAY,
    intercept=NUMBER,
)
INFERENCE = Struct(
    "inference",
    Inference,
    standard_errors=("errors", MAYBE_ARRAY),
    dispersion=MAYBE_ARRAY,
    exposures=MAYBE_ARRAY,
    contrast_errors=("contrasts", MAYBE_ARRAY),
)
POSTERIOR = Struct(
    "posterior",
    alpha=ARRAY,
    log_likelihood=MAYBE_ARRAY,
    noise_variance=("solution.noise", MAYBE_ARRAY),
    covariance=("solution.covariance", Nullable(COVARIANCE)),
    inference=("solution.inference", Nullable(INFERENCE)),
    centre_weights=("row_weights", MAYBE_ARRAY),
)
NOISE = Struct("noise", Noise, ramps=RAMPS, coefficients=("coef", ARRAY), intercept=NUMBER)
QUANTILES = Struct("quantiles", Quantiles, levels=ARRAY, reach=ARRAY, centres=ARRAY)
RESIDUALS = Struct("residuals", Residuals, noise=ListOf(NOISE), quantiles=QUANTILES)
WEIGHTING = Struct("weighting", Precision, typical=NUMBER, fixed=ARRAY, residuals=Nullable(RESIDUALS))
EXTRAPOLATION = Struct(
    "extrapolation",
    Extrapolation,
    ranges=RANGES,
    rates=ARRAY,
    ordinary=ARRAY,
    bends_for=NUMBER,
    line=MAYBE_ARRAY,
)
BACKGROUND = Struct("background", Background, cells=ARRAY)
INTERVALS = Struct(
    "intervals",
    Intervals,
    residuals=RESIDUALS,
    weighting=("precision", WEIGHTING),
    least_inflation=("least_sparseness", MAYBE_ARRAY),
    limits=ARRAY,
    far_limits=MAYBE_ARRAY,
    extrapolation=Nullable(EXTRAPOLATION),
    background=Nullable(BACKGROUND),
)
DRIFT = Struct("drift", Drift, period=RANGES, horizon=NUMBER, rate=ARRAY)
BACKTEST = Struct(
    "backtest", Backtest, column=TEXT, errors=ARRAY, baseline_errors=ARRAY, drift=Nullable(DRIFT)
)
UNCERTAINTY = Struct(
    "uncertainty",
    posteriors=(_terms, ListOf(POSTERIOR)),
    intervals=(lambda model: [fit.intervals for fit in model.fits], ListOf(Nullable(Lazy(INTERVALS)))),
    backtests=(lambda model: [fit.on_later_dates for fit in model.fits], ListOf(Nullable(BACKTEST))),
)

# Diagnostics

NAMED_BASES = (
    Struct("linear", specs.Linear),
    Struct("polynomial", specs.Polynomial, degree=ARGUMENT),
    Struct("spline", specs.Spline, knots=ARGUMENT),
    Struct("rbf", specs.RBF, centers=ARGUMENT, width=ARGUMENT),
    Struct("kernel", specs.Kernel, shape=ARGUMENT, width=ARGUMENT, centers=ARGUMENT),
    Struct("trees", specs.Trees),
)
MEMBERS = (*NAMED_BASES, Struct("on_log_scale", specs.OnLogScale, member=OneOf("basis", *NAMED_BASES)))
BASIS = OneOf("basis", *MEMBERS)
BLEND = Struct("blend", specs.Blend, members=ListOf(BASIS), weights=ListOf(NUMBER))
BY_TARGET = Struct("by_target", specs.ByTarget, members=ListOf(OneOf("basis", *MEMBERS, BLEND)))
CANDIDATE = Struct(
    "candidate", CandidateSummary, basis=BASIS, alpha=NUMBER, error=NUMBER, weight=("share", NUMBER)
)
TUNING = Struct(
    "tuning",
    TuningRecord,
    basis=OneOf("basis", *MEMBERS, BLEND, BY_TARGET),
    rows=INTEGER,
    validation=TEXT,
    loss=TEXT,
    errors=ARRAY,
    baseline_errors=ARRAY,
    last_value_errors=MAYBE_ARRAY,
    score=Nullable(NUMBER),
    candidates=ListOf(CANDIDATE),
    results=Lazy(MapOf(LABELS)),
    path=MapOf(LABELS),
    notices=ListOf(TEXT),
    alpha_per_target=FLAG,
    levels_added=FLAG,
    predictions=MAYBE_ARRAY,
)
BINS = Struct("bins", Scatter, x=ARRAY, y=ARRAY, deviation=MAYBE_ARRAY)
HELD_OUT = Struct(
    "held_out",
    HeldOutSummary,
    rows=INTEGER,
    by_feature=Nullable(BINS),
    by_prediction=Nullable(BINS),
    usual_miss=Nullable(NUMBER),
    confusion=MAYBE_ARRAY,
    calibration=Nullable(BINS),
    log_losses=MAYBE_ARRAY,
    measures=MapOf(NUMBER),
    thresholds=MAYBE_ARRAY,
)
LEADING = Struct("leading_column", LeadingColumn, place=INTEGER, alone=NUMBER, grid=ARRAY)
SAMPLE = Struct("sample", HeldOutRows, actual=ARRAY, predicted=ARRAY, weight=ARRAY, only_feature=MAYBE_ARRAY)
REPORT = Struct(
    "report",
    Diagnostics,
    relevance=ARRAY,
    leading_columns=("features", ListOf(LEADING)),
    typical_row=("typical", ARRAY),
    held_out=("checks", HELD_OUT),
    worst_rows=ARRAY,
    sample=Nullable(SAMPLE),
)
MADE_UP = Struct("made_up_rows", MadeUpRows, count=INTEGER, rows=ARRAY, columns=ARRAY, values=ARRAY)
HISTOGRAMS = Struct(
    "histograms",
    Histograms,
    rows=INTEGER,
    means=ARRAY,
    deviations=ARRAY,
    gaps=ARRAY,
    edges=ARRAY,
    below=ARRAY,
    common=ARRAY,
    having=ARRAY,
)
POPULATION = Struct("population", Population, background=MADE_UP, histograms=Nullable(HISTOGRAMS))
GROUPS = Struct("groups", Bands, names=ListOf(SCALAR), of_feature=ARRAY, alphas=ARRAY)
EFFECT = Struct(
    "effect",
    ColumnEffect,
    place=INTEGER,
    cycle=Nullable(TEXT),
    grid=ARRAY,
    values=ARRAY,
    deviation=ARRAY,
    df=ARRAY,
)
TRAINING = Struct(
    "training",
    basis=BASIS,
    groups=("bands", Nullable(GROUPS)),
    effects=ListOf(EFFECT),
    history=("solution.history", MAYBE_ARRAY),
    converged=("solution.converged", FLAG),
)
PART = Struct(
    "part",
    outputs=("target", OUTPUTS),
    ranges=Nullable(RANGES),
    tuning=("record", TUNING),
    report=("diagnostics", Lazy(REPORT)),
)
DIAGNOSTICS = Struct(
    "diagnostics",
    tuning=("record", TUNING),
    report=("diagnostics", Lazy(REPORT)),
    training=(_terms, ListOf(TRAINING)),
    parts=ListOf(PART),
    population=Nullable(Lazy(POPULATION)),
)

MODEL = Struct(
    "model",
    inputs=(_whole, INPUTS),
    outputs=("target", OUTPUTS),
    prediction=(_whole, PREDICTION),
    uncertainty=(_whole, UNCERTAINTY),
    diagnostics=(_whole, DIAGNOSTICS),
)
