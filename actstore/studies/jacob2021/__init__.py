"""Jacob, Pramod, Katti & Arun (2021): twelve experiments on whether networks see objects as brains do.

Each module here is one experiment, and is found without being listed.
"""

from actstore.analysis.study import Study
from actstore.studies.jacob2021._table1 import TABLE_1

STUDY = Study.from_modules(
    __name__,
    citation="Jacob, Pramod, Katti & Arun (2021)",
    table=TABLE_1,
    caveat="Drawings stand in for the paper's photographs.",
    credit="Brain values are those compiled by Rajesh, Jacob & Arun (arXiv 2411.16326) from the studies named.",
    default=True,
)
