load("//bazel:rules.bzl", "TENSORFLOW_COPTS", "scan_binary", "scan_library", "scan_shared_library")
load("//bazel:sanitizers.bzl", "unsanitized_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

scan_library(
    name = "small_float",
    hdrs = ["small_float.h"],
)

# In place of CUDA's own, for every cuda_library's emulated form.
scan_library(
    name = "headers",
    hdrs = ["emulator.h"],
    includes = ["include"],
    textual_hdrs = glob(["include/**"]),
    visibility = ["//cc:__subpackages__"],
    deps = [":small_float"],
)

scan_library(
    name = "plain_emulator",
    srcs = [
        "emulator.cc",
        "fiber.h",
    ],
    linkopts = ["-pthread"],
    target_compatible_with = ["@platforms//cpu:x86_64"],
    deps = [":headers"],
    alwayslink = True,
)

unsanitized_library(
    name = "emulator",
    target = ":plain_emulator",
)

scan_library(
    name = "emulated_cuda",
    deps = [
        ":emulator",
        "//cc/kernels:cuda_emulated",
    ],
)

scan_library(
    name = "emulated_interface",
    deps = [
        ":emulated_cuda",
        "//cc/capi:without_cpu",
        "//cc/trial:no_trial",
    ],
)

# For `python -m gpu_check --emulate`, which adds the handler that it builds for JAX.
scan_shared_library(
    name = "libemulated_cuda.so",
    deps = [":emulated_interface"],
)

# The trials of first use, over the emulator.
scan_shared_library(
    name = "emulated_trials.so",
    srcs = ["emulated_trials.cc"],
    linkopts = ["-Wl,-Bsymbolic"],
    deps = [
        ":emulated_cuda",
        "//cc/capi",
        "//cc/trial",
    ],
)

# For `make sass`.
scan_binary(
    name = "cell_proxies",
    srcs = ["cell_proxies.cc"],
    deps = [":emulated_cuda"],
)

scan_shared_library(
    name = "emulated_kernels.so",
    srcs = ["emulated_kernels.cc"],
    copts = TENSORFLOW_COPTS,
    linkopts = ["-Wl,-Bsymbolic"],
    deps = [
        ":emulated_interface",
        "//cc/ops:glue",
    ],
)
