"""Binomial regression in which every formula is derived and checked in a book.

Names load on first use, so that importing the package costs nothing and `binomlit.symbolic`
works where only SymPy and mpmath exist.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "AliasWarning": "errors",
    "DataError": "errors",
    "FitError": "errors",
    "FitWarning": "errors",
    "NoMaximumError": "errors",
    "SeparationWarning": "errors",
    "Link": "likelihood.links",
    "logpmf": "likelihood.mass",
    "Model": "model",
    "Fit": "fit",
    "glm": "formula.glm",
    "dose_response": "assays",
    "proportion": "inference.proportions",
    "two_proportions": "inference.proportions",
    "fit_many": "batches.many",
    "power": "batches.power",
    "verify": "verification",
    # What those calls return.
    "Assay": "assays",
    "AssayReport": "assays",
    "Heterogeneity": "assays.curves",
    "Parallelism": "assays.effective_doses",
    "Summary": "output.formats",
    "PaperTable": "output.paper_table",
    "Separation": "fitting.separation.decision",
    "Boundary": "fit",
    "Bootstrap": "batches.bootstrap",
    "ManyFits": "batches.many",
    "Power": "batches.power",
    "LinkTerms": "likelihood.links",
    "Report": "output.verification",
    "Comparison": "output.verification",
}
_SUBMODULES = ("datasets", "symbolic")

__all__ = [*_HOMES, *_SUBMODULES]

if TYPE_CHECKING:
    from binomlit.assays.assay import Assay as Assay
    from binomlit.assays.assay import dose_response as dose_response
    from binomlit.assays.curves import Heterogeneity as Heterogeneity
    from binomlit.assays.effective_doses import Parallelism as Parallelism
    from binomlit.assays.report import AssayReport as AssayReport
    from binomlit.batches.bootstrap import Bootstrap as Bootstrap
    from binomlit.batches.many import ManyFits as ManyFits
    from binomlit.batches.many import fit_many as fit_many
    from binomlit.batches.power import Power as Power
    from binomlit.batches.power import power as power
    from binomlit.errors import AliasWarning as AliasWarning
    from binomlit.errors import DataError as DataError
    from binomlit.errors import FitError as FitError
    from binomlit.errors import FitWarning as FitWarning
    from binomlit.errors import NoMaximumError as NoMaximumError
    from binomlit.errors import SeparationWarning as SeparationWarning
    from binomlit.fit import Boundary as Boundary
    from binomlit.fit import Fit as Fit
    from binomlit.fitting.separation.decision import Separation as Separation
    from binomlit.formula.glm import glm as glm
    from binomlit.inference.proportions import proportion as proportion
    from binomlit.inference.proportions import two_proportions as two_proportions
    from binomlit.likelihood.links import Link as Link
    from binomlit.likelihood.links import LinkTerms as LinkTerms
    from binomlit.likelihood.mass import logpmf as logpmf
    from binomlit.model import Model as Model
    from binomlit.output.formats import Summary as Summary
    from binomlit.output.paper_table import PaperTable as PaperTable
    from binomlit.output.verification import Comparison as Comparison
    from binomlit.output.verification import Report as Report
    from binomlit.verification import verify as verify


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
