filegroup(
    name = "keras_scan",
    srcs = [
        "//cc/capi:libkeras_scan.so",
        "//cc/ops:binding.so",
    ],
)
