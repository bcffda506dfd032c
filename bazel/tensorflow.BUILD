load("@rules_cc//cc:defs.bzl", "cc_import", "cc_library")

# The wheel's copies of other projects' headers.
THIRD_PARTY = "include/external"

cc_import(
    name = "libtensorflow_framework",
    shared_library = "libtensorflow_framework.so.2",
)

cc_import(
    name = "libtensorflow_cc",
    shared_library = "libtensorflow_cc.so.2",
)

# TensorFlow exports a few functions of the C++ library, and tensorflow-cpu exports others. This
# linker script puts the real library first, so that one build serves both.
genrule(
    name = "standard_library_script",
    outs = ["libstandard_library.a"],
    cmd = "echo 'INPUT(-lstdc++)' > $@",
)

cc_import(
    name = "standard_library",
    static_library = ":standard_library_script",
)

cc_library(
    name = "tensorflow",
    hdrs = glob(
        ["include/%s/**" % folder for folder in [
            "Eigen",
            "absl",
            "external/farmhash_archive",
            "external/highwayhash",
            "google",
            "ml_dtypes",
            "tensorflow",
            "tsl",
            "unsupported",
            "xla",
        ]],
    ),
    defines = [
        "EIGEN_MAX_ALIGN_BYTES=64",
        "NDEBUG",
        "_GLIBCXX_USE_CXX11_ABI=1",
    ],
    includes = [
        "include",
        THIRD_PARTY + "/farmhash_archive/src",
        THIRD_PARTY + "/highwayhash",
    ],
    visibility = ["@//cc/ops:__pkg__"],
    deps = [
        # do not sort
        ":standard_library",
        ":libtensorflow_cc",
        ":libtensorflow_framework",
    ],
)

# XLA's foreign function interface is header-only, and the same in JAX.
cc_library(
    name = "ffi",
    hdrs = glob(["include/xla/ffi/api/*.h"]),
    includes = ["include"],
    visibility = ["@//cc/xla:__pkg__"],
)

# For the tests' stand-in for CUDA, which must fit the version that TensorFlow was built with.
cc_library(
    name = "cuda_headers",
    hdrs = glob(
        ["include/third_party/gpus/**"],
        allow_empty = True,  # As in tensorflow-cpu.
    ),
    includes = [
        "include/third_party/gpus/cuda/include",
        "include/third_party/gpus/cuda/libcudacxx/include",
        "include/third_party/gpus/cudnn/include",
    ],
    visibility = ["@//tests/stand_in:__pkg__"],
)

filegroup(
    name = "libraries",
    srcs = glob(["*.so.2"]),
    visibility = ["@//tests/stand_in:__pkg__"],
)
