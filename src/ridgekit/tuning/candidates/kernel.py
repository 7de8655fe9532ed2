from ridgekit.bases.kernel import KernelMap, gram
from ridgekit.bases.maps import Affine
from ridgekit.bases.shapes import SHAPES
from ridgekit.bases.specs import Kernel, choices
from ridgekit.solvers.dual import Dual, Gram
from ridgekit.tuning.routes import only_alpha
from ridgekit.tuning.trial import Best
from ridgekit.linalg.backend import to_numpy


def needs_sample(setup, basis):
    return False


def kernel_entries(contest, basis):
    setup, best = contest.setup, Best()
    for shape in choices(basis.shape):
        shape = "matern32" if shape == "auto" else shape
        for width in choices(basis.width):
            width = setup.columns**0.5 if width == "auto" else width
            embedding = Affine(setup.centring.shift, setup.centring.factor / width)
            Z = embedding(setup.block.X)
            solver = Dual(
                Gram.beside_intercept(lambda: gram(Z, SHAPES[shape]), setup.rows, setup.spec.fit_intercept),
                setup.block,
                setup.validation,
                only_alpha(setup),
            )
            best.offer(
                contest.run(Kernel(shape, width, "rows"), KernelMap(embedding, shape, to_numpy(Z)), solver)
            )
    return best.entries
