"""One record for each combiner that the Scan op has."""

import numpy as np

from tf_ops._scans import adjoints, doubling
from tf_ops._scans.combiner import Combiner

_RECORDS = [
    Combiner(
        name="sum",
        layer="CumSum",
        identity=0,
        takes_integers=True,
        takes_complex=True,
        picks=False,
        needs_range=False,
        portable=doubling.sums,
        gradient=None,
    ),
    Combiner(
        name="prod",
        layer="CumProd",
        identity=1,
        takes_integers=True,
        takes_complex=True,
        picks=False,
        needs_range=True,
        portable=doubling.products,
        gradient=adjoints.product,
    ),
    Combiner(
        name="max",
        layer="CumMax",
        identity=-np.inf,
        takes_integers=True,
        takes_complex=False,
        picks=True,
        needs_range=False,
        portable=doubling.maxima,
        gradient=adjoints.extremum,
    ),
    Combiner(
        name="min",
        layer="CumMin",
        identity=np.inf,
        takes_integers=True,
        takes_complex=False,
        picks=True,
        needs_range=False,
        portable=doubling.minima,
        gradient=adjoints.extremum,
    ),
    Combiner(
        name="logsumexp",
        layer="CumLogSumExp",
        identity=-np.inf,
        takes_integers=False,
        takes_complex=False,
        picks=False,
        needs_range=False,
        portable=doubling.logsumexps,
        gradient=adjoints.logsumexp,
    ),
]
COMBINERS = {record.name: record for record in _RECORDS}
