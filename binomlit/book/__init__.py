"""What the book's chapters are written with: checks, figures and typeset results.

Only drawing a figure needs more than SymPy, mpmath and IPython.
"""

from binomlit.book import check
from binomlit.book.figures import figure, show_figure
from binomlit.book.typeset import equation, num, table
from binomlit.book.verdicts import CheckFailed

__all__ = ["CheckFailed", "check", "equation", "figure", "num", "show_figure", "table"]
