// Opens the part of a simd.cc that may use its target's instructions. HWY_AFTER_NAMESPACE() ends
// it.
//
// The linker keeps one copy of an inline function, from any target. So what follows must be in
// HWY_NAMESPACE, be local to the file, or be a template on something that is. All else is included
// here or before, so that it is compiled for every CPU.

#include <algorithm>
#include <cstring>
#include <limits>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "cc/core/broadcast.h"
#include "cc/core/job.h"
#include "cc/core/route.h"
#include "cc/cpu/device_scheduler.h"
#include "cc/cpu/task_segments.h"
#include "cc/cpu/task_window.h"
#include "cc/cpu/tuning.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
