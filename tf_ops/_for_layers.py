"""All that `keras_layers` may use beyond this package's public names. Not for other programs."""

from tf_ops._dispatch.apply import apply
from tf_ops._dispatch.choice import is_native, native
from tf_ops._dispatch.trial import failures_of_trials
from tf_ops._loops.any_rows import spread_over_steps
from tf_ops._loops.fixed_batch import scan_in_fixed_batch
from tf_ops._loops.row_gradients import without_batch_broadcasts
from tf_ops._scans.cumulative import scan
from tf_ops._scans.recurrence import flat_gates
from tf_ops._selection import take, with_dense_channels
from tf_ops._tensorflow.arguments import Tensors, Values, as_coefficient, as_segment_ids, as_values
from tf_ops._tensorflow.assertions import collecting_conditions, require, valid_row_splits
from tf_ops._tensorflow.converters import (
    is_quantized,
    may_be_converted,
    select,
    unquantized,
    without_spares,
)
from tf_ops._tensorflow.devices import gpu_of_new_ops
from tf_ops._tensorflow.dtypes import wide_type, widened
from tf_ops._tensorflow.graphs import on_host, outermost_function, unrepeatable_ops
from tf_ops._tensorflow.private import (
    is_saving,
    is_tracing_for_xla,
    keeping_matmuls_unfused,
    recording_operations,
    without_autograph,
)
from tf_ops._tensorflow.ragged import (
    checked_row_splits,
    count_up_to,
    known_lengths,
    longest,
    placed,
    positions,
    require_same_rows,
    row_ids,
    row_lengths,
    with_ragged_rank,
)
from tf_ops._tensorflow.varying_sizes import doubtful_operations

__all__ = [
    "Tensors",
    "Values",
    "apply",
    "as_coefficient",
    "as_segment_ids",
    "as_values",
    "checked_row_splits",
    "collecting_conditions",
    "count_up_to",
    "doubtful_operations",
    "failures_of_trials",
    "flat_gates",
    "gpu_of_new_ops",
    "is_native",
    "is_quantized",
    "is_saving",
    "is_tracing_for_xla",
    "keeping_matmuls_unfused",
    "known_lengths",
    "longest",
    "may_be_converted",
    "native",
    "on_host",
    "outermost_function",
    "placed",
    "positions",
    "recording_operations",
    "require",
    "require_same_rows",
    "row_ids",
    "row_lengths",
    "scan",
    "scan_in_fixed_batch",
    "select",
    "spread_over_steps",
    "take",
    "unquantized",
    "unrepeatable_ops",
    "valid_row_splits",
    "wide_type",
    "widened",
    "with_dense_channels",
    "with_ragged_rank",
    "without_autograph",
    "without_batch_broadcasts",
    "without_spares",
]
